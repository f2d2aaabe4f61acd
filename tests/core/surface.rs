//! The first program that a user writes.

use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{Next, OptionLayer, PermissionLayer, TimeoutLayer, from_fn};
use tower_tool::policy::Decision;
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolOutput, ToolResult, tool_fn,
};

async fn shout(call: ToolCall) -> ToolResult {
    Ok(ToolOutput::text(call.input()["word"].as_str().unwrap_or_default().to_uppercase()))
}

fn no_env(call: &ToolCall) -> Decision {
    if call.input()["path"] == ".env" { Decision::deny("protected") } else { Decision::allow() }
}

#[tokio::test]
async fn a_stack_rewrites_checks_and_runs_while_a_subscriber_watches() -> anyhow::Result<()> {
    let runtime = Runtime::builder()
        .layer(from_fn(|mut call: ToolCall, next: Next| async move {
            call.rewrite("always greet", |input| input["word"] = "hi".into());
            next.run(call).await
        }))
        .layer(PermissionLayer::new(no_env))
        .layer(TimeoutLayer::new(Duration::from_secs(5)))
        .layer(tower::limit::ConcurrencyLimitLayer::new(8))
        .tool(Tool::new("shout", tool_fn(shout)))
        .start()
        .await?;

    let mut events = runtime.events().subscribe("tool.*");
    let call = ToolCall::new("shout", json!({})).with_cancellation(CancellationToken::new());
    assert_eq!(runtime.execute(call).await?.to_text(), "HI");
    runtime.shutdown().await;

    let names: Vec<_> = events.by_ref().map(|event| event.name().to_owned()).collect().await;
    assert_eq!(names, ["tool.requested", "tool.started", "tool.finished"]);
    assert_eq!(events.dropped(), 0);
    Ok(())
}

#[tokio::test]
async fn a_policy_alone_is_one_service() {
    let policy = PermissionLayer::new(no_env).layer(tool_fn(shout));
    let refusal = policy.oneshot(ToolCall::new("w", json!({"path": ".env"}))).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_runtime_is_a_service_whose_setup_and_calls_can_be_spawned() -> anyhow::Result<()> {
    let suffix = std::sync::Arc::new(String::from("!"));
    let builder = Runtime::builder()
        .layer(from_fn(|call: ToolCall, next: Next| async move {
            Ok(next.run(call).await?.with_context(suffix.as_str()))
        }))
        .layer(PermissionLayer::new(|call: &ToolCall| no_env(call).with_rule(call.name())))
        .layer(OptionLayer::new(Some(tower::timeout::TimeoutLayer::new(Duration::from_secs(5)))))
        .layer(OptionLayer::new(None::<TimeoutLayer>))
        .tool(Tool::new("shout", tool_fn(shout)));
    let runtime = tokio::spawn(builder.start()).await??;

    let call = ToolCall::new("shout", json!({"word": "a"}));
    assert_eq!(tokio::spawn(runtime.execute(call.clone())).await??.to_text(), "A\n!");
    assert_eq!(tokio::spawn(runtime.oneshot(call)).await??.to_text(), "A\n!");
    Ok(())
}
