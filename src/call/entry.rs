//! What a call brings with it when its record is opened.

use std::sync::Arc;

use super::grant::{Approval, Grant};
use super::invocation::Invocation;
use super::trail::Revision;
use super::{Host, Keys, Principal, WithEvents};
use crate::event::Events;
use crate::event::id::CallId;

/// Who opened a record.
pub(crate) enum Origin {
    /// A layer of a bare stack, which needed somewhere to write.
    Layer,
    Observer(Arc<Events>),
    Runtime(Arc<WithEvents<dyn Host>>),
}

/// What is fixed when a call enters.
pub(super) struct Entry {
    pub(super) id: CallId,
    pub(super) sent: Arc<Invocation>,
    pub(super) origin: Origin,
    pub(super) principal: Option<Principal>,
    pub(super) keys: Keys,
    /// How many of the call's tokens its runtime watches.
    pub(super) watched_tokens: usize,
    /// How many events stand in the chain of causes behind the call.
    pub(super) event_depth: u8,
    /// How many tools stand above the call.
    pub(super) nesting: u8,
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
