//! Parking a question, and what the same call gets when it comes again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tower_tool::policy::{Answer, Decision};
use tower_tool::store::{ApprovalState, StoreErrorKind};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, ToolCall, ToolError};

use crate::store::support::*;

on_both_databases!(
    promise_15_a_yes_serves_one_call_in_whichever_runtime_gets_it,
    promise_15_an_approval_is_bound_to_principal_server_tool_input_and_scope,
    promise_15_racing_calls_park_one_question_and_claim_it_once,
    promise_15_an_expired_approval_serves_no_call,
    the_order_of_keys_does_not_count,
    a_no_holds_until_it_is_withdrawn,
    the_policy_judges_again_before_the_run,
    a_policy_that_has_come_to_want_another_person_asks_anew,
    a_waiting_call_runs_when_the_answer_comes,
    the_outcome_of_a_failed_call_is_recorded,
    old_rows_are_deleted_when_a_question_is_parked,
);

async fn promise_15_a_yes_serves_one_call_in_whichever_runtime_gets_it(db: Db) {
    let (first, second) = (Host::on(&db).await, Host::on(&db).await);
    let id = first.park(refund(500)).await;
    let again = second.send(refund(500)).await.unwrap_err();
    assert_eq!(again.approval_id(), Some(&*id));
    assert!(again.to_string().contains(&id), "{again}");
    assert_eq!(db.rows("approvals").await, 1);

    db.answer(&id, Answer::Once.by("u-2")).await;
    second.send(refund(500)).await.unwrap();
    let approval = db.store().approvals().get(&id).await.unwrap();
    assert_eq!((approval.state(), approval.error()), (ApprovalState::Ended, None));

    assert_ne!(first.park(refund(500)).await, id);
    assert_eq!((first.tool.call_count(), second.tool.call_count()), (0, 1));
}

async fn promise_15_an_approval_is_bound_to_principal_server_tool_input_and_scope(db: Db) {
    let host = Host::on(&db).await;
    let id = host.park(refund(500)).await;
    db.answer(&id, Answer::Once).await;

    let same_input = |tool| ToolCall::new(tool, json!({ "amount": 500 }));
    let others = [
        same_input("refund"),
        same_input("refund").with_principal(member("u-18", "acme")),
        same_input("refund").with_principal(member("u-17", "globex")),
        same_input("refund").with_principal(Principal::new("u-17")),
        same_input("refund").with_principal(member("u-17", "acme").with_group("finance")),
        same_input("credit").with_principal(member("u-17", "acme")),
        refund(500).with_server("production"),
        refund(501),
        refund_with(json!({ "amount": "500" })),
        refund_with(json!({ "amount": [500] })),
        refund_with(json!({ "amount": 500, "note": null })),
    ];
    for other in others {
        assert_ne!(host.park(other).await, id);
    }
    for other in [db.store().with_scope("b").approver(), db.store().approver().bound_to("b")] {
        assert_ne!(Host::with(asking, other, host.tool.clone()).await.park(refund(500)).await, id);
    }
    assert_eq!((db.rows("approvals").await, host.tool.call_count()), (14, 0));

    host.send(refund(500)).await.unwrap();
}

async fn promise_15_racing_calls_park_one_question_and_claim_it_once(db: Db) {
    let hosts = join_all((0..8).map(|_| Host::on(&db))).await;
    let ids = join_all(hosts.iter().map(|host| host.park(refund(500)))).await;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");

    db.answer(&ids[0], Answer::Once).await;
    let results = join_all(hosts.iter().map(|host| host.send(refund(500)))).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!(hosts.iter().map(|host| host.tool.call_count()).sum::<usize>(), 1);
}

async fn promise_15_an_expired_approval_serves_no_call(db: Db) {
    let host = Host::with(asking, db.store().approver().expire_after(HOUR), MockTool::new()).await;
    let (approved, unanswered) = (host.park(refund(1)).await, host.park(refund(2)).await);
    db.advance(HOUR / 2).await;
    db.answer(&approved, Answer::Once).await;
    db.advance(HOUR / 2).await;

    let approvals = db.store().approvals();
    assert!(approvals.pending().await.unwrap().is_empty());
    let late = approvals.answer(&unanswered, Answer::Once).await.unwrap_err();
    assert_eq!(late.kind(), StoreErrorKind::Closed);
    assert_ne!(host.park(refund(1)).await, approved);
    assert_eq!((db.state(&approved).await, host.tool.call_count()), (ApprovalState::Expired, 0));
}

