//! Promise 11: registration is safe at any time.

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimitLayer;
use tower_tool::layer::{Next, PermissionLayer, before, from_fn};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Tool, ToolCall, Verdict};

use crate::core::support::*;

#[tokio::test(start_paused = true)]
async fn promise_11_a_call_runs_on_the_chain_as_it_was_when_it_began() {
    let (log, tool) = (Log::default(), MockTool::new());
    let (runtime, _) = bare(MockTool::new()).await;
    let pause = from_fn(|call: ToolCall, next: Next| async move {
        sleep(SECOND).await;
        next.run(call).await
    });
    runtime.add_interceptor("pause", pause);
    let old = runtime.add_interceptor("old", log.layer("old"));
    let late = runtime.add_tool(Tool::new("late", tool.clone())).unwrap();
    let running = tokio::spawn(runtime.execute(ToolCall::new("late", json!({}))));
    settle().await;

    old.dispose();
    late.dispose();
    runtime.add_interceptor("new", log.layer("new"));
    running.await.unwrap().unwrap();
    let after = runtime.execute(ToolCall::new("late", json!({}))).await;
    assert_eq!((kind(&after), tool.call_count()), (Some(ErrorKind::UnknownTool), 1));
    assert_eq!(log.entries(), ["old", "new"]);
}

#[tokio::test(start_paused = true)]
async fn promise_11_adding_or_removing_an_interceptor_resets_no_others_state() {
    let (runtime, _) = bare(MockTool::new().delay(SECOND)).await;
    runtime.add_interceptor("one at a time", ConcurrencyLimitLayer::new(1));
    let began = Instant::now();
    let first = tokio::spawn(runtime.execute(call()));
    settle().await;
    runtime.add_interceptor("gone", before(|_| Verdict::pass())).dispose();
    runtime.add_interceptor("stays", before(|_| Verdict::pass()));

    runtime.execute(call()).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(began.elapsed(), 2 * SECOND);
}

#[tokio::test]
async fn promise_11_dropping_a_handle_removes_nothing_and_dispose_is_idempotent() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    drop(runtime.add_guard(no_env));
    assert_eq!(kind(&runtime.execute(at(".env")).await), Some(ErrorKind::Denied));
    assert_eq!(tool.call_count(), 0);

    let first = runtime.add_tool(Tool::new("other", MockTool::new())).unwrap();
    first.dispose();
    runtime.add_tool(Tool::new("other", MockTool::new())).unwrap();
    first.dispose();
    runtime.execute(ToolCall::new("other", json!({}))).await.unwrap();
}

#[tokio::test]
async fn a_tool_added_late_passes_through_the_same_layers() {
    let tool = MockTool::new();
    let (runtime, _) = start(PermissionLayer::new(no_env), MockTool::new()).await;
    runtime.add_tool(Tool::new("late", tool.clone())).unwrap();
    let result = runtime.execute(ToolCall::new("late", json!({"path": ".env"}))).await;
    assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::Denied), 0));
}

#[tokio::test]
async fn an_interceptor_may_register_dispose_and_publish_during_a_call() {
    let (runtime, events) = bare(MockTool::new()).await;
    let (inner, log) = (runtime.clone(), Log::default());
    let added = log.clone();
    let busy = before(move |call| {
        inner.add_guard(no_env).dispose();
        inner.add_interceptor("added", added.layer("added"));
        call.events().publish_json("note", json!({}));
        Verdict::pass()
    });
    runtime.add_interceptor(tower_tool::hook::Hook::new("busy").once(), busy);
    for _ in 0..2 {
        runtime.execute(call()).await.unwrap();
    }
    assert_eq!((log.entries().len(), count(&events, "note")), (1, 1));
    runtime.shutdown().await;
}
