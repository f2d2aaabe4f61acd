//! The hook protocols of coding agents. Each agent has a file that implements [`Protocol`].

mod checkup;
mod claude;
mod codex;
mod copilot;
mod cursor;
mod event;
mod gemini;
mod names;
mod notes;
mod object;
mod outline;
mod patch;
mod reply;
mod servers;
mod session;
mod settings;
mod transcript;

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tower_tool::{ToolOutput, ToolResult};
use tower_tool_text::json::{field, fields, items, unquote};

pub use self::checkup::{Checkup, Finding, FoundHook, Obstacle, SettingsFile, Survey};
pub use self::claude::Claude;
pub use self::copilot::approval::approved_question as approved_in_copilot;
use self::event::Fields;
pub use self::event::{AgentError, Event, HookEvent};
use self::names::BuiltIn;
pub use self::outline::EventOutline;
pub use self::reply::{Clearance, Reply};
pub use self::session::{
    Circumstances, Prompt, Rows, START_EVENT, SessionEvent, SessionEventKind, Start, Words,
};
pub use self::settings::Settings;

/// A coding agent that runs a hook around its tool calls. `Display` gives the product's name.
pub type Agent = &'static dyn Protocol;

pub const ALL: &[Agent] =
    &[&Claude, &codex::Codex, &gemini::Gemini, &copilot::Copilot, &cursor::Cursor];

/// The types of MCP's content blocks.
const BLOCKS: [&str; 5] = ["text", "image", "audio", "resource", "resource_link"];

/// The agent whose command is `name`.
pub fn find(name: &str) -> Result<Agent, AgentError> {
    let agent = ALL.iter().copied().find(|agent| agent.command() == name);
    agent.ok_or_else(|| AgentError(format!("there is no agent `{name}`")))
}

/// Who sent `event` to the hook that the settings of `registered` name. Other agents run Claude
/// Code's hooks too. Only the event's outermost keys count, since a model can write none of those.
/// Variables would not do: one agent can be started in another's shell.
pub fn sender(registered: Agent, event: &str) -> Agent {
    if registered.command() != Claude.command() {
        return registered;
    }
    let keys: Vec<_> = fields(event).into_iter().flatten().map(|(key, _)| unquote(key)).collect();
    let has_key = |key: &str| keys.iter().any(|own| own == key);
    ALL.iter().copied().find(|agent| agent.has_sent(&has_key)).unwrap_or(registered)
}

/// Reads the flag `--agent`.
pub fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(ALL.iter().map(|agent| agent.command())).try_map(|name| find(&name))
}

/// All that differs between agents. Their protocols derive from Claude Code's, and each default is
/// what most of them do.
pub trait Protocol: Settings + Checkup + fmt::Debug + Sync {
    /// The name of its command, such as `claude`.
    fn command(&self) -> &'static str;

    /// The name of the product, such as `Claude Code`.
    fn product(&self) -> &'static str;