async fn the_order_of_keys_does_not_count(db: Db) {
    let host = Host::on(&db).await;
    let one = ToolCall::from_json("refund", r#"{"a": 1, "b": {"c": 2.5, "d": "é"}}"#);
    let other = ToolCall::from_json("refund", r#"{"b":{"d":"\u00e9","c":2.50},"a":1}"#);
    assert_eq!(host.park(one).await, host.park(other).await);
}

async fn a_no_holds_until_it_is_withdrawn(db: Db) {
    let host = Host::on(&db).await;
    let id = host.park(refund(500)).await;
    db.answer(&id, Answer::Decline("offer a voucher".into())).await;
    for _ in 0..2 {
        let error = host.send(refund(500)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Declined);
        assert!(error.to_string().contains("offer a voucher"), "{error}");
    }

    let approvals = db.store().approvals();
    assert_eq!(approvals.withdraw(&id).await.unwrap().state(), ApprovalState::Declined);
    let second = host.park(refund(500)).await;
    db.answer(&second, Answer::Once).await;
    assert_eq!(approvals.withdraw(&second).await.unwrap().state(), ApprovalState::Withdrawn);
    assert!(![id, second].contains(&host.park(refund(500)).await));
    assert_eq!(host.tool.call_count(), 0);
}

async fn the_policy_judges_again_before_the_run(db: Db) {
    let revoked = Arc::new(AtomicBool::new(false));
    let flag = revoked.clone();
    let policy = move |call: &ToolCall| {
        let too_much = call.input()["amount"].as_u64() > Some(1000);
        match too_much || flag.load(Ordering::SeqCst) {
            true => Decision::deny("not allowed"),
            false => asking(call),
        }
    };
    let host = Host::with(policy, db.store().approver(), MockTool::new()).await;

    let edited = host.park(refund(1)).await;
    db.answer(&edited, Answer::Edit(json!({ "amount": 5000 }))).await;
    assert_eq!(kind(&host.send(refund(1)).await), Some(ErrorKind::Denied));
    assert_eq!(db.store().approvals().get(&edited).await.unwrap().error(), Some(ErrorKind::Denied));

    db.answer(&host.park(refund(2)).await, Answer::Once).await;
    revoked.store(true, Ordering::SeqCst);
    assert_eq!(kind(&host.send(refund(2)).await), Some(ErrorKind::Denied));
    assert_eq!(host.tool.call_count(), 0);
}

async fn a_policy_that_has_come_to_want_another_person_asks_anew(db: Db) {
    let before = Host::on(&db).await;
    let (by_caller, by_manager) = (before.park(refund(1)).await, before.park(refund(2)).await);
    db.answer(&by_caller, Answer::Once.by("u-17")).await;
    db.answer(&by_manager, Answer::Once.by("u-2")).await;

    let stricter = |_: &ToolCall| Decision::ask_another_person("refunds need a manager");
    let after = Host::with(stricter, db.store().approver(), MockTool::new()).await;
    assert_ne!(after.park(refund(1)).await, by_caller);
    after.send(refund(2)).await.unwrap();
    assert_eq!(after.tool.inputs(), [json!({ "amount": 2 })]);
}

async fn a_waiting_call_runs_when_the_answer_comes(db: Db) {
    let waiting = |time| Host::with(asking, db.store().approver().wait(time), MockTool::new());
    let first = waiting(Duration::from_millis(1)).await.park(refund(1)).await;
    db.answer(&first, Answer::Once).await;

    let (host, approvals) = (waiting(PATIENCE).await, db.store().approvals());
    let manager = async {
        loop {
            if let Some(question) = approvals.pending().await.unwrap().pop() {
                break approvals.answer(question.id(), Answer::Once).await.unwrap();
            }
        }
    };
    let (result, _) = tokio::join!(host.send(refund(2)), manager);
    assert_eq!((kind(&result), host.tool.call_count()), (None, 1));
}

async fn the_outcome_of_a_failed_call_is_recorded(db: Db) {
    let tool = MockTool::answering(|_| Err(ToolError::failed("the bank said no")));
    let host = Host::with(asking, db.store().approver(), tool).await;
    let id = host.park(refund(500)).await;
    db.answer(&id, Answer::Once).await;
    assert_eq!(kind(&host.send(refund(500)).await), Some(ErrorKind::Failed));

    let row = db.store().approvals().get(&id).await.unwrap();
    assert_eq!((row.state(), row.error()), (ApprovalState::Ended, Some(ErrorKind::Failed)));
}

async fn old_rows_are_deleted_when_a_question_is_parked(db: Db) {
    let host = Host::on(&db).await;
    host.park(refund(1)).await;
    db.advance(32 * 24 * HOUR).await;
    let kept = host.park(refund(2)).await;
    assert_eq!(db.rows("approvals").await, 2);
    db.advance(2 * 24 * HOUR).await;
    host.park(refund(3)).await;
    assert_eq!((db.rows("approvals").await, db.state(&kept).await), (2, ApprovalState::Pending));
}
