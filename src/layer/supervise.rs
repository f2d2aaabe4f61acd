use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::{Layer, Service};

use crate::service::{CancelScope, ResponseFuture};
use crate::util::unwind;
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Turns a panic or a cancellation in the inner service into a [`ToolError`].
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ErrorKind, ToolCall, layer::SuperviseLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let service = SuperviseLayer::new().layer(MockTool::answering(|_| panic!("a bug")));
///
/// let result = service.oneshot(ToolCall::from_json("parse", "{}")).await;
/// assert_eq!(result.unwrap_err().kind(), ErrorKind::Panicked);
/// # Ok(()) }
/// ```
///
/// A [`Runtime`](crate::Runtime) does this itself, so you need the layer only in a stack without
/// one.
///
/// The service is always ready, because a cancellation must also end the wait for the inner
/// service.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SuperviseLayer;

impl SuperviseLayer {
    /// Creates the layer.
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

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let scope = CancelScope::new(call);
        let start = || ResponseFuture::when_ready(&mut self.inner, scope.call().clone());
        SuperviseFuture { inner: (!scope.call().is_cancelled()).then(start), scope, polled: false }
    }
}

pin_project! {
    /// The future of [`Supervise`].
    pub struct SuperviseFuture<F> {
        // `None` if the call was already cancelled when it arrived.
        #[pin]
        inner: Option<F>,
        scope: CancelScope,
        polled: bool,
    }
}

impl<F: Future<Output = ToolResult>> Future for SuperviseFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let mut this = self.project();
        let is_first_poll = !std::mem::replace(this.polled, true);
        let result = match this.inner.as_mut().as_pin_mut() {
            None => Err(ToolError::cancelled().with_started(false)),
            Some(_) if is_first_poll && this.scope.call().is_cancelled() => {
                Err(ToolError::cancelled())
            }
            Some(mut inner) => {
                let outcome = ready!(this.scope.poll(cx, |cx| inner.as_mut().poll(cx)));
                outcome.into_result(ToolError::cancelled)
            }
        };
        // Dropping the future runs the user's destructors, which may panic.
        let _ = unwind::catch(|| this.inner.set(None));
        Poll::Ready(result.map_err(|error| this.scope.call().complete_error(error)))
    }
}

opaque_debug!(SuperviseFuture<F>);
