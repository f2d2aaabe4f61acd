//! What a parked yes answers, when it is used up, and how many questions can wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{BoxLayer, Next, PermissionLayer, TimeoutLayer, from_fn, only};
use tower_tool::policy::{Answer, Decision, Policy};
use tower_tool::store::ApprovalState;
use tower_tool::testing::MockTool;
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, SetupError, Tool, ToolCall, ToolError, plugin_fn,
    tool_fn,
};

use crate::store::support::*;

on_both_databases!(
    promise_15_a_yes_to_one_rule_does_not_answer_another,
    promise_15_a_yes_of_format_1_answers_only_the_reason_that_it_showed,
    promise_15_a_call_that_was_cut_short_has_an_unknown_outcome,
    promise_15_a_call_that_is_dropped_after_its_start_has_an_unknown_outcome,
    a_timed_out_call_that_is_safe_to_repeat_is_asked_about_anew,
    one_principal_cannot_park_questions_without_end_or_block_another,
    an_edit_that_the_tool_refuses_puts_the_question_back,
    a_call_that_is_told_to_wait_keeps_its_approval,
    promise_15_a_failure_after_the_tool_has_run_is_an_unknown_outcome,
);

fn always(decision: Decision) -> impl Policy {
    move |_: &ToolCall| decision.clone()
}

fn parking(db: &Db) -> PermissionLayer {
    PermissionLayer::new(asking).approver(db.store().approver())
}

async fn host_of(layers: BoxLayer, tool: MockTool, declare: fn(Tool) -> Tool) -> Host {
    let builder = Runtime::builder().layer(layers).tool(declare(Tool::new("refund", tool.clone())));
    Host { runtime: builder.start().await.unwrap(), tool }
}

async fn a_call_that_is_told_to_wait_keeps_its_approval(db: Db) {
    let is_busy = Arc::new(AtomicBool::new(true));
    let busy_once = from_fn(move |call: ToolCall, next: Next| async move {
        match is_busy.swap(false, Ordering::SeqCst) {
            true => Err(ToolError::new(ErrorKind::Overloaded, "Wait, then try again.")),
            false => next.run(call).await,
        }
    });
    let host =
        host_of(BoxLayer::new((parking(&db), busy_once)), MockTool::new(), |tool| tool).await;
    db.answer(&host.park(refund(1)).await, Answer::Once).await;

    assert_eq!(host.send(refund(1)).await.unwrap_err().kind(), ErrorKind::Overloaded);
    host.send(refund(1)).await.unwrap();
    host.park(refund(1)).await;
    assert_eq!(host.tool.call_count(), 1);
}

