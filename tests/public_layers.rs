//! Compiles a second copy of the built-in layers outside the library, where only its public API is
//! in reach. So whatever they do, a user's layer can do too.
#![allow(dead_code, unused_imports, reason = "the copy is compiled, and little of it is run")]

#[macro_use]
#[path = "../src/util/debug.rs"]
mod debug;
#[path = "../src/layer/mod.rs"]
mod layer;

/// The helpers that the layers share, which know nothing of tools.
#[path = "../src/util"]
mod util {
    pub mod changes;
    pub mod text;
    pub mod unwind;
}

use std::time::Duration;

use tower_tool::*;

#[tokio::test(start_paused = true)]
async fn copies_of_the_built_in_layers_work_in_a_runtime() {
    let tool = testing::MockTool::new().delay(Duration::from_secs(60));
    let builder = Runtime::builder()
        .layer(layer::RetryLayer::new(3))
        .layer(layer::TimeoutLayer::new(Duration::from_secs(1)));
    let runtime = builder.tool(Tool::new("t", tool.clone()).read_only()).start().await.unwrap();

    let error = runtime.execute(ToolCall::from_json("t", "{}")).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::TimedOut, 3));
    assert!(tool.calls().iter().all(ToolCall::is_cancelled));
}
