use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;
use tower::{Layer, Service};

use crate::call::{Outcome, Watch};
use crate::service::ResponseFuture;
use crate::util::unwind;
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Turns a panic or a cancellation beneath it into a [`ToolError`].
///
/// For stacks without a [`Runtime`](crate::Runtime), which does this itself. Cancellation must end
/// the wait for readiness too, so the service is always ready.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SuperviseLayer;

impl SuperviseLayer {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for SuperviseLayer {
    type Service = Supervise<S>;

    fn layer(&self, inner: S) -> Supervise<S> {
        Supervise { inner }
    }
}

/// The service of [`SuperviseLayer`].
#[derive(Clone, Debug)]
pub struct Supervise<S> {
    inner: S,
}

impl<S: ToolService> Service<ToolCall> for Supervise<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = SuperviseFuture<ResponseFuture<S::Future>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        call.open_scope(Duration::ZERO);
        SuperviseFuture::new(call, |call| ResponseFuture::when_ready(&mut self.inner, call))
    }
}

pin_project! {
    /// The future of [`Supervise`].
    pub struct SuperviseFuture<F> {
        #[pin]
        inner: Option<F>,
        call: ToolCall,
        watch: Watch,
        // Why nothing was started, if not for a cancellation.
        refusal: Option<ToolError>,
    }
}

impl<F> SuperviseFuture<F> {
    pub(crate) fn new(call: ToolCall, start: impl FnOnce(ToolCall) -> F) -> Self {
        let inner = (!call.is_cancelled_from_outside()).then(|| start(call.clone()));
        Self { inner, call, watch: Watch::Supervising, refusal: None }
    }

    pub(crate) fn refused(call: ToolCall, refusal: ToolError) -> Self {
        Self { inner: None, call, watch: Watch::Supervising, refusal: Some(refusal) }
    }
}

impl<F: Future<Output = ToolResult>> Future for SuperviseFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let mut this = self.project();
        let call = &*this.call;
        let cancelled_unpolled =
            matches!(this.watch, Watch::Supervising) && call.is_cancelled_from_outside();
        let result = match this.inner.as_mut().as_pin_mut() {
            None => {
                Err(this.refusal.take().unwrap_or_else(ToolError::cancelled).with_started(false))
            }
            Some(_) if cancelled_unpolled => Err(ToolError::cancelled()),
            Some(mut inner) => {
                let work = |cx: &mut Context<'_>| {
                    unwind::catch(|| inner.as_mut().poll(cx))
                        .unwrap_or_else(|panic| Poll::Ready(Err(panic.into())))
                };
                match ready!(this.watch.poll(call, cx, work)) {
                    Outcome::Done(result) => result,
                    Outcome::Cancelled(Some(Err(last))) => {
                        Err(ToolError::cancelled().with_started(last.started()))
                    }
                    Outcome::Cancelled(_) => Err(ToolError::cancelled()),
                }
            }
        };
        // A destructor is users' code too.
        let _ = unwind::catch(|| this.inner.set(None));
        Poll::Ready(result.map_err(|error| call.stamp(error)))
    }
}

opaque_debug!(SuperviseFuture<F>);
