use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use tower::{Layer, Service};

use crate::service::{CancelScope, ResponseFuture};
use crate::{
    ErrorKind, IntoToolError, Patterns, ToolCall, ToolError, ToolOutput, ToolResult, ToolService,
};

/// Ends a call that takes too long, as [`TimedOut`](ErrorKind::TimedOut).
///
/// ```
/// use std::time::Duration;
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ErrorKind, ToolCall, layer::TimeoutLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let layer = TimeoutLayer::new(Duration::from_millis(10)).tool("build*", Duration::from_secs(600));
/// let slow = MockTool::new().delay(Duration::from_secs(60));
///
/// let result = layer.layer(slow).oneshot(ToolCall::from_json("search", "{}")).await;
/// assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
/// # Ok(()) }
/// ```
///
/// When the time is up, the layer cancels the tool's cancellation token, and leaves the caller's
/// alone. Set a [`grace`](Self::grace) period to give the tool time to clean up. A tool that blocks
/// its thread cannot be interrupted.
///
/// The limit includes the wait for the inner service to become ready, so the service itself is
/// always ready. It leaves out the time that the call, or a child of it, waits for a person or for
/// its turn in a batch. So the layer can stand above or beneath a permission layer.
#[derive(Clone, Debug)]
pub struct TimeoutLayer {
    default: Duration,
    by_tool: Option<Arc<Vec<(Patterns, Duration)>>>,
    grace: Duration,
}

impl TimeoutLayer {
    /// The limit for all tools. `Duration::MAX` means none.
    pub fn new(limit: Duration) -> Self {
        Self { default: limit, by_tool: None, grace: Duration::ZERO }
    }

    /// Another limit for the tools whose names match. The first match counts.
    #[must_use]
    pub fn tool(mut self, tools: impl Into<Patterns>, limit: Duration) -> Self {
        Arc::make_mut(self.by_tool.get_or_insert_default()).push((tools.into(), limit));
        self
    }

    /// How long a tool is still polled after its token fires, whether by this timeout or by a
    /// cancellation, so that it can clean up. None by default. The call fails all the same.
    #[must_use]
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    #[inline]
    fn limit(&self, tool: &str) -> Duration {
        let mut by_tool = self.by_tool.iter().flat_map(|limits| limits.iter());
        by_tool.find(|(tools, _)| tools.matches(tool)).map_or(self.default, |(_, limit)| *limit)
    }
}

impl<S> Layer<S> for TimeoutLayer {
    type Service = Timeout<S>;

    fn layer(&self, inner: S) -> Timeout<S> {
        Timeout { inner, limits: self.clone() }
    }
}

/// The service of [`TimeoutLayer`].
#[derive(Clone, Debug)]
pub struct Timeout<S> {
    inner: S,
    limits: TimeoutLayer,
}

impl<S: ToolService> Service<ToolCall> for Timeout<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = TimeoutFuture<S::Future>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, call: ToolCall) -> Self::Future {
        let limit = if call.has_run() { Duration::MAX } else { self.limits.limit(call.name()) };
        let timer = Instant::now().checked_add(limit).map_or(Timer::Never, Timer::NotStarted);
        let scope = CancelScope::with_grace(call, self.limits.grace);
        let inner = ResponseFuture::when_ready(&mut self.inner, scope.call().clone());
        TimeoutFuture { inner: Some(inner), scope, limit, timer, timed_out: false }
    }
}

pin_project! {
    /// The future of [`Timeout`].
    pub struct TimeoutFuture<F> {
        #[pin]
        inner: Option<ResponseFuture<F>>,
        scope: CancelScope,
        limit: Duration,
        timer: Timer,
        // Set when `scope` is cancelled. The tool then has its grace period.
        timed_out: bool,
    }
}

enum Timer {
    Never,
    /// Until the call first waits. A `Sleep` can only be made inside a runtime, which `call` need not be.
    NotStarted(Instant),
    Sleeping(Pin<Box<Sleep>>),
    /// The deadline has passed, and the time that the call has waited for people is added to it.
    Extended(BoxFuture<'static, ()>),
    Fired,
}

impl Timer {
    fn poll(&mut self, scope: &CancelScope, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            // Outside tokio's budget, which a busy tool could use up in every poll.
            *self = match self {
                Self::Never => return Poll::Pending,
                Self::NotStarted(deadline) => Self::Sleeping(Box::pin(sleep_until(*deadline))),
                Self::Sleeping(sleep) => {
                    ready!(unconstrained(sleep.as_mut()).poll_unpin(cx));
                    Self::Extended(Box::pin(scope.extend_by_pauses(sleep.deadline())))
                }
                Self::Extended(extension) => {
                    ready!(unconstrained(extension).poll_unpin(cx));
                    Self::Fired
                }
                Self::Fired => return Poll::Ready(()),
            };
        }
    }

    fn is_past_deadline(&self) -> bool {
        match self {
            Self::Never | Self::NotStarted(_) => false,
            Self::Sleeping(sleep) => sleep.is_elapsed(),
            Self::Extended(_) | Self::Fired => true,
        }
    }
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for TimeoutFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let mut this = self.project();
        let mut work = |cx: &mut Context<'_>| {
            this.inner.as_mut().as_pin_mut().expect("polled after completion").poll(cx)
        };
        if !*this.timed_out {
            // Past the deadline a finished tool keeps its result, but no tool may start.
            let is_late =
                this.timer.is_past_deadline() && this.timer.poll(this.scope, cx).is_ready();
            let may_poll = !is_late || this.scope.may_be_running() || is_external(this.scope);
            if may_poll && let Poll::Ready(result) = work(cx) {
                return Poll::Ready(result);
            }
            ready!(this.timer.poll(this.scope, cx));
            if is_external(this.scope) {
                return Poll::Pending;
            }
            this.scope.cancel();
            *this.timed_out = true;
        }
        let outcome = ready!(this.scope.poll(cx, work));
        // Now, not when this future is dropped: a layer above may go on to a retry first.
        this.inner.set(None);
        let message = format!("The call timed out after {:?}.", this.limit);
        let result = outcome.into_result(|| ToolError::new(ErrorKind::TimedOut, message));
        Poll::Ready(result.map_err(|error| this.scope.call().complete_error(error)))
    }
}

/// Goes by the call as it is now, since a layer beneath may have put a local tool in its place.
fn is_external(scope: &CancelScope) -> bool {
    scope.call().state().is_some_and(|state| state.latest().runs_elsewhere())
}

opaque_debug!(TimeoutFuture<F>);
