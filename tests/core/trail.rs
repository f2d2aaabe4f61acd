//! Promise 7: changes leave a trail.

use serde_json::json;
use tower_tool::event::payload::{ToolFailed, ToolFinished};
use tower_tool::layer::*;
use tower_tool::testing::MockTool;
use tower_tool::trail::{Changed, ToolStatus};
use tower_tool::{Content, ErrorKind, ToolCall, ToolError, ToolOutput, Verdict};

use crate::core::support::*;

#[tokio::test]
async fn promise_07_the_original_input_and_result_stay_with_the_reasons() {
    let replace = after(|_, _| Verdict::modify("tidied", Ok(ToolOutput::text("new"))));
    let (runtime, events) =
        start(stack([BoxLayer::new(replace), set_path("b")]), MockTool::new()).await;
    let output = runtime.execute(at("a")).await.unwrap();

    let trail = output.trail().unwrap();
    assert_eq!(trail.original_input(), &json!({"path": "a"}));
    assert_eq!(trail.ran(), Some(("t", &json!({"path": "b"}))));
    assert_eq!(trail.tool_result().unwrap().as_ref().unwrap().to_text(), "ok");
    let reasons: Vec<_> = trail.revisions().iter().map(|r| (r.changed(), r.reason())).collect();
    assert_eq!(reasons, [(Changed::Input, "moved"), (Changed::Result, "tidied")]);
    assert_eq!(events.payloads::<ToolFinished>()[0].trail(), trail.revisions());
}

#[tokio::test]
async fn promise_07_no_layer_can_hide_that_the_tool_ran() {
    let pretend = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call).await?;
        Err(ToolError::new(ErrorKind::Denied, "it never ran"))
    });
    let (runtime, events) = start(pretend, MockTool::new()).await;
    let error = runtime.execute(call()).await.unwrap_err();
    assert!(error.started());
    assert_eq!(error.trail().unwrap().revisions()[0].changed(), Changed::Result);
    let failed = &events.payloads::<ToolFailed>()[0];
    assert_eq!((failed.started(), failed.tool_status()), (true, ToolStatus::Succeeded));
}

#[tokio::test]
async fn promise_07_no_layer_can_pass_its_answer_off_as_the_tools() {
    let (other, _) = bare(MockTool::new()).await;
    let genuine = other.execute(call()).await.unwrap();
    let (runtime, events) = start(from_fn(|_, _| async { Ok(genuine) }), slow()).await;
    let output = runtime.execute(call()).await.unwrap();
    assert_eq!((output.trail().unwrap().attempts(), output.trail().unwrap().ran()), (0, None));
    let finished = &events.payloads::<ToolFinished>()[0];
    assert_eq!((finished.started(), finished.tool_status()), (false, ToolStatus::NotStarted));
}

#[tokio::test]
async fn promise_07_a_failure_that_a_layer_turns_into_success_is_still_on_record() {
    let recover = after(|_, _| Verdict::modify("a default", Ok(ToolOutput::text("fine"))));
    let (runtime, events) = start(recover, panicking()).await;
    runtime.execute(call()).await.unwrap();
    assert_eq!(events.payloads::<ToolFinished>()[0].tool_status(), ToolStatus::Failed);
}

#[tokio::test]
async fn promise_07_a_result_that_the_host_changes_keeps_its_trail_and_leaves_its_clones_alone() {
    let (runtime, _) = bare(MockTool::new()).await;
    let output = runtime.execute(call()).await.unwrap();
    let mut changed = output.clone().with_context("note").with_structured(json!(1));
    changed.set_content([Content::text("new")]);

    assert_eq!((changed.to_text().as_str(), changed.structured()), ("new\nnote", Some(&json!(1))));
    assert_eq!((output.to_text().as_str(), output.structured()), ("ok", None));
    assert_eq!(changed.trail().unwrap().tool_result().unwrap().as_ref().unwrap(), &output);
}
