//! Tower's own middleware around tool calls. Its errors come back as kinds, with a text for the model.
//!
//! `cargo run --example tower_middleware`

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tower::{BoxError, ServiceBuilder};
use tower_tool::layer::only;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, tool_fn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let search = tool_fn(|_| async { Ok(ToolOutput::text("3 hits")) });
    let build = tool_fn(|_| std::future::pending());

    // `RateLimit` is not `Clone`, so a `Buffer` goes above it.
    let ten_a_second = ServiceBuilder::new().buffer(16).rate_limit(1, Duration::from_millis(100));
    // `LoadShed` goes directly above its limit.
    let one_at_a_time =
        ServiceBuilder::new().timeout(Duration::from_millis(500)).load_shed().concurrency_limit(1);

    let runtime = Runtime::builder()
        .layer(only("search", ten_a_second))
        .layer(only("build", one_at_a_time))
        .tools([Tool::new("search", search), Tool::new("build", build)])
        .start()
        .await?;

    let names = ["search", "search", "search", "build", "build"];
    let results = join_all(names.map(|name| runtime.execute(ToolCall::new(name, json!({}))))).await;
    for (name, result) in names.into_iter().zip(results) {
        match result {
            Ok(output) => println!("{name}: {}", output.to_text()),
            Err(error) => println!("{name}: {:?}: {:?}", error.kind(), error.to_string()),
        }
    }
    runtime.shutdown().await;
    Ok(())
}
