//! Promise 9: cancellation reaches everything.

use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimitLayer;
use tower_tool::layer::*;
use tower_tool::policy::{ApprovalRequest, ChannelApprover};
use tower_tool::testing::MockTool;
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, ToolCall, ToolError, ToolOutput, ToolService, tool_fn,
};

use crate::core::support::*;

/// Cancels a call after a second, and gives its error and how much longer it took.
async fn cancel_soon(runtime: &Runtime) -> (ToolError, std::time::Duration) {
    let token = CancellationToken::new();
    let running = tokio::spawn(runtime.execute(call().with_cancellation(token.clone())));
    sleep(SECOND).await;
    token.cancel();
    let cancelled = Instant::now();
    let error = running.await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    (error, cancelled.elapsed())
}

/// Takes two seconds to clean up once it is told to stop.
fn tidy(log: &Log) -> impl ToolService {
    let log = log.clone();
    tool_fn(|call: ToolCall| async move {
        call.cancellation().cancelled().await;
        log.push("told");
        sleep(2 * SECOND).await;
        log.push("cleaned up");
        Ok(ToolOutput::text("late"))
    })
}

#[tokio::test(start_paused = true)]
async fn promise_09_cancellation_ends_any_wait_and_nothing_new_starts() {
    let never = |_: ApprovalRequest| std::future::pending();
    let busy = from_fn(|_, _| async { Err(ToolError::new(ErrorKind::Overloaded, "busy")) });
    let deaf = from_fn(|call: ToolCall, next: Next| async move {
        sleep(HOUR).await;
        next.run(call).await
    });
    for waiting in [
        BoxLayer::new(ConcurrencyLimitLayer::new(0)),
        BoxLayer::new(PermissionLayer::new(always_ask).approver(never)),
        stack([BoxLayer::new(RetryLayer::new(5).backoff(HOUR, HOUR)), BoxLayer::new(busy)]),
        BoxLayer::new(deaf),
    ] {
        let tool = MockTool::new();
        let grace = BoxLayer::new(TimeoutLayer::new(10 * HOUR).grace(HOUR));
        let (runtime, _) = start(stack([grace, waiting]), tool.clone()).await;
        let (error, took) = cancel_soon(&runtime).await;
        sleep(2 * HOUR).await;
        assert_eq!((error.started(), took.is_zero(), tool.call_count()), (false, true, 0));
        assert_eq!(error.to_string(), "The call was cancelled.");
    }
}

#[tokio::test]
async fn promise_09_a_call_that_is_cancelled_already_meets_no_layer() {
    let (tool, log, token) = (MockTool::new(), Log::default(), CancellationToken::new());
    let (runtime, events) = start(log.layer("seen"), tool.clone()).await;
    let made_earlier = runtime.execute(call().with_cancellation(token.clone()));
    token.cancel();
    for result in [made_earlier.await, runtime.execute(call().with_cancellation(token)).await] {
        assert_eq!(kind(&result), Some(ErrorKind::Cancelled));
    }
    assert_eq!((tool.call_count(), log.entries().len(), count(&events, "tool.failed")), (0, 0, 2));
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_started_tool_is_told_and_polled_for_its_grace() {
    for (grace, took, expected) in
        [(0, 0, &["told"][..]), (1, 1, &["told"]), (5, 2, &["told", "cleaned up"])]
    {
        let log = Log::default();
        let (runtime, _) = start(TimeoutLayer::new(HOUR).grace(grace * SECOND), tidy(&log)).await;
        let (error, elapsed) = cancel_soon(&runtime).await;
        sleep(HOUR).await;
        assert_eq!(elapsed, took * SECOND);
        assert_eq!(log.entries(), expected);
        assert!(error.started() && error.to_string().contains("its effect may have happened"));
    }
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_timeout_gives_the_same_grace_and_spares_the_callers_token() {
    let (log, token) = (Log::default(), CancellationToken::new());
    let (runtime, _) = start(TimeoutLayer::new(SECOND).grace(5 * SECOND), tidy(&log)).await;
    let began = Instant::now();
    let result = runtime.execute(call().with_cancellation(token.clone())).await;
    assert_eq!((kind(&result), began.elapsed()), (Some(ErrorKind::TimedOut), 3 * SECOND));
    assert_eq!(log.entries(), ["told", "cleaned up"]);
    assert!(!token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn promise_09_a_timeout_cancels_only_its_own_attempt() {
    let again = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call.clone()).await.unwrap_err();
        next.run(call).await
    });
    let log = Log::default();
    let seen = log.clone();
    let tool = tool_fn(|call: ToolCall| async move {
        seen.push(call.cancellation().is_cancelled());
        sleep(if seen.entries().len() == 1 { HOUR } else { SECOND / 2 }).await;
        Ok(ToolOutput::text("ok"))
    });
    let layers = stack([BoxLayer::new(again), BoxLayer::new(TimeoutLayer::new(SECOND))]);
    let (runtime, _) = start(layers, tool).await;
    runtime.execute(call()).await.unwrap();
    assert_eq!(log.entries(), ["false", "false"]);
}

#[tokio::test(start_paused = true)]
async fn promise_09_dropping_a_call_fires_the_tools_token_and_withdraws_its_question() {
    let tool = slow();
    let (runtime, _) = bare(tool.clone()).await;
    assert!(tokio::time::timeout(SECOND, runtime.execute(call())).await.is_err());
    assert!(tool.calls()[0].cancellation().is_cancelled());

    let (approver, mut questions) = ChannelApprover::new();
    runtime.add_interceptor("ask", PermissionLayer::new(always_ask).approver(approver));
    let asking = tokio::spawn(runtime.execute(call()));
    let mut question = questions.recv().await.unwrap();
    asking.abort();
    tokio::time::timeout(SECOND, question.withdrawn()).await.unwrap();
    assert_eq!(tool.call_count(), 1);
}
