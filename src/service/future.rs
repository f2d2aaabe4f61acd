use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;

use super::{ToolService, ready_then_call};
use crate::call::{IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult};
use crate::util::unwind;

pin_project! {
    /// The future of a layer that hands a call on, refuses it, or has to wait first.
    ///
    /// Its constructors keep tower's contract: a refusal gives back the permit that `poll_ready`
    /// took, and a panic in the inner service's `call` becomes the call's error.
    pub struct ResponseFuture<F> {
        #[pin]
        state: State<F>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F> {
        Called { #[pin] future: F },
        Refused { error: Option<ToolError> },
        Deferred { future: BoxFuture<'static, ToolResult> },
    }
}

impl<F> ResponseFuture<F> {
    /// Runs code that makes a future, and turns its panic into the call's error. A panic must not
    /// leave `Service::call`, because it would end a `Buffer` for good.
    #[inline(always)]
    pub(crate) fn catching(make: impl FnOnce() -> F) -> Self {
        unwind::catch(|| Self { state: State::Called { future: make() } })
            .unwrap_or_else(|panic| Self::failed(panic.into()))
    }

    /// Hands the call to a service that the layer's `poll_ready` has readied.
    #[inline(always)]
    pub fn forward<S: ToolService<Future = F>>(readied: &mut S, call: ToolCall) -> Self {
        Self::catching(|| readied.call(call))
    }

    /// Ends the call with `error`, and gives back any permit that the layer's `poll_ready` took.
    pub fn refuse<S: ToolService<Future = F>>(readied: &mut S, error: ToolError) -> Self {
        *readied = readied.clone();
        Self::failed(error)
    }

    /// Hands the call on for a layer that is always ready. If the service has capacity, that costs
    /// no clone and no allocation. Otherwise the future waits for it.
    #[inline(always)]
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

    /// Runs any future, at the cost of one allocation.
    pub fn deferred(future: impl Future<Output = ToolResult> + Send + 'static) -> Self {
        Self { state: State::Deferred { future: Box::pin(future) } }
    }

    fn failed(error: ToolError) -> Self {
        Self { state: State::Refused { error: Some(error) } }
    }
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for ResponseFuture<F> {
    type Output = ToolResult;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        match self.project().state.project() {
            StateProjection::Called { future } => future.poll(cx).map_err(E::into_tool_error),
            StateProjection::Refused { error } => {
                Poll::Ready(Err(error.take().expect("polled after completion")))
            }
            StateProjection::Deferred { future } => future.as_mut().poll(cx),
        }
    }
}

opaque_debug!(ResponseFuture<F>);
