mod hash;
mod history;

use std::sync::Arc;
use std::task::{Context, Poll};

use tower::{Layer, Service};

use self::history::{Attempt, History, Outcome};
use crate::call::{Owner, SessionState};
use crate::service::{ResponseFuture, StateStore, output_of_mut, poll_ready, ready_then_call};
use crate::{ErrorKind, Patterns, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// The name of the histories in a store.
pub(crate) const REPEAT_STATE: &str = "tower_tool.repeat";

const ADVICE: &str = "Use the result that you have, try another way, or ask the user.";

/// Warns a model that keeps making the same call to no effect, and then refuses the call.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ErrorKind, ToolCall, layer::RepeatLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let service = RepeatLayer::new().warn_at(2).refuse_at(3).layer(MockTool::new());
///
/// let send = || service.clone().oneshot(ToolCall::from_json("run_tests", "{}"));
/// assert_eq!(send().await?.to_text(), "ok");
/// assert!(send().await?.to_text().contains("you have made this same call 2 times"));
/// assert_eq!(send().await.unwrap_err().kind(), ErrorKind::Denied);
/// # Ok(()) }
/// ```
///
/// Two calls are the same if the model sent the same tool and input within one session and turn.
/// Each [run](ToolCall::with_run_id), such as a subagent's, has a history of its own.
/// The order of the input's keys does not matter. Retries, nested calls and calls that end as
/// [`Pending`](ErrorKind::Pending) are not counted.
///
/// Any sign of progress resets all the counts. One sign is a call that is not among the last eight
/// different calls, so running the tests after each new edit never adds up. The other is a result
/// that differs from the last result of the same call, so polling a job that moves on never adds up
/// either. Any difference in the result counts as progress, even a time stamp.
///
/// The service passes backpressure on, and gives its permit back when it refuses or waits for a
/// store.
#[derive(Clone, Debug)]
pub struct RepeatLayer {
    warn_at: u32,
    refuse_at: u32,
    exempt: Vec<Patterns>,
    histories: SessionState<History>,
}

impl RepeatLayer {
    /// Creates a layer that warns from the third identical call, and refuses from the fifth.
    pub fn new() -> Self {
        Self {
            warn_at: 3,
            refuse_at: 5,
            exempt: Vec::new(),
            // Losing a history only delays the end of a loop.
            histories: SessionState::owned_by(Owner::Session, REPEAT_STATE).expendable(),
        }
    }

    /// Adds a warning to the result once the same call has been made this many times. A value below
    /// 2 is taken as 2.
    #[must_use]
    pub fn warn_at(mut self, time: u32) -> Self {
        self.warn_at = time.max(2);
        self
    }

    /// Refuses a call as [`Denied`](ErrorKind::Denied) once it has been made this many times. A
    /// value below 2 is taken as 2.
    #[must_use]
    pub fn refuse_at(mut self, time: u32) -> Self {
        self.refuse_at = time.max(2);
        self
    }

    /// Ignores the tools whose names match, such as those that give the same answer until a job is
    /// done.
    #[must_use]
    pub fn except(mut self, tools: impl Into<Patterns>) -> Self {
        self.exempt.push(tools.into());
        self
    }

    /// Keeps the histories in `store`, so that several processes can serve one session. By
    /// default they are where the [`SessionState`] of the call is.
    ///
    /// If the store fails before a call, the call ends as
    /// [`InterceptorFailed`](ErrorKind::InterceptorFailed) with the store's error as its cause. If it fails
    /// after one, the result goes on as it is.
    #[must_use]
    pub fn with_store(mut self, store: impl StateStore) -> Self {
        self.histories = self.histories.in_store(store);
        self
    }

    /// Keeps the histories under `name`, apart from those of another layer that sees the same calls.
    #[cfg(feature = "config")]
    pub(crate) fn named(self, name: &str) -> Self {
        Self { histories: SessionState::owned_by(Owner::Session, name).expendable(), ..self }
    }

    fn ignores(&self, call: &ToolCall) -> bool {
        let is_as_strict = |limit| limit <= self.refuse_at;
        call.parent_id().is_some()
            || call.earlier_ticket_has(|ticket| ticket.repeat_limit.is_some_and(is_as_strict))
            || self.exempt.iter().any(|tools| tools.matches(call.original_name()))
    }

    fn refusal(&self, call: &ToolCall, times: u32) -> Option<ToolError> {
        (times >= self.refuse_at).then(|| {
            let message = format!(
                "The call was refused: you have made this same call {times} times. {ADVICE}"
            );
            call.complete_error(ToolError::new(ErrorKind::Denied, message))
        })
    }

    fn warning(&self, times: u32) -> Option<String> {
        (times >= self.warn_at).then(|| {
            format!(
                "Warning: you have made this same call {times} times, and it will be refused if \
                 you go on. {ADVICE}"
            )
        })
    }

    async fn count_in_store(&self, call: &ToolCall, attempt: Attempt) -> Result<u32, ToolError> {
        let not_started = |error: ToolError| call.complete_error(error.with_started(false));
        let counted = tokio::select! {
            biased;
            () = call.cancelled() => return Err(not_started(ToolError::cancelled())),
            counted = self.histories.update(call, |history| history.begin(attempt)) => counted,
        };
        let times = counted.map_err(not_started)?;
        self.refusal(call, times).map_or(Ok(times), Err)
    }

    /// Notes the result of the call that was counted as `times`, and adds a warning if one is due.
    async fn finish(
        &self,
        call: &ToolCall,
        attempt: Attempt,
        times: u32,
        mut result: ToolResult,
    ) -> ToolResult {
        let outcome = Outcome::new(&result);
        let counted = self.histories.update(call, |history| history.end(attempt, outcome)).await;
        let now = counted.unwrap_or_else(|error| {
            let cause = error.cause().map(tracing::field::display);
            tracing::warn!(cause, "could not record a result for the repeat guard");
            0
        });
        // The later calls of a batch have been counted by now, and are not this one's fault.
        if let Some(warning) = self.warning(times.min(now)) {
            call.explain_result("warned about a repeated call");
            output_of_mut(&mut result).context_mut().push(warning);
        }
        result
    }
}

impl Default for RepeatLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for RepeatLayer {
    type Service = Repeat<S>;

    fn layer(&self, inner: S) -> Repeat<S> {
        Repeat { inner, guard: Arc::new(self.clone()) }
    }
}

/// The service of [`RepeatLayer`].
#[derive(Clone, Debug)]
pub struct Repeat<S> {
    inner: S,
    guard: Arc<RepeatLayer>,
}

impl<S: ToolService> Service<ToolCall> for Repeat<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if self.guard.ignores(&call) {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let (guard, attempt) = (self.guard.clone(), Attempt::new(&call));
        if call.has_run() {
            // It was counted when it was admitted.
            let inner = ResponseFuture::forward(&mut self.inner, call.clone());
            return ResponseFuture::deferred(async move {
                guard.finish(&call, attempt, u32::MAX, inner.await).await
            });
        }
        if let Some(step) = call.external_step() {
            step.with_ticket(|ticket| ticket.repeat_limit = Some(guard.refuse_at));
        }
        if guard.histories.is_stored(&call) {
            // Replacing the readied service gives its permit back for the wait.
            self.inner = self.inner.clone();
            let inner = self.inner.clone();
            return ResponseFuture::deferred(async move {
                let times = guard.count_in_store(&call, attempt).await?;
                let result = ready_then_call(inner, call.clone()).await;
                guard.finish(&call, attempt, times, result).await
            });
        }
        let times = guard.histories.memory().update(&call, |history| history.begin(attempt));
        if let Some(refusal) = guard.refusal(&call, times) {
            return ResponseFuture::refuse(&mut self.inner, refusal);
        }
        let inner = ResponseFuture::forward(&mut self.inner, call.clone());
        ResponseFuture::deferred(async move {
            let result = inner.await.map_err(|error| call.complete_error(error));
            guard.finish(&call, attempt, times, result).await
        })
    }
}
