//! Which calls a budget in the store charges for, and what the model learns of a store that fails.

use std::future::pending;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::ToolFailed;
use tower_tool::layer::{
    BoxLayer, BudgetLayer, Next, PermissionLayer, RepeatLayer, TimeoutLayer, from_fn,
};
use tower_tool::store::{Store, StoreError};
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolResult};

use crate::store::support::*;

on_both_databases!(
    a_call_that_is_refused_later_costs_nothing,
    a_call_that_is_dropped_or_cancelled_before_its_tool_costs_nothing,
    a_call_that_is_dropped_while_the_store_is_asked_costs_nothing,
    a_call_that_timed_out_is_charged,
    a_new_session_does_not_start_a_rate_afresh,
);

fn budgets(db: &Db, limit: u32) -> [BudgetLayer; 2] {
    [BudgetLayer::total(limit), BudgetLayer::rate(limit, HOUR)]
        .map(|budget| budget.counted_in(db.store(), "refunds"))
}

async fn host<const N: usize>(layers: [BoxLayer; N], tool: MockTool) -> Host {
    let layers: BoxLayer = layers.into_iter().collect();
    let runtime = Runtime::builder().layer(layers).tool(Tool::new("refund", tool.clone()));
    Host { runtime: runtime.start().await.unwrap(), tool }
}

/// How many more calls `budget` lets through.
async fn left(budget: &BudgetLayer) -> usize {
    let tool = MockTool::new();
    while budget.layer(tool.clone()).oneshot(refund(1)).await.is_ok() {}
    tool.call_count()
}

async fn a_call_that_is_refused_later_costs_nothing(db: Db) {
    for budget in budgets(&db, 2) {
        let parking = PermissionLayer::new(asking).approver(db.store().approver());
        let host =
            host([BoxLayer::new(budget.clone()), BoxLayer::new(parking)], MockTool::new()).await;
        for amount in 0..3 {
            host.park(refund(amount)).await;
            let unknown = ToolCall::new("read", json!({})).with_principal(member("u-17", "acme"));
            assert_eq!(kind(&host.send(unknown).await), Some(ErrorKind::UnknownTool));
        }
        assert_eq!((host.tool.call_count(), left(&budget).await), (0, 2));
    }
}

async fn a_call_that_is_dropped_or_cancelled_before_its_tool_costs_nothing(db: Db) {
    for budget in budgets(&db, 1) {
        let (arrive, mut arrivals) = mpsc::unbounded_channel();
        let queue = from_fn(move |call: ToolCall, _: Next| {
            arrive.send(()).unwrap();
            async move {
                call.cancelled().await;
                Err(tower_tool::ToolError::cancelled())
            }
        });
        let host =
            host([BoxLayer::new(budget.clone()), BoxLayer::new(queue)], MockTool::new()).await;
        tokio::select! {
            result = host.send(refund(1)) => panic!("{result:?}"),
            _ = arrivals.recv() => {}
        }
        let token = CancellationToken::new();
        let cancel = async {
            arrivals.recv().await;
            token.cancel();
            pending::<ToolResult>().await
        };
        let result = tokio::select! {
            result = host.send(refund(1).with_cancellation(token.clone())) => result,
            never = cancel => never,
        };
        assert_eq!(kind(&result), Some(ErrorKind::Cancelled));
        assert_eq!((host.tool.call_count(), left(&budget).await), (0, 1));
    }
}

async fn a_call_that_is_dropped_while_the_store_is_asked_costs_nothing(db: Db) {
    db.store().connect().await.unwrap();
    let lock = match db.file() {
        Some(_) => "BEGIN IMMEDIATE",
        None => "BEGIN; LOCK tower_tool_budgets IN EXCLUSIVE MODE",
    };
    for budget in budgets(&db, 1) {
        let limit = TimeoutLayer::new(Duration::from_millis(100));
        let host =
            host([BoxLayer::new(limit), BoxLayer::new(budget.clone())], MockTool::new()).await;
        let mut other = db.direct().await;
        other.execute(lock).await;
        assert_eq!(kind(&host.send(refund(1)).await), Some(ErrorKind::TimedOut));
        other.execute("COMMIT").await;
        assert_eq!((host.tool.call_count(), left(&budget).await), (0, 1));
    }
}

async fn a_call_that_timed_out_is_charged(db: Db) {
    for budget in budgets(&db, 2) {
        let settling = budget.clone().settle(|_, result| result.is_err().then_some(0));
        let limit = TimeoutLayer::new(Duration::from_millis(100));
        let host =
            host([BoxLayer::new(settling), BoxLayer::new(limit)], MockTool::new().delay(HOUR))
                .await;
        assert_eq!(kind(&host.send(refund(1)).await), Some(ErrorKind::TimedOut));
        assert_eq!((host.tool.call_count(), left(&budget).await), (1, 1));
    }
}

async fn a_new_session_does_not_start_a_rate_afresh(db: Db) {
    let rate = BudgetLayer::rate(2, HOUR).counted_in(db.store(), "refunds");
    let host = host([BoxLayer::new(rate)], MockTool::new()).await;
    for _ in 0..5 {
        let session = host.runtime.session_for(member("u-17", "acme")).await.unwrap();
        let _ = session.execute(refund(1)).await;
    }
    assert_eq!(host.tool.call_count(), 2);
}

#[tokio::test]
async fn the_model_is_not_told_where_the_store_is_and_the_operator_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ledger-of-acme.db");
    std::fs::write(&file, "not a database, ".repeat(500)).unwrap();
    let store = Store::sqlite(&file);
    let users = [
        BoxLayer::new(BudgetLayer::total(5).counted_in(store.clone(), "refunds")),
        BoxLayer::new(RepeatLayer::new().with_store(store.clone())),
        BoxLayer::new(PermissionLayer::new(asking).approver(store.approver())),
    ];
    for layer in users {
        let host = host([layer], MockTool::new()).await;
        let mut failures = host.runtime.events().subscribe("tool.failed");
        let error = host.send(refund(1)).await.unwrap_err();
        assert_eq!((error.kind(), host.tool.call_count()), (ErrorKind::InterceptorFailed, 0));
        let told = error.to_string();
        assert!(!told.contains("ledger-of-acme") && !told.contains("database"), "{told}");

        let cause = error.cause().unwrap().downcast_ref::<StoreError>().unwrap().to_string();
        assert!(cause.contains("ledger-of-acme") && cause.contains("not a database"), "{cause}");
        let event = failures.try_recv().unwrap();
        assert!(event.payload::<ToolFailed>().unwrap().cause().unwrap().contains("not a database"));
    }
}
