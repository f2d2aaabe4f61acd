//! Promise 10, for every layer of ours. A new layer joins the list at the end.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use serde_json::json;
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::{Layer, Service, ServiceExt};
use tower_test::mock;
use tower_tool::event::Events;
#[cfg(feature = "journal")]
use tower_tool::journal::{AuditLayer, Journal};
use tower_tool::layer::*;
use tower_tool::policy::{Answer, ApprovalRequest, ChannelApprover, Decision};
use tower_tool::testing::MockTool;
use tower_tool::{
    ErrorKind, IntoToolError, Tool, ToolCall, ToolError, ToolOutput, ToolService, Toolbox, Verdict,
    tool_fn,
};

use crate::core::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Always,
    PassedOn,
}

type Limited = ConcurrencyLimit<MockTool>;
type Buffered = Buffer<ToolCall, <MockTool as Service<ToolCall>>::Future>;
type Mocked = mock::Mock<ToolCall, ToolOutput>;

/// Calls that differ, so that the repeat guard lets them pass.
fn nth(n: usize) -> ToolCall {
    ToolCall::new("t", json!({ "command": format!("echo {n}") }))
}

fn is_ready(service: &mut impl ToolService) -> bool {
    service.poll_ready(&mut Context::from_waker(Waker::noop())).is_ready()
}

async fn run(service: impl ToolService, call: ToolCall) -> Result<ToolOutput, ToolError> {
    service.oneshot(call).await.map_err(IntoToolError::into_tool_error)
}

/// `ConcurrencyLimit` and `Buffer` panic if they are called without a permit, and hang if one leaks.
async fn runs_calls_one_at_a_time(service: impl ToolService, tool: &MockTool) {
    let calls: Vec<_> = (0..4).map(|n| tokio::spawn(run(service.clone(), nth(n)))).collect();
    for call in calls {
        tokio::time::timeout(HOUR, call).await.expect("a permit leaked").unwrap().unwrap();
    }
    let mut reused = service;
    for n in 4..6 {
        let ready = reused.ready().await.map_err(IntoToolError::into_tool_error).unwrap();
        assert!(ready.call(nth(n)).await.is_ok());
    }
    assert_eq!(tool.call_count(), 6);
}

async fn waits_for_the_mock(layer: impl Layer<Mocked, Service: ToolService>, readiness: Readiness) {
    let (inner, mut handle) = mock::pair();
    handle.allow(0);
    let mut service = layer.layer(inner);
    assert_eq!(is_ready(&mut service), readiness == Readiness::Always);

    let waiting = tokio::spawn(run(service, nth(0)));
    settle().await;
    assert!(matches!(futures::poll!(std::pin::pin!(handle.next_request())), Poll::Pending));
    handle.allow(1);
    let (_, respond) = handle.next_request().await.unwrap();
    respond.send_response(ToolOutput::text("late"));
    assert_eq!(waiting.await.unwrap().unwrap().to_text(), "late");
}

#[cfg(feature = "journal")]
fn audit() -> AuditLayer {
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("contract.jsonl");
    AuditLayer::new(Journal::open(file).unwrap())
}

macro_rules! contract {
    ($($name:ident: $readiness:ident, $layer:expr;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn promise_10_towers_contract_holds() {
                let tool = MockTool::new().delay(SECOND);
                let limited: Limited = ConcurrencyLimit::new(tool.clone(), 1);
                runs_calls_one_at_a_time($layer.layer(limited), &tool).await;

                let tool = MockTool::new().delay(SECOND);
                let buffered: Buffered = Buffer::new(tool.clone(), 1);
                runs_calls_one_at_a_time($layer.layer(buffered), &tool).await;

                waits_for_the_mock($layer, Readiness::$readiness).await;
            }
        }
    )*};
}

contract! {
    of_after: PassedOn, after(|_, _| Verdict::pass());
    of_approval: PassedOn,
        PermissionLayer::new(always_ask).approver(|_: ApprovalRequest| async { Answer::Once });
    of_before: PassedOn, before(|_| Verdict::pass());
    of_box: Always, BoxLayer::new(before(|_| Verdict::pass()));
    of_budget: PassedOn, BudgetLayer::total(100);
    of_from_fn: Always, from_fn(|call, next: Next| next.run(call));
    of_observe: PassedOn, ObserveLayer::new(Events::default());
    of_only_around: Always, only("other", TimeoutLayer::new(HOUR));
    of_only_through: Always, only("t", TimeoutLayer::new(HOUR));
    of_permission: PassedOn, PermissionLayer::new(no_env);
    of_redact: PassedOn, RedactLayer::new();
    of_repeat: PassedOn, RepeatLayer::new();
    of_retry: PassedOn, RetryLayer::new(3);
    of_route: PassedOn, RouteLayer::new().on_failure("t", "other");
    of_supervise: Always, SuperviseLayer::new();
    of_timeout: Always, TimeoutLayer::new(HOUR);
    of_trace: PassedOn, TraceLayer::new();
    of_truncate: PassedOn, TruncateLayer::new(1000);
}

#[cfg(all(target_os = "linux", feature = "sandbox"))]
contract! {
    of_sandbox: PassedOn, tower_tool::layer::SandboxLayer::new();
}

#[cfg(feature = "journal")]
contract! {
    of_audit: PassedOn, audit();
}

