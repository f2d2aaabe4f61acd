//! How a call gets its state, and what it inherits from an earlier one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::grant::Grant;
use super::{CallState, ExternalStep, History, ScopeId};
use crate::call::pause::PauseClock;
use crate::call::trail::Revision;
use crate::call::{Approval, EntryPoint, InFlightKeys, Principal, Ticket, ToolCall, ToolError};
use crate::event::id::CallId;
use crate::event::payload::{Payload, ToolRequested};
use crate::event::{Data, Events};
use crate::util::depth::Depth;
use crate::util::wakers::Wakers;

/// The part of a call's state that never changes.
#[derive(Default)]
pub(super) struct Entry {
    /// `None` if the call still has the id with which it was made.
    pub(super) id: Option<CallId>,
    /// `None` if a layer of a bare stack opened the state.
    pub(super) point: Option<Arc<EntryPoint>>,
    pub(super) keys: InFlightKeys,
    /// How many of the request's `tokens` the runtime watches.
    pub(super) watched_tokens: usize,
    /// How many events stand in the chain of causes behind the call.
    pub(super) event_depth: u8,
    /// How many tools stand above the call.
    pub(super) nesting: u8,
    pub(super) step: Option<Arc<ExternalStep>>,
    pub(super) earlier_ticket: Option<Arc<Mutex<Ticket>>>,
}

/// What a call keeps when it gets a new state.
#[derive(Default)]
struct Inherited {
    revisions: Vec<Revision>,
    grants: Vec<Grant>,
    approvals: Vec<Approval>,
    outer_clocks: Vec<PauseClock>,
}

impl Inherited {
    /// Keeps the policies that bind the call, but none of their decisions.
    fn expire(&mut self) {
        self.grants.iter_mut().for_each(|grant| grant.expired = true);
        self.approvals.clear();
    }
}

/// A call that has entered a runtime or an `ObserveLayer`, which must end it.
#[derive(Clone)]
pub(crate) struct EnteredCall(ToolCall);

impl EnteredCall {
    /// Gives `call` a new state, and publishes `tool.requested`.
    #[inline]
    pub(crate) fn enter(
        mut call: ToolCall,
        point: Option<Arc<EntryPoint>>,
        keys: InFlightKeys,
        wakers: &mut Wakers,
    ) -> Self {
        let events = point.as_ref().map(|point| &point.events);
        let is_in_runtime = point.as_ref().is_some_and(|point| point.runtime.is_some());
        let is_timed = !is_in_runtime || events.is_some_and(Events::has_call_listeners);
        let has_steps = (call.request.options.as_ref())
            .is_some_and(|options| options.next_step.is_some() || options.earlier_ticket.is_some());
        let (step, earlier_ticket) = if has_steps {
            let options = call.options_mut();
            (options.next_step.take(), options.earlier_ticket.take())
        } else {
            (None, None)
        };
        let earlier_id = earlier_ticket.as_ref().and_then(|ticket| ticket.lock().call_id);
        let own_id = call.request.sent.executed.swap(true, Relaxed).then(CallId::next);
        let mut entry = Entry {
            id: step.as_deref().map(ExternalStep::call_id).or(earlier_id).or(own_id),
            event_depth: events.map_or(0, Events::depth),
            nesting: Depth::Calls.current(),
            watched_tokens: 0,
            point,
            keys,
            step,
            earlier_ticket,
        };
        let inherited = call.state().is_some().then(|| leave_state(&mut call, &mut entry));
        if is_in_runtime {
            entry.watched_tokens = call.request.tokens().len();
        }
        replace_state(&mut call, entry);
        if let Some(inherited) = inherited {
            call.open_state().inherit(inherited);
        }

        let entered = Self(call);
        let (call, state) = (entered.call(), entered.state());
        if is_timed {
            state.lock().began = Some(Instant::now());
        }
        let step = state.external_step();
        if !step.is_some_and(ExternalStep::was_requested) {
            state.announce_step(ToolRequested::NAME, wakers, || {
                Data::Requested(call.request.sent.clone(), call.server().map(Arc::from))
            });
        }
        if let Some(step) = step {
            state.resume(step, wakers);
        }
        entered
    }

    pub(crate) fn call(&self) -> &ToolCall {
        &self.0
    }

    #[inline]
    pub(crate) fn state(&self) -> CallState<'_> {
        self.0.state().expect("`enter` gave the call a state")
    }

    /// Runs the call's layers and its tool, so that any call which they make counts as nested.
    pub(crate) fn within_nesting<T>(&self, work: impl FnOnce() -> T) -> T {
        Depth::Calls.within(self.state().nesting().saturating_add(1), work)
    }

    /// Refuses a call that is part of a loop of tools or of events.
    #[inline]
    pub(crate) fn check_depth(&self) -> Result<(), ToolError> {
        let entry = &self.state().shared.entry;
        if entry.nesting > ToolCall::MAX_NESTING {
            Err(ToolError::too_deep("tools called tools", ToolCall::MAX_NESTING))
        } else if entry.event_depth >= Events::MAX_DEPTH {
            // One short of the limit, so that the refusal is still published and ends the chain.
            Err(ToolError::too_deep("events caused calls", Events::MAX_DEPTH - 1))
        } else {
            Ok(())
        }
    }
}

impl<'a> CallState<'a> {
    #[inline]
    pub(in crate::call) fn open(call: &'a mut ToolCall) -> Self {
        if call.state().is_none() {
            call.request_mut().state = Some(triomphe::Arc::default());
        }
        call.state().expect("the state was just made")
    }

