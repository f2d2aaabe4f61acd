//! The steps of a run that has begun, each with its event: a tool starts, and the run ends.

use std::time::Duration;

use super::error::describe;
use super::record::{Record, Summary};
use super::scope::{ScopeId, Status};
use super::trail::ToolStatus;
use super::{
    ErrorKind, Host, Keys, ToolCall, ToolError, ToolOutput, ToolResult, output_of, output_of_mut,
};
use crate::event::payload::Payload;
use crate::event::{CallEvent, Data, Ending, Events, Failure, Notes};
use crate::util::depth::Depth;
use crate::util::unwind;
use crate::util::wakers::Wakers;

impl ToolCall {
    #[inline]
    pub(crate) fn host(&self) -> Option<&dyn Host> {
        self.entry().host()
    }

    #[inline]
    pub(crate) fn observed_by(&self) -> Option<&Events> {
        self.entry().events()
    }

    #[inline]
    pub(crate) fn event_depth(&self) -> u8 {
        self.entry().event_depth
    }

    #[inline]
    pub(crate) fn nesting(&self) -> u8 {
        self.entry().nesting
    }

    /// Whether it is in a runtime and has not ended.
    pub(crate) fn is_running(&self) -> bool {
        let is_open = |record: &Record| record.status(ScopeId::WHOLE_CALL) != Status::Over;
        self.host().is_some() && self.record().is_some_and(is_open)
    }

    /// Runs the call's layers and its tool, so that any call which they make counts as nested.
    #[inline]
    pub(crate) fn nested<T>(&self, work: impl FnOnce() -> T) -> T {
        Depth::Calls.within(self.nesting().saturating_add(1), work)
    }

    /// Publishes an event of the call, unless the call has ended.
    pub(crate) fn announce<P: Payload>(&self, payload: impl FnOnce() -> P) {
        if let (Some(record), mut wakers) = (self.record(), Wakers::default()) {
            record.while_open(|| self.announce_locked(&mut wakers, payload));
        }
    }

    pub(super) fn announce_locked<P: Payload>(
        &self,
        wakers: &mut Wakers,
        payload: impl FnOnce() -> P,
    ) {
        if self.observed_by().is_some() {
            self.events().announce_locked(wakers, payload);
        }
    }

    #[inline]
    pub(super) fn announce_call_event(
        &self,
        event: CallEvent,
        wakers: &mut Wakers,
        data: impl FnOnce() -> Data,
    ) {
        if let Some(events) = self.observed_by().filter(|events| events.hears(event)) {
            self.send_call_event(events, event, wakers, data);
        }
    }

    #[inline(never)]
    fn send_call_event(
        &self,
        events: &Events,
        event: CallEvent,
        wakers: &mut Wakers,
        data: impl FnOnce() -> Data,
    ) {
        let (session, depth) = (self.session_id(), self.event_depth());
        events.announce_call_event(event, session, depth, wakers, || (self.event_ids(), data()));
    }

    /// Completes an error that a layer has made, with what this call's record knows.
    ///
    /// It corrects [`ToolError::started`] if a toolbox has the call, and it has the error's `Debug`
    /// redacted by the call's redactor. A timeout also gets the output that the tool has reported.
    pub fn complete_error(&self, error: ToolError) -> ToolError {
        match self.record() {
            Some(record) => {
                self.with_output_if_timed_out(self.hide_secrets(record.complete_error(error)))
            }
            None => error,
        }
    }

    fn hide_secrets(&self, error: ToolError) -> ToolError {
        match self.observed_by() {
            Some(events) => error.with_redactor(|| events.redactor()),
            None => error,
        }
    }

    /// Tells the record that a toolbox has the call, and so knows whether a tool starts.
    pub(crate) fn track(&mut self) {
        self.open_record().track();
    }

    #[inline]
    pub(crate) fn has_tool_started(&self) -> bool {
        self.record_or_blank().has_tool_started()
    }

    /// The call as a layer last changed it.
    pub(crate) fn latest(&self) -> Self {
        match self.record().and_then(|record| record.latest()) {
            Some(latest) => self.clone().with(|extra| extra.revised = Some(latest)),
            None => self.clone(),
        }
    }

    /// Lets a tool start and publishes `tool.started`, unless the run is cancelled or over.
    #[inline]
    pub(crate) fn start_tool(mut self) -> Result<RunningTool, ToolError> {
        self.open_record();
        match self.begin_attempt() {
            Some(scope) => Ok(RunningTool { call: Self { scope, ..self }, has_returned: false }),
            None => Err(self.complete_error(ToolError::cancelled())),
        }
    }

