//! Promise 6: deciders fail closed.

use tower_tool::event::payload::{ApprovalResolved, HookFailed, Resolution};
use tower_tool::hook::Hook;
use tower_tool::layer::*;
use tower_tool::policy::{Answer, ApprovalRequest, ChannelApprover, Decision, Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, ToolCall, ToolError, Verdict};

use crate::core::support::*;

fn broken_policy(_: &ToolCall) -> Decision {
    panic!("a broken policy")
}

#[tokio::test]
async fn promise_06_a_decider_that_fails_or_is_absent_refuses_the_call() {
    use ErrorKind::{Denied, InterceptorFailed};
    let asking = PermissionLayer::new(always_ask);
    let broken = async |_: ApprovalRequest| -> Answer { panic!("a broken approver") };
    let (unheard, _) = ChannelApprover::new();
    for (layer, ending) in [
        (BoxLayer::new(PermissionLayer::new(broken_policy)), InterceptorFailed),
        (BoxLayer::new(before(|_| panic!())), InterceptorFailed),
        (BoxLayer::new(asking.clone().approver(broken)), InterceptorFailed),
        (BoxLayer::new(asking.clone().approver(unheard)), InterceptorFailed),
        (BoxLayer::new(asking), Denied),
    ] {
        let tool = MockTool::new();
        let (runtime, _) = start(layer, tool.clone()).await;
        let error = runtime.execute(call()).await.unwrap_err();
        assert_eq!((error.kind(), error.started(), tool.call_count()), (ending, false, 0));
    }

    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    runtime.add_guard(broken_policy);
    assert_eq!(kind(&runtime.execute(call()).await), Some(InterceptorFailed));
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn promise_06_a_result_check_that_panics_withholds_the_result() {
    let tool = MockTool::answering(|_| Ok(tower_tool::ToolOutput::text("unchecked")));
    let (runtime, _) = start(after(|_, _| panic!()), tool).await;
    let error = runtime.execute(call()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InterceptorFailed);
    assert!(!error.to_string().contains("unchecked"));
}

#[tokio::test(start_paused = true)]
async fn promise_06_a_failing_interceptor_blocks_unless_it_is_advisory_and_is_an_event() {
    let failures = [
        BoxLayer::new(from_fn(|_, _| async { panic!() })),
        BoxLayer::new(from_fn(|_, _| async { Err(ToolError::failed("down")) })),
        BoxLayer::new(from_fn(|_, _| std::future::pending())),
        BoxLayer::new(before(|_| panic!())),
    ];
    for (layer, advisory) in failures.iter().flat_map(|layer| [(layer, false), (layer, true)]) {
        let tool = MockTool::new();
        let (runtime, events) = bare(tool.clone()).await;
        let hook = Hook::new("check").timeout(SECOND);
        runtime.add_interceptor(if advisory { hook.advisory() } else { hook }, layer.clone());

        assert_eq!(runtime.execute(call()).await.is_ok(), advisory);
        assert_eq!(tool.call_count(), usize::from(advisory));
        let [failed] = &events.payloads::<HookFailed>()[..] else { panic!("{:?}", events.names()) };
        assert_eq!((failed.name(), failed.advisory()), ("check", advisory));
    }
}

#[tokio::test]
async fn an_advisory_interceptor_that_fails_after_the_tool_does_not_run_it_again() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    runtime.add_interceptor(Hook::new("notes").advisory(), after(|_, _| panic!()));
    assert_eq!(runtime.execute(call()).await.unwrap().to_text(), "ok");
    assert_eq!(tool.call_count(), 1);
}

#[tokio::test]
async fn promise_06_approving_automatically_is_an_event() {
    let layer = PermissionLayer::new(always_ask).approve_automatically();
    let (runtime, events) = start(layer, MockTool::new()).await;
    runtime.execute(call()).await.unwrap();
    assert_eq!(events.payloads::<ApprovalResolved>()[0].answer(), Resolution::Automatic);
}

#[test]
fn promise_06_deny_beats_ask_beats_allow_in_any_order() {
    let decisions = [Decision::allow(), Decision::ask("why"), Decision::deny("why")];
    let effects = [Effect::Allow, Effect::Ask, Effect::Deny];
    for (a, b) in (0..3).flat_map(|a| (0..3).map(move |b| (a, b))) {
        let [first, second] = [a, b].map(|n| {
            let decision = decisions[n].clone();
            move |_: &ToolCall| decision.clone()
        });
        assert_eq!(first.and(second).decide(&call()).effect(), effects[a.max(b)]);
    }
}

#[tokio::test]
async fn promise_06_the_first_blocker_wins_and_a_logger_ahead_of_it_sees_the_attempt() {
    let (tool, log) = (MockTool::new(), Log::default());
    let (runtime, _) = bare(tool.clone()).await;
    for name in ["first", "second"] {
        let log = log.clone();
        let blocker = before(move |_| {
            log.push(name);
            Verdict::block(format!("{name} says no"))
        });
        runtime.add_interceptor(name, blocker);
    }
    runtime.add_interceptor(Hook::new("logger").priority(10), log.layer("logger"));

    assert_eq!(runtime.execute(call()).await.unwrap_err().to_string(), "first says no");
    assert_eq!((log.entries(), tool.call_count()), (vec!["logger".into(), "first".into()], 0));
}

#[tokio::test]
async fn a_hook_blocks_a_call_that_an_approver_would_have_allowed() {
    let tool = MockTool::new();
    let layer =
        PermissionLayer::new(always_ask).approver(|_: ApprovalRequest| async { Answer::Once });
    let (runtime, events) = start(layer, tool.clone()).await;
    let freeze = runtime.add_interceptor("freeze", before(|_| Verdict::block("frozen")));
    assert_eq!(kind(&runtime.execute(call()).await), Some(ErrorKind::Denied));
    assert_eq!((tool.call_count(), count(&events, "approval.requested")), (0, 0));

    freeze.dispose();
    runtime.execute(call()).await.unwrap();
}

#[tokio::test]
async fn promise_06_broken_json_passes_no_check_in_a_stack_with_no_toolbox() {
    use tower::{Layer, ServiceExt};
    use tower_tool::layer::{BoxLayer, PermissionLayer, before};

    let pass = BoxLayer::new(before(|_| tower_tool::Verdict::pass()));
    for layer in [BoxLayer::new(PermissionLayer::new(no_env)), pass] {
        let tool = MockTool::new();
        let result =
            layer.layer(tool.clone()).oneshot(ToolCall::from_json("t", r#"{"path": ".env""#)).await;
        assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::InvalidInput), 0));
    }
}
