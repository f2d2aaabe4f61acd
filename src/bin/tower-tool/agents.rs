//! The hook protocols of coding agents. Each agent has a file that implements [`Protocol`].

mod claude;
mod codex;
mod event;
mod gemini;
mod names;
mod outline;
mod reply;

use std::fmt;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::value::RawValue;
use tower_tool::ToolResult;

pub use self::claude::Claude;
use self::event::Fields;
pub use self::event::{AgentError, HookEvent};
use self::names::BuiltIn;
pub use self::outline::EventOutline;
pub use self::reply::{Clearance, Reply};

/// A coding agent that runs a hook around its tool calls. `Display` gives the product's name.
pub type Agent = &'static dyn Protocol;

const ALL: &[Agent] = &[&Claude, &codex::Codex, &gemini::Gemini];

/// The agent whose command is `name`.
pub fn find(name: &str) -> Result<Agent, AgentError> {
    let agent = ALL.iter().copied().find(|agent| agent.command() == name);
    agent.ok_or_else(|| AgentError(format!("there is no agent `{name}`")))
}

/// Reads the flag `--agent`.
pub fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(ALL.iter().map(|agent| agent.command())).try_map(|name| find(&name))
}

/// All that differs between agents. Their protocols derive from Claude Code's, and each default is
/// what most of them do.
pub trait Protocol: fmt::Debug + Sync {
    /// The name of its command, such as `claude`.
    fn command(&self) -> &'static str;

    /// The name of the product, such as `Claude Code`.
    fn product(&self) -> &'static str;

    /// The names of its events around a tool call. The first comes before the call, and one of the
    /// others after it.
    fn tool_events(&self) -> &'static [&'static str];

    /// Its own tools, with the names that rules have for them.
    fn tools(&self) -> &'static [BuiltIn];

    /// Where the project in the working folder registers its hooks.
    fn settings(&self) -> anyhow::Result<Settings>;

    /// The project's folder, if the agent tells its hook in a variable.
    fn project_folder(&self) -> Option<PathBuf> {
        None
    }

    /// Parses an event.
    fn fields<'a>(&self, json: &'a str) -> serde_json::Result<Fields<'a>> {
        serde_json::from_str(json)
    }

    /// The names of an MCP server or its tool that the agent may have written as `name`.
    fn spellings(&self, name: &str) -> Vec<String> {
        vec![name.into()]
    }

    /// How the call ended, from an event after it. The error says why that cannot be read.
    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        fields.result()
    }

    /// Whether the agent would put a question to its user.
    fn can_ask(&self, _permission_mode: Option<&str>) -> bool {
        false
    }

    /// Whether it lays a rewritten input over the old one, so that a rewrite cannot drop an argument.
    fn merges_rewrites(&self) -> bool {
        false
    }

    /// Stops a call that has yet to run. `reason` is not blank.
    fn refuse(&self, event: &str, reason: &str) -> Reply {
        Reply::to(event).with_permission("deny", Some(reason.into()))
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

impl fmt::Display for dyn Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.product())
    }
}

/// Where an agent's hook is registered.
pub struct Settings {
    pub file: &'static str,
    /// The shell's way to the project, from wherever the agent starts its hooks.
    pub root: String,
    /// What the user must still do.
    pub next_step: &'static str,
}
