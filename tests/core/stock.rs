//! Tower's own middleware, in stacks whose calls are spawned.

use std::convert::Infallible;
use std::future::{Ready, ready};

use futures::future::join_all;
use tokio::time::Instant;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, ToolCall, ToolError, ToolOutput, ToolResult};

use crate::core::support::*;

async fn spawned(runtime: &Runtime, calls: impl IntoIterator<Item = ToolCall>) -> Vec<ToolResult> {
    let tasks = calls.into_iter().map(|call| tokio::spawn(runtime.execute(call)));
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test(start_paused = true)]
async fn timeout_gives_timed_out_and_a_denial_survives_it() {
    let layers = ServiceBuilder::new().timeout(SECOND).layer(PermissionLayer::new(no_env));
    let tool = slow();
    let (runtime, _) = start(layers, tool.clone()).await;
    let results = spawned(&runtime, [call(), at(".env")]).await;

    let [late, denied] = [0, 1].map(|n| results[n].clone().unwrap_err());
    assert_eq!((late.kind(), late.started()), (ErrorKind::TimedOut, true));
    assert!(late.to_string().contains("may have happened"));
    assert_eq!((denied.kind(), denied.started()), (ErrorKind::Denied, false));
    assert!(tool.calls()[0].cancellation().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn concurrency_limit_is_shared_by_all_calls() {
    let layers = ServiceBuilder::new().concurrency_limit(2);
    let (runtime, _) = start(layers, MockTool::new().delay(SECOND)).await;
    let began = Instant::now();
    assert!(spawned(&runtime, vec![call(); 6]).await.iter().all(Result::is_ok));
    assert_eq!(began.elapsed(), 3 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn rate_limit_behind_buffer_keeps_its_state_and_our_kinds() {
    let layers =
        ServiceBuilder::new().buffer(8).rate_limit(1, SECOND).layer(PermissionLayer::new(no_env));
    let (runtime, _) = start(layers, MockTool::new()).await;
    let began = Instant::now();
    let results = spawned(&runtime, [call(), call(), at(".env")]).await;
    assert_eq!(results.iter().map(kind).collect::<Vec<_>>(), [None, None, Some(ErrorKind::Denied)]);
    assert_eq!(began.elapsed().as_secs(), 2);
}

#[tokio::test(start_paused = true)]
async fn load_shed_gives_overloaded_and_the_tool_does_not_start() {
    let tool = MockTool::new().delay(SECOND);
    let (runtime, _) =
        start(ServiceBuilder::new().load_shed().concurrency_limit(1), tool.clone()).await;
    let results = spawned(&runtime, [call(), call()]).await;
    let shed = results[1].clone().unwrap_err();
    assert_eq!((shed.kind(), shed.started(), tool.call_count()), (ErrorKind::Overloaded, false, 1));
}

#[tokio::test(start_paused = true)]
async fn retry_sees_our_kinds_and_the_call_ends_once() {
    #[derive(Clone)]
    struct Timeouts(u32);
    impl tower::retry::Policy<ToolCall, ToolOutput, ToolError> for Timeouts {
        type Future = Ready<()>;
        fn retry(&mut self, _: &mut ToolCall, result: &mut ToolResult) -> Option<Ready<()>> {
            self.0 = self.0.checked_sub(1)?;
            (kind(result) == Some(ErrorKind::TimedOut)).then(|| ready(()))
        }
        fn clone_request(&mut self, call: &ToolCall) -> Option<ToolCall> {
            Some(call.clone())
        }
    }
    let layers = ServiceBuilder::new().retry(Timeouts(2)).layer(TimeoutLayer::new(SECOND));
    let (runtime, events) = start(layers, slow()).await;
    let error = spawned(&runtime, [call()]).await.remove(0).unwrap_err();
    assert_eq!((error.kind(), error.trail().unwrap().attempts()), (ErrorKind::TimedOut, 3));
    assert_eq!([count(&events, "tool.started"), count(&events, "tool.failed")], [3, 1]);
}

#[tokio::test]
async fn kinds_are_recovered_from_any_error_type() {
    let declined = || ToolError::new(ErrorKind::Declined, "no");
    let layer = TimeoutLayer::new(HOUR);
    let boxed = service_fn(move |_| ready(Err::<ToolOutput, BoxError>(declined().into())));
    let report = service_fn(move |_| {
        ready(Err::<ToolOutput, _>(anyhow::Error::from(declined()).context("while asking")))
    });
    let other =
        service_fn(|_| ready(Err::<ToolOutput, _>(anyhow::anyhow!("disk").context("save"))));
    let never = service_fn(|_| ready(Ok::<_, Infallible>(ToolOutput::text("ok"))));

    assert_eq!(kind(&layer.layer(boxed).oneshot(call()).await), Some(ErrorKind::Declined));
    assert_eq!(kind(&layer.layer(report).oneshot(call()).await), Some(ErrorKind::Declined));
    let error = layer.layer(other).oneshot(call()).await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Failed, "save: disk"));
    assert_eq!(kind(&layer.layer(never).oneshot(call()).await), None);
}
