//! Batches whose calls need a person.

use std::time::Duration;

use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::policy::{Answer, Approver, ChannelApprover, Decision, Replaceable};
use tower_tool::testing::{EventRecorder, MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolResult};

const MINUTE: Duration = Duration::from_secs(60);

fn policy(call: &ToolCall) -> Decision {
    match call.name() {
        "read" => Decision::allow(),
        "delete" => Decision::deny("never"),
        _ => Decision::ask("it writes"),
    }
}

async fn start(policy: Replaceable, approver: impl Approver) -> (Runtime, MockTool) {
    let tool = MockTool::new().delay(MINUTE / 2);
    let tools = ["read", "write", "move", "delete"].map(|name| Tool::new(name, tool.clone()));
    let builder = Runtime::builder().permission(PermissionLayer::new(policy).approver(approver));
    (builder.layer(TimeoutLayer::new(MINUTE)).tools(tools).start().await.unwrap(), tool)
}

fn calls<const N: usize>(names: [&str; N]) -> [ToolCall; N] {
    names.map(|name| ToolCall::from_json(name, "{}"))
}

fn kinds(results: &[ToolResult]) -> Vec<Option<ErrorKind>> {
    results.iter().map(|result| result.as_ref().err().map(|error| error.kind())).collect()
}

fn ran(tool: &MockTool) -> Vec<String> {
    tool.calls().iter().map(|call| call.name().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_batch_can_stop_at_a_refusal_and_the_rest_say_why() {
    for (refused, answer, kind, why) in [
        ("write", Answer::Decline(String::new()), ErrorKind::Declined, "`write` was declined"),
        ("write", Answer::Pending("q".into()), ErrorKind::Pending, "`write` waits for approval"),
        ("delete", Answer::Once, ErrorKind::Denied, "`delete` was denied"),
    ] {
        let (runtime, tool) =
            start(Replaceable::new(policy), ScriptedApprover::new([answer])).await;
        let events = EventRecorder::new(runtime.events());
        let results = runtime.batch(calls(["read", refused, "read"])).stop_on_refusal().await;
        assert_eq!(kinds(&results), [None, Some(kind), Some(ErrorKind::Cancelled)]);
        let skipped = results[2].as_ref().unwrap_err();
        assert_eq!(
            skipped.to_string(),
            format!("The call was not run, because an earlier call of {why}.")
        );
        assert_eq!(ran(&tool), ["read"]);
        assert!(events.names().ends_with(&["tool.requested".into(), "tool.failed".into()]));
    }
}

#[tokio::test(start_paused = true)]
async fn questions_that_are_put_together_leave_the_order_and_the_timeouts_alone() {
    let (approver, mut questions) = ChannelApprover::new();
    let (runtime, tool) = start(Replaceable::new(policy), approver).await;
    let batch = runtime.batch(calls(["write", "read", "delete", "move"])).ask_together();
    let running = tokio::spawn(batch.into_future());

    let asked = questions.recv_all().await;
    assert_eq!(
        asked.iter().map(|question| question.request().call().name()).collect::<Vec<_>>(),
        ["write", "move"]
    );
    for question in asked.into_iter().rev() {
        tokio::time::sleep(2 * MINUTE).await;
        assert_eq!(tool.call_count(), 0);
        question.answer(Answer::Once);
    }
    assert_eq!(kinds(&running.await.unwrap()), [None, None, Some(ErrorKind::Denied), None]);
    assert_eq!(ran(&tool), ["write", "read", "move"]);
}

#[tokio::test(start_paused = true)]
async fn a_no_among_questions_put_together_stops_only_the_calls_after_it() {
    let (approver, mut questions) = ChannelApprover::new();
    let (runtime, tool) = start(Replaceable::new(policy), approver).await;
    let batch = runtime.batch(calls(["write", "move", "write"])).ask_together().stop_on_refusal();
    let running = tokio::spawn(batch.into_future());

    let [first, second, mut third] = questions.recv_all().await.try_into().unwrap();
    second.answer(Answer::Decline(String::new()));
    tokio::time::sleep(MINUTE).await;
    first.answer(Answer::Once);
    third.withdrawn().await;
    let expected = [None, Some(ErrorKind::Declined), Some(ErrorKind::Cancelled)];
    assert_eq!(
        (kinds(&running.await.unwrap()), ran(&tool)),
        (expected.into(), vec!["write".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn promise_14_a_call_that_waited_for_its_place_is_judged_again() {
    let (rules, (approver, mut questions)) = (Replaceable::new(policy), ChannelApprover::new());
    let (runtime, tool) = start(rules.clone(), approver).await;
    let running =
        tokio::spawn(runtime.batch(calls(["write", "read"])).ask_together().into_future());
    let question = questions.recv().await.unwrap();
    rules.replace(|call: &ToolCall| match call.name() {
        "read" => Decision::deny("revoked"),
        _ => policy(call),
    });
    question.answer(Answer::Once);
    assert_eq!(kinds(&running.await.unwrap()), [None, Some(ErrorKind::Denied)]);
    assert_eq!(ran(&tool), ["write"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_goes_round_the_permission_layer_waits_above_the_limits() {
    let (tool, person) = (MockTool::new(), |_| async {
        tokio::time::sleep(2 * MINUTE).await;
        Answer::Once
    });
    let builder = Runtime::builder()
        .layer(tower_tool::layer::only("write", PermissionLayer::new(policy).approver(person)))
        .layer(TimeoutLayer::new(MINUTE))
        .layer(tower::limit::ConcurrencyLimitLayer::new(1));
    let tools = ["read", "write"].map(|name| Tool::new(name, tool.clone()));
    let runtime = builder.tools(tools).start().await.unwrap();
    let results = runtime.batch(calls(["write", "read"])).ask_together().await;
    assert_eq!(
        (kinds(&results), ran(&tool)),
        (vec![None, None], vec!["write".into(), "read".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn promise_14_a_look_up_that_began_before_an_earlier_call_ended_is_made_again() {
    let tool = MockTool::new().delay(MINUTE / 60);
    let seen = tool.clone();
    let layer = PermissionLayer::from_async(|call: ToolCall| async move {
        let is_revoked = call.name() == "export" && seen.call_count() > 0;
        tokio::time::sleep(if call.name() == "export" { MINUTE / 10 } else { MINUTE / 60 }).await;
        if is_revoked { Decision::deny("revoked") } else { Decision::allow() }
    });
    let tools = ["revoke", "export"].map(|name| Tool::new(name, tool.clone()));
    let runtime = Runtime::builder().permission(layer).tools(tools).start().await.unwrap();
    let results = runtime.batch(calls(["revoke", "export"])).ask_together().await;
    assert_eq!(
        (kinds(&results), ran(&tool)),
        (vec![None, Some(ErrorKind::Denied)], vec!["revoke".into()])
    );
}
