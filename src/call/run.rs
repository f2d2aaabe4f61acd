//! The life of one run: opened, attempted, ended. Each step is written down and announced here.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{BoxFuture, ready};

use super::ToolCall;
use super::record::{Owner, Parts, State};
use crate::call::error::{ErrorKind, ToolError, ToolResult, output_of, output_of_mut};
use crate::call::trail::{Changed, Revision, ToolStatus, Trail};
use crate::event::{Ending, Frequent, Unread};
use crate::id::CallId;

impl ToolCall {
    /// Runs another call through the whole stack of this call's runtime, as its child.
    ///
    /// The child joins this call's session, gets its extensions, and is cancelled with it. Past
    /// 16 tools in a row, or without a runtime, it fails. Its grace period ends
    /// when this call's tool is dropped.
    pub fn execute_child(&self, child: ToolCall) -> BoxFuture<'static, ToolResult> {
        let (Some(host), Some(record)) = (self.host(), &self.record) else {
            let error = ToolError::failed("A tool can call another only inside a runtime.");
            return Box::pin(ready(Err(error.with_started(false))));
        };
        let (grants, follow_up): (Vec<_>, _) = {
            let state = record.state.lock();
            (state.grants.iter().filter_map(|grant| grant.for_child()).collect(), !state.ended)
        };
        let mut child = child.with_cancellation(self.cancellation()).with(|extra| {
            extra.ids.parent_id = Some(self.id);
            extra.follow_up = follow_up;
            if let Some(parent) = &self.extra {
                extra.ids.join(&parent.ids);
                extra.session.clone_from(&parent.session);
                // This call stops watching them when it ends, which its child may outlive.
                extra.tokens.extend(parent.tokens.iter().cloned());
                extra.extensions.extend(parent.extensions.iter().cloned());
            }
        });
        let mut state = child.carried_state();
        state.grants.extend(grants);
        child.new_record(
            Owner::Nobody,
            record.event_depth,
            record.nesting.saturating_add(1),
            state,
        );
        host.execute(self.parts(), child)
    }

    /// What layers further out have written about this call, which must go on binding it.
    fn carried_state(&self) -> State {
        let Some(record) = &self.record else { return State::default() };
        let outer = record.state.lock();
        State {
            revisions: outer.revisions.clone(),
            grants: outer.grants.iter().map(|grant| grant.carried_in()).collect(),
            approvals: outer.approvals.clone(),
            ..State::default()
        }
    }

    /// Opens the record of a new run, at least `nesting` tools deep, and announces it.
    pub(crate) fn open(
        mut self,
        owner: Owner,
        parts: Option<Parts>,
        event_depth: u8,
        nesting: u8,
    ) -> Self {
        if self.sent().executed.swap(true, Ordering::Relaxed) {
            self.id = CallId::next();
        }
        let mut state = self.carried_state();
        state.tracked = parts.is_some();
        state.parts = parts;
        let nesting = nesting.max(self.nesting().saturating_add(self.host().is_some().into()));
        let event_depth = event_depth.max(self.event_depth());
        if self.is_in_scope() {
            let outer = self.cancellation();
            self = self.with(|extra| extra.tokens.insert(0, outer));
        }
        self.new_record(owner, event_depth, nesting, state);
        self.announce(Frequent::Requested, || Unread::Requested(self.sent().clone()));
        self
    }

    pub(crate) fn announce(&self, event: Frequent, payload: impl FnOnce() -> Unread) {
        if let Some(events) = self.observed_by() {
            events.announce_frequent(event, self.event_depth(), || (self.ids(), payload()));
        }
    }

    /// Announces from a layer, unless the run is over: nothing follows its terminal event.
    pub(crate) fn announce_while_open(&self, event: Frequent, payload: impl FnOnce() -> Unread) {
        if self.observed_by().is_some_and(|events| events.hears(event)) {
            self.while_open(|| self.announce(event, payload));
        }
    }

    /// Runs `act` unless the run is over, and keeps it from ending meanwhile.
    pub(crate) fn while_open(&self, act: impl FnOnce()) {
        let state = self.record.as_ref().map(|record| record.state.lock());
        if state.as_ref().is_none_or(|state| !state.ended) {
            act();
        }
    }

    /// Tells the record that a toolbox has the call, and so knows whether a tool starts.
    pub(crate) fn track(&mut self) {
        self.record().state.lock().tracked = true;
    }

    /// Starts an attempt in a scope of its own, unless the run is cancelled or over.
    pub(crate) fn begin_attempt(mut self) -> Result<Attempt, ToolError> {
        let cancelled = self.is_cancelled_from_outside();
        self.share_record();
        let mut state = self.record.as_ref().expect("just shared").state.lock();
        if cancelled || state.ended || state.scopes.is_cancelled(self.scope) {
            return Err(state.stamp(ToolError::cancelled()));
        }
        state.attempts += 1;
        state.running += 1;
        self.tally_start();
        state.ran.clone_from(&self.revised);
        let earlier = state.tool_result.take();
        let scope = state.scopes.open(self.scope);
        // Under the lock, so that it cannot come after the terminal event.
        self.announce(Frequent::Started, || {
            Unread::Started(self.current().clone(), state.attempts)
        });
        drop(state);
        drop(earlier);
        self.scope = scope;
        Ok(Attempt { call: self, result: None })
    }

    /// Ends the run: stamps the result from the record, announces it and attaches the trail.
    pub(crate) fn end(
        &self,
        result: ToolResult,
        duration: impl FnOnce() -> Duration,
    ) -> ToolResult {
        let Some(record) = &self.record else { return result };
        let mut state = record.state.lock();
        state.ended = true;
        // Kept until the last event is out: the channel closes when a dropped runtime's parts go.
        let _parts = state.parts.take();
        let mut result = result.map_err(|error| state.stamp(error));
        let (tracked, left_running) = (state.tracked, state.running > 0);
        let mut trail = Trail {
            call_id: self.id,
            sent: self.sent().clone(),
            ran: state.ran.take(),
            attempts: state.attempts,
            tool_result: state.tool_result.take(),
            revisions: mem::take(&mut state.revisions),
        };
        let place = state.place.take();
        let alarm = state.scopes.end(left_running);
        drop(state);
        // Each waiter holds a clone. With none left, a wake would only poll this task once more.
        if Arc::strong_count(record) > 1 + usize::from(place.is_some()) {
            alarm.ring();
        }
        note_unexplained_change(&mut trail, &result);
        output_of_mut(&mut result).trail = None;

        let event = if result.is_ok() { Frequent::Finished } else { Frequent::Failed };
        self.announce(event, || {
            let assumed = !tracked && result.as_ref().err().is_none_or(ToolError::started);
            Unread::Ended(Ending {
                sent: self.sent().clone(),
                result: result.clone(),
                duration: duration(),
                attempts: trail.attempts,
                tool_status: if assumed { ToolStatus::Unknown } else { trail.tool_status() },
                revisions: trail.revisions.clone(),
            })
        });
        if let Some(host) = self.host() {
            if let Some(session) = self.session() {
                session.call_ended();
            }
            host.call_ended(place);
        }
        output_of_mut(&mut result).trail = Some(Arc::new(trail));
        result
    }
}

