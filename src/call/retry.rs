//! What one attempt of a retrying layer led to further in.
//!
//! Its log travels as an extension and not in the call's state, so that it also sees into a runtime
//! beneath the layer and into nested calls, which have states of their own.

use std::iter;
use std::sync::Arc;

use parking_lot::Mutex;

use super::invocation::Invocation;
use super::{CallState, CancelScope, ToolCall, ToolSpec};

/// One try at a call, for a layer that may make another and must know whether that is safe.
///
/// Hand a clone of its [`call`](Self::call) to the inner service. Nobody is asked for approval
/// twice: once an attempt has put a question to a person, a later one that needs another is denied.
pub(crate) struct Attempt {
    scope: CancelScope,
    /// The call outside all attempts.
    whole: ToolCall,
    log: SharedLog,
    redirects_before: usize,
}

#[derive(Clone)]
struct SharedLog(Arc<Log>);

struct Log {
    /// Tells the call from its nested ones, whose effects its own tool answers for.
    sent: Arc<Invocation>,
    /// The log of a retrying layer further out.
    outer: Option<SharedLog>,
    is_repeat: bool,
    asked_earlier: bool,
    seen: Mutex<Observations>,
}

#[derive(Default)]
struct Observations {
    started: bool,
    non_idempotent_tools: Vec<String>,
    asked: bool,
}

impl Attempt {
    /// The first attempt at `call`.
    pub(crate) fn first(mut call: ToolCall) -> Self {
        call.open_state();
        Self::new(call, None)
    }

    /// The attempt that follows this one.
    #[must_use]
    pub(crate) fn again(&self) -> Self {
        Self::new(self.whole.clone(), Some(&self.log.0))
    }

    fn new(whole: ToolCall, earlier: Option<&Log>) -> Self {
        let log = SharedLog(Arc::new(Log {
            sent: whole.request.sent.clone(),
            outer: whole.extension().cloned(),
            is_repeat: earlier.is_some(),
            asked_earlier: earlier.is_some_and(|log| log.asked_earlier || log.seen.lock().asked),
            seen: Mutex::default(),
        }));
        let scope = CancelScope::new(whole.clone().with_extension(log.clone()));
        Self { scope, redirects_before: redirects(&whole), whole, log }
    }

    /// The call, inside this attempt.
    pub(crate) fn call(&self) -> &ToolCall {
        self.scope.call()
    }

    /// The call outside all attempts, which [`cancel`](Self::cancel) leaves alone.
    pub(crate) fn whole_call(&self) -> &ToolCall {
        &self.whole
    }

    /// Cancels what is left of this attempt. Do so before you ask what it did, or a tool that is
    /// still queued somewhere could start after the answer.
    pub(crate) fn cancel(&self) {
        self.scope.cancel();
    }

    /// Whether a [`Toolbox`](crate::Toolbox) started a tool for it.
    pub(crate) fn started_tool(&self) -> bool {
        self.log.0.seen.lock().started
    }

    /// Whether each tool that ran for it is declared idempotent, or is `assumed` to be.
    pub(crate) fn ran_only_idempotent_tools(&self, assumed: impl Fn(&str) -> bool) -> bool {
        let seen = self.log.0.seen.lock();
        if seen.started {
            return seen.non_idempotent_tools.iter().all(|tool| assumed(tool));
        }
        drop(seen);
        // No toolbox tells which tool ran, so the name counts only if no layer changed it.
        let call = &self.whole;
        (call.spec().is_some_and(ToolSpec::is_idempotent) || assumed(call.name()))
            && redirects(call) == self.redirects_before
    }

    /// Whether it was refused because a person would have been asked a second time.
    pub(crate) fn needed_second_question(&self) -> bool {
        self.log.0.seen.lock().asked && logs(self.call()).any(|log| log.asked_earlier)
    }

    /// Notes a question to a person about `call`. Says no if an earlier attempt put one already.
    pub(crate) fn may_ask_person(call: &ToolCall) -> bool {
        logs(call).for_each(|log| log.seen.lock().asked = true);
        !logs(call).any(|log| log.asked_earlier)
    }
}

/// The logs of the attempts that `call` is part of, innermost first.
fn logs(call: &ToolCall) -> impl Iterator<Item = &Log> {
    iter::successors(call.extension::<SharedLog>(), |log| log.0.outer.as_ref()).map(|log| &*log.0)
}

fn redirects(call: &ToolCall) -> usize {
    call.state().map_or(0, CallState::redirects)
}

pub(super) fn is_repeat(call: &ToolCall) -> bool {
    logs(call).any(|log| log.is_repeat)
}

pub(super) fn note_tool_start(call: &ToolCall) {
    for log in logs(call).filter(|log| Arc::ptr_eq(&log.sent, &call.request.sent)) {
        let mut seen = log.seen.lock();
        seen.started = true;
        if !call.spec().is_some_and(ToolSpec::is_idempotent) {
            seen.non_idempotent_tools.push(call.name().to_owned());
        }
    }
}
