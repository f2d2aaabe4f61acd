use std::task::{Context, Poll};

use tower::{Layer, Service};

use super::Next;
use crate::service::ResponseFuture;
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// A layer from an async function, which may rewrite the call, run `next` any number of times,
/// and transform the result.
///
/// The function is cloned for each call, so it can move what it captured into its future. The
/// service is always ready: each `next.run` waits for the readiness of what lies beneath.
///
/// ```
/// use tower_tool::ToolCall;
/// use tower_tool::layer::{Next, from_fn};
///
/// let layer = from_fn(|mut call: ToolCall, next: Next| async move {
///     call.rewrite("never in colour", |input| input["color"] = false.into());
///     Ok(next.run(call).await?.with_context("Colour was turned off."))
/// });
/// ```
pub fn from_fn<F, Fut>(f: F) -> FromFnLayer<F>
where
    F: FnOnce(ToolCall, Next) -> Fut + Clone + Send + Sync + 'static,
    // The compiler quotes these two lines in its errors.
    Fut: Future<Output = ToolResult>, // end with a `ToolResult`, as in `Ok(ToolOutput::text(..))`
    Fut: Send + 'static, // use `async move`, and drop locks and `Rc`s before each `.await`
{
    FromFnLayer { f }
}

/// The layer from [`from_fn`].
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
