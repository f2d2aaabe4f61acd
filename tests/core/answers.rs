//! Who answered, what the model is told, and questions and answers as JSON.

use serde_json::json;
use tower_tool::event::payload::{ApprovalResolved, Resolution};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::testing::{MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Principal, ToolCall};

use crate::core::support::*;

fn asking(answers: impl IntoIterator<Item = Answer>) -> PermissionLayer {
    PermissionLayer::new(always_ask).approver(ScriptedApprover::new(answers))
}

#[tokio::test]
async fn the_record_names_who_answered_and_the_model_does_not_read_the_comment() {
    let answers = [Answer::Once, Answer::Decline("no".into())];
    let signed = answers.map(|answer| answer.by("u-2").with_comment("see the ticket"));
    let (runtime, events) = start(asking(signed), MockTool::new()).await;
    assert_eq!(runtime.execute(call()).await.unwrap().to_text(), "ok");
    let refusal = runtime.execute(call()).await.unwrap_err();
    assert_eq!(refusal.to_string(), "The user declined this call: no");

    let resolved = events.payloads::<ApprovalResolved>();
    let seen: Vec<_> = resolved
        .iter()
        .map(|resolved| (resolved.answer(), resolved.by(), resolved.comment()))
        .collect();
    let expected = [Resolution::Once, Resolution::Declined]
        .map(|answer| (answer, Some("u-2"), Some("see the ticket")));
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_question_for_another_person_needs_an_answer_that_names_one() {
    let answers = [
        Answer::ForSession,
        Answer::ForSession.by("u-1"),
        Answer::ForSession.by_unverified("u-2", "u-1"),
        Answer::Once.by("u-2"),
    ];
    let layer = PermissionLayer::new(|_: &ToolCall| Decision::ask_another_person("it pays"));
    let tool = MockTool::new();
    let (runtime, _) = start(layer.approver(ScriptedApprover::new(answers)), tool.clone()).await;
    for (expected, runs) in [(Some(ErrorKind::Denied), 0); 3].into_iter().chain([(None, 1)]) {
        let result = runtime.execute(call().with_principal(Principal::new("u-1"))).await;
        assert_eq!((kind(&result), tool.call_count()), (expected, runs));
    }
}

#[tokio::test]
async fn the_model_is_told_of_an_edit_and_of_what_ran() {
    let edits = [json!({"path": "b.txt", "key": secret()}), json!({"path": ".env"})];
    let (runtime, _) = start(asking(edits.map(Answer::Edit)).and(no_env), MockTool::new()).await;
    let output = runtime.execute(at("a.txt")).await.unwrap();
    let told = r#"A person edited this call. It ran with this input in place of yours: {"key":"[REDACTED]","path":"b.txt"}"#;
    assert_eq!(output.to_text(), format!("ok\n{told}"));

    let refusal = runtime.execute(at("a.txt")).await.unwrap_err();
    let told =
        r#"A person edited this call, and it did not run. The edited input was: {"path":".env"}"#;
    assert_eq!(refusal.to_string(), format!("Permission denied: protected\n{told}"));
}

#[tokio::test]
async fn a_pending_answer_ends_the_call_with_its_id_and_no_denial() {
    let tool = MockTool::new();
    let (runtime, events) = start(asking([Answer::Pending("q-7".into())]), tool.clone()).await;
    let error = runtime.execute(call()).await.unwrap_err();
    assert_eq!((error.kind(), error.approval_id()), (ErrorKind::Pending, Some("q-7")));
    assert!(error.to_string().contains("send the same call again") && !error.started());
    assert_eq!(events.payloads::<ApprovalResolved>()[0].approval_id(), Some("q-7"));
    assert_eq!((count(&events, "permission.denied"), tool.call_count()), (0, 0));
}

#[tokio::test]
async fn a_request_crosses_as_json_without_the_principals_attributes() {
    let approver = ScriptedApprover::new([Answer::Once]);
    let policy = |_: &ToolCall| Decision::ask_another_person("it pays").with_rule("refunds");
    let (runtime, _) =
        start(PermissionLayer::new(policy).approver(approver.clone()), MockTool::new()).await;
    let principal = Principal::new("u-1").with_attribute("tenant", "acme");
    let sent = at("a.txt").with_principal(principal).with_session_id("s").with_server("billing");
    let _ = runtime.execute(sent.clone()).await;

    let crossed = serde_json::to_value(&approver.requests()[0]).unwrap();
    let expected = json!({
        "tool": "t", "input": {"path": "a.txt"}, "server": "billing", "reason": "it pays",
        "rule": "refunds", "needs_person": true, "needs_another_person": true,
        "call_id": sent.id(), "session_id": "s", "principal_id": "u-1",
    });
    assert_eq!(crossed, expected);
    let back: ApprovalRequest = serde_json::from_value(crossed).unwrap();
    assert_eq!(serde_json::to_value(back).unwrap(), expected);
}

#[test]
fn an_answer_crosses_as_one_flat_object() {
    for (answer, expected) in [
        (Answer::Once, json!({"answer": "once"})),
        (
            Answer::Once.by_unverified("cto", "ann").with_comment("ok"),
            json!({"answer": "once", "by": "cto", "unverified_login": "ann", "comment": "ok"}),
        ),
        (
            Answer::Once.by_unverified("cto", "ann").by("u-2"),
            json!({"answer": "once", "by": "u-2"}),
        ),
        (Answer::ForSession.by("u-2"), json!({"answer": "for_session", "by": "u-2"})),
        (Answer::Edit(json!({"a": 1})), json!({"answer": "edit", "input": {"a": 1}})),
        (
            Answer::Decline("no".into()).with_comment("c"),
            json!({"answer": "decline", "message": "no", "comment": "c"}),
        ),
    ] {
        assert_eq!(serde_json::to_value(&answer).unwrap(), expected);
        assert_eq!(serde_json::from_value::<Answer>(expected).unwrap(), answer);
    }
    let claimed: Answer = serde_json::from_str(r#"{"answer": "once", "by": "anyone"}"#).unwrap();
    assert_eq!(claimed.by("u-2"), Answer::Once.by("u-2"));
    assert!(serde_json::from_str::<Answer>(r#"{"answer": "yes"}"#).is_err());
}