fn note_unexplained_change(trail: &mut Trail, result: &ToolResult) {
    let kind = |result: &ToolResult| result.as_ref().err().map(ToolError::kind);
    let cut_off = matches!(kind(result), Some(ErrorKind::TimedOut | ErrorKind::Cancelled));
    if let Some(own) = &trail.tool_result
        && !cut_off
        && trail.revisions.iter().all(|revision| revision.changed != Changed::Result)
        && (kind(own) != kind(result) || output_of(own) != output_of(result))
    {
        trail.revisions.push(Revision {
            changed: Changed::Result,
            reason: "changed by a layer that gave no reason".into(),
        });
    }
}

/// A tool at work. Dropping this before [`returned`](Self::returned) fires the tool's token.
pub(crate) struct Attempt {
    pub(crate) call: ToolCall,
    result: Option<ToolResult>,
}

impl Attempt {
    /// Keeps the tool's own result for the trail.
    pub(crate) fn returned(mut self, result: ToolResult) -> ToolResult {
        let result = result.map_err(ToolError::returned_by_tool);
        self.result.insert(result).clone()
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if self.result.is_none() {
            self.call.cancel_scope();
        }
        if let Some(record) = &self.call.record {
            let mut state = record.state.lock();
            state.running -= 1;
            if self.result.is_some() {
                mem::swap(&mut state.tool_result, &mut self.result);
            }
        }
    }
}
