//! How a call enters a run, and what it brings with it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{BoxFuture, ready};

use super::grant::Grant;
use super::record::Record;
use super::scope::ScopeId;
use super::trail::Revision;
use super::{Approval, Host, Keys, Origin, Principal, ToolCall, ToolError, ToolResult};
use crate::event::id::CallId;
use crate::event::{CallEvent, Data, Events};
use crate::util::depth::Depth;
use crate::util::wakers::Wakers;

/// What is fixed when a call enters.
#[derive(Default)]
pub(super) struct Entry {
    /// `None` if the run has the id with which the call was sent.
    pub(super) id: Option<CallId>,
    /// `None` if a layer of a bare stack opened the record, because it needed somewhere to write.
    pub(super) origin: Option<Arc<Origin>>,
    pub(super) keys: Keys,
    /// How many of the call's tokens its runtime watches.
    pub(super) watched_tokens: usize,
    /// How many events stand in the chain of causes behind the call.
    pub(super) event_depth: u8,
    /// How many tools stand above the call.
    pub(super) nesting: u8,
}

impl Entry {
    #[inline]
    pub(super) fn events(&self) -> Option<&Events> {
        Some(&self.origin.as_ref()?.events)
    }

    #[inline]
    pub(super) fn host(&self) -> Option<&dyn Host> {
        self.origin.as_ref()?.host.as_deref()
    }
}

/// What goes on binding a call when it enters a further run.
#[derive(Default)]
pub(super) struct Carried {
    pub(super) revisions: Vec<Revision>,
    pub(super) grants: Vec<Grant>,
    pub(super) approvals: Vec<Approval>,
}

impl Carried {
    /// Keeps the policies that bind the call, but none of their decisions.
    pub(super) fn used_up(mut self) -> Self {
        self.grants.iter_mut().for_each(|grant| grant.expired = true);
        Self { approvals: Vec::new(), ..self }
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
            if let Some(parent) = self.extra() {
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
        child.set_record(entry, Some(Box::new(carried)));
        child.add_outer_clocks(self.pause_clocks());
        host.execute(child)
    }

    /// Begins a new run, and publishes `tool.requested`.
    #[inline]
    pub(crate) fn enter(
        mut self,
        origin: Option<Arc<Origin>>,
        keys: Keys,
        wakers: &mut Wakers,
    ) -> Self {
        let mut entry = Entry { origin, keys, nesting: Depth::Calls.current(), ..Entry::default() };
        entry.event_depth = entry.events().map_or(0, Events::depth);
        let carried = self.record().is_some().then(|| self.leave_record(&mut entry));
        entry.id = self.sent().executed.swap(true, Relaxed).then(CallId::next);
        let is_in_runtime = entry.host().is_some();
        entry.watched_tokens = if is_in_runtime { self.tokens().len() } else { 0 };
        let is_heard = entry.events().is_some_and(Events::hears_anything);
        self.set_record(entry, carried);
        if is_heard || !is_in_runtime {
            self.announce_entry(wakers);
        }
        self
    }

    #[inline(never)]
    fn announce_entry(&self, wakers: &mut Wakers) {
        let hears = |event| self.observed_by().is_some_and(|events| events.hears(event));
        if self.host().is_none() || hears(CallEvent::Finished) || hears(CallEvent::Failed) {
            self.record_or_blank().start_clock();
        }
        let data = || Data::Requested(self.sent().clone(), self.server().map(Arc::from));
        self.announce_call_event(CallEvent::Requested, wakers, data);
    }

    /// Prepares a call that has a record for a further run, which the first one can still cancel.
    #[cold]
    fn leave_record(&mut self, next: &mut Entry) -> Box<Carried> {
        next.event_depth = next.event_depth.max(self.event_depth());
        next.nesting =
            next.nesting.max(self.nesting().saturating_add(self.host().is_some().into()));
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
        Box::new(carried)
    }

    /// The record, opened now if no runtime or observer did so.
    #[inline]
    pub(super) fn open_record(&mut self) -> &Record {
        if self.record().is_none() {
            self.open_layer_record();
        }
        self.record_or_blank()
    }

    #[cold]
    fn open_layer_record(&mut self) {
        self.set_record(self.layer_entry(), None);
    }

    /// Replaces the principal, as only the host or a parent may. Earlier decisions were about
    /// another principal, so they are made again.
    pub(crate) fn set_principal(&mut self, principal: Option<Principal>) {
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
            self.set_record(entry, Some(Box::new(carried)));
        }
        self.shared_mut().principal = principal;
    }

    fn layer_entry(&self) -> Entry {
        Entry { id: Some(self.id()), ..Entry::default() }
    }
}
