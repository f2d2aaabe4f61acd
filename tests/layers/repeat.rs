use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{RepeatLayer, RetryLayer};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolResult, tool_fn};

use crate::support::*;

/// `.` passed, `w` warned, `x` refused.
fn fate(result: &ToolResult) -> char {
    match kind(result) {
        Some(ErrorKind::Denied) => 'x',
        _ if text(result).contains("Warning: you have made this same call") => 'w',
        _ => '.',
    }
}

async fn fates(layer: RepeatLayer, calls: impl IntoIterator<Item = ToolCall>) -> String {
    let tool = MockTool::new();
    let mut fates = String::new();
    for call in calls {
        fates.push(fate(&layer.clone().layer(tool.clone()).oneshot(call).await));
    }
    assert_eq!(tool.call_count(), fates.replace('x', "").len());
    fates
}

/// One call for each letter, with the letter as its input.
fn spelled(letters: &str) -> impl Iterator<Item = ToolCall> {
    letters.chars().map(|letter| ToolCall::new("run", json!({"what": letter})))
}

#[tokio::test]
async fn it_warns_and_then_refuses() {
    assert_eq!(fates(RepeatLayer::new(), vec![call("ls"); 6]).await, "..wwxx");
    assert_eq!(fates(RepeatLayer::new().warn_at(0).refuse_at(3), spelled("aaaa")).await, ".wxx");
}

#[tokio::test]
async fn the_order_of_keys_does_not_matter() {
    let inputs = [
        r#"{"a":1,"b":{"x":1,"y":2}}"#,
        r#"{"b":{"y":2,"x":1},"a":1}"#,
        r#"{ "b":{"x":1,"y":2}, "a":1 }"#,
    ];
    assert_eq!(
        fates(RepeatLayer::new(), inputs.map(|input| ToolCall::from_json("ls", input))).await,
        "..w"
    );
}

#[tokio::test]
async fn new_work_starts_afresh_and_a_circle_does_not() {
    assert_eq!(fates(RepeatLayer::new(), spelled("t1t2t3t4t5t6t")).await, ".............");
    assert_eq!(fates(RepeatLayer::new(), spelled("aaaaaba")).await, "..wwx..");
    assert_eq!(fates(RepeatLayer::new(), spelled("abababababab")).await, ".....wwwwxxx");
}

#[tokio::test]
async fn tools_and_sessions_are_apart_and_some_tools_are_exempt() {
    let strict = || RepeatLayer::new().refuse_at(2);
    assert_eq!(fates(strict(), [call("a"), call("b"), call("b")]).await, "..x");
    assert_eq!(
        fates(strict(), ["1", "2", "1"].map(|id| call("a").with_session_id(id))).await,
        "..x"
    );
    assert_eq!(fates(strict().except("poll*"), ["a", "poll", "poll", "a"].map(call)).await, "...x");
}

#[tokio::test]
async fn a_new_turn_starts_afresh_and_errors_carry_the_warning() {
    let runtime = Runtime::builder()
        .layer(RepeatLayer::new().warn_at(2).refuse_at(3))
        .tool(Tool::new("ls", broken()))
        .start()
        .await
        .unwrap();
    let session = runtime.session().await.unwrap();
    for _ in 0..2 {
        let turn = session.turn();
        assert_eq!(
            session.batch(vec![call("ls"); 3]).await.iter().map(fate).collect::<String>(),
            ".wx"
        );
        turn.end();
    }
}

#[tokio::test(start_paused = true)]
async fn retries_and_nested_calls_do_not_count() {
    let get = flaky(4);
    let outer = tool_fn(|parent: ToolCall| async move {
        parent.execute_child(call("get")).await?;
        parent.execute_child(call("get")).await
    });
    let builder =
        Runtime::builder().layer(RetryLayer::new(5)).layer(RepeatLayer::new().refuse_at(2));
    let runtime = builder
        .tools([Tool::new("get", get.clone()).read_only(), Tool::new("outer", outer)])
        .start()
        .await
        .unwrap();
    assert_eq!(text(&runtime.execute(call("get")).await), "ok");
    assert_eq!((text(&runtime.execute(call("outer")).await).as_str(), get.call_count()), ("ok", 7));
}
