//! Sends the spans of a few tool calls to an OpenTelemetry collector, by OTLP over HTTP.
//!
//! ```text
//! cargo run --example otlp -- https://collector.example/v1/traces
//! ```
//!
//! Point the agents of many machines at one collector to watch them together.
//! `OTEL_RESOURCE_ATTRIBUTES=host.name=...` tells them apart.

use anyhow::Context;
use clap::Parser;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::json;
use tower_tool::layer::{PermissionLayer, TraceLayer};
use tower_tool::policy::Decision;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, ToolResult, tool_fn};
use tracing::Instrument;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

/// Sends the spans of a few tool calls to an OpenTelemetry collector.
#[derive(Debug, Parser)]
pub struct Args {
    /// The collector's whole URL for traces, which usually ends in /v1/traces.
    // Not a string: the exporter would replace an empty one with a default of its own.
    endpoint: reqwest::Url,
}

fn main() -> anyhow::Result<()> {
    export(&Args::parse())
}

/// Runs outside tokio, since the exporter's HTTP client blocks.
pub fn export(Args { endpoint }: &Args) -> anyhow::Result<()> {
    let exporter = SpanExporter::builder().with_http().with_endpoint(endpoint.as_str()).build()?;
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("otlp-example").build())
        .with_batch_exporter(exporter)
        .build();
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("tower-tool"));
    tracing_subscriber::registry().with(LevelFilter::INFO).with(spans).init();

    tokio::runtime::Runtime::new()?
        .block_on(work().instrument(tracing::info_span!("agent run")))?;

    provider.force_flush().context("the collector did not take the spans")?;
    provider.shutdown()?;
    println!("The collector has the spans.");
    Ok(())
}

async fn work() -> anyhow::Result<()> {
    let runtime = Runtime::builder()
        .layer(TraceLayer::new().agent_name("word counter"))
        .layer(PermissionLayer::new(|call: &ToolCall| match call.name() {
            "delete" => Decision::deny("this agent only reads"),
            _ => Decision::allow(),
        }))
        .tool(Tool::new("read", tool_fn(read)).description("Reads the notes."))
        .tool(Tool::new("count", tool_fn(count)).description("Counts the words of the notes."))
        .start()
        .await?;
    let session = runtime.session().await?;
    for (id, tool) in [("call_1", "count"), ("call_2", "delete")] {
        match session.execute(ToolCall::new(tool, json!({})).with_model_call_id(id)).await {
            Ok(output) => println!("{tool}: {}", output.to_text()),
            Err(error) => println!("{tool}: {error}"),
        }
    }
    runtime.shutdown().await;
    Ok(())
}

async fn read(_: ToolCall) -> ToolResult {
    Ok(ToolOutput::text("buy milk and call the plumber"))
}

/// The span of `read` is a child of this call's.
async fn count(call: ToolCall) -> ToolResult {
    let notes = call.execute_child(ToolCall::new("read", json!({}))).await?;
    Ok(ToolOutput::json(json!({ "words": notes.to_text().split_whitespace().count() })))
}
