//! The JSON of an event.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tower_tool::{ToolError, ToolOutput, ToolResult};
use tower_tool_text::json::{field, unquote};

use crate::agents::names;

/// An event under Claude Code's names. Agents add fields often, so others are passed over.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Fields<'a> {
    pub hook_event_name: String,
    pub tool_name: Option<String>,
    #[serde(borrow)]
    pub tool_input: Option<&'a RawValue>,
    pub tool_use_id: Option<String>,
    pub session_id: Option<String>,
    pub turn_id: Option<String>,
    /// Names the turn where there is no `turn_id`.
    pub prompt_id: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Where else the call's relative paths may count from.
    #[serde(skip)]
    pub other_folders: Vec<PathBuf>,
    /// Set for a subagent's call, which has its parent's session.
    pub agent_id: Option<String>,
    /// The subagent's name. The main agent may have one too.
    pub agent_type: Option<String>,
    pub review_only: Option<bool>,
    pub parent_tool_use_id: Option<String>,
    pub tool_target_is_remote: Option<bool>,
    pub transcript_path: Option<String>,
    pub permission_mode: Option<String>,
    pub mcp_server: Option<McpServer>,
    /// Set where the agent's file knows both, so that they need not be read from `tool_name`.
    #[serde(default)]
    pub mcp_tools: Vec<McpTool>,
    #[serde(default)]
    pub translation: Translation,
    pub tool_response: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    pub is_interrupt: Option<bool>,
    pub duration_ms: Option<f64>,
}

/// What only a [translated](crate::agents::Protocol::translate) event has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Translation {
    /// The name that the event had.
    pub sent_as: Option<String>,
    /// In milliseconds, where every registration of the hook is told the same time.
    pub sent_at: Option<i64>,
    /// The servers that an MCP tool may belong to, if no event has said.
    pub possible_servers: Vec<String>,
    /// The agent's own registration gets a fuller event before this call.
    pub is_judged_later: bool,
    /// No hook in another agent's settings gets this event.
    pub is_for_own_hooks: bool,
}

#[derive(Deserialize)]
pub struct McpServer {
    name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct McpTool {
    pub server_name: String,
    pub tool_name: String,
}

impl Fields<'_> {
    /// The pairs of a server and its tool that `tool` may mean. There is none unless it is MCP's.
    pub(super) fn mcp_readings<'a>(&'a self, tool: &'a str) -> Vec<(&'a str, &'a str)> {
        if !self.mcp_tools.is_empty() {
            return self.mcp_tools.iter().map(|mcp| (&*mcp.server_name, &*mcp.tool_name)).collect();
        }
        names::split_mcp(tool, self.mcp_server.as_ref().and_then(|server| server.name.as_deref()))
    }

    /// `tool_response` as a text, or else as a structured value.
    pub fn result(&self) -> Result<ToolResult, String> {
        let response = self.tool_response.unwrap_or(RawValue::NULL);
        if response.get().starts_with('"') {
            return Ok(Ok(ToolOutput::text(unquote(response.get()))));
        }
        let output = ToolOutput::raw_json(response).map_err(|why| why.to_string())?;
        let failed = field(response.get(), "isError") == Some("true");
        Ok(if failed { Err(ToolError::from_output(output)) } else { Ok(output) })
    }
}
