use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};
use tower::Service;

use super::{ToolService, poll_ready};
use crate::call::{
    CallState, CancelScope, IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult,
};
use crate::util::unwind;

/// All that lies further in than a [`from_fn`](crate::layer::from_fn) layer, an interceptor or a
/// handler of a [`Waterfall`](crate::hook::Waterfall). Cheap to clone.
///
/// For tool calls it is also a [`Service`], which is always ready: each call waits for the
/// readiness of the service inside.
pub struct Next<Req = ToolCall, Res = ToolResult>(
    Arc<dyn Fn(Req) -> BoxFuture<'static, Res> + Send + Sync>,
);

impl<Req, Res> Next<Req, Res> {
    /// A `Next` that runs a function, such as one that chooses between two others.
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
            Ok(service) if call.state().is_some_and(CallState::has_unwatched_token) => {
                Box::pin(watched(service, call))
            }
            Ok(service) => Box::pin(ready_and_call(service, call)),
            Err(panic) => Box::pin(ready(Err(call.complete_error(panic.into())))),
        })
    }
}

/// As tower's `oneshot`, but errors that know nothing of the call, such as tower's `Elapsed`, get
/// their kind and details.
#[expect(clippy::manual_async_fn, reason = "an `async fn` would hold each argument twice")]
fn ready_and_call(
    mut service: impl ToolService,
    call: ToolCall,
) -> impl Future<Output = ToolResult> {
    async move {
        poll_fn(|cx| poll_ready(&mut service, cx))
            .await
            .map_err(|error| call.complete_error(error))?;
        let response = service.call(call.clone());
        // It may hold a permit that the call did not take.
        drop(service);
        response.await.map_err(|error| call.complete_error(error.into_tool_error()))
    }
}

/// Ends a wait in one of tower's layers, which know nothing of tokens.
async fn watched(service: impl ToolService, call: ToolCall) -> ToolResult {
    let mut scope = CancelScope::new(call);
    let mut work = pin!(ready_and_call(service, scope.call().clone()));
    let outcome = poll_fn(|cx| scope.poll(cx, |cx| work.as_mut().poll(cx))).await;
    outcome.into_result(ToolError::cancelled).map_err(|error| scope.call().complete_error(error))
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
