//! A call that one replica admits and another completes.

use serde_json::json;
use tower_tool::layer::{BudgetLayer, PermissionLayer, RouteLayer};
use tower_tool::policy::Answer;
use tower_tool::store::ApprovalState;
use tower_tool::{
    Admission, ErrorKind, Runtime, Ticket, Tool, ToolCall, ToolError, ToolOutput, ToolResult,
    tool_fn,
};

use crate::store::support::*;

on_both_databases!(
    a_parked_approval_ends_as_its_call_does,
    a_call_that_never_ran_costs_nothing,
    a_charge_goes_back_to_the_tool_that_was_named,
    promise_15_a_local_tool_keeps_its_claim_in_admit
);

async fn ticket(runtime: &Runtime, call: ToolCall) -> Result<Ticket, ToolError> {
    match runtime.admit(call).await {
        Admission::HandedOff(admitted) => Ok(serde_json::from_value(json!(admitted.ticket()))?),
        Admission::Ended(result) => Err(result.unwrap_err()),
    }
}

async fn a_parked_approval_ends_as_its_call_does(db: Db) {
    let replica = async || {
        let permission = PermissionLayer::new(asking).approver(db.store().approver());
        Runtime::builder().layer(permission).tool(Tool::external("refund")).start().await.unwrap()
    };
    for (answer, ran, result) in [
        (Answer::Once, refund(90), Ok(ToolOutput::text("paid"))),
        (
            Answer::Edit(json!({ "amount": 50 })),
            refund(50),
            Err(ToolError::failed("no such order")),
        ),
    ] {
        let first = replica().await;
        let parked = ticket(&first, refund(90)).await.unwrap_err();
        let id = parked.approval_id().unwrap();
        db.answer(id, answer).await;
        let admitted = ticket(&first, refund(90)).await.unwrap();
        assert_eq!(db.state(id).await, ApprovalState::Claimed);
        let again = ticket(&first, refund(90)).await.unwrap_err();
        let asked_anew =
            db.store().approvals().withdraw(again.approval_id().unwrap()).await.unwrap();
        assert!(asked_anew.reason().contains(&format!("approved as {id}, and may have run")));

        let result = replica().await.complete(ran, admitted, result).await;
        let approval = db.store().approvals().get(id).await.unwrap();
        assert_eq!((approval.state(), approval.error()), (ApprovalState::Ended, kind(&result)));
    }
}

async fn a_call_that_never_ran_costs_nothing(db: Db) {
    for budget in [BudgetLayer::total(1), BudgetLayer::rate(1, HOUR)] {
        let replica = async || {
            let budget = budget.clone().counted_in(db.store(), "refunds");
            Runtime::builder().layer(budget).tool(Tool::external("refund")).start().await.unwrap()
        };
        let (first, second) = (replica().await, replica().await);
        let admitted = ticket(&first, refund(1)).await.unwrap();
        assert!(ticket(&second, refund(1)).await.is_err());
        let declined = Err(ToolError::new(ErrorKind::Declined, "no"));
        second.complete(refund(1), admitted, declined).await.unwrap_err();

        let admitted = ticket(&first, refund(1)).await.unwrap();
        second.complete(refund(1), admitted, Ok(ToolOutput::text("paid"))).await.unwrap();
        assert!(ticket(&first, refund(1)).await.is_err());
    }
}

async fn a_charge_goes_back_to_the_tool_that_was_named(db: Db) {
    let budget = BudgetLayer::total(1).per_tool().counted_in(db.store(), "calls");
    let builder = Runtime::builder().layer(budget).layer(RouteLayer::new().always("refund", "pay"));
    let runtime = builder.tool(Tool::external("pay")).start().await.unwrap();
    let pay = || ToolCall::from_json("pay", "{}");
    ticket(&runtime, pay()).await.unwrap();
    let routed = ticket(&runtime, ToolCall::from_json("refund", "{}")).await.unwrap();
    let declined = Err(ToolError::new(ErrorKind::Declined, "no"));
    runtime.complete(pay(), routed, declined).await.unwrap_err();

    assert!(ticket(&runtime, pay()).await.is_err());
    ticket(&runtime, ToolCall::from_json("refund", "{}")).await.unwrap();
}

async fn promise_15_a_local_tool_keeps_its_claim_in_admit(db: Db) {
    let cut_short =
        tool_fn(|_| async { ToolResult::Err(ToolError::new(ErrorKind::TimedOut, "slow")) });
    let permission = PermissionLayer::new(asking).approver(db.store().approver());
    let builder = Runtime::builder().layer(permission).tool(Tool::new("refund", cut_short));
    let runtime = builder.start().await.unwrap();
    let parked = ticket(&runtime, refund(90)).await.unwrap_err();
    db.answer(parked.approval_id().unwrap(), Answer::Once).await;
    assert!(ticket(&runtime, refund(90)).await.unwrap_err().started());

    let again = ticket(&runtime, refund(90)).await.unwrap_err();
    assert_eq!((again.kind(), again.started()), (ErrorKind::Denied, false), "{again}");
}
