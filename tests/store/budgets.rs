//! Budgets that are counted in the store.

use futures::future::join_all;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::BudgetLayer;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, ToolCall, ToolResult};

use crate::store::support::*;

on_both_databases!(
    a_total_holds_over_a_restart_and_follows_a_new_limit,
    counts_are_apart_by_name_scope_session_tenant_and_tool,
    a_rate_holds_in_any_window_and_names_the_wait,
    racing_stores_spend_exactly_a_rate,
    a_settled_cost_replaces_the_estimate,
    an_idle_key_is_forgotten_and_a_refused_one_is_not,
    old_counts_are_deleted_when_a_new_one_begins,
);

/// One call through a newly made stack, as after a restart.
async fn send(db: &Db, budget: &BudgetLayer, call: ToolCall) -> ToolResult {
    let tool = MockTool::new();
    let service = budget.clone().counted_in(db.store(), "calls").layer(tool.clone());
    let result = service.oneshot(call).await;
    assert_eq!(tool.call_count(), usize::from(result.is_ok()));
    result
}

/// A `y` for each call that passes, and an `n` for each that the budget refuses.
async fn passing<const N: usize>(db: &Db, budget: &BudgetLayer, calls: [ToolCall; N]) -> String {
    let mut passed = String::new();
    for call in calls {
        passed.push(match send(db, budget, call).await {
            Ok(_) => 'y',
            Err(error) if error.kind() == ErrorKind::InterceptorFailed => panic!("{error}"),
            Err(_) => 'n',
        });
    }
    passed
}

fn by_amount(budget: BudgetLayer) -> BudgetLayer {
    budget.across_sessions().cost(|call| call.input()["amount"].as_u64().unwrap())
}

fn of_tenant(tenant: &str) -> ToolCall {
    ToolCall::new("refund", json!({})).with_principal(member("u-17", tenant))
}

async fn a_total_holds_over_a_restart_and_follows_a_new_limit(db: Db) {
    let total = |calls| BudgetLayer::total(calls).across_sessions();
    assert_eq!(passing(&db, &total(2), [1, 1].map(refund)).await, "yy");
    db.advance(3650 * 24 * HOUR).await;
    let error = send(&db, &total(2), refund(1)).await.unwrap_err();
    assert_eq!((error.kind(), error.started()), (ErrorKind::Denied, false));
    assert!(error.to_string().starts_with("The budget of 2 calls is used up."), "{error}");
    assert_eq!(passing(&db, &total(3), [1, 1].map(refund)).await, "yn");
}

async fn counts_are_apart_by_name_scope_session_tenant_and_tool(db: Db) {
    for one in [BudgetLayer::total(1), BudgetLayer::rate(1, HOUR).per_session()] {
        let sessions = ["s1", "s2", "s1"].map(|id| refund(1).with_session_id(id));
        assert_eq!(passing(&db, &one, sessions).await, "yyn");
        let tenants = || ["acme", "globex", "acme"].map(of_tenant);
        assert_eq!(passing(&db, &one.clone().per_attribute("tenant"), tenants()).await, "yyn");
        assert_eq!(passing(&db, &one.clone().per_principal(), tenants()).await, "yyn");
        let tools = ["a", "b", "a"].map(|tool| ToolCall::new(tool, json!({})));
        assert_eq!(passing(&db, &one.clone().across_sessions().per_tool(), tools).await, "yyn");

        let all = one.across_sessions();
        assert_eq!(passing(&db, &all, tenants()).await, "ynn");
        for (store, name) in [(db.store(), "other"), (db.store().with_scope("other"), "calls")] {
            let service = all.clone().counted_in(store, name).layer(MockTool::new());
            service.oneshot(refund(1)).await.unwrap();
        }
    }
}

async fn a_rate_holds_in_any_window_and_names_the_wait(db: Db) {
    let rate = by_amount(BudgetLayer::rate(10, 10 * HOUR));
    for _ in 0..3 {
        send(&db, &rate, refund(3)).await.unwrap();
        db.advance(HOUR).await;
    }
    // A cost of 5 fits when two of the three have left the window.
    for (amount, hours) in [(2, 7), (5, 8), (10, 9)] {
        let error = send(&db, &rate, refund(amount)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Overloaded);
        let text = error.to_string();
        let (seconds, _) = text.split_once("Wait ").unwrap().1.split_once('s').unwrap();
        assert_eq!(seconds.parse::<u64>().unwrap().div_ceil(3600), hours, "{text}");
    }
    assert_eq!(kind(&send(&db, &rate, refund(11)).await), Some(ErrorKind::Denied));
    db.advance(8 * HOUR).await;
    assert_eq!(passing(&db, &rate, [8, 7, 1].map(refund)).await, "nyn");
    assert_eq!(db.rows("charges").await, 2);
}

async fn racing_stores_spend_exactly_a_rate(db: Db) {
    let (tool, rate) = (MockTool::new(), BudgetLayer::rate(25, HOUR).across_sessions());
    let services = [(); 4].map(|()| rate.clone().counted_in(db.store(), "n").layer(tool.clone()));
    let calls = services.iter().cycle().take(60).map(|service| service.clone().oneshot(refund(1)));
    let results = join_all(calls).await;
    let refused =
        results.iter().filter(|result| kind(result) == Some(ErrorKind::Overloaded)).count();
    assert_eq!((tool.call_count(), refused), (25, 35));
}

async fn a_settled_cost_replaces_the_estimate(db: Db) {
    let costing = |(cost, real): (u64, u64)| refund_with(json!({ "amount": cost, "real": real }));
    for budget in [BudgetLayer::total(100), BudgetLayer::rate(100, HOUR)] {
        let budget = by_amount(budget).settle(|call, _| call.input()["real"].as_u64());
        let calls = [(100, 0), (100, 10), (91, 0), (1, 80), (11, 0), (0, u64::MAX), (0, 0)];
        assert_eq!(passing(&db, &budget, calls.map(costing)).await, "yynynyn");
    }
    db.advance(HOUR).await;
    let rate = by_amount(BudgetLayer::rate(100, HOUR));
    assert_eq!(passing(&db, &rate, [100, 1].map(refund)).await, "yn");
}

async fn an_idle_key_is_forgotten_and_a_refused_one_is_not(db: Db) {
    let budget = BudgetLayer::total(1).per_attribute("tenant");
    assert_eq!(passing(&db, &budget, ["idle", "busy"].map(of_tenant)).await, "yy");
    db.advance(29 * 24 * HOUR).await;
    assert_eq!(passing(&db, &budget, ["busy"].map(of_tenant)).await, "n");
    db.advance(2 * 24 * HOUR).await;
    assert_eq!(passing(&db, &budget, ["idle", "idle", "busy"].map(of_tenant)).await, "ynn");
}

async fn old_counts_are_deleted_when_a_new_one_begins(db: Db) {
    let rate = BudgetLayer::rate(5, HOUR).per_attribute("tenant");
    passing(&db, &rate, ["a", "a", "b", "c"].map(of_tenant)).await;
    assert_eq!((db.rows("budgets").await, db.rows("charges").await), (3, 4));
    db.advance(HOUR).await;
    passing(&db, &rate, ["d"].map(of_tenant)).await;
    assert_eq!((db.rows("budgets").await, db.rows("charges").await), (1, 1));
}
