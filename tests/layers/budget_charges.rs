//! Which calls a budget in memory charges for. `tests/store/charges.rs` has the same for a store.

use std::collections::HashSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_tool::layer::{
    BoxLayer, BudgetLayer, ConcurrencyLayer, Next, PermissionLayer, RetryLayer, TimeoutLayer,
    from_fn,
};
use tower_tool::policy::Decision;
use tower_tool::testing::MockTool;
use tower_tool::{
    CancellationToken, ErrorKind, Principal, Runtime, Tool, ToolCall, ToolError, ToolOutput,
    ToolResult, ToolService, Toolbox, tool_fn,
};

use crate::layers::support::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn budgets(limit: u32) -> [BudgetLayer; 2] {
    [BudgetLayer::total(limit), BudgetLayer::rate(limit, DAY)]
}

async fn runtime<const N: usize>(layers: [BoxLayer; N], tool: Tool) -> Runtime {
    let layers: BoxLayer = layers.into_iter().collect();
    Runtime::builder().layer(layers).tool(tool).start().await.unwrap()
}

/// How many more calls `budget` lets through.
async fn left(budget: &BudgetLayer) -> usize {
    let tool = MockTool::new();
    while budget.layer(tool.clone()).oneshot(call("pay")).await.is_ok() {}
    tool.call_count()
}

fn answering(answer: fn() -> ToolResult) -> BoxLayer {
    BoxLayer::new(from_fn(move |_: ToolCall, _: Next| async move { answer() }))
}

fn stalling() -> BoxLayer {
    BoxLayer::new(from_fn(|_: ToolCall, _: Next| pending::<ToolResult>()))
}

