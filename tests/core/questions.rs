//! A person reads every reason, and a yes answers only what was asked.

use serde_json::json;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::{Answer, ChannelApprover, Decision, Policy, Replaceable};
use tower_tool::testing::{MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Runtime, ToolCall};

use crate::core::support::*;

const DENIED: Option<ErrorKind> = Some(ErrorKind::Denied);

fn always(decision: Decision) -> impl Policy {
    move |_: &ToolCall| decision.clone()
}

fn amount() -> Decision {
    Decision::ask("over the limit")
}

fn fraud() -> Decision {
    Decision::ask("under fraud review")
}

fn reasons(person: &ScriptedApprover) -> Vec<String> {
    person.requests().iter().map(|request| request.reason().to_owned()).collect()
}

/// Asks under `policy`, and runs `meanwhile` before the person gives `answer`.
async fn answer_after(
    policy: impl Policy,
    answer: Answer,
    meanwhile: impl FnOnce(&Runtime),
) -> Option<ErrorKind> {
    let ((approver, mut questions), tool) = (ChannelApprover::new(), MockTool::new());
    let (runtime, _) = start(PermissionLayer::new(policy).approver(approver), tool.clone()).await;
    let running = tokio::spawn(runtime.execute(at("a")));
    let question = questions.recv().await.unwrap();
    meanwhile(&runtime);
    question.answer(answer);
    let result = running.await.unwrap();
    assert_eq!(tool.call_count(), usize::from(result.is_ok()));
    kind(&result)
}

#[tokio::test]
async fn the_person_reads_the_reason_of_every_policy_and_guard_once() {
    let person = ScriptedApprover::new([Answer::Once.by("u-2")]);
    let layer = PermissionLayer::from_async(|_| async { Decision::ask("a new customer") })
        .and(always(amount()))
        .and(always(fraud()))
        .and(always(amount()));
    let (runtime, _) = start(layer.approver(person.clone()), MockTool::new()).await;
    runtime.add_guard(always(Decision::ask_another_person("the books are closed")));
    runtime.execute(call()).await.unwrap();
    let all = "a new customer; over the limit; under fraud review; the books are closed";
    assert_eq!(reasons(&person), [all]);
    assert!(person.requests()[0].decision().needs_another_person());
}

#[test]
fn joined_asks_keep_the_rule_of_the_strictest_and_a_denial_keeps_its_own_reason() {
    let strict = Decision::ask_person("it is late").with_rule("hours");
    let joined = amount().with_rule("amount").strictest(strict);
    assert_eq!(joined, Decision::ask_person("it is late; over the limit").with_rule("hours"));
    assert_eq!(joined.strictest(Decision::deny("closed")), Decision::deny("closed"));
}

#[tokio::test]
async fn a_layer_and_its_delegate_put_one_question_in_either_order() {
    let person = ScriptedApprover::new([Answer::Once, Answer::Once]);
    let parent = PermissionLayer::new(always(amount())).approver(person.clone());
    let delegate = parent.delegate(always(fraud()));
    for layers in [(parent.clone(), delegate.clone()), (delegate, parent)] {
        start(layers, MockTool::new()).await.0.execute(call()).await.unwrap();
    }
    assert_eq!(reasons(&person), ["over the limit; under fraud review"; 2]);
}

#[tokio::test]
async fn promise_14_a_yes_does_not_answer_a_rule_that_came_during_the_wait() {
    let named = |reason| Decision::ask(reason).with_rule("amount");
    let cases = [
        (amount(), amount(), None),
        (amount(), fraud(), DENIED),
        (amount(), amount().strictest(fraud()), DENIED),
        (amount().strictest(fraud()), fraud(), None),
        (named("3 today"), named("4 today"), None),
        (named("3 today"), Decision::ask("3 today").with_rule("fraud"), DENIED),
    ];
    for (before, after, expected) in cases {
        for answer in [Answer::Once, Answer::ForSession, Answer::Edit(json!({"path": "b"}))] {
            let policy = Replaceable::new(always(before.clone()));
            let replace = |_: &Runtime| policy.replace(always(after.clone()));
            let ending = answer_after(policy.clone(), answer.clone(), replace).await;
            assert_eq!(ending, expected, "{answer:?} to {before:?}, then {after:?}");
        }
    }
    let add_guard = |runtime: &Runtime| drop(runtime.add_guard(always(fraud())));
    assert_eq!(answer_after(always(amount()), Answer::Once, add_guard).await, DENIED);
}

#[tokio::test]
async fn an_edit_may_change_the_wording_of_a_reason_but_not_bring_in_another_rule() {
    let quoting = |call: &ToolCall| Decision::ask(format!("it writes {}", call.input()["path"]));
    let about_b = |decision: Decision| {
        move |call: &ToolCall| match call.input()["path"].as_str() {
            Some("b") => decision.clone(),
            _ => amount(),
        }
    };
    let edit = || Answer::Edit(json!({"path": "b"}));
    assert_eq!(answer_after(quoting, edit(), |_| {}).await, None);
    assert_eq!(answer_after(about_b(fraud().with_rule("fraud")), edit(), |_| {}).await, DENIED);
    assert_eq!(answer_after(about_b(amount().strictest(fraud())), edit(), |_| {}).await, DENIED);
}

#[tokio::test]
async fn a_yes_for_the_session_covers_only_the_rules_that_asked() {
    let person = ScriptedApprover::new([Answer::ForSession, Answer::ForSession]);
    let (policy, tool) = (Replaceable::new(always(amount())), MockTool::new());
    let layer = PermissionLayer::new(policy.clone()).approver(person.clone());
    let (runtime, _) = start(layer, tool.clone()).await;
    let session = runtime.session().await.unwrap();
    for decision in [amount(), amount(), fraud(), fraud(), amount()] {
        policy.replace(always(decision));
        session.execute(call()).await.unwrap();
    }
    assert_eq!(reasons(&person), ["over the limit", "under fraud review"]);

    policy.replace(always(amount().strictest(Decision::ask("it is late"))));
    assert_eq!((kind(&session.execute(call()).await), tool.call_count()), (DENIED, 5));
}

#[tokio::test]
async fn an_edit_among_a_tools_own_layers_meets_the_guards() {
    let cap = |call: &ToolCall| match call.input()["amount"] == 5000 {
        true => Decision::deny("over the cap"),
        false => Decision::allow(),
    };
    let person = ScriptedApprover::new([Answer::Edit(json!({"amount": 5000}))]);
    let tool = MockTool::new();
    let own_layer = PermissionLayer::new(always(amount())).approver(person);
    let refund = tower_tool::Tool::new("refund", tool.clone()).layer(own_layer);
    let runtime = Runtime::builder().guard(cap).tool(refund).start().await.unwrap();

    let result = runtime.execute(ToolCall::new("refund", json!({"amount": 1}))).await;
    assert_eq!((result.err().map(|error| error.kind()), tool.call_count()), (DENIED, 0));
}
