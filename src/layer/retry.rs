use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tower::{Layer, Service};

use crate::service::{Attempt, ResponseFuture, poll_ready, ready_then_call};
use crate::util::unwind;
use crate::{ErrorKind, Patterns, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

type Filter = Arc<dyn Fn(&ToolCall, &ToolError) -> bool + Send + Sync>;

/// Repeats a call that failed, timed out or met overload, if that is safe.
///
/// ```
/// use std::time::Duration;
/// use tower_tool::{Runtime, Tool, ToolCall, ToolError, layer::RetryLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let broken = || MockTool::answering(|_| Err(ToolError::failed("connection reset")));
/// let (search, pay) = (broken(), broken());
/// let runtime = Runtime::builder()
///     .layer(RetryLayer::new(3).backoff(Duration::from_millis(5), Duration::from_secs(1)))
///     .tool(Tool::new("search", search.clone()).read_only())
///     .tool(Tool::new("pay", pay.clone()))
///     .start()
///     .await?;
///
/// runtime.execute(ToolCall::from_json("search", "{}")).await.unwrap_err();
/// runtime.execute(ToolCall::from_json("pay", "{}")).await.unwrap_err();
/// // The payment may have gone through, so it is not tried again.
/// assert_eq!((search.call_count(), pay.call_count()), (3, 1));
/// # Ok(()) }
/// ```
///
/// A repeat is safe if no tool started, or if each tool that started is declared
/// [idempotent](crate::Tool::idempotent) or [read-only](crate::Tool::read_only). What counts is the
/// tool that ran, and not the one that the call named. Fatal and [permanent](ToolError::permanent)
/// errors, and all other kinds of error, are never repeated.
///
/// If an error has a [time to wait](ToolError::retry_after), the layer waits that long, up to its
/// [longest wait](Self::backoff) for each attempt that is left. If even that is too short, it gives
/// the error back at once.
///
/// An approval holds for all attempts. If an attempt would have to ask a person again, the layer
/// gives up.
///
/// The service passes backpressure on, and holds no permit between attempts.
#[derive(Clone)]
pub struct RetryLayer {
    attempts: u32,
    first_wait: Duration,
    longest_wait: Duration,
    idempotent: Vec<Patterns>,
    filters: Vec<Filter>,
}

impl RetryLayer {
    /// Makes at most this many attempts, including the first. The first is always made.
    pub fn new(attempts: u32) -> Self {
        Self {
            attempts,
            first_wait: Duration::from_millis(200),
            longest_wait: Duration::from_secs(10),
            idempotent: Vec::new(),
            filters: Vec::new(),
        }
    }

    /// Sets the wait between attempts, which starts at `first` and doubles up to `longest`.
    ///
    /// The defaults are 200 ms and 10 seconds. Each wait is shortened by a random amount of up to
    /// half, so that calls which failed together do not retry together.
    #[must_use]
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_wait, self.longest_wait) = (first, longest);
        self
    }

    /// Also repeats the tools whose names match, though they do not declare that it is safe.
    #[must_use]
    pub fn assume_idempotent(mut self, tools: impl Into<Patterns>) -> Self {
        self.idempotent.push(tools.into());
        self
    }

    /// Repeats a call only if `filter` returns true for its error.
    ///
    /// If you add several filters, all must return true. A filter cannot make the layer repeat a
    /// call that is not safe to repeat.
    #[must_use]
    pub fn when(
        mut self,
        filter: impl Fn(&ToolCall, &ToolError) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.filters.push(Arc::new(filter));
        self
    }

    /// Returns the next wait, or `None` if no attempt that is left could come late enough. Tower's
    /// `ExponentialBackoff` is not used, because it has no jitter at one second or at its maximum.
    fn wait(&self, failures: u32, error: &ToolError) -> Option<Duration> {
        let needed = error.retry_after().unwrap_or_default();
        if needed > self.longest_wait.saturating_mul(self.attempts - failures) {
            return None;
        }
        let full = self
            .first_wait
            .saturating_mul(2u32.saturating_pow(failures - 1))
            .min(self.longest_wait);
        let backoff = full - (full / 2).mul_f64(fastrand::f64());
        Some(needed.clamp(backoff, self.longest_wait))
    }

    fn assumes(&self, tool: &str) -> bool {
        self.idempotent.iter().any(|tools| tools.matches(tool))
    }

    fn wants(&self, call: &ToolCall, error: &ToolError) -> bool {
        let wanted = |filter: &Filter| unwind::catch(|| filter(call, error)).unwrap_or(false);
        matches!(error.kind(), ErrorKind::Failed | ErrorKind::TimedOut | ErrorKind::Overloaded)
            && !error.is_fatal()
            && !error.is_permanent()
            && self.filters.iter().all(wanted)
    }

    async fn repeat<S: ToolService>(
        &self,
        service: S,
        mut attempt: Attempt,
        mut result: ToolResult,
    ) -> ToolResult {
        let call = attempt.whole_call().clone();
        let (mut toolbox_beneath, mut started) = (false, false);
        let mut last_error = None;
        let mut failures = 0;
        let error = loop {
            let error = match result {
                Ok(output) => return Ok(output),
                Err(error) => call.complete_error(error),
            };
            // Cancel first, so that an attempt which is still queued somewhere cannot start after
            // we have concluded that it never did.
            attempt.cancel();
            toolbox_beneath |= attempt.started_tool();
            started |= error.started();
            failures += 1;
            if attempt.needed_second_question() && error.kind() == ErrorKind::Denied {
                break last_error.unwrap_or(error);
            }
            let has_run = if toolbox_beneath { attempt.started_tool() } else { error.started() };
            let safe = !has_run || attempt.ran_only_idempotent_tools(|tool| self.assumes(tool));
            if failures >= self.attempts || !safe || !self.wants(&call, &error) {
                break error;
            }
            let Some(wait) = self.wait(failures, &error) else { break error };
            last_error = Some(error);
            tokio::select! {
                biased;
                () = call.cancelled() => break ToolError::cancelled(),
                () = tokio::time::sleep(wait) => {}
            }
            attempt = attempt.again();
            result = ready_then_call(service.clone(), attempt.call().clone()).await;
        };
        Err(call.complete_error(error.with_started(started)))
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Retry<S> {
        Retry { inner, settings: Arc::new(self.clone()) }
    }
}

/// The service of [`RetryLayer`].
#[derive(Clone, Debug)]
pub struct Retry<S> {
    inner: S,
    settings: Arc<RetryLayer>,
}

impl<S: ToolService> Service<ToolCall> for Retry<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if call.runs_elsewhere() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let attempt = Attempt::first(call);
        let first = ResponseFuture::forward(&mut self.inner, attempt.call().clone());
        let (inner, settings) = (self.inner.clone(), self.settings.clone());
        ResponseFuture::deferred(async move {
            let result = first.await;
            settings.repeat(inner, attempt, result).await
        })
    }
}

impl fmt::Debug for RetryLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryLayer")
            .field("attempts", &self.attempts)
            .field("first_wait", &self.first_wait)
            .field("longest_wait", &self.longest_wait)
            .finish_non_exhaustive()
    }
}
