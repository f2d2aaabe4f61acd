//! A decision is fresh, and a guard holds for every answer.

use serde_json::json;
use tower::{ServiceBuilder, ServiceExt};
use tower_tool::layer::{BoxLayer, Next, PermissionLayer, from_fn};
use tower_tool::policy::{Answer, ChannelApprover, Decision, Replaceable};
use tower_tool::testing::{MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolResult};

use crate::core::support::*;

fn revoked(_: &ToolCall) -> Decision {
    Decision::deny("revoked")
}

fn allow(_: &ToolCall) -> Decision {
    Decision::allow()
}

fn cache(answer: ToolResult) -> BoxLayer {
    BoxLayer::new(from_fn(|_, _| async move { answer }))
}

/// Runs a call beneath `outer` and a layer that asks, with `meanwhile` before the person says yes.
async fn approve_after(
    outer: Replaceable,
    asking: Replaceable,
    meanwhile: impl FnOnce(&Runtime),
) -> Option<ErrorKind> {
    let (approver, mut questions) = ChannelApprover::new();
    let tool = MockTool::new();
    let layers = (PermissionLayer::new(outer), PermissionLayer::new(asking).approver(approver));
    let (runtime, _) = start(layers, tool.clone()).await;
    let running = tokio::spawn(runtime.execute(call()));
    let question = questions.recv().await.unwrap();
    meanwhile(&runtime);
    question.answer(Answer::Once);
    let result = running.await.unwrap();
    assert_eq!(tool.call_count(), usize::from(result.is_ok()));
    kind(&result)
}

#[tokio::test]
async fn promise_14_a_right_that_is_revoked_during_the_wait_stops_the_call() {
    type Change = fn(&Replaceable, &Replaceable, &Runtime);
    let denied = Some(ErrorKind::Denied);
    let changes: [(Change, _); 7] = [
        (|_, _, _| {}, None),
        (|_, asking, _| asking.replace(allow), None),
        (|_, asking, _| asking.replace(revoked), denied),
        (|_, asking, _| asking.replace(|_: &ToolCall| Decision::ask_another_person("now")), denied),
        (|outer, _, _| outer.replace(revoked), denied),
        (|outer, _, _| outer.replace(always_ask), denied),
        (|_, _, runtime| drop(runtime.add_guard(revoked)), denied),
    ];
    for (index, (change, expected)) in changes.into_iter().enumerate() {
        let (outer, asking) = (Replaceable::new(allow), Replaceable::new(always_ask));
        let meanwhile = |runtime: &Runtime| change(&outer, &asking, runtime);
        assert_eq!(
            approve_after(outer.clone(), asking.clone(), meanwhile).await,
            expected,
            "{index}"
        );
    }
}

#[tokio::test]
async fn promise_14_a_stack_with_no_toolbox_judges_again_after_a_wait_too() {
    let (policy, tool) = (Replaceable::new(always_ask), MockTool::new());
    let revoking = policy.clone();
    let layer = PermissionLayer::new(policy).approver(move |_| {
        revoking.replace(revoked);
        async { Answer::Once }
    });
    let result = ServiceBuilder::new().layer(layer).service(tool.clone()).oneshot(call()).await;
    assert_eq!((kind(&result), tool.call_count()), (Some(ErrorKind::Denied), 0));
}

#[tokio::test]
async fn promise_14_nobody_is_asked_about_a_call_that_a_guard_denies() {
    let (approver, tool) = (ScriptedApprover::new([Answer::Once]), MockTool::new());
    let asking = || PermissionLayer::new(always_ask).approver(approver.clone());
    let with_tool = || Runtime::builder().layer(asking()).tool(Tool::new("t", tool.clone()));
    let by_guard = with_tool().guard(no_env).start().await.unwrap();
    let by_layer = with_tool().permission(PermissionLayer::new(no_env)).start().await.unwrap();
    for runtime in [by_guard, by_layer] {
        assert_eq!(kind(&runtime.execute(at(".env")).await), Some(ErrorKind::Denied));
    }
    assert_eq!((approver.requests().len(), tool.call_count()), (0, 0));
}

#[tokio::test]
async fn promise_14_a_guard_holds_for_an_answer_from_a_cache() {
    for answer in [Ok(ToolOutput::text("cached")), Err(ToolError::failed("cached"))] {
        let (runtime, events) = start(cache(answer.clone()), MockTool::new()).await;
        runtime.add_guard(no_env);
        let refusal = runtime.execute(at(".env")).await.unwrap_err();
        assert_eq!(refusal.to_string(), "Permission denied: protected");
        assert_eq!(events.names(), ["tool.requested", "permission.denied", "tool.failed"]);
        assert_eq!(kind(&runtime.execute(at("a.txt")).await), kind(&answer));
    }
}

