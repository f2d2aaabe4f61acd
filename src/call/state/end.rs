//! The one ending of a call, and the errors that lead to it.

use std::mem;
use std::time::Duration;

use super::{CallState, Inner, ScopeId, Stage};
use crate::call::trail::{ToolStatus, Trail, with_trail};
use crate::call::{ErrorKind, InFlightKeys, ToolError, ToolResult, output_of, output_of_mut};
use crate::event::payload::{Payload, ToolFailed, ToolFinished};
use crate::event::{Data, Ending, Failure, Notes};
use crate::util::text::describe;
use crate::util::unwind;
use crate::util::wakers::Wakers;

impl CallState<'_> {
    /// Corrects [`ToolError::started`] if a toolbox has the call, and has the error's `Debug` redacted
    /// by the call's redactor. A timeout also gets the output that the tool has reported, so that the
    /// layers above see it.
    pub(in crate::call) fn complete_error(self, error: ToolError) -> ToolError {
        let error = self.correct_started(&self.lock(), error);
        let mut error = self.hide_secrets(error);
        if error.kind() == ErrorKind::TimedOut {
            self.attach_output_so_far(&mut error);
        }
        error
    }

    fn correct_started(self, inner: &Inner, error: ToolError) -> ToolError {
        if !self.counts_attempts(inner) {
            return error;
        }
        let has_stopped = inner.attempts > 0 && inner.running == 0;
        let has_failed = matches!(inner.tool_result, Some(Err(_)));
        error.with_started(inner.attempts > 0).hiding_outcome(has_stopped && !has_failed)
    }

    pub(super) fn hide_secrets(self, error: ToolError) -> ToolError {
        match self.channel() {
            Some(events) => error.with_redactor(|| events.redactor()),
            None => error,
        }
    }

    /// Ends the call: completes the result, attaches the trail and publishes the terminal event. If
    /// the call was aborted, it gives the result of that.
    #[inline]
    pub(crate) fn end(self, result: ToolResult, wakers: &mut Wakers) -> ToolResult {
        self.finish(result, wakers, |_| Stage::Ended)
    }

    /// Ends the call without waiting for its future, which gets `error` if it is polled again.
    pub(crate) fn abort(self, error: ToolError) {
        self.cancel();
        let _ = self
            .finish(Err(error), &mut Wakers::default(), |result| Stage::Aborted(result.clone()));
    }

    #[inline]
    fn finish(
        self,
        result: ToolResult,
        wakers: &mut Wakers,
        last_stage: impl FnOnce(&ToolResult) -> Stage,
    ) -> ToolResult {
        // These two run users' code, so they come before the lock.
        let result = self.prepare_result(result);
        let failure = result.as_ref().err().map(failure_of);

        let mut guard = self.disturb();
        let inner = &mut *guard;
        match &inner.stage {
            Stage::Open => {}
            Stage::Ended => return result,
            Stage::Aborted(earlier) => return earlier.clone(),
        }
        let result = result.map_err(|error| self.correct_started(inner, error));
        let mut trail = Trail {
            call_id: self.call.id(),
            sent: self.call.request.sent.clone(),
            ran: None,
            attempts: inner.attempts,
            tool_result: inner.tool_result.take(),
            revisions: Vec::new(),
        };
        if let Some(history) = &mut inner.history {
            (trail.ran, trail.revisions) = (history.ran.take(), mem::take(&mut history.revisions));
            for question in history.open_questions.drain(..) {
                self.announce_locked(wakers, || question.withdrawn());
            }
        }
        trail.note_unexplained_change(&result);
        let result = with_trail(result, trail);
        inner.stage = last_stage(&result);
        self.announce_end(inner, &result, failure, wakers);
        if inner.scopes.is_watched() {
            inner.scopes.wake_watchers(wakers);
        }
        let is_tool_running = inner.running > 0;
        drop(guard);

        if is_tool_running {
            self.cancel_scope(ScopeId::WHOLE_CALL);
        }
        self.leave_lists();
        result
    }

    /// Publishes the output that was held back, and takes off the trail of any nested call.
    #[inline]
    fn prepare_result(self, result: ToolResult) -> ToolResult {
        if let Some(output) = self.shared.output.get() {
            output.lock().flush(self.call);
        }
        let mut result = result.map_err(|mut error| {
            if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Cancelled) {
                self.attach_output_so_far(&mut error);
            }
            self.hide_secrets(error)
        });
        output_of_mut(&mut result).remove_trail();
        result
    }

    #[inline]
    fn announce_end(
        self,
        inner: &Inner,
        result: &ToolResult,
        failure: Option<Box<Failure>>,
        wakers: &mut Wakers,
    ) {
        let name = if result.is_ok() { ToolFinished::NAME } else { ToolFailed::NAME };
        self.announce_step(name, wakers, || {
            let output = output_of(result);
            let trail = output.trail().expect("`finish` has attached the trail");
            let is_start_assumed = !self.counts_attempts(inner)
                && result.as_ref().err().is_none_or(ToolError::started);
            Data::Ended(Ending {
                request: self.call.request.sent.clone(),
                body: output.shared_body(),
                notes: Notes::of(output.shared_context(), trail.revisions(), failure),
                duration: match self.external_step().filter(|step| step.result().is_some()) {
                    Some(step) => step.age(),
                    None => inner.began.map_or(Duration::ZERO, |began| began.elapsed()),
                },
                attempts: trail.attempts(),
                tool_status: if is_start_assumed {
                    ToolStatus::Unknown
                } else {
                    trail.tool_status()
                },
            })
        });
    }

    /// Takes the call off its session's and its runtime's lists of calls in flight.
    #[inline]
    pub(super) fn leave_lists(self) {
        let InFlightKeys { runtime, session } = self.shared.entry.keys;
        if let (Some(key), Some(session)) = (session, self.call.request.session()) {
            session.calls.leave(key);
        }
        if let (Some(key), Some(runtime)) = (runtime, self.runtime()) {
            runtime.leave(key);
        }
    }
}

fn failure_of(error: &ToolError) -> Box<Failure> {
    // For the other kinds, the cause is what the message said before any transform.
    let is_hidden = matches!(error.kind(), ErrorKind::Panicked | ErrorKind::InterceptorFailed);
    let cause = error.cause().filter(|_| is_hidden);
    let cause = cause.and_then(|cause| unwind::catch(|| describe(cause)).ok());
    Box::new(Failure {
        kind: error.kind(),
        fatal: error.is_fatal(),
        retry_after: error.retry_after(),
        cause,
    })
}
