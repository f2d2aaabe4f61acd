//! Registering the hook in an agent's settings, or bringing a registration up to date.

use std::path::Path;

use serde_json::json;
use tower_tool::config::Level;
use tower_tool_text::Printable;

use super::{Document, Registration, registrations};
use crate::agents::{Agent, Claude, Protocol};

/// Ends the hook's command. Without it, a call would go on if the program is missing or is killed.
/// Codex and Gemini CLI block only if there is a text, and zsh prints none for a killed program.
const OR_BLOCK: &str = if cfg!(unix) {
    "|| { [ $? = 2 ] || echo 'tower-tool is missing or was killed, so the call is blocked. \
     The user can run: tower-tool doctor' >&2; exit 2; }"
} else {
    OR_EXIT
};

/// What release 0.1 wrote in its place.
const OR_EXIT: &str = "|| exit 2";

/// Begins what it wrote for Claude Code after a call.
const OR_STOP: &str = r#"|| echo '{"continue":false,"stopReason":"The call ran, but tower-tool "#;

/// Takes its place for a session's events, where that status would block the user's prompt.
const OR_GO_ON: &str = "|| true";

/// The hook of one agent at one level.
pub struct Hook {
    agent: Agent,
    level: Level,
    program: String,
    /// The command of a new registration, up to its ending.
    start: String,
    keeps_config: bool,
}

impl Hook {
    pub fn new(agent: Agent, level: Level, program: &str) -> anyhow::Result<Self> {
        let quoted = shlex::try_quote(program)?;
        let start = format!("{quoted} hook --agent {} --level {level}", agent.command());
        Ok(Self { agent, level, program: program.into(), start, keeps_config: false })
    }

    /// Whether a registration of release 0.1 goes on naming the project's file with `--config`.
    pub fn keeping_config(self, keeps_config: bool) -> Self {
        Self { keeps_config, ..self }
    }

    /// The hook with the program and the flags that it has in `document`, so that an agent which
    /// reads both takes them for one. A `--config` would not be found from another folder.
    pub fn as_in(&self, document: &Document) -> Self {
        let own = self.first_in(document).and_then(|own| {
            let start = with_levels(self.start_of(&own)?);
            (start.contains(" --level ") && !start.contains(" --config")).then_some(start)
        });
        let start = own.unwrap_or_else(|| self.start.clone());
        Self { start, program: self.program.clone(), keeps_config: false, ..*self }
    }

    /// The command of a new registration for `event`.
    pub fn line(&self, event: &str) -> String {
        format!("{} {}", self.start, self.ending(event))
    }

    pub fn register(&self, document: &mut Document) -> anyhow::Result<()> {
        let agent = self.agent;
        // A line that PowerShell cannot read would let every call through. Claude Code has Git Bash.
        anyhow::ensure!(
            cfg!(unix) || agent.command() == Claude.command(),
            "on Windows only Claude Code's hook can be registered, so add --agent claude. \
             Run {agent} in WSL"
        );
        for (keys, value) in agent.required(self.level, self.program.as_ref()) {
            if document.get(keys).is_none() {
                document.set(keys, value)?;
            }
        }
        for own in self.own_in(document) {
            self.update(&own, document)?;
        }
        // With other flags than the calls have, the session's state would be in another place.
        let start = match self.first_in(document) {
            Some(first) => match self.start_of(&first) {
                Some(start) => start.into(),
                None => format!("({})", first.command.trim_end()),
            },
            None => self.start.clone(),
        };
        let present = self.own_in(document);
        for event in agent.events() {
            if present.iter().all(|own| own.event != event) {
                let mut item = agent.entry(event, &format!("{start} {}", self.ending(event)));
                if agent.groups_hooks() {
                    item = json!({ "matcher": "*", "hooks": [item] });
                }
                document.push(&["hooks", event], item)?;
            }
        }
        Ok(())
    }

    /// The sentences that tell the user about `document`, in which the hook has been registered.
    pub fn describe(&self, document: &Document) -> String {
        let (agent, path) = (self.agent, document.path().to_string_lossy());
        let path = Printable(&path);
        let mut text = if document.is_changed() {
            format!("Registered the hook for {agent} in {path}.")
        } else {
            format!("The hook for {agent} is in {path} already.")
        };
        let json = document.text().filter(|_| !document.is_toml());
        if let Some(objection) = json.and_then(|json| agent.objection(json)) {
            text += &format!(
                " {agent} ignores a file with {objection}, so no call is judged until you mend it."
            );
        }
        if let Some(step) = agent.next_step(self.level) {
            text += &format!(" {step}");
        }
        text
    }

    /// Above the project, a hook that a person wrote has a policy of its own, and is left alone.
    fn own_in(&self, document: &Document) -> Vec<Registration> {
        let mut all = registrations(document);
        all.retain(|own| self.level == Level::Project || own.level() == Some(self.level));
        all
    }

    fn first_in(&self, document: &Document) -> Option<Registration> {
        self.own_in(document).into_iter().find(|own| own.event == self.agent.tool_events()[0])
    }

    /// Flags, keys and an ending of the user's own stay as they are.
    fn update(&self, own: &Registration, document: &mut Document) -> anyhow::Result<()> {
        let key = |name| [own.keys(), vec![name]].concat();
        let entry = self.agent.entry(&own.event, &own.command);
        for (name, value) in entry.as_object().into_iter().flatten() {
            if document.get(&key(name)).is_none() {
                document.set(&key(name), value.clone())?;
            }
        }
        let Some(start) = self.start_of(own) else { return Ok(()) };
        let mut start = if self.keeps_config { start.into() } else { with_levels(start) };
        // A project's settings may be shared, and name the program as others find it.
        let program = Path::new(&own.program);
        if (self.level != Level::Project || (program.is_absolute() && !program.exists()))
            && let Some(rest) = start.strip_prefix(&*shlex::try_quote(&own.program)?)
        {
            start = format!("{}{rest}", shlex::try_quote(&self.program)?);
        }
        let command = format!("{start} {}", self.ending(&own.event));
        document.set(&key(own.command_key), command.into())
    }

    /// `None` if the ending is not one of ours.
    fn start_of<'a>(&self, own: &'a Registration) -> Option<&'a str> {
        let endings = [self.ending(&own.event), OR_BLOCK, OR_EXIT];
        let command = own.command.trim_end();
        let start = endings.into_iter().find_map(|ending| command.strip_suffix(ending));
        start.or_else(|| Some(command.split_once(OR_STOP)?.0)).map(str::trim_end)
    }

    fn ending(&self, event: &str) -> &'static str {
        let usual = if self.agent.session_events().contains(&event) { OR_GO_ON } else { OR_BLOCK };
        self.agent.ending(event).unwrap_or(usual)
    }
}

/// A command of release 0.1 without the three flags that named the project's files.
fn with_levels(command: &str) -> String {
    let root = command.split_once(" --root ").and_then(|(_, rest)| rest.split_once(" --config "));
    let Some((root, _)) = root else { return command.into() };
    let flags = format!(
        "--root {root} --config {root}/tower-tool.toml --journal {root}/.tower-tool/journal.jsonl"
    );
    command.replacen(&flags, "--level project", 1)
}