async fn frees_its_permit_on_refusing(layer: impl Layer<Limited, Service: ToolService>) {
    let tool = MockTool::new();
    let mut limit = ConcurrencyLimit::new(tool.clone(), 1);
    let mut service = layer.layer(limit.clone());
    assert!(is_ready(&mut service));
    assert!(service.call(at(".env")).await.is_err());
    // The layer's service is still alive here, as it would be in a `Buffer`.
    assert!(is_ready(&mut limit));
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn promise_10_no_layer_holds_a_permit_after_it_refuses() {
    frees_its_permit_on_refusing(PermissionLayer::new(no_env)).await;
    frees_its_permit_on_refusing(PermissionLayer::new(always_ask)).await;
    frees_its_permit_on_refusing(PermissionLayer::new(|_: &ToolCall| -> Decision { panic!() }))
        .await;
    frees_its_permit_on_refusing(before(|_| Verdict::block("no"))).await;
    frees_its_permit_on_refusing(before(|_| panic!())).await;
    frees_its_permit_on_refusing(BudgetLayer::total(0)).await;
}

#[tokio::test(start_paused = true)]
async fn promise_10_no_permit_is_held_while_a_person_thinks() {
    let (approver, mut questions) = ChannelApprover::new();
    let mut limit = ConcurrencyLimit::new(MockTool::new(), 1);
    let mut service = PermissionLayer::new(always_ask).approver(approver).layer(limit.clone());
    let asking = tokio::spawn(service.ready().await.unwrap().call(call()));
    let question = questions.recv().await.unwrap();

    limit.ready().await.unwrap().call(call()).await.unwrap();
    question.answer(Answer::Once);
    asking.await.unwrap().unwrap();
}

#[tokio::test]
async fn promise_10_a_panic_in_users_code_does_not_end_a_buffer() {
    fn risky(call: &ToolCall) {
        assert!(call.input()["path"] != "bad");
    }
    async fn survives(service: impl ToolService) {
        let buffer = Buffer::new(service.map_err(IntoToolError::into_tool_error), 1);
        let error = run(buffer.clone(), at("bad")).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Panicked | ErrorKind::InterceptorFailed));
        run(buffer, at("good")).await.unwrap();
    }
    let eager = |call: ToolCall| {
        risky(&call);
        async { Ok::<_, ToolError>(ToolOutput::text("ok")) }
    };
    let policy = |call: &ToolCall| {
        risky(call);
        Decision::allow()
    };
    let around = |call: ToolCall, next: Next| {
        risky(&call);
        next.run(call)
    };
    let check = before(|call| {
        risky(call);
        Verdict::pass()
    });

    survives(tool_fn(eager)).await;
    survives(TimeoutLayer::new(HOUR).layer(tower::service_fn(eager))).await;
    survives(Toolbox::new([Tool::new("t", tower::service_fn(eager))]).unwrap()).await;
    survives(Toolbox::new([Tool::new("t", MockTool::new())]).unwrap().guard(policy)).await;
    survives(PermissionLayer::new(policy).layer(MockTool::new())).await;
    survives(from_fn(around).layer(MockTool::new())).await;
    survives(check.layer(MockTool::new())).await;
}

#[tokio::test(start_paused = true)]
async fn promise_10_a_busy_tool_makes_no_other_wait() {
    let busy = Tool::new("busy", slow()).layer(tower::limit::ConcurrencyLimitLayer::new(1));
    let toolbox = Toolbox::new([busy, Tool::new("t", MockTool::new())]).unwrap();
    for _ in 0..3 {
        tokio::spawn(toolbox.clone().oneshot(ToolCall::new("busy", json!({}))));
    }
    settle().await;

    let began = tokio::time::Instant::now();
    toolbox.oneshot(call()).await.unwrap();
    assert!(began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn promise_10_our_timeout_counts_the_wait_for_readiness() {
    let tool = slow();
    let limited = ConcurrencyLimit::new(tool.clone(), 1);
    tokio::spawn(limited.clone().oneshot(call()));
    settle().await;

    let began = tokio::time::Instant::now();
    let error = TimeoutLayer::new(SECOND).layer(limited).oneshot(call()).await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed()), (ErrorKind::TimedOut, SECOND));
    assert_eq!((error.started(), tool.call_count()), (false, 1));
}

#[tokio::test]
async fn a_service_that_fails_its_readiness_is_never_called() {
    #[derive(Clone)]
    struct Broken(Arc<Mutex<u32>>);
    impl Service<ToolCall> for Broken {
        type Response = ToolOutput;
        type Error = std::io::Error;
        type Future = std::future::Pending<std::io::Result<ToolOutput>>;
        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
            Poll::Ready(Err(std::io::Error::other("down")))
        }
        fn call(&mut self, _: ToolCall) -> Self::Future {
            *self.0.lock().unwrap() += 1;
            std::future::pending()
        }
    }
    let calls = Arc::default();
    let (runtime, _) = bare(Broken(Arc::clone(&calls))).await;
    let timed = TimeoutLayer::new(HOUR).layer(Broken(Arc::clone(&calls)));
    for error in
        [runtime.execute(call()).await, timed.oneshot(call()).await].map(Result::unwrap_err)
    {
        assert_eq!((error.to_string().as_str(), error.started()), ("down", false));
    }
    assert_eq!(*calls.lock().unwrap(), 0);
}
