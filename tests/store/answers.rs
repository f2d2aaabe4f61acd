//! Listing, reading and answering questions, and what is kept of them.

use futures::future::join_all;
use serde_json::{Value, json};
use tower_tool::ToolCall;
use tower_tool::policy::{Answer, Decision};
use tower_tool::store::{Approval, ApprovalState, StoreErrorKind};
use tower_tool::testing::MockTool;

use crate::store::support::*;

on_both_databases!(
    the_latest_questions_and_answers_come_first_page_by_page,
    a_question_shows_its_call_and_who_answered,
    a_filter_holds_for_listing_reading_and_answering,
    pages_give_each_question_once,
    the_first_answer_wins,
    a_policy_can_require_another_person,
    no_secret_and_no_attribute_is_stored,
    an_edit_runs_as_edited_with_the_secrets_that_were_hidden,
    a_signed_address_is_stored_without_its_signature_and_runs_with_it,
    an_answer_that_cannot_be_kept_leaves_the_question_open,
    a_large_input_says_that_it_is_not_whole,
    any_text_stays_text,
);

fn ids(approvals: &[Approval]) -> Vec<&str> {
    let mut ids: Vec<_> = approvals.iter().map(Approval::id).collect();
    ids.sort_unstable();
    ids
}

async fn a_question_shows_its_call_and_who_answered(db: Db) {
    let id = Host::on(&db).await.park(refund(500).with_server("billing")).await;
    db.answer(&id, Answer::Once.by("u-2").with_comment("saw the photo")).await;

    let approval = db.store().approvals().get(&id).await.unwrap();
    let lifetime = approval.expires_at().duration_since(approval.asked_at()).unwrap();
    assert_eq!(lifetime, 72 * HOUR);
    assert!(approval.asked_at().elapsed().unwrap_or_default() < HOUR);
    assert!(approval.answered_at() >= Some(approval.asked_at()));

    let mut json = serde_json::to_value(&approval).unwrap();
    for time in ["asked_at", "answered_at", "expires_at"] {
        let time = json.as_object_mut().unwrap().remove(time).unwrap();
        time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    let expected = json!({
        "id": id, "state": "approved", "tool": "refund", "input": { "amount": 500 },
        "input_is_whole": true, "input_is_redacted": false, "user": "u-17", "server": "billing",
        "scope": null, "reason": "refunds need a manager", "rule": null,
        "needs_another_person": false, "error": null,
        "answer": { "answer": "once", "by": "u-2", "comment": "saw the photo" },
    });
    assert_eq!(json, expected);
}

async fn a_filter_holds_for_listing_reading_and_answering(db: Db) {
    let host = Host::on(&db).await;
    let call = || ToolCall::new("refund", json!({}));
    let ours = host.park(call().with_principal(member("u-1", "acme"))).await;
    let colleague = host.park(call().with_principal(member("u-2", "acme"))).await;
    let theirs = host.park(call().with_principal(member("u-1", "globex"))).await;
    let nobody = host.park(call()).await;

    let all = || db.store().approvals();
    let acme = all().with_attribute("tenant", "acme");
    let cases = [
        (all(), vec![&ours, &colleague, &theirs, &nobody]),
        (acme.clone(), vec![&ours, &colleague]),
        (all().of_user("u-1"), vec![&ours, &theirs]),
        (acme.clone().of_user("u-1"), vec![&ours]),
        (all().of_principal(&member("u-1", "globex")), vec![&theirs]),
        (all().with_attribute("tenant", "%"), vec![]),
        (acme.clone().with_attribute("tenant", "globex"), vec![]),
    ];
    for (approvals, mut expected) in cases {
        expected.sort_unstable();
        assert_eq!(ids(&approvals.pending().await.unwrap()), expected);
        assert_eq!(ids(&approvals.all().await.unwrap()), expected);
    }
    for id in [&*theirs, &nobody, "no such id", "\0"] {
        let attempts =
            [acme.get(id).await, acme.answer(id, Answer::Once).await, acme.withdraw(id).await];
        assert_eq!(
            attempts.map(|attempt| attempt.unwrap_err().kind()),
            [StoreErrorKind::NotFound; 3]
        );
    }
    assert_eq!(db.state(&theirs).await, ApprovalState::Pending);
}

async fn pages_give_each_question_once(db: Db) {
    let host = Host::on(&db).await;
    join_all((0..7).map(|amount| host.park(refund(amount)))).await;

    let first = db.store().approvals().limit(3);
    let mut seen = first.pending().await.unwrap();
    for expected in [3, 1, 0] {
        let page = first.clone().after(seen.last().unwrap()).pending().await.unwrap();
        assert_eq!(page.len(), expected);
        seen.extend(page);
    }
    assert!(seen.is_sorted_by_key(Approval::asked_at));
    assert_eq!(ids(&seen), ids(&db.store().approvals().all().await.unwrap()));
}

async fn the_first_answer_wins(db: Db) {
    let id = Host::on(&db).await.park(refund(500)).await;
    let answer = async |n: usize| {
        let answer = [Answer::Once, Answer::Decline(String::new())][n % 2].clone();
        db.store().approvals().answer(&id, answer.by(format!("manager {n}"))).await
    };
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all((0..8).map(answer)).await.into_iter().partition(Result::is_ok);

    let stored = db.store().approvals().get(&id).await.unwrap();
    assert_eq!((won.len(), won[0].as_ref().unwrap().answer()), (1, stored.answer()));
    for error in lost.into_iter().map(Result::unwrap_err) {
        assert_eq!(error.kind(), StoreErrorKind::Closed);
        assert!(error.to_string().contains(stored.answer().unwrap().person().unwrap()), "{error}");
    }
}

async fn a_policy_can_require_another_person(db: Db) {
    let policy = |_: &ToolCall| Decision::ask_another_person("two people must agree");
    let host = Host::with(policy, db.store().approver(), MockTool::new()).await;
    let id = host.park(refund(500)).await;
    let edit = Answer::Edit(json!({ "amount": 1 }));
    for answer in [Answer::Once, Answer::Once.by(""), Answer::Once.by("u-17"), edit.by("u-17")] {
        let error = db.store().approvals().answer(&id, answer).await.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::NeedsAnotherPerson);
    }
    assert_eq!((host.park(refund(500)).await, host.tool.call_count()), (id.clone(), 0));

    db.answer(&id, Answer::Once.by("u-2")).await;
    host.send(refund(500)).await.unwrap();
    db.answer(&host.park(refund(1)).await, Answer::Decline(String::new()).by("u-17")).await;
}

