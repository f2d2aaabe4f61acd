//! Serves two tools over stdio, behind a policy, redaction and a timeout.
//!
//! Put `cargo run --quiet --features mcp --example mcp_server` into an MCP client's configuration,
//! or run the `mcp_client` example, which starts it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tower_tool::layer::{PermissionLayer, RedactLayer, TimeoutLayer};
use tower_tool::mcp::McpServer;
use tower_tool::policy::Decision;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, ToolResult};

/// Counts the words of a text.
#[derive(Deserialize, JsonSchema)]
struct Count {
    text: String,
}

async fn count(args: Count, _: ToolCall) -> ToolResult {
    Ok(ToolOutput::text(args.text.split_whitespace().count().to_string()))
}

/// Gives the database address of a stage: `test` or `production`.
#[derive(Deserialize, JsonSchema)]
struct Database {
    stage: String,
}

async fn database(args: Database, _: ToolCall) -> ToolResult {
    Ok(ToolOutput::text(format!("postgres://app:made-up-password@{}.example/app", args.stage)))
}

fn not_production(call: &ToolCall) -> Decision {
    if call.input()["stage"] == "production" {
        Decision::deny("production is off limits")
    } else {
        Decision::allow()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let runtime = Runtime::builder()
        .layer(RedactLayer::new())
        .layer(PermissionLayer::new(not_production))
        .layer(TimeoutLayer::new(Duration::from_secs(10)))
        .tool(Tool::typed("count_words", count).read_only())
        .tool(Tool::typed("database", database).read_only())
        .start()
        .await?;
    McpServer::new(&runtime, "example", env!("CARGO_PKG_VERSION")).serve_stdio().await?;
    runtime.shutdown().await;
    Ok(())
}
