//! The service of a tool that runs in another program.

use std::future::pending;

use super::{Tool, tool_fn};
use crate::call::{ToolCall, ToolError, ToolResult};
use crate::service::ToolService;
use crate::util::text::quoted;

impl Tool {
    /// A tool that another program runs, such as a browser, a worker or a coding agent.
    ///
    /// Send its calls with [`Runtime::admit`](crate::Runtime::admit), and their results with
    /// [`complete`](crate::Runtime::complete). A plain `execute` fails.
    pub fn external(name: impl Into<String>) -> Self {
        let mut tool = Self::new(name, service());
        tool.spec.edit().external = true;
        tool
    }
}

pub(super) fn service() -> impl ToolService {
    tool_fn(answer)
}

async fn answer(call: ToolCall) -> ToolResult {
    let step = call.external_step().ok_or_else(|| not_admitted(&call))?;
    if let Some(result) = step.result() {
        return result.clone();
    }
    step.arrive(call.clone());
    pending().await
}

pub(super) fn not_admitted(call: &ToolCall) -> ToolError {
    let tool = quoted(call.name());
    let message = format!("{tool} runs in another program, so its calls need `Runtime::admit`.");
    ToolError::failed(message).with_started(false)
}
