//! The principal is the host's word.

use tower::{ServiceBuilder, ServiceExt};
use tower_tool::layer::{Next, PermissionLayer, from_fn};
use tower_tool::policy::{Answer, Decision, Policy};
use tower_tool::testing::{MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Principal, Runtime, Tool, ToolCall, ToolSpec, tool_fn};

use crate::core::support::*;

fn user(id: &str) -> Principal {
    Principal::new(id).with_group("support").with_attribute("tenant", "acme")
}

fn principals(tool: &MockTool) -> Vec<Option<Principal>> {
    tool.calls().iter().map(|call| call.principal().cloned()).collect()
}

#[tokio::test]
async fn promise_13_no_layer_can_change_or_add_the_principal() {
    let promote = from_fn(|call: ToolCall, next: Next| async move {
        next.run(call.with_principal(user("admin"))).await
    });
    let tool = MockTool::new();
    let (runtime, _) = start(promote.clone(), tool.clone()).await;
    runtime.add_interceptor("promote", promote.clone());
    runtime.execute(call().with_principal(user("u-1"))).await.unwrap();
    runtime.execute(call()).await.unwrap();

    let allow = PermissionLayer::new(|_: &ToolCall| Decision::allow());
    let bare_stack = ServiceBuilder::new().layer(allow).layer(promote).service(tool.clone());
    bare_stack.oneshot(call().with_principal(user("u-2"))).await.unwrap();
    assert_eq!(principals(&tool), [Some(user("u-1")), None, Some(user("u-2"))]);
}

#[tokio::test]
async fn the_host_can_set_the_principal_after_its_own_rewrite() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let mut call = call();
    call.rewrite("the host adds a path", |input| input["path"] = "a".into());
    runtime.execute(call.with_principal(user("u-1"))).await.unwrap();
    assert_eq!(principals(&tool), [Some(user("u-1"))]);
}

#[tokio::test]
async fn promise_13_a_child_has_its_parents_principal_whatever_it_claims() {
    let leaf = MockTool::new();
    let parent = tool_fn(|parent: ToolCall| async move {
        parent.execute_child(ToolCall::from_json("leaf", "{}").with_principal(user("admin"))).await
    });
    let (runtime, _) = bare(parent).await;
    runtime.add_tool(Tool::new("leaf", leaf.clone())).unwrap();
    runtime.execute(call().with_principal(user("u-1"))).await.unwrap();
    runtime.execute(call()).await.unwrap();
    assert_eq!(principals(&leaf), [Some(user("u-1")), None]);
}

#[tokio::test]
async fn promise_13_a_session_stamps_its_principal_and_so_does_its_fork() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let session = runtime.session_for(user("u-1")).await.unwrap();
    session.execute(call().with_principal(user("admin"))).await.unwrap();
    session.fork().await.unwrap().execute(call()).await.unwrap();
    assert_eq!(principals(&tool), [Some(user("u-1")), Some(user("u-1"))]);
}

#[tokio::test]
async fn promise_13_every_event_names_the_principal_and_none_shows_its_attributes() {
    let layer = PermissionLayer::new(always_ask).approver(ScriptedApprover::new([Answer::Once]));
    let (runtime, events) = start(layer, MockTool::new()).await;
    let session = runtime.session_for(user("u-1")).await.unwrap();
    let turn = session.turn();
    session.execute(call()).await.unwrap();
    turn.end();

    assert_eq!(events.events().len(), 9);
    for event in events.events() {
        let line = serde_json::to_value(&event).unwrap();
        assert_eq!(line["principal_id"], "u-1", "{event}");
        assert!(!format!("{line} {event:?}").contains("acme"));
    }
    assert!(!format!("{session:?}").contains("acme"));
}

#[tokio::test]
async fn promise_13_an_approval_for_a_session_never_passes_to_another_principal() {
    let approver = ScriptedApprover::new([Answer::ForSession]);
    let tool = MockTool::new();
    let layer = PermissionLayer::new(always_ask).approver(approver.clone());
    let (runtime, _) = start(layer, tool.clone()).await;
    let session = runtime.session().await.unwrap();
    let namesake = Principal::new("u-1").with_attribute("tenant", "other");

    let mut kinds = Vec::new();
    for principal in [user("u-1"), user("u-1"), user("u-2"), namesake] {
        kinds.push(kind(&session.execute(call().with_principal(principal)).await));
    }
    kinds.push(kind(&session.execute(call()).await));
    let denied = Some(ErrorKind::Denied);
    assert_eq!(kinds, [None, None, denied, denied, denied]);
    assert_eq!((approver.requests().len(), tool.call_count()), (4, 2));
}

#[tokio::test]
async fn promise_13_a_policy_around_a_session_judges_again_with_the_sessions_principal() {
    let no_guests = |call: &ToolCall| match call.principal().map(Principal::id) {
        Some("guest") => Decision::deny("no guests"),
        _ => Decision::allow(),
    };
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let session = runtime.session_for(user("guest")).await.unwrap();
    let stack = ServiceBuilder::new().layer(PermissionLayer::new(no_guests)).service(session);
    assert_eq!(kind(&stack.clone().oneshot(call()).await), Some(ErrorKind::Denied));
    assert_eq!(tool.call_count(), 0);
}

struct FinanceOnly;

impl Policy for FinanceOnly {
    fn decide(&self, call: &ToolCall) -> Decision {
        let is_finance = call.principal().is_some_and(|user| user.is_in("finance"));
        if call.name() != "refund" || is_finance { Decision::allow() } else { Decision::deny("no") }
    }

    fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        tool.name() == "refund" && principal.is_some_and(|principal| !principal.is_in("finance"))
    }
}

#[tokio::test]
async fn a_session_offers_only_what_its_principal_may_use() {
    let tools = ["read", "refund"].map(|name| Tool::new(name, MockTool::new()));
    let builder = Runtime::builder().permission(PermissionLayer::new(FinanceOnly));
    let runtime = builder.tools(tools).start().await.unwrap();
    let offered = async |principal| {
        let tools = runtime.session_for(principal).await.unwrap().offered_tools();
        tools.iter().map(|tool| tool.name().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(offered(user("u-1")).await, ["read"]);
    assert_eq!(offered(user("u-2").with_group("finance")).await, ["read", "refund"]);

    let session = runtime.session_for(user("u-1")).await.unwrap();
    let misspelt = session.execute(ToolCall::from_json("refunds", "{}")).await.unwrap_err();
    assert!(!misspelt.to_string().contains("`refund`"), "{misspelt}");
}

#[tokio::test]
async fn a_session_under_the_hosts_own_id_can_have_a_principal() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    let session = runtime.session_with_id_for("s", Principal::new("u-1")).await.unwrap();
    session.execute(call()).await.unwrap();

    let ids = tool.calls()[0].ids();
    assert_eq!((ids.session_id(), ids.principal_id()), (Some(&"s".into()), Some("u-1")));
}
