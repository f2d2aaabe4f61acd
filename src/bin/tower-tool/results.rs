//! Reading a call's result.

use tower_tool::{ToolError, ToolOutput, ToolResult};

/// What the model reads of a result, whether it succeeded or not.
pub fn output_of(result: &ToolResult) -> &ToolOutput {
    result.as_ref().unwrap_or_else(ToolError::output)
}