    #[inline]
    fn begin_attempt(&self) -> Option<ScopeId> {
        if self.has_fired_token() {
            return None;
        }
        let mut wakers = Wakers::default();
        self.record_or_blank().begin_attempt(self.scope, self.revised(), |attempt| {
            if self.extra().is_some() {
                self.note_tool_start();
            }
            let data = || Data::Started(self.current().clone(), attempt);
            self.announce_call_event(CallEvent::Started, &mut wakers, data);
        })
    }

    /// Ends the run: completes the result from the record, announces it and attaches the trail. If
    /// the run was aborted, it gives the result of that.
    #[inline]
    pub(crate) fn end(&self, result: ToolResult, wakers: &mut Wakers) -> ToolResult {
        self.finish(result, false, wakers)
    }

    /// Ends the run without waiting for its future, which gets `error` if it is polled again.
    pub(crate) fn abort(&self, error: ToolError) {
        self.cancel_scope();
        let _ = self.finish(Err(error), true, &mut Wakers::default());
    }

    #[inline]
    fn finish(&self, result: ToolResult, abort: bool, wakers: &mut Wakers) -> ToolResult {
        let Some(record) = self.record() else { return result };
        let is_plain =
            record.output.get().is_none() && result.as_ref().is_ok_and(ToolOutput::is_bare);
        // This runs users' code, so it comes before the record is locked.
        let (result, failure) = if is_plain { (result, None) } else { self.prepare_ending(result) };
        let announce =
            |summary: Summary<'_>, wakers: &mut _| self.announce_end(summary, failure, wakers);
        let (result, is_first) = record.end(self, result, abort, wakers, announce);
        if is_first {
            let Keys { runtime, session } = record.entry.keys;
            if let (Some(key), Some(link)) = (session, self.session()) {
                link.calls.leave(key);
            }
            if let (Some(key), Some(host)) = (runtime, record.entry.host()) {
                host.leave(key);
            }
        }
        result
    }

    #[inline(never)]
    fn prepare_ending(&self, result: ToolResult) -> (ToolResult, Option<Box<Failure>>) {
        let mut result = self.end_progress(result).map_err(|error| self.hide_secrets(error));
        output_of_mut(&mut result).remove_trail();
        let failure = result.as_ref().err().map(failure_of);
        (result, failure)
    }

    #[inline(never)]
    fn announce_end(
        &self,
        summary: Summary<'_>,
        failure: Option<Box<Failure>>,
        wakers: &mut Wakers,
    ) {
        let Summary { result, unanswered, began, tracked } = summary;
        for question in unanswered {
            self.announce_locked(wakers, || question.withdrawn());
        }
        let event = if result.is_ok() { CallEvent::Finished } else { CallEvent::Failed };
        self.announce_call_event(event, wakers, || {
            let output = output_of(result);
            let trail = output.trail().expect("an ended run has a trail");
            let assumed = !tracked && result.as_ref().err().is_none_or(ToolError::started);
            Data::Ended(Ending {
                request: self.sent().clone(),
                body: output.shared_body(),
                notes: Notes::of(output.shared_context(), trail.revisions(), failure),
                duration: began.map_or(Duration::ZERO, |began| began.elapsed()),
                attempts: trail.attempts(),
                tool_status: if assumed { ToolStatus::Unknown } else { trail.tool_status() },
            })
        });
    }
}

fn failure_of(error: &ToolError) -> Box<Failure> {
    // For the other kinds, the cause is what the message said before any transform.
    let is_hidden = matches!(error.kind(), ErrorKind::Panicked | ErrorKind::InterceptorFailed);
    let cause =
        error.cause().filter(|_| is_hidden).and_then(|it| unwind::catch(|| describe(it)).ok());
    Box::new(Failure { kind: error.kind(), fatal: error.is_fatal(), cause })
}

/// A tool at work. Dropping this before [`returned`](Self::returned) fires the tool's token.
pub(crate) struct RunningTool {
    pub(crate) call: ToolCall,
    has_returned: bool,
}

impl RunningTool {
    /// Keeps the tool's own result for the trail.
    #[inline]
    pub(crate) fn returned(&mut self, result: ToolResult) -> ToolResult {
        let result = result.map_err(|error| self.call.hide_secrets(error.returned_by_tool()));
        self.has_returned = true;
        self.call.record_or_blank().end_attempt(Some(result.clone()));
        result
    }

    #[cold]
    fn abandon(&self) {
        self.call.cancel_scope();
        self.call.record_or_blank().end_attempt(None);
    }
}

impl Drop for RunningTool {
    #[inline]
    fn drop(&mut self) {
        if !self.has_returned {
            self.abandon();
        }
    }
}