    /// The names of its events around a tool call. The first comes before the call, and one of the
    /// others after it.
    fn tool_events(&self) -> &'static [&'static str];

    /// The names of its events at the start of a session, and for a prompt.
    fn session_events(&self) -> [&'static str; 2] {
        [START_EVENT, "UserPromptSubmit"]
    }

    /// What the user said in a prompt of the main agent. In doubt that is nothing.
    fn words(&self, prompt: &Prompt, known: &Circumstances<'_>) -> Words;

    /// What the user said in the rows that follow a prompt's event, or `None` if they have no prompt.
    fn words_in(&self, _rows: &mut Rows) -> Option<Vec<String>> {
        None
    }

    /// The session from which the session `own` was forked, if its transcript shows that for sure.
    /// `turn` is that of a call, and `None` at the start.
    fn parent_in(&self, _rows: &mut Rows, _own: &str, _turn: Option<&str>) -> Option<String> {
        None
    }

    /// The session that wrote the plan with which this transcript begins. It is empty if not named.
    fn planner_in(&self, _rows: &mut Rows) -> Option<String> {
        None
    }

    /// Whether a call of `tool` can come back as a prompt.
    fn schedules(&self, _tool: &str) -> bool {
        false
    }

    /// The name of its event before a shell command that a skill's text holds. No event follows that
    /// one, and its answer can neither ask nor rewrite.
    fn skill_event(&self) -> Option<&'static str> {
        None
    }

    /// The shell in which it starts a hook, if that one reads start-up files of the user's.
    fn hook_shell(&self) -> Option<PathBuf> {
        None
    }

    /// Its own tools, with the names that rules have for them.
    fn tools(&self) -> &'static [BuiltIn];

    /// Its own tools that read a resource of the MCP server which their argument `server` names.
    fn resource_readers(&self) -> &'static [&'static str] {
        &[]
    }

    /// The project's folder, if the agent tells its hook in a variable.
    fn project_folder(&self) -> Option<PathBuf> {
        None
    }

    /// Whether it is the one that sent an event with these keys to Claude Code's hook.
    fn has_sent(&self, _has_key: &dyn Fn(&str) -> bool) -> bool {
        false
    }

    /// How long it waits for a hook whose registration names no limit.
    fn patience(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// An event with Claude Code's names for its fields and for its tool's arguments.
    fn translate<'a>(&self, json: &'a str) -> anyhow::Result<Cow<'a, str>> {
        Ok(json.into())
    }

    /// The name that [`translate`](Self::translate) gives an event, of which `json` may be an outline.
    fn event_name(&self, json: &str) -> Option<String> {
        session::string(json, "hook_event_name")
    }

    /// Parses a translated event.
    fn fields<'a>(&self, json: &'a str) -> serde_json::Result<Fields<'a>> {
        serde_json::from_str(json)
    }

    /// The arguments of a call of `tool` as a JSON object, from the event's `tool_input`.
    fn arguments<'a>(&self, _tool: &str, sent: Option<&'a str>) -> Option<Cow<'a, str>> {
        sent.filter(|json| json.starts_with('{')).map(Into::into)
    }

    /// Adds what the agent will act on and its event does not show.
    fn complete(&self, _tool: &str, _input: &mut Map<String, Value>, _fields: &mut Fields<'_>) {}

    /// Whether a call with `input` asks for more than the agent's sandbox gives.
    fn leaves_sandbox(&self, _input: &Value) -> bool {
        false
    }

    /// The names of an MCP server or its tool that the agent may have written as `name`.
    fn spellings(&self, name: &str) -> Vec<String> {
        vec![name.into()]
    }

    /// How the call ended, from an event after it. The error says why that cannot be read.
    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        fields.result()
    }

    /// What an MCP server answered, from the [`result`](Self::result) in which the agent wraps it.
    fn unwrap_mcp(&self, wrapped: &ToolOutput) -> ToolOutput {
        let json = wrapped.structured_json().unwrap_or_default();
        let is_block =
            |item| field(item, "type").is_some_and(|kind| BLOCKS.contains(&&*unquote(kind)));
        let whole = if items(&json).is_some_and(|mut items| items.any(is_block)) {
            format!(r#"{{"content":{json}}}"#)
        } else if field(&json, "content").or(field(&json, "structuredContent")).is_some() {
            json.to_string()
        } else {
            return wrapped.clone();
        };
        let read = tower_tool::mcp::read_result(&whole);
        read.ok().and_then(Result::ok).unwrap_or_else(|| ToolOutput::new([]))
    }

    /// Whether the agent would put a question to its user.
    fn can_ask(&self, _permission_mode: Option<&str>) -> bool {
        false
    }

    /// Whether it runs the call as the model wrote it if a rewrite comes with a question.
    fn drops_rewrite_with_question(&self) -> bool {
        false
    }

    /// Whether its model reads all that a hook which blocks has written to standard error.
    fn shows_standard_error(&self) -> bool {
        false
    }

    /// Whether, after a call, it starts an administrator's hooks only once all others have ended.
    fn runs_managed_hooks_last(&self) -> bool {
        false
    }

    /// Whether anybody reads standard error. If not, a fault is also explained in a denial.
    fn reads_standard_error(&self) -> bool {
        true
    }

    /// Whether it takes a hook that prints nothing for one that has failed.
    fn needs_answer(&self) -> bool {
        false
    }

    /// Fails if it would not run `input` in place of the one that `event` has.
    fn check_rewrite(&self, _event: &HookEvent, _input: &Value) -> Result<(), String> {
        Ok(())
    }

    /// A rewritten input of `tool`, under the names that it had before [`translate`](Self::translate).
    fn their_input(&self, _tool: &str, json: String) -> String {
        json
    }

    /// The call of `event` goes on with `input`, so this [`notes`] what later events will lack.
    fn admitted(&self, _event: &HookEvent, _input: &Value) -> anyhow::Result<()> {
        Ok(())
    }

    /// The JSON that it reads for `reply`.
    fn render(&self, reply: &Reply) -> String {
        reply.to_string()
    }

    /// Stops a call that has yet to run. `reason` is not blank.
    fn refuse(&self, event: &str, reason: &str) -> Reply {
        Reply::to(event).with_permission("deny", Some(reason.into())).blocking(reason)
    }

    /// Completes `reply` so that a call goes on, with the input `rewritten` if there is one.
    /// `clearance` is an ask only if the agent [can ask](Self::can_ask).
    fn proceed(
        &self,
        reply: Reply,
        clearance: Clearance,
        rewritten: Option<Box<RawValue>>,
    ) -> Reply;

    /// Whether an answer to `event`, which comes after a call, can change what the model reads.
    fn can_replace_result(&self, _event: &str) -> bool {
        true
    }

    /// Gives the model `result` in place of the tool's `own`, which ended in the same way.
    fn replace_result(&self, event: &HookEvent, own: &ToolResult, result: &ToolResult) -> Reply;

    /// Keeps a result of `tool` from the model, which reads `message`. `outline` is the result's
    /// [outline](outline::of), if there is one.
    fn withhold(&self, event: &str, tool: &str, outline: Option<&str>, message: String) -> Reply;
}

impl dyn Protocol {
    /// All the events for which the hook is registered.
    pub fn events(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.tool_events().iter().copied().chain(self.skill_event()).chain(self.session_events())
    }
}

impl fmt::Display for dyn Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.product())
    }
}
