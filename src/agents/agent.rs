use std::fmt;

use serde_json::{Value, json};

use super::{AgentError, HookEvent, names};

/// A coding agent that runs a hook around its tool calls. `Display` gives the product's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Agent {
    /// Anthropic's Claude Code.
    Claude,
    /// OpenAI's Codex.
    Codex,
    /// Google's Gemini CLI.
    Gemini,
}

impl Agent {
    /// Every agent whose protocol is known.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Gemini];

    /// The name of its command, such as `claude`.
    pub fn command(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// The names of its events around a tool call. The first comes before the call, and one of
    /// the others after it.
    pub fn tool_events(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["PreToolUse", "PostToolUse", "PostToolUseFailure"],
            Self::Codex => &["PreToolUse", "PostToolUse"],
            Self::Gemini => &["BeforeTool", "AfterTool"],
        }
    }

    /// The event that it would send before it calls its own `tool`, to try a policy on.
    ///
    /// # Errors
    ///
    /// If `input` is no object, or `tool` is the name that rules have for several of its tools.
    pub fn event_before(self, tool: &str, input: &Value) -> Result<HookEvent, AgentError> {
        if let Some(members) = names::members(tool).filter(|it| !it.contains(&tool)) {
            let members = members.join(", ");
            return Err(AgentError(format!(
                "no agent calls a tool `{tool}`: give the name that {self} uses, among {members}"
            )));
        }
        let name = self.tool_events()[0];
        let event = json!({ "hook_event_name": name, "tool_name": tool, "tool_input": input });
        let event = HookEvent::read(self, event.to_string().as_bytes())?;
        Ok(event.expect("an event with a `tool_name` is about a tool"))
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        })
    }
}
