use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimitLayer;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_tool::layer::{
    BoxLayer, BudgetLayer, Next, RetryLayer, RouteLayer, TimeoutLayer, from_fn,
};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolError, Toolbox};

use crate::layers::support::*;

async fn retrying(layer: RetryLayer, tool: Tool) -> Runtime {
    Runtime::builder().layer(layer).tool(tool).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn idempotent_and_read_only_tools_are_repeated_within_one_call() {
    for declare in [Tool::idempotent, Tool::read_only] {
        let runtime = retrying(RetryLayer::new(3), declare(Tool::new("get", flaky(2)))).await;
        let events = EventRecorder::new(runtime.events());
        assert_eq!(runtime.execute(call("get")).await.unwrap().trail().unwrap().attempts(), 3);
        assert_eq!(
            events.names(),
            ["tool.requested", "tool.started", "tool.started", "tool.started", "tool.finished"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_longest_with_jitter_and_the_last_error_comes_back() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let log = times.clone();
    let tool = MockTool::answering(move |_| {
        log.lock().unwrap().push(Instant::now());
        Err(ToolError::failed(format!("failure {}", log.lock().unwrap().len())))
    });
    let runtime = retrying(
        RetryLayer::new(50).backoff(SECOND, 8 * SECOND),
        Tool::new("get", tool).read_only(),
    )
    .await;
    assert_eq!(text(&runtime.execute(call("get")).await), "failure 50");

    let waits: Vec<_> = times.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect();
    for (wait, full) in waits.iter().zip([1, 2, 4].into_iter().chain([8; 46])) {
        assert!(
            (full * SECOND / 2..=full * SECOND + Duration::from_millis(1)).contains(wait),
            "{waits:?}"
        );
    }
    assert!(waits[3..].iter().any(|wait| *wait != waits[3]));
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_acts_and_then_fails_runs_once_whatever_it_claims() {
    for kind in [ErrorKind::Failed, ErrorKind::TimedOut, ErrorKind::Overloaded] {
        let tool = giving(Err(ToolError::new(kind, "paid, then lost the line")));
        let runtime = retrying(RetryLayer::new(3), Tool::new("pay", tool.clone())).await;
        assert!(runtime.execute(call("pay")).await.unwrap_err().started());
        assert_eq!(tool.call_count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_cut_off_by_towers_timeout_runs_once_in_any_kind_of_stack() {
    let layers = ServiceBuilder::new().layer(RetryLayer::new(3)).timeout(SECOND);
    let slow = MockTool::new().delay(5 * SECOND);
    let tool = Tool::new("pay", slow.clone());
    let stacks = [
        Next::new(
            Runtime::builder().layer(layers.clone()).tool(tool.clone()).start().await.unwrap(),
        ),
        Next::new(
            Runtime::builder().tool(tool.clone().layer(layers.clone())).start().await.unwrap(),
        ),
        Next::new(layers.service(Runtime::builder().tool(tool.clone()).start().await.unwrap())),
        Next::new(layers.service(Toolbox::new([tool]).unwrap())),
        Next::new(layers.service(slow.clone())),
    ];
    for (earlier, stack) in stacks.iter().enumerate() {
        let error = stack.run(call("pay")).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.started(), slow.call_count()),
            (ErrorKind::TimedOut, true, earlier + 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_tool_is_repeated_in_any_kind_of_stack() {
    let (retry, mock) = (RetryLayer::new(3), broken());
    let tool = Tool::new("get", mock.clone()).idempotent();
    let stacks = [
        Next::new(
            Runtime::builder().tool(tool.clone().layer(retry.clone())).start().await.unwrap(),
        ),
        Next::new(retry.layer(Runtime::builder().tool(tool.clone()).start().await.unwrap())),
        Next::new(retry.layer(Toolbox::new([tool.clone()]).unwrap())),
    ];
    for (earlier, stack) in stacks.iter().enumerate() {
        stack.run(call("get")).await.unwrap_err();
        assert_eq!(mock.call_count(), 3 * (earlier + 1));
    }
    retry
        .layer(mock.clone())
        .oneshot(call("get").with_spec(tool.spec().clone()))
        .await
        .unwrap_err();
    assert_eq!(mock.call_count(), 12);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_timeout_and_token() {
    let slow = MockTool::new().delay(5 * SECOND);
    let builder = Runtime::builder().layer(RetryLayer::new(3)).layer(TimeoutLayer::new(SECOND));
    let runtime = builder.tool(Tool::new("get", slow.clone()).read_only()).start().await.unwrap();
    let token = CancellationToken::new();
    assert_eq!(
        kind(&runtime.execute(call("get").with_cancellation(token.clone())).await),
        Some(ErrorKind::TimedOut)
    );
    assert!(slow.call_count() == 3 && !token.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_call_that_never_started_is_repeated_for_any_tool() {
    let tool = MockTool::new();
    let builder = Runtime::builder().layer(RetryLayer::new(2).backoff(4 * SECOND, 4 * SECOND));
    let runtime = builder
        .layer(BudgetLayer::rate(1, SECOND))
        .tool(Tool::new("pay", tool.clone()))
        .start()
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(runtime.execute(call("pay")).await.unwrap().trail().unwrap().attempts(), 1);
    }
    assert_eq!(tool.call_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_attempt_cannot_start_beside_the_next() {
    let tool = MockTool::new();
    let detach = from_fn(|call: ToolCall, next: Next| async move {
        let late = async move {
            sleep(2 * SECOND).await;
            next.run(call).await
        };
        tokio::spawn(late).await.unwrap()
    });
    let builder = Runtime::builder()
        .layer(RetryLayer::new(3))
        .layer(tower::timeout::TimeoutLayer::new(SECOND));
    let runtime = builder.layer(detach).tool(Tool::new("pay", tool.clone())).start().await.unwrap();
    let error = runtime.execute(call("pay")).await.unwrap_err();
    sleep(10 * SECOND).await;
    assert_eq!((error.started(), tool.call_count()), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn refusals_bad_input_cancellations_and_fatal_errors_are_never_repeated() {
    use ErrorKind::*;
    let kinds =
        [Denied, Declined, UnknownTool, InvalidInput, Cancelled, Panicked, InterceptorFailed];
    for error in kinds
        .map(|kind| ToolError::new(kind, "no"))
        .into_iter()
        .chain([ToolError::failed("no").fatal()])
    {
        let tool = giving(Err(error.clone()));
        let runtime = retrying(
            RetryLayer::new(3).when(|_, _| true),
            Tool::new("get", tool.clone()).read_only(),
        )
        .await;
        assert_eq!(
            (kind(&runtime.execute(call("get")).await), tool.call_count()),
            (Some(error.kind()), 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_host_can_widen_and_narrow_what_is_repeated() {
    let assuming = RetryLayer::new(3).assume_idempotent("put*");
    let cases = [
        (assuming.clone(), 3),
        (RetryLayer::new(3).assume_idempotent("get*"), 1),
        (assuming.clone().when(|_, error| error.to_string() == "failure 1"), 2),
        (assuming.clone().when(|_, _| false).when(|_, _| true), 1),
        (assuming.when(|_, _| panic!("a broken filter")), 1),
        (RetryLayer::new(0).assume_idempotent("*"), 1),
    ];
    for (layer, runs) in cases {
        let tool = broken();
        let result =
            retrying(layer, Tool::new("put", tool.clone())).await.execute(call("put")).await;
        assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::Failed), runs));
    }
}

#[tokio::test(start_paused = true)]
async fn the_tools_that_really_ran_decide() {
    let cases = [
        ("get", RouteLayer::new().always("get", "pay"), (0, 1)),
        ("pay", RouteLayer::new().always("pay", "get"), (3, 0)),
        ("get", RouteLayer::new().on_failure("get", "pay"), (1, 1)),
        ("pay", RouteLayer::new().on_failure("pay", "get"), (1, 1)),
    ];
    for (named, route, runs) in cases {
        let (get, pay) = (broken(), broken());
        let tools = [Tool::new("get", get.clone()).read_only(), Tool::new("pay", pay.clone())];
        let runtime = Runtime::builder()
            .layer(RetryLayer::new(3))
            .layer(route)
            .tools(tools)
            .start()
            .await
            .unwrap();
        runtime.execute(call(named)).await.unwrap_err();
        assert_eq!((get.call_count(), pay.call_count()), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_back_off_holds_no_permit_and_ends_on_cancellation() {
    let (tool, token) = (flaky(1), CancellationToken::new());
    let retry = RetryLayer::new(3).assume_idempotent("*").backoff(Duration::MAX, Duration::MAX);
    let stack = retry.layer(ConcurrencyLimitLayer::new(1).layer(tool.clone()));
    let waiting = tokio::spawn(stack.clone().oneshot(call("get").with_cancellation(token.clone())));
    sleep(SECOND).await;
    let began = Instant::now();
    assert_eq!(text(&stack.oneshot(call("get")).await), "ok");

    token.cancel();
    let error = waiting.await.unwrap().unwrap_err();
    assert_eq!(
        (error.kind(), error.started(), tool.call_count(), began.elapsed()),
        (ErrorKind::Cancelled, true, 2, Duration::ZERO)
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_toolbox_a_redirect_beneath_voids_what_the_named_tool_declares() {
    let retry = BoxLayer::new(RetryLayer::new(3).assume_idempotent(["get", "fetch"]));
    let route = BoxLayer::new(RouteLayer::new().always("get", "pay").always("alias", "fetch"));
    for (layers, named, runs) in [([&retry, &route], "get", 1), ([&route, &retry], "alias", 3)] {
        let tool = broken();
        let stack = BoxLayer::from_iter(layers.map(Clone::clone)).layer(tool.clone());
        stack.run(call(named)).await.unwrap_err();
        assert_eq!(tool.call_count(), runs);
    }
}
