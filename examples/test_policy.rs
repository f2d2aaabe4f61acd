//! Testing a policy, with no model and no real tool. In your crate, each test is a `#[tokio::test]`.
//!
//! `cargo run --example test_policy`

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::PermissionDenied;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall};

fn staging_only(call: &ToolCall) -> Decision {
    match call.input()["target"].as_str() {
        Some("staging") => Decision::allow(),
        _ => Decision::deny("deploy only to staging").with_rule("staging-only"),
    }
}

fn deploy(target: &str) -> ToolCall {
    ToolCall::new("deploy", json!({"target": target}))
}

async fn staging_is_allowed() {
    let tool = MockTool::new();
    let service = PermissionLayer::new(staging_only).layer(tool.clone());
    service.oneshot(deploy("staging")).await.unwrap();
    assert_eq!(tool.inputs(), [json!({"target": "staging"})]);
}

async fn production_is_denied_and_the_tool_never_runs() {
    let tool = MockTool::new();
    let service = PermissionLayer::new(staging_only).layer(tool.clone());
    let refusal = service.oneshot(deploy("production")).await.unwrap_err();
    assert_eq!((refusal.kind(), tool.call_count()), (ErrorKind::Denied, 0));
}

async fn the_denial_names_its_rule() {
    let builder = Runtime::builder().guard(staging_only).tool(Tool::new("deploy", MockTool::new()));
    let runtime = builder.start().await.unwrap();
    let recorder = EventRecorder::new(runtime.events());
    runtime.execute(deploy("production")).await.unwrap_err();
    assert_eq!(recorder.payloads::<PermissionDenied>()[0].rule(), Some("staging-only"));
}

#[tokio::main]
async fn main() {
    staging_is_allowed().await;
    production_is_denied_and_the_tool_never_runs().await;
    the_denial_names_its_rule().await;
    println!("3 tests passed");
}
