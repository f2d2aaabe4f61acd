//! What an agent tells its hook.

mod call;
mod fields;

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tower_tool::{ToolCall, ToolOutput, ToolResult};
use tower_tool_text::{quoted, strip_bom};

pub use self::fields::{Fields, McpTool, Translation};
use super::names::{self, BuiltIn};
use super::{ALL, Agent, SessionEvent, sender};

/// Room for the largest input that a call may have, and as much again for its result.
const MAX_BYTES: u64 = 64 << 20;

/// An agent's event cannot be read, or its protocol cannot say what was decided.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(pub(super) String);

/// What an agent sends to a hook.
pub enum Event {
    Tool(Box<HookEvent>),
    Session(SessionEvent),
    /// One that needs no answer, such as the end of a turn.
    Other,
}

/// What an agent sends to a hook before or after a tool call.
#[derive(Clone)]
pub struct HookEvent {
    pub(super) agent: Agent,
    pub(super) name: String,
    /// The agent's own name for the tool.
    pub(super) tool: String,
    pub(super) built_in: Option<&'static BuiltIn>,
    cwd: Option<PathBuf>,
    turn: Option<String>,
    can_ask: bool,
    is_review: bool,
    parent: Option<String>,
    pub(super) translation: Translation,
    pub(super) subagent: Option<String>,
    subagent_type: Option<String>,
    call: ToolCall,
    result: Option<ToolResult>,
    duration: Option<Duration>,
}

impl Event {
    /// Reads one event for the hook of `registered`, to the end of `from`.
    pub fn read(registered: Agent, mut from: impl Read) -> Result<Self, AgentError> {
        let unreadable =
            |why: &dyn fmt::Display| AgentError(format!("cannot read the event: {why}"));
        let mut bytes = Vec::new();
        (&mut from).take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|why| unreadable(&why))?;
        if bytes.len() as u64 > MAX_BYTES {
            // An agent that cannot finish writing may take the hook for crashed, and go on.
            let _ = io::copy(&mut from.take(16 * MAX_BYTES), &mut io::sink());
            return Err(unreadable(&"it is larger than 64 MiB"));
        }
        let text = String::from_utf8_lossy(&bytes);
        let agent = sender(registered, strip_bom(&text));
        let not_json = |why: serde_json::Error| {
            unreadable(&format_args!("it is not the JSON of {agent}: {why}"))
        };
        let json = agent
            .translate(strip_bom(&text))
            .map_err(|why| why.downcast().map_or_else(|other| unreadable(&other), not_json))?;
        let fields = agent.fields(&json).map_err(not_json)?;

        let name = &*fields.hook_event_name;
        let is_about_tool = fields.tool_name.is_some()
            || ALL.iter().any(|agent| agent.tool_events().contains(&name));
        if !is_about_tool {
            let known = agent.session_events().contains(&name).then_some(&*json);
            let event =
                known.and_then(|json| SessionEvent::of(name == agent.session_events()[0], json));
            return Ok(event.map_or(Self::Other, Self::Session));
        }
        let is_of_skill = agent.skill_event() == Some(name);
        if !is_of_skill && !agent.tool_events().contains(&name) {
            let (name, known) = (quoted(name), agent.tool_events().join(", "));
            return Err(unreadable(&format_args!("it is {name}, and {agent} sends {known}")));
        }
        // A result can do without such bytes, but a call would not run as it was judged.
        if (is_of_skill || name == agent.tool_events()[0]) && matches!(text, Cow::Owned(_)) {
            return Err(unreadable(&"it is not UTF-8"));
        }
        let event = HookEvent::of(agent, fields).map_err(|why| unreadable(&why))?;
        Ok(Self::Tool(Box::new(event)))
    }
}

impl HookEvent {
    /// The event that `agent` would send before it calls its own `tool`, to try a policy on.
    pub fn before(agent: Agent, tool: &str, input: &Value) -> Result<Self, AgentError> {
        let members = names::members(agent, tool);
        if !members.is_empty() && !members.contains(&tool) {
            let members = members.join(", ");
            return Err(AgentError(format!(
                "no agent calls a tool `{tool}`: give the name that {agent} uses, among {members}"
            )));
        }
        let name = agent.tool_events()[0];
        let event = json!({ "hook_event_name": name, "tool_name": tool, "tool_input": input });
        match Event::read(agent, event.to_string().as_bytes())? {
            Event::Tool(event) => Ok(*event),
            _ => unreachable!("an event with a `tool_name` is about a tool"),
        }
    }

    /// The call, under the name that its tool has for all agents, with the agent's ids and its
    /// working folder. The caller adds the principal.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// The agent's name for the event.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder from which the call's relative paths count, if the agent says.
    pub fn working_folder(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// The event's own `cwd`, from which the levels are found. It must never be a folder that the
    /// model has chosen for one call.
    pub fn session_folder(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// For a subagent's call, its name or else its id.
    pub fn subagent_name(&self) -> Option<&str> {
        self.subagent.as_deref().map(|id| self.subagent_type.as_deref().unwrap_or(id))
    }

    /// The agent's id for the turn.
    pub fn turn(&self) -> Option<&str> {
        self.turn.as_deref()
    }

    pub fn translation(&self) -> &Translation {
        &self.translation
    }

    /// Whether the agent only wants an opinion, and will run nothing.
    pub fn is_review(&self) -> bool {
        self.is_review
    }

    /// The id of the shell command from which the agent has taken this patch.
    pub fn parent_command(&self) -> Option<&str> {
        self.parent.as_deref().filter(|_| self.tool == "apply_patch")
    }

    /// Whether the tool is one of the agent's own that only read files.
    pub fn is_read_only(&self) -> bool {
        self.built_in.is_some_and(|tool| tool.family.read_only)
    }

    /// How the call ended, or `None` if it has yet to run.
    pub fn result(&self) -> Option<&ToolResult> {
        self.result.as_ref()
    }

    /// What the server answered, if this is an MCP tool that succeeded.
    pub fn mcp_output(&self) -> Option<ToolOutput> {
        let wrapped = self.call.server().and(self.result.as_ref())?.as_ref().ok()?;
        Some(self.agent.unwrap_mcp(wrapped))
    }

    /// How long the tool ran, if the agent says.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// Whether the agent can put a question to its user.
    pub fn can_ask(&self) -> bool {
        self.can_ask
    }
}
