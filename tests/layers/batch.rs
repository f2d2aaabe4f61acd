use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, tool_fn,
};

use crate::layers::support::*;

type Starts = Arc<Mutex<Vec<u64>>>;

/// `read` and `write` take as many seconds as they are told, say how many, and log when they start.
async fn timed() -> (Runtime, Starts) {
    let (starts, began) = (Starts::default(), Instant::now());
    let log = starts.clone();
    let wait = tool_fn(move |call: ToolCall| async move {
        log.lock().unwrap().push(began.elapsed().as_secs());
        let seconds = call.input()["seconds"].as_u64().unwrap();
        sleep(SECOND * seconds as u32).await;
        Ok(ToolOutput::text(seconds.to_string()))
    });
    let tools =
        [Tool::new("read", wait.clone()).read_only(), Tool::new("write", wait).idempotent()];
    (Runtime::builder().tools(tools).start().await.unwrap(), starts)
}

fn calls<const N: usize>(calls: [(&str, u64); N]) -> [ToolCall; N] {
    calls.map(|(tool, seconds)| ToolCall::new(tool, json!({"seconds": seconds})))
}

#[tokio::test(start_paused = true)]
async fn readers_run_together_writers_alone_and_results_keep_the_models_order() {
    let (runtime, starts) = timed().await;
    let results = runtime
        .batch(calls([
            ("read", 3),
            ("read", 1),
            ("write", 4),
            ("write", 2),
            ("read", 6),
            ("read", 5),
        ]))
        .await;
    assert_eq!(results.iter().map(text).collect::<Vec<_>>(), ["3", "1", "4", "2", "6", "5"]);
    assert_eq!(*starts.lock().unwrap(), [0, 0, 3, 7, 9, 9]);
}

#[tokio::test(start_paused = true)]
async fn the_cap_holds_and_a_slow_call_does_not_hold_up_the_rest() {
    for (cap, expected) in [(2, [0, 0, 1, 2]), (0, [0, 9, 10, 11])] {
        let (runtime, starts) = timed().await;
        runtime
            .batch(calls([("read", 9), ("read", 1), ("read", 1), ("read", 1)]))
            .max_concurrent(cap)
            .await;
        assert_eq!(*starts.lock().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_keeps_the_finished_stops_the_running_and_never_starts_the_queued() {
    for by_session in [false, true] {
        let (runtime, starts) = timed().await;
        let (session, token) = (runtime.session().await.unwrap(), CancellationToken::new());
        let events = EventRecorder::new(runtime.events());
        let batch = session
            .batch(calls([("write", 1), ("write", 9), ("write", 1)]))
            .with_cancellation(token.clone());
        let batch = tokio::spawn(batch.into_future());
        sleep(2 * SECOND).await;
        if by_session {
            session.cancel()
        } else {
            token.cancel()
        }

        let [finished, running, queued] = batch.await.unwrap().try_into().unwrap();
        assert_eq!(text(&finished), "1");
        let ending = |error: ToolError| (error.kind(), error.started());
        assert_eq!(ending(running.unwrap_err()), (ErrorKind::Cancelled, true));
        assert_eq!(ending(queued.unwrap_err()), (ErrorKind::Cancelled, false));
        assert_eq!(*starts.lock().unwrap(), [0, 1]);
        let of_calls: Vec<_> =
            events.events().into_iter().filter(|event| event.name().starts_with("tool.")).collect();
        assert_eq!(of_calls.len(), 3 + 3 + 2);
        assert!(of_calls.iter().all(|event| event.ids().session_id() == Some(session.id())));
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_batch_starts_nothing_more() {
    let (runtime, starts) = timed().await;
    tokio::time::timeout(SECOND, runtime.batch(calls([("write", 2), ("write", 2)])))
        .await
        .unwrap_err();
    sleep(9 * SECOND).await;
    assert_eq!(*starts.lock().unwrap(), [0]);
}

#[tokio::test]
async fn only_a_fatal_error_stops_the_rest() {
    let ok = MockTool::new();
    let fatal = giving(Err(ToolError::failed("disk gone").fatal()));
    let tools =
        [Tool::new("ok", ok.clone()), Tool::new("broken", broken()), Tool::new("fatal", fatal)];
    let runtime = Runtime::builder().tools(tools).start().await.unwrap();
    let results = runtime.batch(["broken", "missing", "ok", "fatal", "ok"].map(call)).await;
    use ErrorKind::*;
    assert_eq!(
        results.iter().map(kind).collect::<Vec<_>>(),
        [Some(Failed), Some(UnknownTool), None, Some(Failed), Some(Cancelled)]
    );
    assert_eq!(ok.call_count(), 1);
    assert!(runtime.batch([]).await.is_empty());
}
