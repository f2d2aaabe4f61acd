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
async fn an_id_that_the_model_did_not_give_is_left_out() {
    let spans = spans(TraceLayer::new(), async |runtime| {
        runtime.execute(call("echo").with_request_id("7")).await.unwrap();
    })
    .await;
    assert_eq!(attributes(&spans[0])["gen_ai.tool.name"], "echo");
    assert_eq!(attributes(&spans[0]).get("gen_ai.tool.call.id"), None);
}

#[cfg(feature = "mcp")]
#[tokio::test]
async fn an_mcp_request_carries_the_trace_and_a_stateless_one_is_no_conversation() {
    use axum::extract::Request;
    use axum::middleware::{Next, from_fn};
    use opentelemetry::propagation::TextMapPropagator;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tower_tool::Principal;
    use tower_tool::mcp::{McpClient, McpServer};
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    let (bodies, mut sent) = tokio::sync::mpsc::unbounded_channel();
    let spans = spans(TraceLayer::new(), async |served| {
        let overhear = from_fn(move |request: Request, next: Next| {
            let bodies = bodies.clone();
            async move {
                let (parts, body) = request.into_parts();
                let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
                let _ = bodies.send(serde_json::from_slice::<Value>(&body).unwrap_or_default());
                next.run(Request::from_parts(parts, body.into())).await
            }
        });
        let service = McpServer::new(served, "remote", "1").into_service(|_| Some(Principal::new("ann")));
        let app = axum::Router::new().route_service("/mcp", service).layer(overhear);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });

        let layer = TraceLayer::new().agent_name("client").propagate(|span| {
            let mut fields = std::collections::HashMap::new();
            TraceContextPropagator::new().inject_context(&span.context(), &mut fields);
            fields
        });
        let client = Runtime::builder().layer(layer).plugin(McpClient::http("remote", &url));
        let client = client.start().await.unwrap();
        client.session().await.unwrap().execute(call("echo")).await.unwrap();
        client.shutdown().await;

        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo", "_meta": meta}});
        let request = (reqwest::Client::new().post(url).json(&body))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "echo");
        let answer = request.send().await.unwrap().text().await.unwrap();
        assert!(answer.contains(r#""result""#), "{answer}");
    })
    .await;
    let ours = Vec::from_iter(spans.iter().filter(|span| span.name == "execute_tool echo"));
    let [served, client, stateless] = ours[..] else { panic!("{spans:?}") };
    let has_conversation = |span| attributes(span).get("gen_ai.conversation.id").is_some();
    assert_eq!([served, client, stateless].map(has_conversation), [true, true, false]);

    let request =
        std::iter::from_fn(|| sent.try_recv().ok()).find(|body| body["method"] == "tools/call");
    let (trace, parent) = (client.span_context.trace_id(), client.span_context.span_id());
    assert_eq!(
        request.unwrap()["params"]["_meta"]["traceparent"],
        format!("00-{trace}-{parent}-01")
    );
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
