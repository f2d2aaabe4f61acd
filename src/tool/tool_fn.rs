use std::task::{Context, Poll};

use tower::Service;

use crate::call::ToolCall;
use crate::call::error::{ToolError, ToolResult};
use crate::call::output::ToolOutput;
use crate::service::ResponseFuture;

/// A service from an async function, always ready.
///
/// The function is cloned for each call, so it can move what it captured into its future.
pub fn tool_fn<F, Fut>(f: F) -> ToolFn<F>
where
    F: FnOnce(ToolCall) -> Fut + Clone + Send + Sync + 'static,
    // The compiler quotes these two lines in its errors.
    Fut: Future<Output = ToolResult>, // end with a `ToolResult`, as in `Ok(ToolOutput::text(..))`
    Fut: Send + 'static, // use `async move`, and drop locks and `Rc`s before each `.await`
{
    ToolFn(f)
}

/// The service from [`tool_fn`].
#[derive(Clone)]
pub struct ToolFn<F>(F);

impl<F, Fut> Service<ToolCall> for ToolFn<F>
where
    F: FnOnce(ToolCall) -> Fut + Clone,
    Fut: Future<Output = ToolResult>,
{
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<Fut>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        ResponseFuture::catching(|| self.0.clone()(call))
    }
}

opaque_debug!(ToolFn<F>);
