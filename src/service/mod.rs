//! What the author of a layer needs. The built-in layers are written with these parts.

mod future;
mod ready;

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};
use pin_project_lite::pin_project;
use tower::util::Oneshot;
use tower::{Service, ServiceExt};

pub use self::future::ResponseFuture;
pub use self::ready::{poll_ready, ready_then_call};
use crate::call::error::{IntoToolError, ToolError, ToolResult};
use crate::call::output::ToolOutput;
use crate::call::{Outcome, ToolCall, Watch};
pub use crate::call::{PerSession, output_of, output_of_mut};
use crate::util::unwind;

/// Any [`Service`] that runs tool calls and can be shared between them. Never implemented by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run tool calls",
    label = "not a `Clone + Send + Sync` service from `ToolCall` to `ToolOutput`",
    note = "the cause may be any service inside this type",
    note = "if it is a service or layer of yours, add `#[derive(Clone)]` and keep its state in an `Arc`",
    note = "if it cannot be `Clone + Send + Sync`, as with `RateLimit`, put `Buffer` around it: add `tower::buffer::BufferLayer::new(n)` just before its layer",
    note = "its future must be `Send + 'static`, and its error must convert into `tower::BoxError`",
    note = "if it is an async function or a closure, wrap it in `tower_tool::tool_fn`"
)]
pub trait ToolService:
    Service<ToolCall, Response = ToolOutput, Error: IntoToolError, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

#[diagnostic::do_not_recommend]
impl<S> ToolService for S where
    S: Service<ToolCall, Response = ToolOutput, Error: IntoToolError, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// All that lies further in than a [`from_fn`](crate::layer::from_fn) layer, an interceptor or a
/// handler of a [`Waterfall`](crate::hook::Waterfall). Cheap to clone.
///
/// For tool calls it is also a [`Service`], which is always ready: each call waits for the
/// readiness of the service inside.
pub struct Next<Req = ToolCall, Res = ToolResult>(
    Arc<dyn Fn(Req) -> BoxFuture<'static, Res> + Send + Sync>,
);

impl<Req, Res> Next<Req, Res> {
    pub(crate) fn from_fn(
        run: impl Fn(Req) -> BoxFuture<'static, Res> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(run))
    }

    /// Runs all that lies further in. May be called any number of times, or never.
    pub fn run(&self, request: Req) -> BoxFuture<'static, Res> {
        (self.0)(request)
    }
}

impl Next {
    /// Erases the type of a service.
    pub fn new(service: impl ToolService) -> Self {
        Self::from_fn(move |call| match unwind::catch(|| service.clone()) {
            Ok(service) if call.has_unwatched_token() => Box::pin(watched(service, call)),
            Ok(service) => Box::pin(Stamped::new(service, call)),
            Err(panic) => Box::pin(ready(Err(call.stamp(panic.into())))),
        })
    }
}

/// Ends a wait in one of tower's layers, which know nothing of tokens.
async fn watched(service: impl ToolService, mut call: ToolCall) -> ToolResult {
    call.open_scope(Duration::ZERO);
    let (mut work, mut watch) = (pin!(Stamped::new(service, call.clone())), Watch::Idle);
    match poll_fn(|cx| watch.poll(&call, cx, |cx| work.as_mut().poll(cx))).await {
        Outcome::Done(result) => result,
        Outcome::Cancelled(_) => Err(call.stamp(ToolError::cancelled())),
    }
}

impl Service<ToolCall> for Next {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        self.run(call)
    }
}

impl<Req, Res> Clone for Next<Req, Res> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Req, Res> fmt::Debug for Next<Req, Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

pin_project! {
    /// Gives errors that know nothing of the call, such as tower's `Elapsed`, their kind and stamp.
    struct Stamped<S: Service<ToolCall>> {
        call: ToolCall,
        #[pin]
        inner: Oneshot<S, ToolCall>,
    }
}

impl<S: ToolService> Stamped<S> {
    fn new(service: S, call: ToolCall) -> Self {
        Self { call: call.clone(), inner: service.oneshot(call) }
    }
}

impl<S: ToolService> Future for Stamped<S> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.project();
        this.inner.poll(cx).map_err(|error| this.call.stamp(error.into_tool_error()))
    }
}