    /// Makes `child` a call of this call's tool.
    pub(in crate::call) fn adopt(self, child: ToolCall) -> ToolCall {
        let mut child = child.with_cancellation(self.call.cancellation()).with(|options| {
            options.ids.parent_id = Some(self.call.id());
            options.is_follow_up = self.is_running();
            // A child may be a clone of its parent.
            options.idempotency_key = None;
            if let Some(parent) = &self.call.request.options {
                options.ids.join(&parent.ids);
                options.session.clone_from(&parent.session);
                // The parent stops watching them when it ends, which its child may outlive.
                options.tokens.extend(parent.tokens.iter().cloned());
                options.extensions.extend(parent.extensions.iter().cloned());
            }
        });
        replace_principal(&mut child, self.call.principal().cloned());

        let mut inherited = child.state().map(CallState::inherited).unwrap_or_default();
        if child.runtime().is_some() {
            inherited.expire();
        }
        let parents = self.inherited();
        for clock in parents.outer_clocks {
            if !inherited.outer_clocks.contains(&clock) {
                inherited.outer_clocks.push(clock);
            }
        }
        // The child will not pass the layers outside the runtime, so they must judge it in the toolbox.
        for grant in parents.grants.into_iter().filter(|grant| grant.outside) {
            inherited.grants.push(Grant { revision: Grant::NO_REVISION, ..grant });
        }
        let entry = Entry {
            id: Some(child.id()),
            event_depth: self.shared.entry.event_depth,
            nesting: self.nesting().saturating_add(1),
            ..Entry::default()
        };
        replace_state(&mut child, entry);
        child.open_state().inherit(inherited);
        child
    }

    /// A call that has ended has used up its decisions, so a clone that is sent again needs new ones.
    fn inherited(self) -> Inherited {
        let mut inherited = Inherited { outer_clocks: self.pause_clocks(), ..Inherited::default() };
        let inner = self.lock();
        inherited.grants = inner.grants.to_vec();
        if let Some(history) = &inner.history {
            inherited.revisions.clone_from(&history.revisions);
            inherited.approvals.clone_from(&history.approvals);
        }
        if !inner.is_open() {
            inherited.expire();
        }
        inherited
    }

    fn inherit(self, Inherited { revisions, grants, approvals, outer_clocks }: Inherited) {
        let mut inner = self.disturb();
        inner.grants = grants.into();
        *inner.history_mut() = History { revisions, approvals, outer_clocks, ..History::default() };
    }

    /// The nesting of the call if it is sent again. From inside a runtime, that is one level more.
    fn nesting_of_next(self) -> u8 {
        self.nesting().saturating_add(self.runtime().is_some().into())
    }
}

/// Sets the principal, as only a session or a parent may. Earlier decisions were about another
/// principal, so they are made again.
pub(crate) fn replace_principal(call: &mut ToolCall, principal: Option<Principal>) {
    if let Some(earlier) = call.state().filter(|_| call.principal() != principal.as_ref()) {
        let mut inherited = earlier.inherited();
        inherited.grants.iter_mut().for_each(|grant| grant.expired = true);
        // A layer around a session asks about a call before the session has named its principal.
        if call.principal().is_some() {
            inherited.approvals.clear();
        }
        let entry = Entry {
            id: Some(call.id()),
            event_depth: earlier.shared.entry.event_depth,
            nesting: earlier.nesting_of_next(),
            ..Entry::default()
        };
        let outer = call.cancellation();
        call.options_mut().tokens.push(outer);
        replace_state(call, entry);
        call.open_state().inherit(inherited);
    }
    call.request_mut().principal = principal;
}

/// A copy of a call that has been handed off, which outlives its execution and its session.
pub(super) fn detach(call: &ToolCall) -> ToolCall {
    let mut copy = call.clone().with(|options| {
        options.tokens.clear();
        options.session = None;
        options.ids.attributes = call.recorded_attributes();
    });
    replace_state(&mut copy, Entry { id: Some(call.id()), ..Entry::default() });
    match call.spec() {
        Some(spec) => copy.with_spec(spec.clone()),
        None => copy,
    }
}

/// Prepares a call that has a state to enter again with `next`.
#[cold]
fn leave_state(call: &mut ToolCall, next: &mut Entry) -> Inherited {
    let earlier = call.open_state();
    next.event_depth = next.event_depth.max(earlier.shared.entry.event_depth);
    next.nesting = next.nesting.max(earlier.nesting_of_next());
    let mut inherited = earlier.inherited();
    // A call that is handed on to another runtime is still the call that was approved.
    let next_runtime = next.point.as_ref().map(|point| point.events.runtime_id());
    if call.runtime().is_some() && call.runtime_id() == next_runtime {
        inherited.expire();
    }
    inherited.grants.iter_mut().for_each(|grant| grant.outside = true);
    // The earlier execution can still cancel this one.
    if call.scope != ScopeId::WHOLE_CALL || call.observed_by().is_some() {
        let outer = call.cancellation();
        call.options_mut().tokens.insert(0, outer);
    }
    inherited
}

/// Gives this clone a new state. The other clones keep the one that they have.
#[inline]
fn replace_state(call: &mut ToolCall, entry: Entry) {
    let state = call.request_mut().state.insert(triomphe::Arc::default());
    triomphe::Arc::get_mut(state).expect("it is new").entry = entry;
    call.scope = ScopeId::WHOLE_CALL;
}