async fn no_secret_and_no_attribute_is_stored(db: Db) {
    let token = made_up_token();
    let quoting = |call: &ToolCall| Decision::ask(format!("it sends {}", call.input()));
    let host = Host::with(quoting, db.store().approver(), MockTool::new()).await;
    host.runtime.events().redactor().add_secret("correct horse");
    let id = host.park(refund_with(json!({ "key": token, "words": "correct horse" }))).await;
    db.answer(&id, Answer::Decline(format!("not {token}")).with_comment(&token)).await;

    let approval = db.store().approvals().get(&id).await.unwrap();
    assert_eq!(*approval.input(), json!({ "key": "[REDACTED]", "words": "[REDACTED]" }));
    assert!(approval.input_is_redacted() && approval.input_is_whole());
    let columns = "SELECT fingerprint || labels || answer || question FROM tower_tool_approvals";
    let stored = db.direct().await.texts(columns).await.concat();
    for private in [&*token, "correct horse", "acme"] {
        assert!(stored.contains("refund") && !stored.contains(private), "{stored}");
    }
}

async fn an_edit_runs_as_edited_with_the_secrets_that_were_hidden(db: Db) {
    let host = Host::on(&db).await;
    let input = |amount: u32, key: &str| json!({ "to": { "amount": amount, "keys": [key] } });
    let call = || refund_with(input(500, &made_up_token()));
    db.answer(&host.park(call()).await, Answer::Edit(input(50, "[REDACTED]")).by("u-2")).await;

    host.send(call()).await.unwrap();
    assert_eq!(host.tool.inputs(), [input(50, &made_up_token())]);
}

async fn a_signed_address_is_stored_without_its_signature_and_runs_with_it(db: Db) {
    let host = Host::on(&db).await;
    let input = |sign: &str| json!({ "url": format!("https://a.example/b?Signature={sign}") });
    let signed = input("k7QzX2vJ9qWm4RzT8xKp");
    let id = host.park(refund_with(signed.clone())).await;
    let approval = db.store().approvals().get(&id).await.unwrap();
    assert_eq!(*approval.input(), input("[REDACTED]"));
    assert!(approval.input_is_redacted());

    db.answer(&id, Answer::Once.by("u-2")).await;
    assert_ne!(host.park(refund_with(input("3VnZ6jQw5HxB7gYc2LzF"))).await, id);
    host.send(refund_with(signed.clone())).await.unwrap();
    assert_eq!(host.tool.inputs(), [signed]);
}

