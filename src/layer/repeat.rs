use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::task::{Context, Poll};

use tower::{Layer, Service};

use crate::id::CallId;
use crate::service::{PerSession, ResponseFuture, output_of_mut, poll_ready};
use crate::{ErrorKind, Patterns, ToolCall, ToolError, ToolOutput, ToolService};

/// How many different calls a loop may go through and still be noticed.
const LONGEST_LOOP: usize = 8;

/// Warns a model that makes the same call again and again, and then refuses the call.
///
/// Two calls are the same if the model sent the same tool and input, in any order of keys, in one
/// session and turn. A call that is not among the last eight different ones starts all counts
/// afresh. So running the tests after each new edit never counts, and going round in a circle does.
/// Retries and nested calls do not count.
///
/// The service passes backpressure on, and gives its permit back when it refuses.
///
/// ```
/// use tower_tool::layer::RepeatLayer;
///
/// let layer = RepeatLayer::new().warn_at(2).refuse_at(4).except("poll_*");
/// ```
#[derive(Clone, Debug)]
pub struct RepeatLayer {
    warn_at: u32,
    refuse_at: u32,
    exempt: Vec<Patterns>,
    hasher: RandomState,
    recent: PerSession<VecDeque<Made>>,
}

struct Made {
    /// Not the input itself, which can be large.
    fingerprint: u64,
    times: u32,
    last: CallId,
}

impl RepeatLayer {
    /// Warns from the third time on, and refuses the fifth.
    pub fn new() -> Self {
        Self {
            warn_at: 3,
            refuse_at: 5,
            exempt: Vec::new(),
            hasher: RandomState::new(),
            recent: PerSession::default(),
        }
    }

    /// From this time on, the result carries a warning. The first time never does.
    #[must_use]
    pub fn warn_at(mut self, time: u32) -> Self {
        self.warn_at = time.max(2);
        self
    }

    /// From this time on, the call is refused as [`Denied`](ErrorKind::Denied). The first time
    /// never is.
    #[must_use]
    pub fn refuse_at(mut self, time: u32) -> Self {
        self.refuse_at = time.max(2);
        self
    }

    /// Ignores the tools whose names match, such as those that are meant to be polled.
    #[must_use]
    pub fn except(mut self, tools: impl Into<Patterns>) -> Self {
        self.exempt.push(tools.into());
        self
    }

    /// How many times the model has now made this call.
    fn count(&self, call: &ToolCall) -> u32 {
        if call.parent_id().is_some()
            || self.exempt.iter().any(|tools| tools.matches(call.original_name()))
        {
            return 0;
        }
        let fingerprint = self.hasher.hash_one((
            call.original_name(),
            call.original_input(),
            call.run_id(),
            call.turn_id(),
        ));
        self.recent.with(call, |recent| {
            if let Some(made) = recent.iter_mut().find(|made| made.fingerprint == fingerprint) {
                // Only where calls are observed does each run have an id of its own.
                let same_run =
                    call.is_retry() || (made.last == call.id() && call.runtime_id().is_some());
                made.times = made.times.saturating_add((!same_run).into());
                made.last = call.id();
                return made.times;
            }
            recent.truncate(LONGEST_LOOP - 1);
            recent.iter_mut().for_each(|made| made.times = 0);
            recent.push_front(Made { fingerprint, times: 1, last: call.id() });
            1
        })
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
        const ADVICE: &str = "Use the result that you have, try another way, or ask the user.";
        let times = self.guard.count(&call);
        if times >= self.guard.refuse_at {
            let message = format!(
                "The call was refused: you have made this same call {times} times. {ADVICE}"
            );
            return ResponseFuture::refuse(
                &mut self.inner,
                call.stamp(ToolError::new(ErrorKind::Denied, message)),
            );
        }
        if times < self.guard.warn_at {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let inner = ResponseFuture::forward(&mut self.inner, call.clone());
        ResponseFuture::deferred(async move {
            let mut result = inner.await;
            call.explain_result("warned about a repeated call");
            let warning = format!(
                "Warning: you have made this same call {times} times, and it will be refused if \
                 you go on. {ADVICE}"
            );
            output_of_mut(&mut result).context_mut().push(warning);
            result
        })
    }
}
