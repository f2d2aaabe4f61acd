//! Testing a tool or a policy with no runtime.

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::policy::Decision;
use tower_tool::testing::{MockTool, assert_allows, assert_denies};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall};

use crate::core::support::*;

#[tokio::test(start_paused = true)]
async fn a_tool_is_a_service_that_runs_its_own_layers() {
    let inner = MockTool::new().delay(2 * SECOND);
    let tool = Tool::new("t", inner.clone()).read_only();
    assert!(tool.clone().oneshot(call()).await.is_ok());
    assert!(inner.calls()[0].spec().unwrap().is_read_only());
    let hurried = tool.layer(TimeoutLayer::new(SECOND));
    assert_eq!(kind(&hurried.oneshot(call()).await), Some(ErrorKind::TimedOut));
}

#[cfg(feature = "schema")]
#[tokio::test]
async fn a_tool_alone_checks_its_schema_and_says_if_that_is_broken() {
    let inner = MockTool::new();
    let tool = Tool::new("t", inner.clone()).input_schema(json!({"required": ["path"]}));
    assert_eq!(kind(&tool.clone().oneshot(call()).await), Some(ErrorKind::InvalidInput));
    let broken = tool.clone().input_schema(json!({"type": 7})).oneshot(at("a")).await.unwrap_err();
    assert!(broken.to_string().contains("the input schema of `t` is invalid"), "{broken}");
    assert_eq!(inner.call_count(), 0);
    assert!(tool.oneshot(at("a")).await.is_ok());
}

#[tokio::test]
async fn a_tool_does_not_run_under_another_name() {
    let inner = MockTool::new();
    let no_refunds = |call: &ToolCall| match call.name() {
        "refund" => Decision::deny("no refunds"),
        _ => Decision::allow(),
    };
    let tool = Tool::new("refund", inner.clone());
    let plain = PermissionLayer::new(no_refunds).layer(tool.clone());
    let builder = Runtime::builder().layer(PermissionLayer::new(no_refunds));
    let runtime = builder.fallback(tool).start().await.unwrap();
    for name in ["other", "Refund", "refund ", ""] {
        let call = ToolCall::from_json(name, "{}");
        let error = plain.clone().oneshot(call.clone()).await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ErrorKind::UnknownTool, false));
        assert_eq!(kind(&runtime.execute(call).await), Some(ErrorKind::UnknownTool));
    }
    assert_eq!(inner.call_count(), 0);
}

#[tokio::test]
async fn promise_04_a_tool_at_the_end_of_a_plain_stack_has_a_changed_call_judged_again() {
    let inner = MockTool::new();
    let awaiting = PermissionLayer::from_async(|call| async move { no_env(&call) });
    for permission in [PermissionLayer::new(no_env), awaiting] {
        let send = |path| {
            let layers = (permission.clone(), set_path(path));
            layers.layer(Tool::new("t", inner.clone())).oneshot(at("a"))
        };
        assert_eq!(kind(&send(".env").await), Some(ErrorKind::Denied));
        assert_eq!(kind(&send("b").await), None);
    }
    assert_eq!(inner.inputs(), [json!({"path": "b"}), json!({"path": "b"})]);
}

#[test]
#[should_panic = r#"expected allow for t {"path":".env"}, but the policy says deny: protected"#]
fn an_assertion_on_a_policy_says_what_it_decided() {
    assert_denies(&no_env, at(".env"));
    assert_allows(&no_env, at(".env"));
}
