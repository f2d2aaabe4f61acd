//! A database that schema version 1 wrote must work in every later release. Never edit the fixture.

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::BudgetLayer;
use tower_tool::store::ApprovalState;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, ToolCall};

use crate::store::support::*;

on_both_databases!(its_approvals_are_read_and_claimed, its_counts_still_hold);

/// A call with every kind of value that goes into an approval's hash.
fn call(amount: u64) -> ToolCall {
    let input = json!({ "amount": amount, "all": [null, true, -1, 2.5, "é", { "b": 1, "a": 2 }] });
    let principal = member("u-17", "acme").with_group("finance");
    let call = ToolCall::new("refund", input).with_principal(principal);
    call.with_server("billing").with_session_id("s1")
}

fn budgets() -> [BudgetLayer; 5] {
    [
        BudgetLayer::total(1),
        BudgetLayer::total(1).across_sessions().per_tool(),
        BudgetLayer::total(1).per_principal(),
        BudgetLayer::total(1).per_key(|_| "key".into()),
        BudgetLayer::rate(1, HOUR).per_attribute("tenant"),
    ]
}

async fn restore(db: &Db) {
    db.direct().await.execute(include_str!("version_1.sql")).await;
}

async fn its_approvals_are_read_and_claimed(db: Db) {
    use ApprovalState::{Approved, Claimed, Declined, Ended, Pending};
    restore(&db).await;
    let all = db.store().approvals().with_attribute("tenant", "acme").all().await.unwrap();
    let states: Vec<_> = all.iter().map(|approval| approval.state()).collect();
    assert_eq!(states, [Pending, Approved, Declined, Claimed, Ended]);
    assert_eq!(all[1].answer().unwrap().person(), Some("u-2"));

    let host = Host::on(&db).await;
    assert_eq!(host.park(call(0)).await, all[0].id());
    host.send(call(1)).await.unwrap();
    assert_eq!(kind(&host.send(call(2)).await), Some(ErrorKind::Declined));
    assert_eq!(kind(&host.send(call(3)).await), Some(ErrorKind::Denied));
    assert_ne!(host.park(call(4)).await, all[4].id());
    assert_eq!(host.tool.inputs(), [json!({ "amount": 50 })]);
}

async fn its_counts_still_hold(db: Db) {
    restore(&db).await;
    let is_spent = |kind| matches!(kind, Some(ErrorKind::Denied | ErrorKind::Overloaded));
    for budget in budgets() {
        let service = budget.counted_in(db.store(), "calls").layer(MockTool::new());
        assert!(is_spent(kind(&service.oneshot(call(0)).await)));
    }
    #[cfg(feature = "config")]
    {
        let limit = "[[limits]]\ntool = 'search'\ncalls = 1\nper = '1h'\nper_user = true";
        let host = Host::of(db.config(limit)).await;
        assert!(is_spent(kind(&host.send(ToolCall::new("search", json!({}))).await)));
    }
}
