//! Promise 12: loops end.

use std::sync::{Arc, OnceLock};

use serde_json::json;
use tower_tool::event::Events;
use tower_tool::event::payload::ObserverFailed;
use tower_tool::hook::Parallel;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Runtime, ToolCall, tool_fn};

use crate::core::support::*;

#[tokio::test]
async fn promise_12_events_that_cause_events_stop_with_an_event() {
    let channel = Events::default();
    let events = EventRecorder::new(&channel);
    let mut failures = channel.subscribe("observer.failed");
    let echo = channel.clone();
    let handler = channel.on("*", move |_| echo.publish_json("ping", json!({})));
    channel.publish_json("ping", json!({}));

    let failure = failures.recv().await.unwrap().payload::<ObserverFailed>().unwrap();
    assert!(failure.error().contains("more than 8 times"));
    assert!(channel.flush(PATIENCE).await);
    assert_eq!(count(&events, "ping"), 1 + 8);
    handler.dispose();
}

#[test]
fn promise_12_a_subscribers_reactions_are_counted_through_caused_by() {
    let channel = Events::default();
    let mut all = channel.subscribe("*");
    channel.publish_json("ping", json!({}));
    let mut names = Vec::new();
    while let Some(event) = all.try_recv() {
        channel.caused_by(&event).publish_json("ping", json!({}));
        names.push(event.name().to_owned());
    }
    assert_eq!((names.len(), names[9].as_str()), (10, "observer.failed"));
}

#[tokio::test]
async fn promise_12_an_observer_that_calls_a_tool_for_each_call_stops() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let mut failures = runtime.events().subscribe("tool.failed");
    let again = runtime.clone();
    runtime.events().on("tool.finished", move |_| drop(tokio::spawn(again.execute(call()))));
    runtime.execute(call()).await.unwrap();

    assert!(failures.recv().await.unwrap().to_string().contains("events caused calls"));
    runtime.shutdown().await;
    assert_eq!(tool.call_count(), 8);
}

#[tokio::test]
async fn promise_12_tools_that_call_tools_stop_with_a_clear_error() {
    let itself = Arc::new(OnceLock::<Runtime>::new());
    let found = itself.clone();
    let tool = tool_fn(|parent: ToolCall| async move {
        match parent.input()["path"].as_str().unwrap() {
            "child" => parent.execute_child(at("child")).await,
            "spawned" => tokio::spawn(parent.execute_child(at("spawned"))).await.unwrap(),
            _ => found.get().unwrap().execute(at("direct")).await,
        }
    });
    let (runtime, events) = bare(tool).await;
    itself.set(runtime.clone()).unwrap();
    for (round, way) in (1..).zip(["child", "spawned", "direct"]) {
        let error = runtime.execute(at(way)).await.unwrap_err();
        assert!(error.to_string().contains("tools called tools more than 16 times"), "{error}");
        assert_eq!(count(&events, "tool.started"), round * (1 + 16));
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn promise_12_hooks_that_dispatch_hooks_stop_with_a_clear_error() {
    const AGAIN: Parallel<()> = Parallel::new("again");
    let (runtime, _) = bare(MockTool::new()).await;
    let (inner, log) = (runtime.clone(), Log::default());
    let ran = log.clone();
    AGAIN.on(&runtime, "again", |()| async move {
        ran.push("ran");
        Ok(AGAIN.dispatch(&inner, ()).await?)
    });
    let error = AGAIN.dispatch(&runtime, ()).await.unwrap_err();
    assert!(error.to_string().contains("hooks dispatched hooks more than 32 times"), "{error}");
    assert_eq!(log.entries().len(), 32);
    runtime.shutdown().await;
}
