use tower_tool::{Tool, ToolCall, tool_fn};

pub fn tool() -> Tool {
    Tool::new("greet", tool_fn(|_: ToolCall| async { Ok(String::from("hello")) }))
}