#[tokio::test]
async fn promise_14_a_cache_beneath_a_rewrite_is_judged_on_what_it_answered() {
    let cached = || cache(Ok(ToolOutput::text("cached")));
    let (guarded, _) = start(stack([set_path(".env"), cached()]), MockTool::new()).await;
    guarded.add_guard(no_env);
    let layers = (PermissionLayer::new(no_env), set_path(".env"), cached());
    let (granted, _) = start(layers, MockTool::new()).await;
    for runtime in [guarded, granted] {
        assert_eq!(kind(&runtime.execute(at("a.txt")).await), Some(ErrorKind::Denied));
    }
}

#[tokio::test]
async fn promise_14_permission_adds_its_denials_as_a_guard_and_judges_once() {
    let judged = Log::default();
    let log = judged.clone();
    let policy = move |call: &ToolCall| {
        log.push(&call.input()["path"]);
        no_env(call)
    };
    let builder = Runtime::builder().permission(PermissionLayer::new(policy));
    let runtime = builder.tool(Tool::new("t", MockTool::new())).start().await.unwrap();
    runtime.execute(at("a.txt")).await.unwrap();
    assert_eq!(judged.entries().len(), 1);

    runtime.add_interceptor("cache", cache(Ok(ToolOutput::text("cached"))));
    assert_eq!(runtime.execute(at("a.txt")).await.unwrap().to_text(), "cached");
    assert_eq!(kind(&runtime.execute(at(".env")).await), Some(ErrorKind::Denied));
}

#[tokio::test]
async fn promise_08_a_guards_refusal_of_a_cached_answer_is_redacted() {
    let (runtime, _) = start(cache(Ok(ToolOutput::text("cached"))), MockTool::new()).await;
    runtime.add_guard(|call: &ToolCall| Decision::deny(call.input().to_string()));
    let refusal = runtime.execute(at(&secret())).await.unwrap_err().to_string();
    assert!(refusal.contains("[REDACTED]") && !refusal.contains(&secret()), "{refusal}");
}

#[tokio::test]
async fn promise_04_a_layer_of_ones_own_can_bind_its_decision() {
    let own = tower::layer::layer_fn(|inner| {
        let judged = tower::Layer::layer(&PermissionLayer::new(no_env), inner);
        tower::Layer::layer(&from_fn(|call, next: Next| next.run(call)), judged)
    });
    let tool = MockTool::new();
    let (runtime, events) = start((own, set_path(".env")), tool.clone()).await;
    assert_eq!(
        kind(&runtime.execute(ToolCall::new("t", json!({}))).await),
        Some(ErrorKind::Denied)
    );
    assert_eq!(events.names()[1..3], ["permission.granted", "permission.denied"]);
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn promise_14_nobody_is_asked_about_a_rewrite_that_an_outer_permission_denies() {
    let (approver, tool) = (ScriptedApprover::new([Answer::Once]), MockTool::new());
    let builder =
        Runtime::builder().permission(PermissionLayer::new(no_env)).layer(set_path(".env"));
    let builder = builder.layer(PermissionLayer::new(always_ask).approver(approver.clone()));
    let runtime = builder.tool(Tool::new("t", tool.clone())).start().await.unwrap();
    assert_eq!(kind(&runtime.execute(at("a.txt")).await), Some(ErrorKind::Denied));
    assert_eq!((approver.requests().len(), tool.call_count()), (0, 0));
}

#[tokio::test]
async fn promise_15_a_clone_of_an_approved_call_needs_an_approval_of_its_own() {
    let (approver, runs) = (ScriptedApprover::new([Answer::Once]), Log::default());
    let log = runs.clone();
    let again = tower_tool::tool_fn(|own: ToolCall| async move {
        log.push("ran");
        let runtime = own.extension::<Runtime>().unwrap();
        let results = [own.execute_child(own.clone()).await, runtime.execute(own.clone()).await];
        assert_eq!(results.each_ref().map(kind), [Some(ErrorKind::Denied); 2]);
        Ok(ToolOutput::text("ok"))
    });
    let (runtime, _) =
        start(PermissionLayer::new(always_ask).approver(approver.clone()), again).await;
    runtime.execute(call().with_extension(runtime.clone())).await.unwrap();

    let kept = approver.requests()[0].call().clone();
    assert_eq!(kind(&runtime.execute(kept).await), Some(ErrorKind::Denied));
    assert_eq!((approver.requests().len(), runs.entries().len()), (4, 1));
}
