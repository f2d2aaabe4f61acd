//! OpenAI's Codex. It cannot ask its user for a hook, and would run the call instead.

mod checkup;
mod transcript;

use std::borrow::Cow;
use std::env;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tower_tool::config::Level;
use tower_tool::{ErrorKind, ToolError, ToolResult};
use tower_tool_text::json::field;

use super::names::{BASH, BuiltIn, EDIT, READ};
use super::reply::labelled_text;
use super::session::string;
use super::settings::{MachineFolder, Switch, has_comments, home_folder};
use super::{
    Circumstances, Clearance, Fields, HookEvent, Prompt, Protocol, Reply, Rows, Settings, Words,
    patch,
};

const MANAGED: MachineFolder = MachineFolder {
    linux: "/etc/codex",
    macos: "/etc/codex",
    windows: r"C:\ProgramData\OpenAI\Codex",
};

/// Comes between a prompt and what was piped to `codex exec`.
const PIPED: &str = "\n\n<stdin>\n";

/// How the versions of Codex begin a thread that is to carry out a plan with its context cleared.
const PLANS: [&str; 2] = ["Read the approved plan at ", "A previous agent produced the plan below"];

/// Begins the line between an editor's context and the prompt.
const REQUEST: &str = "\n## My request";

/// The arguments of a command that change what it does or may do.
const UNREPORTED: [&str; 3] = ["shell", "sandbox_permissions", "additional_permissions"];

/// Codex shortens a hook's longer text, and saves the whole to a file.
const LONGEST_FEEDBACK: usize = 10_000;

const WHERE_THE_REST_IS: &str = "If the middle of this text is left out, its last line names a file \
    that has all of it. Read that file, and do not repeat the call.";

/// What an administrator puts in this file, no user and no project can change.
const REQUIREMENTS: &str = "requirements.toml";

const TOOLS: &[BuiltIn] = &[
    BASH.tool("Bash"),
    READ.tool("view_image"),
    EDIT.tool("apply_patch").renaming("command", "patch").file_by_file(patch::EDITS),
];

#[derive(Debug)]
pub struct Codex;

impl Settings for Codex {
    fn home(&self) -> Option<PathBuf> {
        home_folder(Some("CODEX_HOME"), ".codex")
    }

    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        let name = if level == Level::Machine { REQUIREMENTS } else { "hooks.json" };
        Some(self.folder(level, project)?.join(name))
    }

    fn switch_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        let name = if level == Level::Machine { REQUIREMENTS } else { "config.toml" };
        Some(self.folder(level, project)?.join(name))
    }

    fn other_files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        let folder = self.folder(level, project).filter(|_| level == Level::Machine);
        let names = ["managed_config.toml", "config.toml", "hooks.json"];
        folder.iter().flat_map(|folder| names.map(|name| folder.join(name))).collect()
    }

    fn switch(&self) -> Option<Switch> {
        Some(Switch { keys: &["features", "hooks"], on: true })
    }

    /// `onFailure` covers a hook that cannot be started, or that Codex gives up on.
    fn entry(&self, event: &str, command: &str) -> Value {
        let mut entry = json!({ "type": "command", "command": command });
        if self.tool_events().contains(&event) {
            entry["onFailure"] = "block".into();
        }
        entry
    }

    fn objection(&self, json: &str) -> Option<&'static str> {
        let mark = json.starts_with('\u{feff}').then_some("a byte-order mark");
        mark.or(has_comments(json).then_some("comments"))
    }

    /// It reads the settings of each folder from a repository's root down to its own.
    fn holds_in_subfolders(&self, project: &Path) -> bool {
        let project = std::path::absolute(project.join(".")).unwrap_or_default();
        project.ancestors().any(|folder| folder.join(".git").exists())
    }

    fn next_step(&self, level: Level) -> Option<&'static str> {
        match level {
            Level::Machine => None,
            Level::User => Some("Codex skips it until you trust the hook with /hooks."),
            _ => Some("Codex skips it until you trust the project, and the hook with /hooks."),
        }
    }
}

impl Codex {
    fn folder(&self, level: Level, project: &Path) -> Option<PathBuf> {
        match level {
            Level::Machine => Some(MANAGED.here()),
            Level::User => self.home(),
            _ => Some(project.join(".codex")),
        }
    }
}

