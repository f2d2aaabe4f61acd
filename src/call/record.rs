//! The private record of one run, shared by all clones of its call.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::ToolCall;
use super::grant::{Approval, Grant};
use super::scope::Scopes;
use crate::call::error::{ToolError, ToolResult};
use crate::call::invocation::Invocation;
use crate::call::spec::ToolSpec;
use crate::call::trail::{Changed, Revision};
use crate::event::Events;

/// What a call knows of its runtime for as long as it exists. It holds none of users' code, so a
/// tool or a layer that keeps a call does not keep itself alive.
pub(crate) trait Host: Send + Sync {
    fn events(&self) -> &Events;
    fn spec(&self, tool: &str) -> Option<&ToolSpec>;
    /// Lists a call that has to wait, to cancel it if the runtime gives up. Gives its place.
    fn call_waits(&self, call: ToolCall) -> usize;
    /// Whether the runtime has given up waiting for its calls.
    fn is_aborted(&self) -> bool;
    /// Runs a child of the call that holds `parts`.
    fn execute(&self, parts: Option<Parts>, child: ToolCall) -> BoxFuture<'static, ToolResult>;
    fn call_ended(&self, place: Option<usize>);
}

/// A runtime's tools, guards and layers as they were when a call began. Let go when it ends.
pub(crate) type Parts = Arc<dyn Snapshot>;

pub(crate) trait Snapshot: Any + Send + Sync {
    /// The tools and guards, which only the toolbox can read.
    fn shelf(&self) -> &dyn Any;
}

/// Who opened a record.
pub(crate) enum Owner {
    /// A layer of a bare stack, which needed somewhere to write.
    Nobody,
    Observer(Arc<Events>),
    Runtime(Arc<dyn Host>),
}

pub(super) struct Record {
    pub(super) sent: Arc<Invocation>,
    pub(super) owner: Owner,
    /// How many of the call's tokens a runtime's supervisor watches.
    pub(super) supervised_tokens: usize,
    /// How many events stand in the chain of causes behind the call.
    pub(super) event_depth: u8,
    /// How many tools stand above the call.
    pub(super) nesting: u8,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) ended: bool,
    pub(super) parts: Option<Parts>,
    /// Its place among the waiting calls of its runtime.
    pub(super) place: Option<usize>,
    /// A toolbox reports to this record, so no attempts means that no tool started.
    pub(super) tracked: bool,
    pub(super) attempts: u32,
    pub(super) running: u32,
    pub(super) grace: Duration,
    /// What the last attempt ran, if that was not the call as sent.
    pub(super) ran: Option<Arc<Invocation>>,
    pub(super) tool_result: Option<ToolResult>,
    pub(super) revisions: Vec<Revision>,
    pub(super) grants: SmallVec<[Grant; 4]>,
    pub(super) approvals: Vec<Approval>,
    pub(super) scopes: Scopes,
}

impl Record {
    pub(super) fn note(&self, changed: Changed, reason: String) {
        self.state.lock().revisions.push(Revision { changed, reason });
    }
}

impl State {
    pub(super) fn stamp(&self, error: ToolError) -> ToolError {
        if self.tracked { error.with_started(self.attempts > 0) } else { error }
    }
}

impl ToolCall {
    /// The record, opened now if no runtime or observer did so.
    pub(super) fn record(&mut self) -> &Arc<Record> {
        if self.record.is_none() {
            self.new_record(Owner::Nobody, 0, 0, State::default());
        }
        self.record.as_ref().expect("just opened")
    }

    pub(super) fn new_record(&mut self, owner: Owner, event_depth: u8, nesting: u8, state: State) {
        let sent = self.sent.take().unwrap_or_else(|| self.sent().clone());
        let supervised_tokens =
            if matches!(owner, Owner::Runtime(_)) { self.tokens().len() } else { 0 };
        let state = Mutex::new(state);
        self.record =
            Some(Arc::new(Record { sent, owner, supervised_tokens, event_depth, nesting, state }));
        self.scope = 0;
    }

    /// The call as the model sent it.
    pub(super) fn sent(&self) -> &Arc<Invocation> {
        match &self.record {
            Some(record) => &record.sent,
            None => self.sent.as_ref().expect("only a record takes it"),
        }
    }

    /// Lets the runtime reach a call that has to wait.
    pub(super) fn begin_waiting(&self) {
        if let (Some(host), Some(record)) = (self.host(), &self.record) {
            let mut state = record.state.lock();
            if state.place.is_none() && !state.ended {
                state.place = Some(host.call_waits(Self { scope: 0, ..self.clone() }));
            }
            drop(state);
            if host.is_aborted() {
                self.cancel_scope();
            }
        }
    }

    /// Makes sure that this call and its later clones share a record.
    pub(crate) fn share_record(&mut self) {
        self.record();
    }

    pub(crate) fn host(&self) -> Option<&Arc<dyn Host>> {
        match &self.record.as_ref()?.owner {
            Owner::Runtime(host) => Some(host),
            _ => None,
        }
    }

    pub(crate) fn parts(&self) -> Option<Parts> {
        self.record.as_ref()?.state.lock().parts.clone()
    }

    pub(crate) fn observed_by(&self) -> Option<&Events> {
        match &self.record.as_ref()?.owner {
            Owner::Nobody => None,
            Owner::Observer(events) => Some(events),
            Owner::Runtime(host) => Some(host.events()),
        }
    }

    pub(crate) fn event_depth(&self) -> u8 {
        self.record.as_ref().map_or(0, |record| record.event_depth)
    }

    pub(crate) fn nesting(&self) -> u8 {
        self.record.as_ref().map_or(0, |record| record.nesting)
    }

    /// Corrects [`ToolError::started`] from the call's record, where a toolbox keeps one.
    pub fn stamp(&self, error: ToolError) -> ToolError {
        match &self.record {
            Some(record) => record.state.lock().stamp(error).with_redactor(|| self.redactor()),
            None => error,
        }
    }

    /// Whether a tool is at work now. Without a toolbox to tell, it may be.
    pub(crate) fn may_be_running(&self) -> bool {
        self.record.as_ref().is_none_or(|record| {
            let state = record.state.lock();
            !state.tracked || state.running > 0
        })
    }
}