#[cfg(feature = "schema")]
#[tokio::test]
async fn a_call_with_a_wrong_name_or_input_costs_nothing() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Refund {
        order: String,
    }
    for budget in budgets(3) {
        let refund = |input: Refund, _| async move { Ok(ToolOutput::text(input.order)) };
        let runtime = runtime([BoxLayer::new(budget.clone())], Tool::typed("refund", refund)).await;
        for _ in 0..5 {
            assert_eq!(kind(&runtime.execute(call("refund")).await), Some(ErrorKind::InvalidInput));
            assert_eq!(kind(&runtime.execute(call("refnud")).await), Some(ErrorKind::UnknownTool));
        }
        runtime.execute(ToolCall::new("refund", json!({ "order": "A" }))).await.unwrap();
        assert_eq!(left(&budget).await, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_later_layer_stops_costs_nothing() {
    let deny = || PermissionLayer::new(|_: &ToolCall| Decision::deny("no"));
    let stoppers = [
        (BoxLayer::new(deny()), ErrorKind::Denied),
        (BoxLayer::new(BudgetLayer::total(0)), ErrorKind::Denied),
        (answering(|| Err(ToolError::failed("the ledger is down"))), ErrorKind::Failed),
        (answering(|| panic!("a bug")), ErrorKind::Panicked),
        (stalling(), ErrorKind::TimedOut),
    ];
    for (stopper, expected) in stoppers {
        for budget in budgets(2) {
            let (tool, limit) = (MockTool::new(), BoxLayer::new(TimeoutLayer::new(SECOND)));
            // What `settle` says does not count for such a call.
            let layers =
                [limit, BoxLayer::new(budget.clone().settle(|_, _| Some(1))), stopper.clone()];
            let runtime = runtime(layers, Tool::new("pay", tool.clone())).await;
            assert_eq!(kind(&runtime.execute(call("pay")).await), Some(expected));
            assert_eq!((tool.call_count(), left(&budget).await), (0, 2), "{expected:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_or_dropped_in_a_queue_costs_nothing() {
    for budget in budgets(3) {
        let tool = MockTool::new().delay(10 * SECOND);
        let layers = [BoxLayer::new(budget.clone()), BoxLayer::new(ConcurrencyLayer::new(1))];
        let runtime = runtime(layers, Tool::new("pay", tool.clone())).await;
        let token = CancellationToken::new();
        let (first, dropped, cancelled, ()) = tokio::join!(
            biased;
            runtime.execute(call("pay")),
            timeout(SECOND, runtime.execute(call("pay"))),
            runtime.execute(call("pay").with_cancellation(token.clone())),
            sleep(SECOND).map(|()| token.cancel()),
        );
        assert!(first.is_ok() && dropped.is_err());
        assert_eq!(kind(&cancelled), Some(ErrorKind::Cancelled));
        assert_eq!((tool.call_count(), left(&budget).await), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_got_its_charge_back_cannot_start_later() {
    let later = from_fn(|call: ToolCall, next: Next| async move {
        tokio::spawn(sleep(2 * SECOND).then(move |()| next.run(call))).await.unwrap()
    });
    let (budget, tool) = (BudgetLayer::total(1), MockTool::new());
    let layers = [
        BoxLayer::new(TimeoutLayer::new(SECOND)),
        BoxLayer::new(budget.clone()),
        BoxLayer::new(later),
    ];
    let runtime = runtime(layers, Tool::new("pay", tool.clone())).await;
    runtime.execute(call("pay")).await.unwrap_err();
    sleep(5 * SECOND).await;
    assert_eq!((tool.call_count(), left(&budget).await), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_never_started_costs_nothing_and_the_first_attempt_counts() {
    let budget = BudgetLayer::total(5);
    let layers = [
        BoxLayer::new(RetryLayer::new(2)),
        BoxLayer::new(budget.clone()),
        BoxLayer::new(BudgetLayer::total(1)),
    ];
    let tool = broken();
    let runtime = runtime(layers, Tool::new("pay", tool.clone()).idempotent()).await;
    runtime.execute(call("pay")).await.unwrap_err();
    assert_eq!((tool.call_count(), left(&budget).await), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn a_stack_without_a_runtime_gives_back_only_what_surely_never_started() {
    let budget = BudgetLayer::total(5);
    let toolbox = Toolbox::new([Tool::new("pay", broken())]).unwrap();
    budget.layer(toolbox.clone()).oneshot(call("other")).await.unwrap_err();
    budget.layer(toolbox).oneshot(call("pay")).await.unwrap_err();

    let deny = PermissionLayer::new(|_: &ToolCall| Decision::deny("no"));
    let denying = ServiceBuilder::new().layer(&budget).layer(deny).service(MockTool::new());
    denying.oneshot(call("pay")).await.unwrap_err();
    let hanging = budget.layer(MockTool::new().delay(DAY));
    timeout(SECOND, hanging.oneshot(call("pay"))).await.unwrap_err();
    assert_eq!(left(&budget).await, 3);
}

#[tokio::test]
async fn a_tool_that_started_is_charged_whatever_it_says() {
    let refusing = || giving(Err(ToolError::new(ErrorKind::Denied, "the bank said no")));
    let budget = BudgetLayer::total(3);
    let above = runtime([BoxLayer::new(budget.clone())], Tool::new("pay", refusing())).await;
    let inside = runtime([], Tool::new("pay", refusing()).layer(budget.clone())).await;
    for runtime in [above, inside] {
        runtime.execute(call("pay")).await.unwrap_err();
    }
    assert_eq!(left(&budget).await, 1);
}

/// What is left of 3 after one call of `tool`, if `settle` says that an error costs `error_cost`.
async fn left_after(tool: impl ToolService, beneath: BoxLayer, error_cost: u64) -> [usize; 2] {
    let mut remains = [0; 2];
    for (remains, budget) in remains.iter_mut().zip(budgets(3)) {
        let settling =
            budget.clone().settle(move |_, result| result.is_err().then_some(error_cost));
        let layers = [BoxLayer::new(settling), beneath.clone()];
        let runtime = runtime(layers, Tool::new("pay", tool.clone()).idempotent()).await;
        let token = CancellationToken::new();
        let sent = runtime.execute(call("pay").with_cancellation(token.clone()));
        let (result, ()) = tokio::join!(sent, sleep(60 * SECOND).map(|()| token.cancel()));
        result.unwrap_err();
        *remains = left(&budget).await;
    }
    remains
}

#[tokio::test(start_paused = true)]
async fn settling_cannot_lower_the_cost_of_a_call_whose_outcome_is_unknown() {
    let limit = |time| BoxLayer::new(TimeoutLayer::new(time));
    let hanging = MockTool::new().delay(DAY);
    let crashing = MockTool::answering(|_| panic!("after the payment"));
    let tried = Arc::new(Mutex::new(HashSet::new()));
    let slow_then_broken = tool_fn(move |call: ToolCall| {
        let is_first_attempt = tried.lock().unwrap().insert(call.id());
        async move {
            sleep(if is_first_attempt { DAY } else { Duration::ZERO }).await;
            Err(ToolError::failed("it was paid already"))
        }
    });
    let retrying = [BoxLayer::new(RetryLayer::new(2)), limit(SECOND)].into_iter().collect();

    assert_eq!(left_after(broken(), limit(SECOND), 0).await, [3, 3], "its own failure");
    assert_eq!(left_after(hanging.clone(), limit(SECOND), 0).await, [2, 2], "a timeout");
    assert_eq!(left_after(hanging.clone(), limit(DAY), 0).await, [2, 2], "a cancellation");
    assert_eq!(left_after(crashing, limit(SECOND), 0).await, [2, 2], "a panic");
    assert_eq!(left_after(slow_then_broken, retrying, 0).await, [2, 2], "an earlier timeout");
    assert_eq!(left_after(hanging, limit(SECOND), 2).await, [1, 1], "a higher cost");
}

#[tokio::test(start_paused = true)]
async fn refunds_that_time_out_after_paying_stay_within_the_budget() {
    for is_timeout_above in [false, true] {
        let budget = BudgetLayer::rate(600, DAY)
            .cost(|_| 200)
            .settle(|_, result| result.is_err().then_some(0));
        let mut layers = [BoxLayer::new(budget), BoxLayer::new(TimeoutLayer::new(SECOND))];
        layers.rotate_left(is_timeout_above.into());
        let tool = MockTool::new().delay(DAY);
        let runtime = runtime(layers, Tool::new("pay", tool.clone())).await;
        for _ in 0..10 {
            runtime.execute(call("pay")).await.unwrap_err();
        }
        assert_eq!(tool.call_count(), 3);
    }
}

#[tokio::test]
async fn a_new_session_starts_a_rate_afresh_only_on_request() {
    let rate = || BudgetLayer::rate(1, DAY);
    let cases =
        [(rate(), "ynyyn"), (rate().per_session(), "yyyyy"), (rate().across_sessions(), "ynnnn")];
    for (budget, expected) in cases {
        let runtime = runtime([BoxLayer::new(budget)], Tool::new("pay", MockTool::new())).await;
        let mut passed = String::new();
        for user in [Some("u-1"), Some("u-1"), Some("u-2"), None, None] {
            let session = match user {
                Some(user) => runtime.session_for(Principal::new(user)).await,
                None => runtime.session().await,
            };
            passed.push(if session.unwrap().execute(call("pay")).await.is_ok() {
                'y'
            } else {
                'n'
            });
        }
        assert_eq!(passed, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_layers_failure_after_the_payment_is_charged() {
    let own_timeout = from_fn(|call: ToolCall, next: Next| async move {
        timeout(Duration::from_secs(1), next.run(call)).await.map_err(ToolError::failed)?
    });
    let failing_after = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call).await?;
        Err(ToolError::failed("the ledger is down"))
    });
    for layer in [BoxLayer::new(own_timeout), BoxLayer::new(failing_after)] {
        let budget = BudgetLayer::total(3).settle(|_, result| result.is_err().then_some(0));
        let tool = MockTool::new().delay(Duration::from_secs(2));
        let runtime = runtime([BoxLayer::new(budget), layer], Tool::new("pay", tool.clone())).await;
        for _ in 0..10 {
            runtime.execute(call("pay")).await.unwrap_err();
        }
        assert_eq!(tool.call_count(), 3);
    }
}
