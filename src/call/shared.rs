//! What the clones of a call share. A clone that changes any of it gets a copy of its own.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

use super::entry::{Carried, Entry};
use super::invocation::Invocation;
use super::pause::PauseClock;
use super::record::Record;
use super::scope::ScopeId;
use super::{Principal, SessionLink, StartSignal, ToolCall, ToolSpec};
use crate::event::DraftIds;
use crate::event::id::Ids;
use crate::util::rare::Rare;

pub(super) struct Shared {
    /// The call as the model sent it.
    pub(super) sent: Arc<Invocation>,
    pub(super) principal: Option<Principal>,
    extra: Rare<Extra>,
    /// The ids, put together for the call's first event and shared by the others.
    event_ids: OnceLock<Arc<Ids>>,
    /// Whether anything has been written about the call. Until then, the record is blank.
    has_record: bool,
    /// A copy leaves its own record blank, and writes to that of this original.
    original: Option<Arc<Shared>>,
    record: Record,
}

impl Shared {
    #[inline(never)]
    fn new(sent: Arc<Invocation>) -> Arc<Self> {
        // Unlike `Arc::new`, this builds the value where it will stay, and does not copy it there.
        Arc::new_cyclic(|_| Self {
            sent,
            principal: None,
            extra: Rare::default(),
            event_ids: OnceLock::new(),
            has_record: false,
            original: None,
            record: Record::default(),
        })
    }
}

/// What many calls do without, and so do not pay for.
#[derive(Clone, Default)]
pub(super) struct Extra {
    /// The call as this clone's layers have changed it.
    pub(super) revised: Option<Arc<Invocation>>,
    pub(super) ids: Ids,
    pub(super) tokens: SmallVec<[CancellationToken; 2]>,
    pub(super) spec: Option<ToolSpec>,
    pub(super) server: Option<Arc<str>>,
    pub(super) session: Option<Arc<SessionLink>>,
    pub(super) extensions: Vec<Arc<dyn Any + Send + Sync>>,
    /// Part of work that began earlier, so it may run while its session or runtime is ending.
    pub(super) follow_up: bool,
    pub(super) start_signal: Option<StartSignal>,
    /// The clocks of the scopes around this run, which stop while it waits for a person.
    pub(super) outer_clocks: Vec<PauseClock>,
}

impl ToolCall {
    #[inline]
    pub(super) fn of(sent: Arc<Invocation>) -> Self {
        Self { shared: Shared::new(sent), scope: ScopeId::WHOLE_CALL }
    }

    #[inline]
    pub(super) fn record(&self) -> Option<&Record> {
        self.shared.has_record.then(|| self.record_or_blank())
    }

    /// For reading only, since the clones of a call that has no record share the blank one.
    #[inline]
    pub(super) fn record_or_blank(&self) -> &Record {
        &self.original().record
    }

    #[inline]
    pub(super) fn entry(&self) -> &Entry {
        &self.record_or_blank().entry
    }

    #[inline]
    fn original(&self) -> &Arc<Shared> {
        self.shared.original.as_ref().unwrap_or(&self.shared)
    }

    /// How many clones and copies hold the call's record.
    pub(super) fn record_holders(&self) -> usize {
        Arc::strong_count(self.original())
    }

    #[inline]
    pub(super) fn event_ids(&self) -> DraftIds {
        if self.extra().is_none() && self.principal().is_none() {
            return DraftIds::Call(self.id());
        }
        DraftIds::All(self.shared.event_ids.get_or_init(|| Arc::new(self.ids())).clone())
    }

    #[inline]
    pub(super) fn extra(&self) -> Option<&Extra> {
        self.shared.extra.get()
    }

    pub(super) fn extra_mut(&mut self) -> &mut Extra {
        self.shared_mut().extra.get_or_default()
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Extra)) -> Self {
        change(self.extra_mut());
        self
    }

    #[inline]
    pub(super) fn shared_mut(&mut self) -> &mut Shared {
        // No weak reference is kept, so nobody else can raise a count of one.
        if Arc::strong_count(&self.shared) > 1 || self.shared.event_ids.get().is_some() {
            self.copy_shared(self.shared.has_record);
        }
        Arc::get_mut(&mut self.shared).expect("it has one owner")
    }

    #[inline(never)]
    fn copy_shared(&mut self, has_record: bool) {
        let mut shared = Shared::new(self.sent().clone());
        let copy = Arc::get_mut(&mut shared).expect("it is new");
        (copy.principal, copy.extra) = (self.shared.principal.clone(), self.shared.extra.clone());
        (copy.has_record, copy.original) =
            (has_record, has_record.then(|| self.original().clone()));
        self.shared = shared;
    }

    /// Gives this clone a new record. The other clones keep the one that they have.
    #[inline]
    pub(super) fn set_record(&mut self, entry: Entry, carried: Option<Box<Carried>>) {
        if self.shared.has_record {
            let clocks = self.pause_clocks();
            self.copy_shared(false);
            self.extra_mut().outer_clocks = clocks;
            self.scope = ScopeId::WHOLE_CALL;
        }
        let shared = self.shared_mut();
        (shared.has_record, shared.record.entry) = (true, entry);
        if let Some(carried) = carried {
            shared.record.take_over(*carried);
        }
    }
}
