use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::{Value, json};
use tower_tool::layer::{TimeoutLayer, TraceLayer};
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, Tool, ToolCall, ToolError, ToolOutput, tool_fn};
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use crate::journal::support::call;

/// The spans of `work` on a runtime with `layer`, in the order in which they ended.
async fn spans(layer: TraceLayer, work: impl AsyncFnOnce(&Runtime)) -> Vec<SpanData> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let bridge = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _subscribed = tracing::subscriber::set_default(tracing_subscriber::registry().with(bridge));

    let echo = MockTool::answering(|call| Ok(ToolOutput::json(call.input().clone())));
    let outer = tool_fn(|parent: ToolCall| async move {
        parent.execute_child(call("echo")).await?;
        tokio::spawn(async move { parent.execute_child(call("echo")).await }).await.unwrap()
    });
    let runtime = Runtime::builder()
        .layer(layer)
        .layer(TimeoutLayer::new(Duration::from_secs(5)))
        .tool(Tool::new("echo", echo).description("Says it back."))
        .tool(Tool::new("outer", outer))
        .tool(Tool::new("slow", MockTool::new().delay(Duration::from_secs(9))))
        .tool(Tool::new("fail", MockTool::answering(|_| Err(ToolError::failed("bad hunter2")))))
        .tool(Tool::new("crash", MockTool::answering(|_| panic!("a tool with a bug"))));
    let runtime = runtime.start().await.unwrap();
    runtime.events().redactor().add_secret("hunter2");
    work(&runtime).await;
    exporter.get_finished_spans().unwrap()
}

/// Those of the conventions, without the bridge's own.
fn attributes(span: &SpanData) -> Value {
    let all = span.attributes.iter().map(|pair| (pair.key.to_string(), pair.value.to_string()));
    let ours = all.filter(|(key, _)| key.starts_with("gen_ai.") || key == "error.type");
    json!(BTreeMap::from_iter(ours))
}

#[tokio::test]
async fn a_span_follows_the_conventions_and_has_no_content() {
    let spans = spans(TraceLayer::new().agent_name("tutor"), async |runtime| {
        let call = ToolCall::new("echo", json!({ "say": "private" }));
        runtime.execute(call.with_model_call_id("call_1").with_session_id("chat")).await.unwrap();
    })
    .await;
    let [span] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!(span.name, "execute_tool echo");
    assert_eq!((&span.span_kind, &span.status), (&SpanKind::Internal, &Status::Unset));
    let expected = json!({
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Says it back.",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.conversation.id": "chat",
        "gen_ai.agent.name": "tutor",
    });
    assert_eq!(attributes(span), expected);
    assert!(!format!("{span:?}").contains("private"));
}

#[tokio::test]
async fn content_that_is_asked_for_is_redacted() {
    let spans = spans(TraceLayer::new().record_input().record_output(), async |runtime| {
        for tool in ["echo", "fail", "hunter2\u{1b}[2J"] {
            let _ = runtime.execute(ToolCall::new(tool, json!({ "say": "hunter2" }))).await;
        }
    })
    .await;
    for key in ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result"] {
        assert_eq!(attributes(&spans[0])[key], r#"{"say":"[REDACTED]"}"#);
    }
    assert_eq!(spans[1].status, Status::error("bad [REDACTED]"));
    assert_eq!(attributes(&spans[1]).get("gen_ai.tool.call.result"), None);
    assert_eq!(spans[2].name, r"execute_tool [REDACTED]\u{1b}[2J");
    assert!(!format!("{spans:?}").contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn each_failure_has_its_kind_and_no_message() {
    let spans = spans(TraceLayer::new(), async |runtime| {
        for tool in ["fail", "slow", "crash", "nope"] {
            runtime.execute(call(tool)).await.unwrap_err();
        }
        let dropped = tokio::time::timeout(Duration::from_secs(1), runtime.execute(call("slow")));
        dropped.await.unwrap_err();
    })
    .await;
    let kinds: Vec<_> = spans.iter().map(|span| attributes(span)["error.type"].clone()).collect();
    assert_eq!(kinds, ["failed", "timed_out", "panicked", "unknown_tool", "cancelled"]);
    assert!(spans.iter().all(|span| span.status == Status::error("")));
}

#[tokio::test]
async fn nested_calls_are_children_on_any_task() {
    let spans = spans(TraceLayer::new(), async |runtime| {
        runtime.execute(call("outer")).instrument(tracing::info_span!("turn")).await.unwrap();
    })
    .await;
    let [inline, spawned, outer, turn] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!((&*outer.name, &*turn.name), ("execute_tool outer", "turn"));
    for (child, parent) in [(inline, outer), (spawned, outer), (outer, turn)] {
        assert_eq!(child.parent_span_id, parent.span_context.span_id());
        assert_eq!(child.span_context.trace_id(), turn.span_context.trace_id());
    }
}

#[tokio::test]
async fn promise_13_the_spans_of_a_call_and_its_children_name_the_principal_by_id_alone() {
    let principal = tower_tool::Principal::new("u-17").with_attribute("tenant", "acme");
    let spans = spans(TraceLayer::new(), async |runtime| {
        runtime.execute(call("outer").with_principal(principal)).await.unwrap();
    })
    .await;
    let user = |span: &SpanData| {
        let pair = span.attributes.iter().find(|pair| pair.key.as_str() == "user.id");
        pair.map(|pair| pair.value.to_string())
    };
    assert_eq!(spans.iter().filter_map(user).collect::<Vec<_>>(), ["u-17"; 3]);
    assert!(!format!("{spans:?}").contains("acme"));
}
