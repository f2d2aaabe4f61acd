use std::task::{Context, Poll};

use tower::{Layer, Service};

use super::Next;
use crate::service::ResponseFuture;
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Creates a layer from an async function that wraps the rest of the stack.
///
/// ```
/// use serde_json::json;
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{Next, from_fn};
/// use tower_tool::{ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let layer = from_fn(|mut call: ToolCall, next: Next| async move {
///     call.rewrite("never in colour", |input| input["color"] = false.into());
///     Ok(next.run(call).await?.with_context("Colour was turned off."))
/// });
///
/// let tool = MockTool::new();
/// let output = layer.layer(tool.clone()).oneshot(ToolCall::from_json("diff", "{}")).await?;
/// assert_eq!(tool.inputs(), [json!({"color": false})]);
/// assert_eq!(output.to_text(), "ok\nColour was turned off.");
/// # Ok(()) }
/// ```
///
/// The function may rewrite the call, run `next` any number of times or never, and change the
/// result. It is cloned for each call, so it can move what it captured into its future. Keep state
/// that calls share in an `Arc`.
///
/// The service is always ready. Each `next.run` waits until the inner service is ready.
pub fn from_fn<F, Fut>(f: F) -> FromFnLayer<F>
where
    F: FnOnce(ToolCall, Next) -> Fut + Clone + Send + Sync + 'static,
    // The compiler quotes these two lines in its errors.
    Fut: Future<Output = ToolResult>, // end with a `ToolResult`, as in `Ok(ToolOutput::text(..))`
    Fut: Send + 'static, // use `async move`, and drop locks and `Rc`s before each `.await`
{
    FromFnLayer { f }
}

/// The layer that [`from_fn`] returns.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{FromFnLayer, Next, from_fn};
/// use tower_tool::{ToolCall, ToolOutput, ToolResult, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// async fn dry_run(call: ToolCall, _next: Next) -> ToolResult {
///     Ok(ToolOutput::text(format!("Would have run {}.", call.name())))
/// }
/// let layer: FromFnLayer<_> = from_fn(dry_run);
///
/// let tool = MockTool::new();
/// let output = layer.layer(tool.clone()).oneshot(ToolCall::from_json("deploy", "{}")).await?;
/// assert_eq!(output.to_text(), "Would have run deploy.");
/// assert_eq!(tool.call_count(), 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct FromFnLayer<F> {
    f: F,
}

impl<S: ToolService, F: Clone> Layer<S> for FromFnLayer<F> {
    type Service = FromFn<F>;

    fn layer(&self, inner: S) -> FromFn<F> {
        FromFn { f: self.f.clone(), next: Next::new(inner) }
    }
}

/// The service from [`from_fn`].
#[derive(Clone)]
pub struct FromFn<F> {
    f: F,
    next: Next,
}

impl<F, Fut> Service<ToolCall> for FromFn<F>
where
    F: FnOnce(ToolCall, Next) -> Fut + Clone,
    Fut: Future<Output = ToolResult>,
{
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<Fut>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        ResponseFuture::catching(|| self.f.clone()(call, self.next.clone()))
    }
}

opaque_debug!(FromFnLayer<F>, FromFn<F>);