async fn promise_15_a_failure_after_the_tool_has_run_is_an_unknown_outcome(db: Db) {
    let failing = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call).await?;
        Err(ToolError::failed("the ledger is down"))
    });
    let host = host_of(BoxLayer::new((parking(&db), failing)), MockTool::new(), |tool| tool).await;
    db.answer(&host.park(refund(1)).await, Answer::Once).await;

    assert_eq!(host.send(refund(1)).await.unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(host.send(refund(1)).await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(host.tool.call_count(), 1);
}

async fn promise_15_a_yes_to_one_rule_does_not_answer_another(db: Db) {
    let (amount, fraud) = (Decision::ask("over the limit"), Decision::ask("under fraud review"));
    let both = amount.clone().strictest(fraud.clone());
    let named = |reason, rule| Decision::ask(reason).with_rule(rule);
    let cases = [
        (amount.clone(), fraud.clone(), false),
        (amount, both.clone(), false),
        (both, fraud, true),
        (named("look", "amount"), named("look", "fraud"), false),
        (named("3 today", "count"), named("4 today", "count"), true),
    ];
    for (number, (before, after, is_answered)) in (0..).zip(cases) {
        let host = |decision| Host::with(always(decision), db.store().approver(), MockTool::new());
        let first = host(before).await.park(refund(number)).await;
        db.answer(&first, Answer::Once).await;

        let host = host(after.clone()).await;
        if !is_answered {
            let second =
                db.store().approvals().get(&host.park(refund(number)).await).await.unwrap();
            assert_eq!((second.reason(), host.tool.call_count()), (after.reason(), 0));
            assert_eq!(db.state(&first).await, ApprovalState::Withdrawn);
            db.answer(second.id(), Answer::Once).await;
        }
        host.send(refund(number)).await.unwrap();
    }
}

async fn promise_15_a_yes_of_format_1_answers_only_the_reason_that_it_showed(db: Db) {
    db.direct().await.execute(include_str!("version_1.sql")).await;
    let call = |amount: u64| {
        let all = json!([null, true, -1, 2.5, "é", { "b": 1, "a": 2 }]);
        ToolCall::new("refund", json!({ "amount": amount, "all": all }))
            .with_principal(member("u-17", "acme").with_group("finance"))
            .with_server("billing")
    };
    let stored = db.store().approvals().all().await.unwrap();
    db.answer(stored[0].id(), Answer::Once).await;
    Host::on(&db).await.send(call(0)).await.unwrap();

    let stricter = asking.and(always(Decision::ask("under fraud review")));
    let host = Host::with(stricter, db.store().approver(), MockTool::new()).await;
    host.park(call(1)).await;
    assert_eq!(db.state(stored[1].id()).await, ApprovalState::Withdrawn);
}

#[cfg(feature = "config")]
#[tokio::test]
async fn promise_15_a_rule_of_a_file_is_known_by_what_it_says_and_not_by_its_line() {
    const AMOUNT: &str = "[[permission.ask]]\ntool = 'refund'\nreason = 'over the limit'\n";
    const FRAUD: &str = "[[permission.ask]]\ntool = 'ref*'\nreason = 'under fraud review'\n";
    let db = Db::sqlite().await.unwrap();
    let host = async |rules: &[&str]| {
        let file = format!("[permission]\ndefault = 'allow'\n{}", rules.concat());
        let config = tower_tool::config::Config::from_toml(&file, db.folder.path()).unwrap();
        Host::of(config.approver(db.store().approver())).await
    };
    let approve = async |rules: &[&str], amount| {
        let id = host(rules).await.park(refund(amount)).await;
        db.store().approvals().answer(&id, Answer::Once).await.unwrap()
    };

    approve(&[AMOUNT], 1).await;
    host(&["# Moved down.\n\n", AMOUNT]).await.send(refund(1)).await.unwrap();

    approve(&[AMOUNT], 2).await;
    host(&[&AMOUNT.replace("'refund'", "'re*'")]).await.park(refund(2)).await;

    approve(&[AMOUNT], 3).await;
    assert_eq!(approve(&[AMOUNT, FRAUD], 3).await.reason(), "over the limit; under fraud review");
    host(&[FRAUD, AMOUNT]).await.send(refund(3)).await.unwrap();
}

fn short_timeout() -> BoxLayer {
    BoxLayer::new(TimeoutLayer::new(Duration::from_millis(1)))
}

async fn promise_15_a_call_that_was_cut_short_has_an_unknown_outcome(db: Db) {
    let hanging = || MockTool::new().delay(HOUR);
    let cancel = CancellationToken::new();
    let cancelling = MockTool::answering({
        let cancel = cancel.clone();
        move |_| {
            cancel.cancel();
            Err(tower_tool::ToolError::cancelled())
        }
    });
    let towers = BoxLayer::new(tower::timeout::TimeoutLayer::new(Duration::from_millis(1)));
    let nothing = || BoxLayer::from_iter([]);
    let cases = [
        (short_timeout(), hanging(), ErrorKind::TimedOut),
        (towers, hanging(), ErrorKind::TimedOut),
        (nothing(), MockTool::answering(|_| panic!("boom")), ErrorKind::Panicked),
        (nothing(), cancelling, ErrorKind::Cancelled),
    ];
    for (amount, (beneath, tool, ending)) in (0..).zip(cases) {
        let host = host_of(BoxLayer::new((parking(&db), beneath)), tool, |tool| tool).await;
        let id = host.park(refund(amount)).await;
        db.answer(&id, Answer::Once).await;
        let result = host.send(refund(amount).with_cancellation(cancel.clone())).await;
        assert_eq!((kind(&result), db.state(&id).await), (Some(ending), ApprovalState::Claimed));

        let again = host.send(refund(amount)).await.unwrap_err();
        assert_eq!((again.kind(), host.tool.call_count()), (ErrorKind::Denied, 1));
        assert!(again.to_string().contains("outcome is unknown"), "{again}");
    }
}

async fn promise_15_a_call_that_is_dropped_after_its_start_has_an_unknown_outcome(db: Db) {
    let started = CancellationToken::new();
    let hanging = tool_fn({
        let started = started.clone();
        move |_| {
            started.cancel();
            std::future::pending()
        }
    });
    let service = parking(&db).layer(hanging);
    let send = || service.clone().oneshot(refund(1));
    db.answer(send().await.unwrap_err().approval_id().unwrap(), Answer::Once).await;
    tokio::select! {
        result = send() => panic!("it ended: {result:?}"),
        () = started.cancelled() => {}
    }
    assert_eq!(kind(&send().await), Some(ErrorKind::Denied));
}

async fn a_timed_out_call_that_is_safe_to_repeat_is_asked_about_anew(db: Db) {
    let layers = BoxLayer::new((parking(&db), short_timeout()));
    let host = host_of(layers, MockTool::new().delay(HOUR), Tool::idempotent).await;
    let id = host.park(refund(1)).await;
    db.answer(&id, Answer::Once).await;
    assert_eq!(kind(&host.send(refund(1)).await), Some(ErrorKind::TimedOut));
    assert_ne!(host.park(refund(1)).await, id);
}

async fn one_principal_cannot_park_questions_without_end_or_block_another(db: Db) {
    let limited = |scope| db.store().with_scope(scope).approver().max_pending(3);
    let host = Host::with(asking, limited("shop"), MockTool::new()).await;
    let mut ids = Vec::new();
    for amount in 0..3 {
        ids.push(host.park(refund(amount)).await);
    }
    let more = (3..9).map(|amount| host.send(refund(amount).with_session_id(amount.to_string())));
    for result in join_all(more).await {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert!(error.to_string().contains("3 questions of this user wait"), "{error}");
    }
    assert_eq!((db.rows("approvals").await, host.park(refund(0)).await), (3, ids[0].clone()));

    for other in [member("u-18", "acme"), member("u-17", "globex")] {
        host.park(refund(9).with_principal(other)).await;
    }
    Host::with(asking, limited("bank"), MockTool::new()).await.park(refund(9)).await;

    db.answer(&ids[0], Answer::Decline(String::new())).await;
    host.park(refund(9)).await;
    db.advance(72 * HOUR).await;
    host.park(refund(10)).await;
    assert_eq!(host.tool.call_count(), 0);
}

#[tokio::test]
async fn questions_are_limited_by_default_also_without_a_principal() {
    let db = Db::sqlite().await.unwrap();
    let host = Host::on(&db).await;
    let call = |amount| ToolCall::new("refund", json!({ "amount": amount }));
    host.park(call(0)).await;
    let copies = "WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy LIMIT 1022)
        INSERT INTO tower_tool_approvals (id, fingerprint, state, asked_at, expires_at, labels, question)
        SELECT n, n, state, asked_at, expires_at, labels, question FROM copy, tower_tool_approvals";
    db.direct().await.execute(copies).await;
    host.park(call(1)).await;
    assert_eq!(kind(&host.send(call(2)).await), Some(ErrorKind::Denied));
}

#[cfg(feature = "schema")]
fn with_schema(tool: Tool) -> Tool {
    tool.input_schema(json!({ "properties": { "amount": { "type": "integer" } } }))
}

#[cfg(feature = "schema")]
#[tokio::test]
async fn an_edit_that_breaks_the_schema_is_not_taken_as_an_answer() {
    let db = Db::sqlite().await.unwrap();
    let host = host_of(BoxLayer::new(parking(&db)), MockTool::new(), with_schema).await;
    let id = host.park(refund(500)).await;
    let edit = Answer::Edit(json!({ "amount": "fifty" }));
    let error = db.store().approvals().answer(&id, edit).await.unwrap_err();
    assert_eq!(error.kind(), tower_tool::store::StoreErrorKind::InvalidAnswer);
    assert!(error.to_string().contains("amount"), "{error}");

    db.answer(&id, Answer::Edit(json!({ "amount": 50 }))).await;
    host.send(refund(500)).await.unwrap();
    assert_eq!(host.tool.inputs(), [json!({ "amount": 50 })]);
}

/// The check stands for any that the store cannot make, such as that of a tool's argument type.
async fn an_edit_that_the_tool_refuses_puts_the_question_back(db: Db) {
    use tower_tool::layer::{Next, from_fn};

    let check = from_fn(|call: ToolCall, next: Next| async move {
        if call.input()["amount"].is_u64() {
            return next.run(call).await;
        }
        Err(tower_tool::ToolError::new(ErrorKind::InvalidInput, "`amount` is no number"))
    });
    let host = host_of(BoxLayer::new((parking(&db), check)), MockTool::new(), |tool| tool).await;
    let id = host.park(refund(500)).await;
    db.answer(&id, Answer::Edit(json!({ "amount": "fifty" }))).await;
    assert_eq!(kind(&host.send(refund(500)).await), Some(ErrorKind::InvalidInput));

    let question = db.store().approvals().pending().await.unwrap().remove(0);
    assert_eq!((question.id(), question.answer()), (&*id, None));
    assert!(question.reason().contains("`amount` is no number"), "{}", question.reason());
    assert_eq!(host.park(refund(500)).await, id);

    db.answer(&id, Answer::Edit(json!({ "amount": 50 }))).await;
    host.send(refund(500)).await.unwrap();
    assert_eq!(host.tool.inputs(), [json!({ "amount": 50 })]);
}

#[tokio::test]
async fn two_parking_approvers_for_one_tool_are_a_setup_error() {
    let db = Db::sqlite().await.unwrap();
    let builder = || {
        Runtime::builder().tools(["refund", "credit"].map(|name| Tool::new(name, MockTool::new())))
    };
    let interceptor = parking(&db);
    let plugin = plugin_fn("second", |scope| async move {
        scope.add_interceptor("second", interceptor);
        Ok(())
    });
    let own = Tool::new("pay", MockTool::new()).layer(parking(&db));
    let wrong = [
        Runtime::builder().layer(parking(&db)).permission(parking(&db)).start().await,
        builder().layer((parking(&db), only("ref*", parking(&db)))).start().await,
        builder().layer(parking(&db)).plugin(plugin).start().await,
        builder().layer(parking(&db)).tool(own).start().await,
    ];
    for result in wrong {
        assert!(matches!(result, Err(SetupError::TwoParkingApprovers)), "{result:?}");
    }
    let apart = (only("refund", parking(&db)), only("credit", parking(&db)));
    builder().layer(apart).start().await.unwrap();
}

#[tokio::test]
async fn a_layer_and_its_delegate_share_one_parked_question() {
    let db = Db::sqlite().await.unwrap();
    let parent = parking(&db);
    let delegate = parent.delegate(always(Decision::ask("a sub-agent sent it")));
    let host = host_of(BoxLayer::new((parent, delegate)), MockTool::new(), |tool| tool).await;
    db.answer(&host.park(refund(1)).await, Answer::Once).await;
    host.send(refund(1)).await.unwrap();
}

#[tokio::test]
async fn a_plain_stack_with_two_parking_approvers_names_the_mistake() {
    let (db, tool) = (Db::sqlite().await.unwrap(), MockTool::new());
    let service = (parking(&db), parking(&db)).layer(tool.clone());
    let pending = service.clone().oneshot(refund(1)).await.unwrap_err();
    db.answer(pending.approval_id().unwrap(), Answer::Once).await;

    let error = service.oneshot(refund(1)).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::InterceptorFailed, 0));
    assert!(error.cause().unwrap().to_string().contains("two permission layers park"));
}
