use std::fmt;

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
