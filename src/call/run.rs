//! The steps of one run, each with its event: it is entered, attempted and ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};
use tokio::time::Instant;

use super::entry::{Carried, Entry, Origin};
use super::error::describe;
use super::grant::Grant;
use super::record::{Record, Summary};
use super::scope::{ScopeId, Status};
use super::trail::ToolStatus;
use super::{
    ErrorKind, Host, Keys, Source, ToolCall, ToolError, ToolResult, output_of, output_of_mut,
};
use crate::event::id::CallId;
use crate::event::payload::Payload;
use crate::event::{CallEvent, Data, Ending, Events, Failure};
use crate::util::depth::Depth;
use crate::util::unwind;
use crate::util::wakers::Wakers;

impl Origin {
    #[inline]
    fn events(&self) -> Option<&Events> {
        match self {
            Self::Layer => None,
            Self::Observer(events) => Some(events),
            Self::Runtime(host) => Some(&host.events),
        }
    }
}

impl ToolCall {
    /// Runs another call through the whole stack of this call's runtime, as its child.
    ///
    /// The child joins this call's session, gets its principal and its extensions, and is cancelled
    /// with it. Past 16 tools in a row, or without a runtime, it fails. Its grace period ends when
    /// this call's tool is dropped.
    pub fn execute_child(&self, child: ToolCall) -> BoxFuture<'static, ToolResult> {
        let (Some(host), Some(record)) = (self.host(), self.record()) else {
            let error = ToolError::failed("A tool can call another only inside a runtime.");
            return Box::pin(ready(Err(error.with_started(false))));
        };
        let mut child = child.with_cancellation(self.cancellation()).with(|extra| {
            extra.ids.parent_id = Some(self.id());
            extra.follow_up = self.is_running();
            if let Some(parent) = &self.extra {
                extra.ids.join(&parent.ids);
                extra.session.clone_from(&parent.session);
                // This call stops watching them when it ends, which its child may outlive.
                extra.tokens.extend(parent.tokens.iter().cloned());
                extra.extensions.extend(parent.extensions.iter().cloned());
            }
        });
        child.set_principal(self.principal().cloned());
        // The child will not pass the layers outside the runtime, so they must judge it in the toolbox.
        let outside = record.carried().grants.into_iter().filter(|grant| grant.outside);
        let mut carried = child.record().map(|record| record.carried()).unwrap_or_default();
        if child.host().is_some() {
            carried = carried.used_up();
        }
        carried.grants.extend(outside.map(|it| Grant { revision: Grant::NO_REVISION, ..it }));
        let entry = Entry {
            event_depth: record.entry.event_depth,
            nesting: record.entry.nesting.saturating_add(1),
            ..child.layer_entry()
        };
        child.set_record(Record::open(entry, None, Some(Box::new(carried))));
        host.execute(child)
    }

    /// Begins a new run, and publishes `tool.requested`.
    #[inline]
    pub(crate) fn enter(self, origin: Origin, keys: Keys, wakers: &mut Wakers) -> Self {
        let events = origin.events();
        let is_timed = !matches!(origin, Origin::Runtime(_))
            || events
                .is_some_and(|it| it.hears(CallEvent::Finished) || it.hears(CallEvent::Failed));
        let (mut event_depth, mut nesting) =
            (events.map_or(0, Events::depth), Depth::Calls.current());
        let (sent, principal, extra, carried) = match self.source {
            Source::Sent(sent, principal) => (sent, principal, self.extra, None),
            Source::Record(_) => {
                event_depth = event_depth.max(self.event_depth());
                nesting = nesting.max(self.nesting().saturating_add(self.host().is_some().into()));
                let (sent, principal) = (self.sent().clone(), self.principal().cloned());
                let (call, carried) = self.leave_record(&origin);
                (sent, principal, call.extra, Some(carried))
            }
        };
        let id = if sent.executed.swap(true, Relaxed) { CallId::next() } else { sent.call_id };
        let watched_tokens = match (&origin, &extra) {
            (Origin::Runtime(_), Some(extra)) => extra.tokens.len(),
            _ => 0,
        };
        let entry =
            Entry { id, sent, origin, principal, keys, watched_tokens, event_depth, nesting };
        let record = Record::open(entry, is_timed.then(Instant::now), carried);
        let call = Self { source: Source::Record(record), extra, scope: ScopeId::WHOLE_CALL };
        let data = || Data::Requested(call.sent().clone(), call.server().map(Arc::from));
        call.announce_call_event(CallEvent::Requested, wakers, data);
        call
    }

    /// Prepares a call that has a record for a further run, which the first one can still cancel.
    #[cold]
    fn leave_record(mut self, next: &Origin) -> (Self, Box<Carried>) {
        let mut carried = self.record().map(|record| record.carried()).unwrap_or_default();
        // A call that is handed on to another runtime is still the call that was approved.
        if self.host().is_some() && self.runtime_id() == next.events().map(Events::runtime_id) {
            carried = carried.used_up();
        }
        carried.grants.iter_mut().for_each(|grant| grant.outside = true);
        if self.scope != ScopeId::WHOLE_CALL || self.observed_by().is_some() {
            let outer = self.cancellation();
            self.extra_mut().tokens.insert(0, outer);
        }
        (self, Box::new(carried))
    }

    /// The record, opened now if no runtime or observer did so.
    #[inline]
    pub(super) fn open_record(&mut self) -> &Arc<Record> {
        if self.record().is_none() {
            self.open_layer_record();
        }
        self.record().expect("it was just opened")
    }

    #[cold]
    fn open_layer_record(&mut self) {
        self.set_record(Record::open(self.layer_entry(), None, None));
    }

    /// Replaces the principal, as only the host or a parent may. Earlier decisions were about
    /// another principal, so they are made again.
    pub(crate) fn set_principal(&mut self, principal: Option<super::Principal>) {
        if let Some(record) = self.record().filter(|_| self.principal() != principal.as_ref()) {
            let mut carried = record.carried();
            // A layer around a session asks about a call before the session has named its principal.
            let approvals =
                if self.principal().is_none() { carried.approvals.clone() } else { Vec::new() };
            carried = Carried { approvals, ..carried.used_up() };
            let entry = Entry {
                event_depth: record.entry.event_depth,
                nesting: self.nesting().saturating_add(self.host().is_some().into()),
                ..self.layer_entry()
            };
            *self = self.clone().with_cancellation(self.cancellation());
            self.set_record(Record::open(entry, None, Some(Box::new(carried))));
        }
        self.put_principal(principal);
    }

    fn layer_entry(&self) -> Entry {
        Entry {
            id: self.id(),
            sent: self.sent().clone(),
            origin: Origin::Layer,
            principal: None,
            keys: Keys::default(),
            watched_tokens: 0,
            event_depth: 0,
            nesting: 0,
        }
    }

    /// Only for a record that a layer opens.
    fn set_record(&mut self, record: Arc<Record>) {
        let principal = self.principal().cloned();
        (self.source, self.scope) = (Source::Record(record), ScopeId::WHOLE_CALL);
        self.put_principal(principal);
    }

    #[inline]
    pub(crate) fn host(&self) -> Option<&dyn Host> {
        match &self.record()?.entry.origin {
            Origin::Runtime(hosted) => Some(&hosted.host),
            Origin::Layer | Origin::Observer(_) => None,
        }
    }

    #[inline]
    pub(crate) fn observed_by(&self) -> Option<&Events> {
        self.record()?.entry.origin.events()
    }

    #[inline]
    pub(crate) fn event_depth(&self) -> u8 {
        self.record().map_or(0, |record| record.entry.event_depth)
    }

    #[inline]
    pub(crate) fn nesting(&self) -> u8 {
        self.record().map_or(0, |record| record.entry.nesting)
    }

    /// Whether it is in a runtime and has not ended.
    pub(crate) fn is_running(&self) -> bool {
        let is_open = |record: &Arc<Record>| record.status(ScopeId::WHOLE_CALL) != Status::Over;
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
        events.announce_call_event(event, session, depth, wakers, || (self.ids(), data()));
    }

    /// Corrects [`ToolError::started`] from the call's record, where a toolbox keeps one.
    pub fn stamp(&self, error: ToolError) -> ToolError {
        match self.record() {
            Some(record) => self.with_output_if_timed_out(self.hide_secrets(record.stamp(error))),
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
        self.record().is_some_and(|record| record.has_tool_started())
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
        let mut wakers = Wakers::default();
        let record = self.record().filter(|_| !self.has_fired_token());
        let scope = record.and_then(|record| {
            record.begin_attempt(self.scope, self.revised(), |attempt| {
                self.note_tool_start();
                let data = || Data::Started(self.current().clone(), attempt);
                self.announce_call_event(CallEvent::Started, &mut wakers, data);
            })
        });
        self.scope = scope.ok_or_else(|| self.stamp(ToolError::cancelled()))?;
        Ok(RunningTool { call: self, result: None })
    }

    /// Ends the run: stamps the result from the record, announces it and attaches the trail. If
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
        let result = if record.output.get().is_some() { self.end_progress(result) } else { result };
        let mut result = result.map_err(|error| self.hide_secrets(error));
        output_of_mut(&mut result).trail = None;
        // This runs users' code, so it comes before the record is locked.
        let failure = result.as_ref().err().map(failure_of);
        let announce =
            |summary: Summary<'_>, wakers: &mut _| self.announce_end(summary, failure, wakers);
        let result = match record.end(result, abort, wakers, announce) {
            Ok(result) => result,
            Err(earlier) => return earlier,
        };
        let Keys { runtime, session } = record.entry.keys;
        if let (Some(link), Some(key)) = (self.session(), session) {
            link.calls.leave(key);
        }
        if let (Some(host), Some(key)) = (self.host(), runtime) {
            host.leave(key);
        }
        result
    }

    #[inline]
    fn announce_end(
        &self,
        summary: Summary<'_>,
        failure: Option<Box<Failure>>,
        wakers: &mut Wakers,
    ) {
        let Summary { result, trail, unanswered, began, tracked } = summary;
        for question in unanswered {
            self.announce_locked(wakers, || question.withdrawn());
        }
        let event = if result.is_ok() { CallEvent::Finished } else { CallEvent::Failed };
        self.announce_call_event(event, wakers, || {
            let assumed = !tracked && result.as_ref().err().is_none_or(ToolError::started);
            Data::Ended(Ending {
                request: self.sent().clone(),
                body: output_of(result).body.clone(),
                context: output_of(result).context.clone(),
                failure,
                duration: began.map_or(Duration::ZERO, |began| began.elapsed()),
                attempts: trail.attempts,
                tool_status: if assumed { ToolStatus::Unknown } else { trail.tool_status() },
                revisions: trail.revisions.clone(),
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
    result: Option<ToolResult>,
}

impl RunningTool {
    /// Keeps the tool's own result for the trail.
    #[inline]
    pub(crate) fn returned(mut self, result: ToolResult) -> ToolResult {
        let result = result.map_err(|error| self.call.hide_secrets(error.returned_by_tool()));
        self.result.insert(result).clone()
    }
}

impl Drop for RunningTool {
    #[inline]
    fn drop(&mut self) {
        if self.result.is_none() {
            self.call.cancel_scope();
        }
        if let Some(record) = self.call.record() {
            record.end_attempt(self.result.take());
        }
    }
}
