//! Puts an MCP server's tools behind layers, lists them and calls some.
//!
//! ```text
//! cargo run --features mcp --example mcp_client
//! cargo run --features mcp --example mcp_client -- SERVER_COMMAND...
//! ```
//!
//! Without a command it builds and starts the `mcp_server` example.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tower_tool::layer::{PermissionLayer, RedactLayer, TimeoutLayer};
use tower_tool::mcp::McpClient;
use tower_tool::policy::Decision;
use tower_tool::{Runtime, ToolCall};

fn read_only(call: &ToolCall) -> Decision {
    match call.spec() {
        Some(tool) if !tool.is_read_only() => Decision::deny("this run may only read"),
        _ => Decision::allow(),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut words = std::env::args_os().skip(1);
    let own_server = words.len() == 0;
    let mut command = Command::new(words.next().unwrap_or_else(|| env!("CARGO").into()));
    if own_server {
        command.args(["run", "--quiet", "--features", "mcp", "--example", "mcp_server"]);
        command.current_dir(env!("CARGO_MANIFEST_DIR"));
    }
    command.args(words);

    let server = McpClient::stdio("server", command)
        .prefix("mcp_")
        .trust_hints()
        .connect_timeout(Duration::from_secs(600));
    let runtime = Runtime::builder()
        .layer(RedactLayer::new())
        .layer(PermissionLayer::new(read_only))
        .layer(TimeoutLayer::new(Duration::from_secs(30)))
        .plugin(server)
        .start()
        .await?;

    for tool in runtime.tools() {
        println!("{:?}: {:?}", tool.name(), tool.description());
    }
    if own_server {
        for (tool, input) in [
            ("mcp_count_words", json!({ "text": "one two three" })),
            ("mcp_database", json!({ "stage": "test" })),
            ("mcp_database", json!({ "stage": "production" })),
        ] {
            print!("{tool} {input} -> ");
            match runtime.execute(ToolCall::new(tool, input)).await {
                Ok(output) => println!("{}", output.to_text()),
                Err(error) => println!("{:?}: {error}", error.kind()),
            }
        }
    }
    runtime.shutdown().await;
    Ok(())
}
