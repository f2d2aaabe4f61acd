use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::{Instant, Sleep, sleep_until};
use tower::{Layer, Service};

use crate::call::Grace;
use crate::service::ResponseFuture;
use crate::{
    ErrorKind, IntoToolError, Patterns, ToolCall, ToolError, ToolOutput, ToolResult, ToolService,
};

/// Ends a call that takes too long, as [`TimedOut`](ErrorKind::TimedOut).
///
/// The tool's token fires; the caller's does not. The time includes the wait for the readiness of
/// what lies beneath, so the service is always ready. A tool that blocks its thread cannot be
/// interrupted.
///
/// ```
/// use std::time::Duration;
/// use tower_tool::layer::TimeoutLayer;
///
/// let layer = TimeoutLayer::new(Duration::from_secs(30))
///     .tool("build*", Duration::from_secs(600))
///     .grace(Duration::from_secs(2));
/// ```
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

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        let began = Instant::now();
        let limit = self.limits.limit(call.name());
        call.open_scope(self.limits.grace);
        let inner = ResponseFuture::when_ready(&mut self.inner, call.clone());
        TimeoutFuture { inner: Some(inner), call, limit, clock: Clock::Unset { began } }
    }
}

pin_project! {
    /// The future of [`Timeout`].
    pub struct TimeoutFuture<F> {
        #[pin]
        inner: Option<ResponseFuture<F>>,
        call: ToolCall,
        limit: Duration,
        #[pin]
        clock: Clock,
    }
}

pin_project! {
    #[project = ClockProjection]
    enum Clock {
        // A call that never waits needs no timer.
        Unset { began: Instant },
        Running { #[pin] timer: Sleep },
        Expired { grace: Grace },
    }
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for TimeoutFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let mut this = self.project();
        let call = &*this.call;
        let mut work = |cx: &mut Context<'_>| {
            this.inner.as_mut().as_pin_mut().expect("polled after completion").poll(cx)
        };
        let mut polled = false;
        let last_word = loop {
            match this.clock.as_mut().project() {
                ClockProjection::Unset { began } => {
                    let poll = work(cx);
                    let (Poll::Pending, Some(deadline)) = (&poll, began.checked_add(*this.limit))
                    else {
                        return poll;
                    };
                    polled = true;
                    this.clock.set(Clock::Running { timer: sleep_until(deadline) });
                }
                ClockProjection::Running { timer } => {
                    // Outside tokio's budget, which a busy tool could use up in every poll.
                    let expired =
                        std::pin::pin!(tokio::task::unconstrained(timer)).poll(cx).is_ready();
                    // Past the deadline a finished tool keeps its result, but no tool may start.
                    if !polled
                        && (!expired || call.may_be_running())
                        && let Poll::Ready(result) = work(cx)
                    {
                        return Poll::Ready(result);
                    }
                    if !expired {
                        return Poll::Pending;
                    }
                    this.clock.set(Clock::Expired { grace: Grace::begin(call) });
                }
                ClockProjection::Expired { grace } => {
                    break std::task::ready!(grace.poll(call, cx, &mut work));
                }
            }
        };
        // Now, not when this future is dropped: a layer above may go on to a retry first.
        this.inner.set(None);
        let started = !matches!(last_word, Some(Err(error)) if !error.started());
        let error = ToolError::new(
            ErrorKind::TimedOut,
            format!("The call timed out after {:?}.", this.limit),
        );
        Poll::Ready(Err(call.stamp(error.with_started(started))))
    }
}

opaque_debug!(TimeoutFuture<F>);
