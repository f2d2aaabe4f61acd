//! Promise 1: one ending.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::poll;
use tokio::time::sleep;
use tower::limit::ConcurrencyLimitLayer;
use tower_tool::event::payload::{ToolFailed, ToolFinished};
use tower_tool::layer::*;
use tower_tool::policy::{Answer, ApprovalRequest};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{ErrorKind, ToolCall, ToolError, ToolOutput, Verdict, tool_fn};

use crate::core::support::*;

fn assert_one_ending(events: &EventRecorder, last: &str) {
    let names = events.names();
    assert_eq!(count(events, "tool.requested"), 1, "{names:?}");
    assert_eq!(count(events, "tool.finished") + count(events, "tool.failed"), 1, "{names:?}");
    assert_eq!((names[0].as_str(), names[names.len() - 1].as_str()), ("tool.requested", last));
}

#[tokio::test(start_paused = true)]
async fn promise_01_every_call_has_one_ending() {
    use ErrorKind::*;
    let answer = from_fn(|_, _| async { Ok(ToolOutput::text("cached")) });
    let twice = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call.clone()).await?;
        next.run(call).await
    });
    let failing = MockTool::answering(|_| Err(ToolError::failed("no")));
    let cases = [
        (stack([]), Next::new(MockTool::new()), None),
        (BoxLayer::new(answer), Next::new(slow()), None),
        (BoxLayer::new(twice), Next::new(MockTool::new()), None),
        (BoxLayer::new(PermissionLayer::new(always_ask)), Next::new(slow()), Some(Denied)),
        (BoxLayer::new(TimeoutLayer::new(SECOND)), Next::new(slow()), Some(TimedOut)),
        (BoxLayer::new(from_fn(|_, _| async { panic!() })), Next::new(slow()), Some(Panicked)),
        (stack([]), Next::new(panicking()), Some(Panicked)),
        (stack([]), Next::new(failing), Some(Failed)),
    ];
    for (layer, tool, ending) in cases {
        let (runtime, events) = start(layer, tool).await;
        assert_eq!(kind(&runtime.execute(call()).await), ending);
        assert_one_ending(&events, if ending.is_some() { "tool.failed" } else { "tool.finished" });
        assert_eq!(events.payloads::<ToolFailed>().first().map(ToolFailed::kind), ending);
    }
}

#[tokio::test(start_paused = true)]
async fn promise_01_a_call_dropped_at_each_await_point_has_one_ending() {
    for polls in 0.. {
        let pause = from_fn(|call: ToolCall, next: Next| async move {
            sleep(SECOND).await;
            let result = next.run(call).await;
            sleep(SECOND).await;
            result
        });
        let approver = |_: ApprovalRequest| async {
            sleep(SECOND).await;
            Answer::Once
        };
        let layers = stack([
            BoxLayer::new(pause),
            BoxLayer::new(PermissionLayer::new(always_ask).approver(approver)),
            BoxLayer::new(RetryLayer::new(2).assume_idempotent("t").backoff(SECOND, SECOND)),
            BoxLayer::new(TimeoutLayer::new(2 * SECOND).grace(SECOND)),
            BoxLayer::new(ConcurrencyLimitLayer::new(1)),
            BoxLayer::new(tower::buffer::BufferLayer::new(1)),
        ]);
        let (runtime, events) = start(layers, slow()).await;

        let mut ended = false;
        {
            let mut running = pin!(runtime.execute(call()));
            for _ in 0..polls {
                ended = ended || poll!(running.as_mut()).is_ready();
                sleep(SECOND / 2).await;
            }
        }
        sleep(2 * HOUR).await;
        assert_one_ending(&events, "tool.failed");
        assert_eq!(count(&events, "approval.requested"), count(&events, "approval.resolved"));
        let failed = &events.payloads::<ToolFailed>()[0];
        assert_eq!(failed.attempts() as usize, count(&events, "tool.started"));
        if ended {
            assert_eq!((failed.kind(), failed.attempts()), (ErrorKind::TimedOut, 2));
            break;
        }
        assert_eq!(failed.kind(), ErrorKind::Cancelled);
    }
}

#[tokio::test]
async fn promise_01_the_terminal_event_shows_the_result_after_all_transforms() {
    let layer = after(|_, _| Verdict::modify("replaced", Ok(ToolOutput::text("new"))));
    let (runtime, events) = start(layer, MockTool::new()).await;
    runtime.execute(call()).await.unwrap();
    assert_eq!(events.payloads::<ToolFinished>()[0].output().to_text(), "new");
}

#[tokio::test]
async fn promise_01_no_tool_starts_after_the_terminal_event() {
    let kept = Arc::new(Mutex::new(None));
    let keep = kept.clone();
    let layer = from_fn(|call: ToolCall, next: Next| async move {
        *keep.lock().unwrap() = Some((call, next));
        Ok(ToolOutput::text("later"))
    });
    let tool = MockTool::new();
    let (runtime, events) = start(layer, tool.clone()).await;
    runtime.execute(call()).await.unwrap();

    let (call, next) = kept.lock().unwrap().take().unwrap();
    assert_eq!(kind(&next.run(call).await), Some(ErrorKind::Cancelled));
    assert_eq!(tool.call_count(), 0);
    assert_one_ending(&events, "tool.finished");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_panics_as_it_is_dropped_still_has_one_ending() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a destructor");
        }
    }
    let tool = tool_fn(|_| async {
        let _bomb = Bomb;
        std::future::pending().await
    });
    let (runtime, events) = bare(tool).await;
    assert!(tokio::time::timeout(SECOND, runtime.execute(call())).await.is_err());
    assert_one_ending(&events, "tool.failed");
}

#[tokio::test]
async fn calls_with_one_model_id_and_clones_of_one_call_get_ids_of_their_own() {
    let (runtime, events) = bare(MockTool::new()).await;
    let first = call().with_model_call_id("call_0");
    for call in [first.clone(), first, call().with_model_call_id("call_0")] {
        runtime.execute(call).await.unwrap();
    }
    let events = events.events();
    let ids: std::collections::HashSet<_> = events.iter().map(|e| e.ids().call_id()).collect();
    assert_eq!(ids.len(), 3);
    assert!(events.iter().all(|event| event.ids().model_call_id() == Some("call_0")));
}