impl Protocol for Codex {
    fn command(&self) -> &'static str {
        "codex"
    }

    fn product(&self) -> &'static str {
        "Codex"
    }

    fn tool_events(&self) -> &'static [&'static str] {
        &["PreToolUse", "PostToolUse"]
    }

    fn words(&self, prompt: &Prompt, known: &Circumstances<'_>) -> Words {
        if known.is_first && PLANS.iter().any(|start| prompt.text.starts_with(start)) {
            return Words::Plan;
        }
        let started_by = known
            .transcript
            .and_then(|file| about_session(&mut Rows::open(file, 0), "thread_source"));
        // Codex puts its own messages between tags.
        if started_by.is_some_and(|who| who != "user") || prompt.text.trim_start().starts_with('<')
        {
            return Words::Nothing;
        }
        match (prompt.text.rsplit_once(REQUEST), prompt.text.split_once(PIPED)) {
            (None, None) => Words::Said(prompt.text.clone()),
            (Some((_, own)), None) | (None, Some((own, _))) => Words::Said(own.into()),
            // Other people's text holds one of the two.
            (Some(_), Some(_)) => Words::Nothing,
        }
    }

    fn parent_in(&self, rows: &mut Rows, _: &str, _: Option<&str>) -> Option<String> {
        about_session(rows, "forked_from_id")
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn resource_readers(&self) -> &'static [&'static str] {
        &["read_mcp_resource"]
    }

    /// An event's `cwd` is the folder that the model chose for the call. Hooks start in the session's.
    fn project_folder(&self) -> Option<PathBuf> {
        env::current_dir().ok()
    }

    /// A tool that takes free text, or nothing, has no object.
    fn arguments<'a>(&self, tool: &str, sent: Option<&'a str>) -> Option<Cow<'a, str>> {
        let needs_command = matches!(tool, "Bash" | "apply_patch");
        Some(match sent {
            Some(json) if json.starts_with('{') => json.into(),
            Some(json) if needs_command => format!(r#"{{"command":{json}}}"#).into(),
            Some(json) => format!(r#"{{"input":{json}}}"#).into(),
            None if needs_command => return None,
            None => "{}".into(),
        })
    }

    fn complete(&self, tool: &str, input: &mut Map<String, Value>, fields: &mut Fields<'_>) {
        let ("Bash", Some(file), Some(id)) = (tool, &fields.transcript_path, &fields.tool_use_id)
        else {
            return;
        };
        let Some(mut whole) = transcript::arguments_of(file.as_ref(), id) else { return };
        for (name, value) in UNREPORTED.iter().filter_map(|name| whole.remove_entry(*name)) {
            if !value.is_null() && value != "use_default" {
                input.insert(name, value);
            }
        }
        // Older versions report the session's folder whatever the `workdir` is.
        if let Some(workdir) = whole.get("workdir").and_then(Value::as_str)
            && let Some(cwd) = &mut fields.cwd
            && cwd.canonicalize().ok() == self.project_folder()
            && !workdir.is_empty()
        {
            *cwd = cwd.join(workdir).components().collect();
        }
    }

    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        let is_command = fields.tool_name.as_deref() == Some("Bash");
        let recorded = fields.transcript_path.as_ref().zip(fields.tool_use_id.as_ref());
        let code = recorded
            .filter(|_| is_command)
            .and_then(|(file, id)| transcript::exit_code_of(file.as_ref(), id));
        Ok(match (fields.result()?, code) {
            (Ok(output), Some(code)) if code != 0 => {
                let text = format!("Exit code {code}\n{}", output.to_text());
                Err(ToolError::new(ErrorKind::Failed, text))
            }
            (result, _) => result,
        })
    }

    /// Codex turns each `-` into `_`.
    fn spellings(&self, name: &str) -> Vec<String> {
        const MOST_UNDERSCORES: usize = 6;
        if name.matches(['_', '-']).count() > MOST_UNDERSCORES {
            return vec![name.into(), name.replace('-', "_"), name.replace('_', "-")];
        }
        let mut words = name.split(['_', '-']);
        let first = vec![words.next().unwrap_or_default().to_owned()];
        words.fold(first, |starts, word| {
            let both = |start: String| [format!("{start}_{word}"), format!("{start}-{word}")];
            starts.into_iter().flat_map(both).collect()
        })
    }

    fn shows_standard_error(&self) -> bool {
        true
    }

    fn hook_shell(&self) -> Option<PathBuf> {
        env::var_os("SHELL").map(Into::into)
    }

    /// Codex has `allow` only as the mark of a rewrite, and keeps its own approvals.
    fn proceed(&self, mut reply: Reply, _: Clearance, rewritten: Option<Box<RawValue>>) -> Reply {
        if rewritten.is_none() {
            return reply;
        }
        reply.specific.updated_input = rewritten;
        reply.with_permission("allow", None)
    }

    fn replace_result(&self, event: &HookEvent, _: &ToolResult, result: &ToolResult) -> Reply {
        // Without a transcript, it is not known how a command ended.
        let mut text = labelled_text("The call ran.", result);
        if text.len() > LONGEST_FEEDBACK {
            text = format!("{WHERE_THE_REST_IS}\n{text}");
        }
        self.withhold(&event.name, &event.tool, None, text)
    }

    fn withhold(&self, event: &str, _: &str, _: Option<&str>, message: String) -> Reply {
        Reply::to(event).blocking(&message).with_decision("block", Some(message))
    }
}

/// A transcript's first row describes its session.
fn about_session(rows: &mut Rows, key: &str) -> Option<String> {
    string(field(&rows.next()?, "payload")?, key)
}
