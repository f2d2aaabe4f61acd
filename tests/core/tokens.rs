//! Promise 9, where a call has several tokens, and where a busy tool never rests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use tokio::time::{Instant, advance, sleep};
use tower::ServiceBuilder;
use tower::limit::ConcurrencyLimitLayer;
use tower_tool::event::payload::CloseReason;
use tower_tool::layer::*;
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Tool, ToolCall, ToolOutput, ToolService, tool_fn};

use crate::core::support::*;

/// Works for two seconds, and notes if its token fires first.
fn watchful(log: &Log) -> impl ToolService {
    let log = log.clone();
    tool_fn(|call: ToolCall| async move {
        let stopped = call.cancellation().run_until_cancelled(sleep(2 * SECOND)).await.is_none();
        log.push(if stopped { "told" } else { "done" });
        Ok(ToolOutput::text("ok"))
    })
}

/// Gives up its first try after a second, by a token of its own.
fn impatient() -> BoxLayer {
    BoxLayer::new(from_fn(|call: ToolCall, next: Next| async move {
        let token = CancellationToken::new();
        let give_up = sleep(SECOND).map(|()| token.cancel());
        let (first, ()) =
            tokio::join!(next.run(call.clone().with_cancellation(token.clone())), give_up);
        assert_eq!(kind(&first), Some(ErrorKind::Cancelled));
        next.run(call).await
    }))
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_token_that_a_layer_adds_cancels_only_that_try() {
    let log = Log::default();
    let (runtime, _) = start(impatient(), watchful(&log)).await;
    runtime.execute(call()).await.unwrap();
    assert_eq!(log.entries(), ["told", "done"]);
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_token_that_a_layer_adds_cancels_only_that_wait_for_the_tool() {
    let tool = MockTool::new().delay(2 * SECOND);
    let one_at_a_time = ServiceBuilder::new().concurrency_limit(1).service(tool.clone());
    let (runtime, _) = bare(one_at_a_time).await;
    let ahead = tokio::spawn(runtime.execute(call()));
    settle().await;
    runtime.add_interceptor("impatient", impatient());
    runtime.execute(call()).await.unwrap();
    assert_eq!((kind(&ahead.await.unwrap()), tool.call_count()), (None, 2));
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_timeout_reaches_the_tool_past_a_token_that_a_layer_adds() {
    let log = Log::default();
    let switch = from_fn(|call: ToolCall, next: Next| {
        next.run(call.with_cancellation(CancellationToken::new()))
    });
    let layers = (TimeoutLayer::new(SECOND), switch);
    let result = tower::ServiceExt::oneshot(tower::Layer::layer(&layers, watchful(&log)), call());
    assert_eq!(kind(&result.await), Some(ErrorKind::TimedOut));
    assert_eq!(log.entries(), ["told"]);
}

#[tokio::test(start_paused = true)]
async fn promise_09_one_runs_token_does_not_cancel_another_run_of_a_rewritten_call() {
    let log = Log::default();
    let (runtime, _) = bare(watchful(&log)).await;
    let mut call = call();
    call.rewrite("by the host", |input| input["path"] = "a".into());
    for _ in 0..2 {
        let session = runtime.session().await.unwrap();
        session.execute(call.clone()).await.unwrap();
        session.close(CloseReason::Finished).await;
    }
    runtime.execute(call).await.unwrap();
    assert_eq!(log.entries(), ["done"; 3]);
}

#[tokio::test(start_paused = true)]
async fn promise_09_each_token_of_a_call_reaches_a_child_that_outlives_it() {
    for by_session in [false, true] {
        let parent = tool_fn(|call: ToolCall| async move {
            tokio::spawn(call.execute_child(ToolCall::from_json("job", "{}")));
            Ok(ToolOutput::text("started in the background"))
        });
        let (runtime, events) = bare(parent).await;
        runtime.add_tool(Tool::new("job", slow())).unwrap();
        let (session, turn) = (runtime.session().await.unwrap(), CancellationToken::new());
        session.execute(call().with_cancellation(turn.clone())).await.unwrap();
        settle().await;
        if by_session {
            session.cancel()
        } else {
            turn.cancel()
        }
        settle().await;
        assert_eq!((count(&events, "tool.started"), count(&events, "tool.failed")), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn promise_09_the_grace_ends_for_a_tool_that_never_rests() {
    let (runtime, _) = start(TimeoutLayer::new(SECOND).grace(SECOND), tool_fn(|_| busy())).await;
    let running = tokio::spawn(runtime.execute(call()));
    assert_eq!(kind(&ends_within_seconds(running).await), Some(ErrorKind::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn each_retry_wakes_its_task_no_more_than_the_first() {
    struct Counter(AtomicUsize);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    const ATTEMPTS: u32 = 200;
    let retry = RetryLayer::new(ATTEMPTS).backoff(SECOND, SECOND).assume_idempotent("t");
    let (runtime, _) = start((retry, TimeoutLayer::new(SECOND)), slow()).await;
    let wakes = Arc::new(Counter(AtomicUsize::new(0)));
    let (waker, began) = (Waker::from(wakes.clone()), Instant::now());
    let mut running = runtime.execute(call());
    while running.poll_unpin(&mut Context::from_waker(&waker)).is_pending() {
        advance(SECOND).await;
    }
    assert!(began.elapsed() >= ATTEMPTS * SECOND);
    let wakes = wakes.0.load(Ordering::Relaxed);
    assert!(wakes < 20 * ATTEMPTS as usize, "{wakes} wakes");
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_token_that_a_layer_adds_ends_a_wait_in_towers_layers() {
    let tool = MockTool::new();
    let switch = from_fn(|call: ToolCall, next: Next| {
        let token = CancellationToken::new();
        let running = next.run(call.with_cancellation(token.clone()));
        async move { tokio::join!(running, sleep(SECOND).map(|()| token.cancel())).0 }
    });
    let (runtime, _) = start((switch, ConcurrencyLimitLayer::new(0)), tool.clone()).await;
    let result = ends_within_seconds(tokio::spawn(runtime.execute(call()))).await;
    assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::Cancelled), 0));
}
