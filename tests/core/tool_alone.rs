//! Testing a tool or a policy with no runtime.

use serde_json::json;
use tower::ServiceExt;
use tower_tool::layer::TimeoutLayer;
use tower_tool::testing::{MockTool, assert_allows, assert_denies};
use tower_tool::{ErrorKind, Tool};

use crate::support::*;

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

#[test]
#[should_panic = r#"expected allow for t {"path":".env"}, but the policy says deny: protected"#]
fn an_assertion_on_a_policy_says_what_it_decided() {
    assert_denies(&no_env, at(".env"));
    assert_allows(&no_env, at(".env"));
}
