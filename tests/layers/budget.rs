use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::{Layer, Service, ServiceExt};
use tower_tool::event::payload::CloseReason;
use tower_tool::layer::{BudgetLayer, BudgetStore, Charge, Spend};
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Principal, Runtime, Tool, ToolCall, ToolError};

use crate::layers::session_state::close_sessions;
use crate::layers::support::*;

/// Which of the calls, each a session and a tool, get through.
async fn passing<const N: usize>(layer: BudgetLayer, calls: [(&str, &str); N]) -> [bool; N] {
    let mut passed = [false; N];
    for (passed, (session, tool)) in passed.iter_mut().zip(calls) {
        let service = layer.clone().layer(MockTool::new());
        *passed = service.oneshot(call(tool).with_session_id(session)).await.is_ok();
    }
    passed
}

#[tokio::test]
async fn a_spent_budget_refuses_and_says_what_to_do() {
    let tool = MockTool::new();
    let service = BudgetLayer::total(2).per_tool().layer(tool.clone());
    for _ in 0..2 {
        service.clone().oneshot(call("search")).await.unwrap();
    }
    let error = service.oneshot(call("search")).await.unwrap_err();
    assert_eq!((error.kind(), error.started(), tool.call_count()), (ErrorKind::Denied, false, 2));
    assert!(
        error.to_string().starts_with(
            "The budget of 2 calls of `search` is used up. Do not call `search` again"
        ),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn counts_are_kept_for_each_session_or_tool_or_both() {
    let calls = [("s1", "a"), ("s1", "b"), ("s2", "a"), ("s1", "a")];
    for one in [|| BudgetLayer::total(1), || BudgetLayer::rate(1, SECOND).per_session()] {
        assert_eq!(passing(one(), calls).await, [true, false, true, false]);
        assert_eq!(passing(one().per_tool(), calls).await, [true, true, true, false]);
        assert_eq!(passing(one().across_sessions(), calls).await, [true, false, false, false]);
        assert_eq!(
            passing(one().per_tool().across_sessions(), calls).await,
            [true, true, false, false]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_holds_in_any_window_and_names_a_wait_that_is_enough() {
    let tool = MockTool::new();
    let service = BudgetLayer::rate(2, 60 * SECOND).layer(tool.clone());
    let run = async || service.clone().oneshot(call("search")).await;
    run().await.unwrap();
    sleep(Duration::from_millis(40_500)).await;
    run().await.unwrap();

    let refusal = run().await;
    assert_eq!(kind(&refusal), Some(ErrorKind::Overloaded));
    assert_eq!(text(&refusal), "The limit of 2 calls in 60s is reached. Wait 20s, then try again.");
    sleep(20 * SECOND).await;
    run().await.unwrap();
    assert!(text(&run().await).contains("Wait 40s"));
    assert_eq!(tool.call_count(), 3);
}

#[tokio::test]
async fn a_limit_of_zero_lets_nothing_pass() {
    for layer in [BudgetLayer::total(0), BudgetLayer::rate(0, SECOND)] {
        assert_eq!(passing(layer, [("s", "a")]).await, [false]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_clones_spend_exactly_the_budget() {
    let tool = MockTool::new();
    let service = BudgetLayer::total(100).layer(tool.clone());
    futures::future::join_all((0..500).map(|_| tokio::spawn(service.clone().oneshot(call("a")))))
        .await;
    assert_eq!(tool.call_count(), 100);
}

#[tokio::test]
async fn the_count_of_a_closed_session_is_freed_when_4096_more_have_closed() {
    let runtime = Runtime::builder()
        .layer(BudgetLayer::total(1))
        .tool(Tool::new("a", MockTool::new()))
        .start()
        .await
        .unwrap();
    for _ in 0..2 {
        let session = runtime.session_with_id("same").await.unwrap();
        assert_eq!(kind(&session.execute(call("a")).await), None);
        assert_eq!(kind(&session.execute(call("a")).await), Some(ErrorKind::Denied));
        session.close(CloseReason::Finished).await;
        close_sessions(&runtime, "a", 4096).await;
    }
}

#[tokio::test]
async fn endless_made_up_names_share_a_count_and_real_tools_keep_theirs() {
    let layer = BudgetLayer::total(1).per_tool();
    let service = layer.layer(MockTool::new());
    let mut last = None;
    for n in 0..5000 {
        last =
            kind(&service.clone().oneshot(ToolCall::from_json(format!("made up {n}"), "")).await);
    }
    assert_eq!(last, Some(ErrorKind::Denied));
    let runtime = Runtime::builder()
        .layer(layer)
        .tool(Tool::new("real", MockTool::new()))
        .start()
        .await
        .unwrap();
    assert_eq!(kind(&runtime.execute(call("real")).await), None);
}

fn of(principal: Principal) -> ToolCall {
    call("a").with_principal(principal)
}

fn member(id: &str, tenant: &str) -> Principal {
    Principal::new(id).with_attribute("tenant", tenant)
}

fn costing(estimate: u64, actual: impl Into<Value>) -> ToolCall {
    ToolCall::new("a", json!({ "estimate": estimate, "actual": actual.into() }))
}

fn by_cost(layer: BudgetLayer) -> BudgetLayer {
    layer
        .cost(|call| call.input()["estimate"].as_u64().unwrap())
        .settle(|call, _| call.input()["actual"].as_u64())
}

/// A `y` for each call that reaches the tool, and an `n` for each other.
async fn reaching(layer: &BudgetLayer, calls: impl IntoIterator<Item = ToolCall>) -> String {
    let mut reached = String::new();
    for call in calls {
        let tool = MockTool::new();
        let result = layer.layer(tool.clone()).oneshot(call).await;
        assert_eq!(tool.call_count(), usize::from(result.is_ok()));
        reached.push(if result.is_ok() { 'y' } else { 'n' });
    }
    reached
}

#[tokio::test(start_paused = true)]
async fn counts_are_kept_for_each_principal_attribute_or_key() {
    let calls = || {
        [
            of(member("u-1", "acme")),
            of(member("u-1", "acme").with_group("finance")).with_session_id("another"),
            of(member("u-2", "acme")),
            of(member("u-1", "globex")),
            of(Principal::new("u-3")),
            call("a"),
            call("b"),
        ]
    };
    for one in [|| BudgetLayer::total(1), || BudgetLayer::rate(1, SECOND)] {
        assert_eq!(reaching(&one().per_principal(), calls()).await, "ynyyyyn");
        assert_eq!(reaching(&one().per_principal().across_sessions(), calls()).await, "ynyyyyn");
        assert_eq!(reaching(&one().per_principal().per_tool(), calls()).await, "ynyyyyy");
        assert_eq!(reaching(&one().per_attribute("tenant"), calls()).await, "ynnyynn");
        assert_eq!(reaching(&one().per_key(|call| call.name().into()), calls()).await, "ynnnnny");
    }
}

#[tokio::test(start_paused = true)]
async fn a_settled_cost_replaces_the_estimate() {
    for layer in [BudgetLayer::total(100), BudgetLayer::rate(100, SECOND)] {
        let calls = [
            costing(101, 0),
            costing(100, 0),
            costing(10, ()),
            costing(91, 0),
            costing(1, 80),
            costing(11, 0),
            costing(0, u64::MAX),
            costing(0, 0),
        ];
        assert_eq!(reaching(&by_cost(layer), calls).await, "nyynynyn");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_of_costs_names_a_wait_that_is_enough() {
    let service = by_cost(BudgetLayer::rate(10, 60 * SECOND)).layer(MockTool::new());
    let run = async |cost| service.clone().oneshot(costing(cost, ())).await;
    for _ in 0..3 {
        run(3).await.unwrap();
        sleep(10 * SECOND).await;
    }
    assert_eq!(
        text(&run(5).await),
        "The call costs 5, which is more than is left of 10 in 60s. Wait 40s, then try again."
    );
    assert!(text(&run(11).await).starts_with("The call costs 11, which is more than is left of"));
    sleep(40 * SECOND).await;
    assert_eq!((kind(&run(7).await), kind(&run(1).await)), (None, Some(ErrorKind::Overloaded)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_the_window_is_still_settled() {
    let layer = by_cost(BudgetLayer::rate(10, SECOND));
    layer.layer(MockTool::new().delay(5 * SECOND)).oneshot(costing(4, 9)).await.unwrap();
    assert_eq!(reaching(&layer, [costing(2, ()), costing(1, ())]).await, "ny");
}

#[tokio::test]
async fn a_panic_in_a_key_or_a_cost_refuses_and_one_in_settling_keeps_the_estimate() {
    let one = || BudgetLayer::total(1);
    for layer in [one().per_key(|_| panic!("no key")), one().cost(|_| panic!("no cost"))] {
        let tool = MockTool::new();
        let result = layer.layer(tool.clone()).oneshot(call("a")).await;
        assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::InterceptorFailed), 0));
    }
    assert_eq!(reaching(&one().settle(|_, _| panic!("no cost")), ["a"; 2].map(call)).await, "yn");
}

#[tokio::test(start_paused = true)]
async fn idle_keys_are_freed_and_a_refused_one_is_not_idle() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let user = |n: u32| of(Principal::new(n.to_string()));
    let layer = BudgetLayer::total(1).per_principal();
    let for_good = BudgetLayer::total(1).per_principal().forget_after(Duration::MAX);
    reaching(&layer, (0..1000).map(user)).await;
    reaching(&for_good, [user(0)]).await;
    sleep(29 * DAY).await;
    assert_eq!(reaching(&layer, [user(0)]).await, "n");
    assert!(format!("{layer:?}").contains("keys: 1000"));

    sleep(2 * DAY).await;
    assert_eq!(reaching(&layer, [0, 1, 1].map(user)).await, "nyn");
    assert!(format!("{layer:?}").contains("keys: 2 "), "{layer:?}");
    assert_eq!(reaching(&for_good, [user(0)]).await, "n");
}

/// Never answers about the tool `slow`, and panics about any other.
struct BrokenStore;

impl BudgetStore for BrokenStore {
    async fn spend(&self, charge: &Charge) -> Result<Spend, ToolError> {
        assert!(charge.key().contains("slow"));
        std::future::pending().await
    }

    async fn settle(&self, _: &Charge, _: u64) -> Result<(), ToolError> {
        Ok(())
    }
}

#[tokio::test]
async fn promise_10_a_call_that_waits_for_its_store_holds_no_permit_and_can_be_cancelled() {
    let tool = MockTool::new();
    let mut limited = tower::limit::ConcurrencyLimit::new(tool.clone(), 1);
    let layer = BudgetLayer::total(5).per_tool().counted_in(BrokenStore, "calls");
    let (mut service, token) = (layer.layer(limited.clone()), CancellationToken::new());

    let waiting =
        service.ready().await.unwrap().call(call("slow").with_cancellation(token.clone()));
    assert!(limited.ready().now_or_never().is_some());
    token.cancel();
    assert_eq!(kind(&waiting.await), Some(ErrorKind::Cancelled));

    drop(limited);
    assert_eq!(kind(&service.oneshot(call("a")).await), Some(ErrorKind::InterceptorFailed));
    assert_eq!(tool.call_count(), 0);
}
