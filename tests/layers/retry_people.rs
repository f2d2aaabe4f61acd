//! A retry never makes a person answer twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{BoxLayer, PermissionLayer, RetryLayer, before};
use tower_tool::policy::{Answer, Decision};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, Verdict, tool_fn};

use crate::layers::support::*;

fn asking(person: &Person) -> PermissionLayer {
    let policy = |call: &ToolCall| {
        if call.name() == "get" { Decision::ask("why not") } else { Decision::allow() }
    };
    PermissionLayer::new(policy).approver(person.clone())
}

fn get(tool: &MockTool) -> Tool {
    Tool::new("get", tool.clone()).read_only()
}

#[tokio::test(start_paused = true)]
async fn one_answer_holds_for_all_attempts_in_either_order() {
    let edit = json!({"path": "edited"});
    for (answer, input) in [(Answer::Once, json!({})), (Answer::Edit(edit.clone()), edit)] {
        for retry_above in [true, false] {
            let (person, tool) = (Person::new(answer.clone(), SECOND), flaky(2));
            let mut layers = vec![BoxLayer::new(asking(&person))];
            layers.insert(usize::from(!retry_above), BoxLayer::new(RetryLayer::new(3)));
            let runtime = Runtime::builder()
                .layer(BoxLayer::from_iter(layers))
                .tool(get(&tool))
                .start()
                .await
                .unwrap();
            assert_eq!(text(&runtime.execute(call("get")).await).lines().next(), Some("ok"));
            assert_eq!((person.asked(), tool.inputs()), (1, vec![input.clone(); 3]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_answer_holds_in_a_bare_stack() {
    let (person, tool) = (Person::agreeing(), flaky(2));
    let stack = RetryLayer::new(3).assume_idempotent("get").layer(asking(&person).layer(tool));
    assert_eq!((text(&stack.oneshot(call("get")).await).as_str(), person.asked()), ("ok", 1));
}

#[tokio::test(start_paused = true)]
async fn a_no_is_final() {
    let (person, tool) =
        (Person::new(Answer::Decline(String::new()), Duration::ZERO), MockTool::new());
    let runtime = Runtime::builder()
        .layer(RetryLayer::new(3))
        .layer(asking(&person))
        .tool(get(&tool))
        .start()
        .await
        .unwrap();
    assert_eq!(
        (kind(&runtime.execute(call("get")).await), person.asked(), tool.call_count()),
        (Some(ErrorKind::Declined), 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_question_cut_off_by_a_timeout_is_not_put_again() {
    let (person, tool) = (Person::new(Answer::Once, 5 * SECOND), MockTool::new());
    let builder = Runtime::builder()
        .layer(RetryLayer::new(3))
        // Tower's, since ours does not count the person's time.
        .layer(tower::timeout::TimeoutLayer::new(SECOND))
        .layer(asking(&person));
    let result = builder.tool(get(&tool)).start().await.unwrap().execute(call("get")).await;
    assert_eq!(
        (kind(&result), person.asked(), tool.call_count()),
        (Some(ErrorKind::TimedOut), 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_input_that_differs_in_each_attempt_is_neither_asked_about_nor_run() {
    let (person, tool, nonce) = (Person::agreeing(), flaky(1), Arc::new(AtomicU32::new(0)));
    let stamp = before(move |_| {
        Verdict::modify("add a nonce", json!({"nonce": nonce.fetch_add(1, Ordering::SeqCst)}))
    });
    let builder = Runtime::builder().layer(RetryLayer::new(3)).layer(stamp).layer(asking(&person));
    let result = builder.tool(get(&tool)).start().await.unwrap().execute(call("get")).await;
    assert_eq!((text(&result).as_str(), person.asked(), tool.call_count()), ("failure 1", 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_around_a_runtime_does_not_ask_again() {
    let (person, tool) = (Person::agreeing(), flaky(1));
    let runtime = Runtime::builder().layer(asking(&person)).tool(get(&tool)).start().await.unwrap();
    let result = RetryLayer::new(3).layer(runtime).oneshot(call("get")).await;
    assert_eq!((text(&result).as_str(), person.asked(), tool.call_count()), ("failure 1", 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_is_not_asked_about_again() {
    let (person, tool) = (Person::agreeing(), broken());
    let outer = Tool::new("outer", tool_fn(|parent: ToolCall| parent.execute_child(call("get"))))
        .idempotent();
    let builder = Runtime::builder().layer(RetryLayer::new(2)).layer(asking(&person));
    let result =
        builder.tools([outer, get(&tool)]).start().await.unwrap().execute(call("outer")).await;
    assert_eq!((text(&result).as_str(), person.asked(), tool.call_count()), ("failure 2", 1, 2));
}
