//! The futures of the layers' services.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;

pub use super::after::AfterFuture;
pub use super::observe::ObserveFuture;
pub use super::option::OptionalFuture;
pub use super::redact::RedactFuture;
pub use super::supervise::SuperviseFuture;
pub use super::timeout::TimeoutFuture;
pub use super::trace::TraceFuture;
pub use super::truncate::TruncateFuture;
use crate::call::ToolCall;
use crate::call::error::{IntoToolError, ToolError, ToolResult};
use crate::call::output::ToolOutput;
use crate::service::ToolService;
use crate::util::unwind;

pin_project! {
    /// The future of a layer that hands a call on, answers it, or has to wait first.
    pub struct ResponseFuture<F> {
        #[pin]
        state: State<F>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F> {
        Called { #[pin] future: F },
        Answered { result: Option<ToolResult> },
        Deferred { future: BoxFuture<'static, ToolResult> },
    }
}

impl<F> ResponseFuture<F> {
    /// Runs users' code that makes a future. A panic must not leave `call`: it would end a `Buffer`.
    pub(crate) fn catching(make: impl FnOnce() -> F) -> Self {
        match unwind::catch(make) {
            Ok(future) => Self { state: State::Called { future } },
            Err(panic) => Self::answered(Err(panic.into())),
        }
    }

    /// Hands the call to a service that the layer's `poll_ready` has readied.
    pub(crate) fn forward<S: ToolService<Future = F>>(readied: &mut S, call: ToolCall) -> Self {
        Self::catching(|| readied.call(call))
    }

    /// Refuses, and gives back any permit that the layer's `poll_ready` took.
    pub(crate) fn refuse<S: ToolService<Future = F>>(readied: &mut S, error: ToolError) -> Self {
        release(readied);
        Self::answered(Err(error))
    }

    /// For layers that are always ready: hands the call on now if the service has capacity, which
    /// costs no clone and no allocation, and otherwise waits for it in the future.
    pub(crate) fn when_ready<S: ToolService<Future = F>>(service: &mut S, call: ToolCall) -> Self {
        let mut no_waker = Context::from_waker(Waker::noop());
        match unwind::catch(|| service.poll_ready(&mut no_waker)) {
            Ok(Poll::Ready(Ok(()))) => Self::forward(service, call),
            Ok(Poll::Ready(Err(error))) => {
                Self::refuse(service, error.into_tool_error().with_started(false))
            }
            Err(panic) => Self::refuse(service, ToolError::from(panic).with_started(false)),
            Ok(Poll::Pending) => {
                // This instance has the place in the queue, so it is the one to wait.
                let clone = service.clone();
                Self::deferred(ready_then_call(mem::replace(service, clone), call))
            }
        }
    }

    pub(crate) fn answered(result: ToolResult) -> Self {
        Self { state: State::Answered { result: Some(result) } }
    }

    pub(crate) fn deferred(future: impl Future<Output = ToolResult> + Send + 'static) -> Self {
        Self { state: State::Deferred { future: Box::pin(future) } }
    }
}

/// Swaps a readied service for a fresh clone, which gives back any permit that it holds.
pub(crate) fn release<S: Clone>(readied: &mut S) {
    *readied = readied.clone();
}

/// Waits for readiness, unless the call is cancelled first, and calls.
pub(crate) async fn ready_then_call<S: ToolService>(mut service: S, call: ToolCall) -> ToolResult {
    let not_started = |error: ToolError| call.stamp(error.with_started(false));
    let ready = std::future::poll_fn(|cx| poll_ready(&mut service, cx));
    tokio::select! {
        biased;
        () = call.cancelled() => return Err(not_started(ToolError::cancelled())),
        ready = ready => ready.map_err(not_started)?,
    }
    ResponseFuture::forward(&mut service, call).await
}

/// Passes the backpressure of `service` on.
pub(crate) fn poll_ready<S: ToolService>(
    service: &mut S,
    cx: &mut Context<'_>,
) -> Poll<Result<(), ToolError>> {
    service.poll_ready(cx).map_err(IntoToolError::into_tool_error)
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for ResponseFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        match self.project().state.project() {
            StateProjection::Called { future } => future.poll(cx).map_err(E::into_tool_error),
            StateProjection::Answered { result } => {
                Poll::Ready(result.take().expect("polled after completion"))
            }
            StateProjection::Deferred { future } => future.as_mut().poll(cx),
        }
    }
}

opaque_debug!(ResponseFuture<F>);
