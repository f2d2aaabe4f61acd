//! A database that schema version 2 wrote must work in every later release. Never edit the fixture.

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::journal::{CallFilter, Journal, JournalReader};
use tower_tool::layer::{BudgetLayer, IdempotencyLayer, PermissionLayer, RedactLayer};
use tower_tool::store::{ApprovalState, Store};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, SessionState, ToolCall};

use crate::flow::support::{self as flow, BOB, EVE};
use crate::store::journal::{amounts, payment, replica};
use crate::store::support::*;

on_both_databases!(
    its_questions_are_read_taken_up_and_claimed,
    its_keys_and_counts_still_hold,
    the_state_of_its_sessions_is_found,
    its_journal_is_read_and_its_chain_goes_on,
);

async fn restore(db: &Db) -> Store {
    let mut direct = db.direct().await;
    direct.execute(include_str!("version_2/tables.sql")).await;
    if db.file().is_none() {
        direct.execute(include_str!("version_2/postgres.sql")).await;
    }
    direct.execute(include_str!("version_2/rows.sql")).await;
    db.store()
}

/// Parks refunds, and writes the journal of the store's scope.
async fn parking(store: &Store) -> Host {
    let tool = MockTool::new();
    let runtime =
        Runtime::builder().record_attributes(["tenant"]).journal(Journal::in_store(store));
    let runtime = runtime.layer(PermissionLayer::new(asking).approver(store.approver()));
    Host { runtime: runtime.fallback(tool.clone()).start().await.unwrap(), tool }
}

fn refund_in_chat(amount: u64) -> ToolCall {
    refund(amount).with_session_id(format!("chat-{amount}"))
}

fn keyed(amount: u64) -> ToolCall {
    refund_in_chat(amount).with_model_call_id("call_1")
}

fn budgets(store: &Store) -> [BudgetLayer; 2] {
    [BudgetLayer::total(1), BudgetLayer::rate(1, HOUR).per_attribute("tenant")]
        .map(|budget| budget.counted_in(store.clone(), "calls"))
}

async fn mailing(store: &Store) -> Runtime {
    let builder = flow::builder(flow::permission(flow::mail()), &MockTool::new());
    builder.state_store(store.clone()).start().await.unwrap()
}

fn in_notes(store: &Store, text: &str) -> ToolCall {
    let call = ToolCall::new("write", json!({ "text": text })).with_session_id("notes");
    call.with_state_store(store.clone())
}

async fn its_questions_are_read_taken_up_and_claimed(db: Db) {
    use ApprovalState::{Approved, Ended, Pending, Withdrawn};
    let store = restore(&db).await;
    let all = store.approvals().with_attribute("tenant", "acme").all().await.unwrap();
    let states = Vec::from_iter(all.iter().map(|approval| approval.state()));
    assert_eq!(states, [Pending, Approved, Approved, Withdrawn, Ended]);

    // Another host still has the lease of chat-1, which was answered first.
    let taken = store.approvals().next_answered().await.unwrap();
    assert_eq!(taken.approval().session_id(), Some("chat-2"));
    let host = parking(&store).await;
    host.send(refund_in_chat(2)).await.unwrap();
    assert_eq!(host.park(refund_in_chat(0)).await, all[0].id());
    assert_eq!(host.tool.inputs(), [json!({ "amount": 50 })]);
}

async fn its_keys_and_counts_still_hold(db: Db) {
    let (store, tool) = (restore(&db).await, MockTool::new());
    let service = IdempotencyLayer::new(store.clone()).layer(tool.clone());
    let replayed = service.clone().oneshot(keyed(5)).await;
    assert_eq!(replayed.as_ref().unwrap().to_text(), "Paid é.");
    service.oneshot(keyed(6)).await.unwrap_err();
    let unknown = store.unknown_outcomes().with_attribute("tenant", "acme").list().await.unwrap();
    assert_eq!(Vec::from_iter(unknown.iter().map(|call| call.input())), [keyed(6).input()]);

    for budget in budgets(&store) {
        let refused = budget.layer(tool.clone()).oneshot(refund_in_chat(7)).await;
        assert!(matches!(kind(&refused), Some(ErrorKind::Denied | ErrorKind::Overloaded)));
    }
    assert_eq!(tool.call_count(), 0);
}

async fn the_state_of_its_sessions_is_found(db: Db) {
    let store = restore(&db).await;
    let runtime = mailing(&store).await;
    let mail = |to| runtime.execute(flow::send(to).with_session_id("mail"));
    mail(BOB).await.unwrap();
    mail("carol@example.com").await.unwrap();
    assert!(mail(EVE).await.unwrap_err().to_string().contains("`search_emails`"));

    let count = SessionState::<u32>::new("count");
    assert_eq!(count.read(&in_notes(&store, ""), |count| *count).await.unwrap(), 7);
    let marker = in_notes(&store, "API_KEY=[REDACTED]");
    let written_back = RedactLayer::new().layer(MockTool::new()).oneshot(marker).await;
    assert_eq!(kind(&written_back), Some(ErrorKind::Denied));
}

async fn its_journal_is_read_and_its_chain_goes_on(db: Db) {
    let store = restore(&db).await;
    let found = |filter| amounts(JournalReader::from_store(&store).filter(filter));
    assert_eq!(found(CallFilter::new().attribute("tenant", "acme")), [0, 1, 2, 3, 4, 4]);
    assert_eq!(found(CallFilter::new().session("chat-3")), [3]);
    assert_eq!(amounts(JournalReader::from_store(&store.clone().with_scope("other"))), [9]);

    let runtime = replica(&store).await;
    runtime.execute(payment(10, "acme")).await.unwrap();
    runtime.shutdown().await;
    assert_eq!(found(CallFilter::new()), [0, 1, 2, 3, 4, 4, 10]);
    let verified = json!(JournalReader::from_store(&store).verify(&[]).unwrap());
    assert!(verified["break"].is_null(), "{verified}");
    assert_eq!(verified["chains"].as_array().unwrap().len(), 1);
}
