use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use tower_tool::journal::{JournalErrorKind, ReplayLayer};
use tower_tool::layer::{Next, PermissionLayer, from_fn};
use tower_tool::policy::Decision;
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::MockTool;
use tower_tool::{
    Content, ErrorKind, Runtime, RuntimeBuilder, Tool, ToolCall, ToolError, ToolOutput, tool_fn,
};

use crate::journal::support::{PATIENCE, Scratch, call, echoing};

fn recording(file: &Scratch) -> RuntimeBuilder {
    Runtime::builder().redactor(Redactor::new().with_detail(Detail::Whole)).journal(file.journal())
}

/// A runtime that replays `file`, and the tool that it must never reach.
async fn replaying(file: &Scratch) -> (Runtime, MockTool) {
    let (replay, real) = (ReplayLayer::open(&file.path).unwrap(), MockTool::new());
    (Runtime::builder().layer(replay).fallback(real.clone()).start().await.unwrap(), real)
}

fn counter() -> MockTool {
    let count = AtomicU32::new(1);
    MockTool::answering(move |_| {
        Ok(ToolOutput::text(count.fetch_add(1, Ordering::Relaxed).to_string()))
    })
}

fn denying(tool: &'static str) -> impl Fn(&ToolCall) -> Decision {
    move |call| if call.name() == tool { Decision::deny("no") } else { Decision::allow() }
}

async fn said(runtime: &Runtime, call: ToolCall) -> String {
    runtime.execute(call).await.map_or_else(|error| error.to_string(), |output| output.to_text())
}

#[tokio::test]
async fn outputs_and_errors_come_back_and_nothing_runs() {
    let file = Scratch::new();
    let content = [Content::text("long ".repeat(5000)), Content::image("aGk=", "image/png")];
    let output = ToolOutput::new(content).with_structured(json!({ "n": 1 })).with_context("a note");
    let given = output.clone();
    let runtime = recording(&file)
        .tool(Tool::new("look", MockTool::answering(move |_| Ok(given.clone()))))
        .tool(Tool::new("fail", MockTool::answering(|_| Err(ToolError::failed("gone").fatal()))));
    let runtime = runtime.start().await.unwrap();
    let look = r#"{"at": 0.1234567890123456789, "auth": "Bearer abcdef0123456789abcdef"}"#;
    runtime.execute(ToolCall::from_json("look", look)).await.unwrap();
    runtime.execute(call("fail")).await.unwrap_err();
    runtime.shutdown().await;
    assert!(!file.text().contains("abcdef0123456789"));

    let (runtime, real) = replaying(&file).await;
    let error = runtime.execute(call("fail")).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.is_fatal(), &*error.to_string()),
        (ErrorKind::Failed, true, "gone")
    );
    let reordered = r#"{"auth": "Bearer abcdef0123456789abcdef", "at": 0.1234567890123456789}"#;
    assert_eq!(runtime.execute(ToolCall::from_json("look", reordered)).await.unwrap(), output);
    assert_eq!(real.call_count(), 0);
}

#[tokio::test]
async fn equal_calls_get_their_answers_in_order_and_others_a_reason() {
    let file = Scratch::new();
    let builder = recording(&file).layer(PermissionLayer::new(denying("delete")));
    let runtime = builder.fallback(counter()).start().await.unwrap();
    for tool in ["next", "delete", "next"] {
        let _ = runtime.execute(call(tool)).await;
    }
    let _never_ends = runtime.execute(call("stuck"));
    assert!(runtime.events().flush(PATIENCE).await);

    let (runtime, real) = replaying(&file).await;
    assert_eq!(
        [said(&runtime, call("next")).await, said(&runtime, call("next")).await],
        ["1", "2"]
    );
    for (call, why) in [
        (call("next"), "`next`: it has now been made more often"),
        (ToolCall::new("next", json!({ "n": 1 })), "no call of it with this input"),
        (call("delete"), "it was refused when it was recorded"),
        (call("stuck"), "it has no ending"),
    ] {
        let error = runtime.execute(call).await.unwrap_err();
        assert!(error.to_string().contains(why) && !error.started(), "{error}");
    }
    assert_eq!(real.call_count(), 0);
}

#[tokio::test]
async fn a_new_guard_can_be_tried_on_an_old_run() {
    let file = Scratch::new();
    let runtime = recording(&file).fallback(counter()).start().await.unwrap();
    for tool in ["write", "read"] {
        runtime.execute(call(tool)).await.unwrap();
    }
    runtime.shutdown().await;

    let replay = ReplayLayer::open(&file.path).unwrap().into_service();
    let runtime =
        Runtime::builder().guard(denying("write")).fallback(replay).start().await.unwrap();
    assert_eq!(runtime.execute(call("write")).await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(said(&runtime, call("read")).await, "2");
}

#[tokio::test]
async fn a_rewritten_call_is_found_by_either_input_but_only_once() {
    let file = Scratch::new();
    let builder = recording(&file).layer(from_fn(|mut call: ToolCall, next: Next| async move {
        call.rewrite("a default", |input| input["limit"] = 10.into());
        next.run(call).await
    }));
    let runtime = builder.fallback(counter()).start().await.unwrap();
    runtime.execute(call("list")).await.unwrap();
    runtime.shutdown().await;

    let rewritten = || ToolCall::new("list", json!({ "limit": 10 }));
    for (first, second) in [(call("list"), rewritten()), (rewritten(), call("list"))] {
        let (runtime, _) = replaying(&file).await;
        assert_eq!(said(&runtime, first).await, "1");
        assert!(said(&runtime, second).await.contains("more often"));
    }
}

#[tokio::test]
async fn the_answer_to_a_nested_call_does_not_go_to_the_model() {
    let file = Scratch::new();
    let outer = tool_fn(|parent: ToolCall| parent.execute_child(call("next")));
    let builder = recording(&file).tool(Tool::new("outer", outer)).fallback(counter());
    let runtime = builder.start().await.unwrap();
    for tool in ["outer", "next"] {
        runtime.execute(call(tool)).await.unwrap();
    }
    runtime.shutdown().await;

    let (runtime, _) = replaying(&file).await;
    assert_eq!(
        [said(&runtime, call("outer")).await, said(&runtime, call("next")).await],
        ["1", "2"]
    );
}

#[tokio::test]
async fn a_journal_of_summaries_is_refused_with_the_remedy() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    runtime.execute(call("ping")).await.unwrap();
    runtime.shutdown().await;
    let error = ReplayLayer::open(&file.path).unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::NotReplayable);
    assert!(error.to_string().contains("Detail::Whole"), "{error}");
}

#[tokio::test]
async fn a_call_is_found_by_the_input_of_any_of_its_attempts() {
    let file = Scratch::new();
    let twice = from_fn(|mut call: ToolCall, next: Next| async move {
        call.rewrite("first", |input| *input = json!({ "n": 1 }));
        next.clone().run(call.clone()).await?;
        call.rewrite("second", |input| *input = json!({ "n": 2 }));
        next.run(call).await
    });
    let recorded = recording(&file).layer(twice).tool(Tool::new("t", counter()));
    let recorded = recorded.start().await.unwrap();
    assert_eq!(said(&recorded, ToolCall::new("t", json!({ "n": 0 }))).await, "2");
    recorded.shutdown().await;

    for n in 0..3 {
        let (runtime, _) = replaying(&file).await;
        assert_eq!(said(&runtime, ToolCall::new("t", json!({ "n": n }))).await, "2", "{n}");
    }
}