async fn an_answer_that_cannot_be_kept_leaves_the_question_open(db: Db) {
    let command = format!("pay 500 --key {}", made_up_token());
    let id = Host::on(&db).await.park(refund_with(json!({ "command": command }))).await;
    let deep = (0..100).fold(Value::Null, |inner, _| json!({ "a": inner }));
    let cases = [
        (Answer::ForSession, "takes `once`"),
        (Answer::Pending("x".into()), "takes `once`"),
        (Answer::Edit(json!([1])), "JSON object"),
        (Answer::Edit(deep), "64 levels"),
        (Answer::Edit(json!({ "command": "x".repeat(300_000) })), "256 KiB"),
        (Answer::Edit(json!({ "command": command })), "holds a secret"),
        (Answer::Edit(json!({ "command": "pay 50 --key [REDACTED]" })), "as it was shown"),
    ];
    for (answer, cause) in cases {
        let error = db.store().approvals().answer(&id, answer).await.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::InvalidAnswer);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(db.state(&id).await, ApprovalState::Pending);
}

async fn a_large_input_says_that_it_is_not_whole(db: Db) {
    let (host, approvals) = (Host::on(&db).await, db.store().approvals());
    let call = |bytes, end| refund_with(json!({ "text": " ".repeat(bytes) + end }));

    let whole = approvals.get(&host.park(call(250_000, "a")).await).await.unwrap();
    assert!(whole.input_is_whole() && whole.input() == call(250_000, "a").input());

    let cut = approvals.get(&host.park(call(300_000, "a")).await).await.unwrap();
    assert!(!cut.input_is_whole() && cut.input()["text"].as_str().unwrap().ends_with("bytes]"));
    let edit = approvals.answer(cut.id(), Answer::Edit(json!({}))).await;
    assert_eq!(edit.unwrap_err().kind(), StoreErrorKind::InvalidAnswer);
    assert_ne!(host.park(call(300_000, "b")).await, cut.id());

    // A command is no bulk, so its summary lacks nothing.
    let input = json!({ "command": "true; ".repeat(50_000) });
    let long = approvals.get(&host.park(refund_with(input.clone())).await).await.unwrap();
    assert!(long.input_is_whole() && *long.input() == input);
    approvals.answer(long.id(), Answer::Edit(json!({ "command": "true" }))).await.unwrap();
}

async fn any_text_stays_text(db: Db) {
    let text = "'); DROP TABLE tower_tool_approvals; -- \0 \u{1b}[2J $1 % \\ 🦀";
    let call = || ToolCall::new("refund", json!({ text: text })).with_principal(member(text, text));
    let host = Host::on(&db).await;
    let id = host.park(call()).await;

    let theirs = db.store().approvals().of_user(text).with_attribute("tenant", text);
    let approval = theirs.answer(&id, Answer::Once.by(text).with_comment(text)).await.unwrap();
    assert_eq!((approval.user(), approval.input()), (Some(text), call().input()));
    assert_eq!(approval.answer().unwrap().person(), Some(text));
    host.send(call()).await.unwrap();
}

async fn the_latest_questions_and_answers_come_first_page_by_page(db: Db) {
    let (host, mut ids) = (Host::on(&db).await, Vec::new());
    for amount in 0..6 {
        ids.push(host.park(refund(amount)).await);
    }
    for id in &ids[..3] {
        db.answer(id, Answer::Once).await;
    }
    // The database's clock may give several of them the same millisecond.
    for (asked, id) in ids.iter().enumerate() {
        let times = format!("asked_at = {asked}, answered_at = answered_at * 0 + 9 - {asked}");
        let update = format!("UPDATE tower_tool_approvals SET {times} WHERE id = '{id}'");
        db.direct().await.execute(&update).await;
    }
    let amounts = |page: &[tower_tool::store::Approval]| {
        json!(Vec::from_iter(page.iter().map(|approval| &approval.input()["amount"])))
    };
    let page = || db.store().approvals().limit(2);

    let first = page().latest_pending().await.unwrap();
    let second = page().after(&first[1]).latest_pending().await.unwrap();
    assert_eq!([amounts(&first), amounts(&second)], [json!([5, 4]), json!([3])]);
    let first = page().latest_answers().await.unwrap();
    let second = page().after(&first[1]).latest_answers().await.unwrap();
    assert_eq!([amounts(&first), amounts(&second)], [json!([0, 1]), json!([2])]);
    assert!(page().of_user("u-2").latest_answers().await.unwrap().is_empty());
}
