//! A layer written by hand, as for any tower service: it tells the model how long each call took.
//!
//! `cargo run --example custom_layer`
//!
//! `layer::from_fn` does the same in five lines. Write a layer by hand to pass backpressure on.

use std::task::{Context, Poll};
use std::time::Instant;

use futures::future::BoxFuture;
use serde_json::json;
use tower::{BoxError, Layer, Service};
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, tool_fn};

#[derive(Clone)]
struct StopwatchLayer;

impl<S> Layer<S> for StopwatchLayer {
    type Service = Stopwatch<S>;

    fn layer(&self, inner: S) -> Stopwatch<S> {
        Stopwatch { inner }
    }
}

// A runtime clones its stack for each call, so shared state belongs in an `Arc`.
#[derive(Clone)]
struct Stopwatch<S> {
    inner: S,
}

impl<S> Service<ToolCall> for Stopwatch<S>
where
    S: Service<ToolCall, Response = ToolOutput, Future: Send + 'static>,
{
    type Response = ToolOutput;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<ToolOutput, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let began = Instant::now();
        // On `self.inner`, which is ready. A clone of it would not be.
        let running = self.inner.call(call.clone());
        Box::pin(async move {
            let output = running.await?;
            call.explain_result("add the time taken");
            Ok(output.with_context(format!("This took {:.1?}.", began.elapsed())))
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let greet = tool_fn(|_| async { Ok(ToolOutput::text("Hello.")) });
    let runtime =
        Runtime::builder().layer(StopwatchLayer).tool(Tool::new("greet", greet)).start().await?;

    let output = runtime.execute(ToolCall::new("greet", json!({}))).await?;
    println!("{}", output.to_text());
    for revision in output.trail().expect("a runtime attaches one").revisions() {
        println!("trail: {}", revision.reason());
    }
    runtime.shutdown().await;
    Ok(())
}
