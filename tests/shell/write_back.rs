//! A marker that an excerpt of a tool's output holds must not be written back.

use std::future::pending;
use std::time::Duration;

use serde_json::json;
use tower_tool::layer::{BoxLayer, RedactLayer, TimeoutLayer, TruncateLayer};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Shell, Tool, ToolCall, ToolResult, tool_fn};

use crate::shell::token;

/// A runtime with `tool` and with a tool `write`, which is given back too.
async fn start(layer: BoxLayer, tool: Tool) -> (Runtime, MockTool) {
    let write = MockTool::new();
    let builder = Runtime::builder().layer(layer).tool(tool);
    (builder.tool(Tool::new("write", write.clone())).start().await.unwrap(), write)
}

async fn write(runtime: &Runtime, content: &str) -> ToolResult {
    runtime.execute(ToolCall::new("write", json!({"content": content}))).await
}

async fn bash(runtime: &Runtime, command: &str) -> String {
    runtime.execute(ToolCall::new("bash", json!({"command": command}))).await.unwrap().to_text()
}

#[tokio::test]
async fn the_markers_of_the_shells_own_cut_are_refused() {
    for layer in [BoxLayer::new(RedactLayer::new()), BoxLayer::new(TruncateLayer::new(10_000))] {
        let (runtime, tool) = start(layer, Shell::new(".").max_output(200).into_tool("bash")).await;
        let shown = bash(&runtime, &format!("echo KEY={}; seq 1000", token())).await;
        let marked: Vec<_> = shown.lines().filter(|line| line.contains('[')).collect();
        assert_eq!(marked, ["KEY=[REDACTED]", "[… 3738 bytes left out …]"]);
        for line in marked {
            assert_eq!(write(&runtime, line).await.unwrap_err().kind(), ErrorKind::Denied);
        }
        assert_eq!(tool.call_count(), 0);
    }
}

#[tokio::test]
async fn markers_that_a_command_printed_itself_may_be_written() {
    let shell = Shell::new(".").into_tool("bash");
    let (runtime, tool) = start(BoxLayer::new(RedactLayer::new()), shell).await;
    let shown = bash(&runtime, "echo 'KEY=[REDACTED]'; echo '[… 9 bytes left out …]'").await;
    write(&runtime, &shown).await.unwrap();
    assert_eq!(tool.call_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_markers_in_the_output_so_far_of_a_timeout_are_refused() {
    let hanging = tool_fn(|call: ToolCall| async move {
        call.report_output(&format!("KEY={}\n", token()));
        pending::<ToolResult>().await
    });
    let timeout = TimeoutLayer::new(Duration::from_secs(1));
    let layers = [BoxLayer::new(RedactLayer::new()), BoxLayer::new(timeout)];
    let (runtime, tool) = start(layers.into_iter().collect(), Tool::new("hang", hanging)).await;
    let error = runtime.execute(ToolCall::from_json("hang", "{}")).await.unwrap_err();
    assert!(error.to_string().contains("KEY=[REDACTED]"), "{error}");

    assert_eq!(write(&runtime, "KEY=[REDACTED]").await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(tool.call_count(), 0);
}
