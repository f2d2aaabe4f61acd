use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tower::{BoxError, Layer, ServiceExt};
use tower_tool::id::SessionId;
use tower_tool::layer::{RepeatLayer, RetryLayer};
use tower_tool::service::{StateKey, StateStore};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolResult, tool_fn};

use crate::layers::support::*;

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
        .tool(Tool::new("ls", giving(Err(ToolError::failed("no such folder")))))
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

/// One call for each pair of letters: the first is its input, and the second what the tool says.
async fn fates_with_results(layer: RepeatLayer, pairs: &str) -> String {
    let mut fates = String::new();
    for (input, answer) in pairs.split(' ').map(|pair| pair.split_at(1)) {
        let tool = giving(match answer {
            "?" => Err(ToolError::new(ErrorKind::Pending, "Send it again later.")),
            "!" => Err(ToolError::new(ErrorKind::Overloaded, format!("Wait {} s.", fates.len()))),
            _ => Ok(ToolOutput::json(json!({"state": answer}))),
        });
        fates.push(fate(&layer.layer(tool.clone()).oneshot(spelled(input).next().unwrap()).await));
        assert_eq!(tool.call_count(), usize::from(!fates.ends_with('x')));
    }
    fates
}

#[tokio::test]
async fn a_call_whose_results_keep_changing_is_no_loop() {
    let cases = [
        ("p1 p2 p3 p4 p5 p6 p7", "......."),
        ("p1 p1 p1 p2 p2 p2 p2 p2", "..w..wwx"),
        // The pause between two polls says the same each time.
        ("p1 s0 p2 s0 p3 s0 p4 s0 p5 s0 p6 s0", "............"),
        // Waiting for an approval is what the model was told to do.
        ("p? p? p? p? p? p? p1", "......."),
        ("p! p! p! p! p!", "..wwx"),
    ];
    for (pairs, expected) in cases {
        assert_eq!(fates_with_results(RepeatLayer::new(), pairs).await, expected);
        let stored = RepeatLayer::new().with_store(Rows::default());
        assert_eq!(fates_with_results(stored, pairs).await, expected);
    }
}

/// Keeps histories as text, as a database would.
#[derive(Clone, Default)]
struct Rows {
    by_session: Arc<Mutex<HashMap<String, String>>>,
    is_down: Arc<AtomicBool>,
}

impl StateStore for Rows {
    fn load<'a>(&'a self, _: StateKey<'a>) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        unreachable!("the repeat guard only updates")
    }

    fn update<'a>(
        &'a self,
        key: StateKey<'a>,
        change: Box<dyn FnOnce(Option<&str>) -> Result<String, BoxError> + Send + 'a>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move {
            if self.is_down.load(Ordering::SeqCst) {
                return Err("the disk is full".into());
            }
            let session = key.session.map(ToString::to_string).unwrap_or_default();
            let mut rows = self.by_session.lock().unwrap();
            let row = change(rows.get(&session).map(String::as_str))?;
            rows.insert(session, row);
            Ok(())
        })
    }

    fn fork<'a>(
        &'a self,
        _: &'a SessionId,
        _: &'a SessionId,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        unreachable!("these tests fork no session")
    }
}

#[tokio::test]
async fn layers_that_share_only_a_store_judge_results_that_arrive_separately() {
    let rows = Rows::default();
    let process = async || {
        let builder = Runtime::builder().layer(RepeatLayer::new().with_store(rows.clone()));
        builder.tool(Tool::external("poll")).start().await.unwrap()
    };
    let poll =
        || ToolCall::new("poll", json!({"job": [7, true], "on": "prod"})).with_session_id("s");
    let mut fates = String::new();
    for answer in ["1", "2", "3", "4", "5", "5", "5", "5", "5"] {
        let result = match process().await.admit(poll()).await {
            tower_tool::Admission::Ended(result) => result,
            tower_tool::Admission::HandedOff(admitted) => {
                let answer = Ok(ToolOutput::text(answer));
                process().await.complete(poll(), admitted.ticket().clone(), answer).await
            }
        };
        fates.push(fate(&result));
    }
    assert_eq!(fates, "......wwx");
    // Other processes and later releases must come to the same hashes.
    let entry = json!({
        "call": 13713097317017947169_u64,
        "times": 5,
        "last_run": null,
        "last_result": 9482718182207918903_u64,
    });
    let mut row: Value = serde_json::from_str(&rows.by_session.lock().unwrap()["s"]).unwrap();
    // It holds the random id of a runtime.
    assert!(row["calls"][0]["last_run"].take().is_u64());
    assert_eq!(row, json!({"calls": [entry]}));
}

#[tokio::test]
async fn a_store_that_fails_refuses_the_call_and_loses_no_result() {
    let rows = Rows::default();
    let is_down = rows.is_down.clone();
    let tool = MockTool::answering(move |_| {
        is_down.store(true, Ordering::SeqCst);
        Ok(ToolOutput::text("done"))
    });
    let service = RepeatLayer::new().with_store(rows).layer(tool.clone());
    assert_eq!(text(&service.clone().oneshot(call("a")).await), "done");

    let error = service.oneshot(call("b")).await.unwrap_err();
    assert_eq!((error.kind(), error.started()), (ErrorKind::InterceptorFailed, false));
    assert_eq!(error.cause().unwrap().to_string(), "the disk is full");
    assert_eq!(tool.call_count(), 1);
}
