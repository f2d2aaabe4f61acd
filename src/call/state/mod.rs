//! The state of one execution of a call, and the engine's steps, which alone change it.
//!
//! ```text
//! Open ──end──> Ended      the call's future gave its result or was dropped, or the call was handed off
//!   └──abort──> Aborted    its session or runtime gave up waiting; the result waits for the future
//! ```
//!
//! While a call is open, layers revise it, grant it, put questions about it, and open and cancel
//! scopes; and tools start and stop. A step that is an event is published under the lock that
//! makes it. So nothing follows the terminal event, and no tool starts after it.

mod attempt;
mod cancel;
mod end;
mod entry;
mod external;
mod grant;
mod question;
mod scope;

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

pub(crate) use self::attempt::RunningTool;
use self::entry::Entry;
pub(crate) use self::entry::{EnteredCall, replace_principal};
pub(crate) use self::external::{ExternalStep, HandedOff};
use self::grant::Grant;
pub(crate) use self::grant::{Judge, PendingChecks, Recheck};
pub(crate) use self::question::OpenQuestion;
use self::question::Question;
use self::scope::ScopeTree;
pub(super) use self::scope::{ScopeId, Status, WatcherKey};
use super::invocation::Invocation;
use super::pause::PauseClock;
use super::progress::PartialOutput;
use super::trail::{Changed, Revision};
use super::{Approval, RuntimeLink, ToolCall, ToolResult};
use crate::event::id::CallId;
use crate::event::payload::Payload;
use crate::event::{Data, DraftIds, Events};
use crate::util::sync::{AtomicBool, Mutex, MutexGuard};
use crate::util::wakers::Wakers;

/// The state of a call, as one of its clones sees it. A step needs both: the clone has the input and
/// the cancel scope that the step is about.
#[derive(Clone, Copy)]
pub(crate) struct CallState<'a> {
    call: &'a ToolCall,
    shared: &'a SharedState,
}

/// What all clones of a call share.
#[derive(Default)]
pub(super) struct SharedState {
    entry: Entry,
    inner: Mutex<Inner>,
    /// Set under the lock by `disturb`, and never cleared. Until then every scope is live and every
    /// grant holds, so the checks for those need no lock.
    is_disturbed: AtomicBool,
    /// Made by the first `report_output`. It has a lock of its own, since redacting takes time.
    output: OnceLock<Box<Mutex<PartialOutput>>>,
}

#[derive(Default)]
struct Inner {
    stage: Stage,
    /// Set on entry if someone listens, and otherwise when the call first waits.
    began: Option<Instant>,
    /// Set by a toolbox outside a runtime.
    has_toolbox: bool,
    /// How many times a tool has started.
    attempts: u32,
    /// How many of those attempts have not stopped.
    running: u32,
    /// What the last attempt returned.
    tool_result: Option<ToolResult>,
    grants: SmallVec<[Grant; 4]>,
    scopes: ScopeTree,
    history: Option<Box<History>>,
}

/// What only a call has that was changed, asked about, or held up.
#[derive(Default)]
struct History {
    revisions: Vec<Revision>,
    /// The tool and the input after the last revision of any clone.
    latest: Option<Arc<Invocation>>,
    /// What the last attempt ran, if that was not the call as sent.
    ran: Option<Arc<Invocation>>,
    /// Set by `renew_grants`.
    has_waited: bool,
    approvals: Vec<Approval>,
    open_questions: Vec<Question>,
    /// The secret with which the call has claimed a yes in another process's store.
    #[cfg(feature = "store")]
    remote_attempt: Option<String>,
    /// The longest grace period of any scope.
    grace: Duration,
    pause_clocks: Vec<(ScopeId, PauseClock)>,
    /// The clocks of the scopes around this execution, which stop while it waits for a person.
    outer_clocks: Vec<PauseClock>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Open,
    Ended,
    Aborted(ToolResult),
}

impl Inner {
    fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open)
    }

    fn history_mut(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }
}

impl<'a> CallState<'a> {
    #[inline]
    pub(super) fn of(call: &'a ToolCall) -> Option<Self> {
        Some(Self { call, shared: call.request.state.as_deref()? })
    }

    pub(crate) fn call(self) -> &'a ToolCall {
        self.call
    }

    #[inline]
    fn lock(self) -> MutexGuard<'a, Inner> {
        self.shared.inner.lock()
    }

    /// Takes a step on the state of `call`, which is made if there is none. A call that has no clones
    /// needs no lock.
    #[inline]
    fn change<T>(call: &mut ToolCall, step: impl FnOnce(&mut Inner) -> T) -> T {
        call.open_state();
        let request = triomphe::Arc::get_mut(&mut call.request);
        match request.and_then(|request| triomphe::Arc::get_mut(request.state.as_mut()?)) {
            Some(shared) => step(shared.inner.get_mut()),
            None => step(&mut call.open_state().lock()),
        }
    }

    /// Locks the state for a step that cancels, ends or revises the call, or expires its grants.
    #[inline]
    fn disturb(self) -> MutexGuard<'a, Inner> {
        let inner = self.lock();
        self.shared.is_disturbed.store(true, Release);
        inner
    }

    #[inline]
    pub(crate) fn is_disturbed(self) -> bool {
        self.shared.is_disturbed.load(Acquire)
    }

    pub(super) fn id(self) -> Option<CallId> {
        self.shared.entry.id
    }

    #[inline]
    pub(super) fn runtime(self) -> Option<&'a dyn RuntimeLink> {
        self.shared.entry.point.as_ref()?.runtime.as_deref()
    }

    #[inline]
    pub(super) fn channel(self) -> Option<&'a Events> {
        Some(&self.shared.entry.point.as_ref()?.events)
    }

    /// The time since the call came in, as its ending will count it.
    #[cfg(all(feature = "journal", feature = "store"))]
    pub(crate) fn age(self) -> Duration {
        self.lock().began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    /// How many tools stand above the call.
    pub(crate) fn nesting(self) -> u8 {
        self.shared.entry.nesting
    }

    /// Whether the call is in a runtime and has not ended.
    pub(crate) fn is_running(self) -> bool {
        self.runtime().is_some() && self.lock().is_open()
    }

    /// Whether the call has met no observer, toolbox or permission layer yet.
    pub(super) fn may_set_principal(self) -> bool {
        let inner = self.lock();
        self.channel().is_none() && !inner.has_toolbox && inner.grants.is_empty()
    }

    /// Adds to the trail. A change of the tool or the input has been made to this clone already.
    pub(super) fn note_revision(self, changed: Changed, reason: String) {
        let mut inner = self.disturb();
        inner.history_mut().revisions.push(Revision { changed, reason });
        if changed != Changed::Result {
            inner.history_mut().latest = Some(self.call.current().clone());
        }
    }

    /// The call as a layer last changed it, in any clone.
    pub(crate) fn latest(self) -> ToolCall {
        let latest = self.lock().history.as_ref().and_then(|history| history.latest.clone());
        match latest {
            Some(latest) => self.call.clone().with(|options| options.revised = Some(latest)),
            None => self.call.clone(),
        }
    }

    /// Notes that the result is that of an earlier call with the same key.
    #[cfg(feature = "store")]
    pub(crate) fn note_replay(self) {
        self.note_revision(Changed::Replayed, "the result of an earlier call with its key".into());
    }

    #[inline]
    pub(crate) fn is_replay(self) -> bool {
        let is_replay = |revision: &Revision| revision.changed == Changed::Replayed;
        self.is_disturbed()
            && self.lock().history.as_ref().is_some_and(|past| past.revisions.iter().any(is_replay))
    }

    pub(super) fn redirects(self) -> usize {
        let inner = self.lock();
        let revisions = inner.history.as_ref().map_or(&[][..], |history| &history.revisions);
        revisions.iter().filter(|revision| revision.changed == Changed::Tool).count()
    }

    /// The channel, with the call's ids and its place in a chain of events.
    pub(super) fn stamped_events(self) -> Option<Events> {
        Some(self.channel()?.with(self.call.ids(), self.shared.entry.event_depth))
    }

    pub(super) fn announce<P: Payload>(self, payload: impl FnOnce() -> P) {
        let mut wakers = Wakers::default();
        let inner = self.lock();
        if inner.is_open() {
            self.announce_locked(&mut wakers, payload);
        }
    }

    fn announce_locked<P: Payload>(self, wakers: &mut Wakers, payload: impl FnOnce() -> P) {
        if let Some(events) = self.stamped_events() {
            events.announce_locked(wakers, payload);
        }
    }

    /// Publishes one of the events that every call has. Their `Data` shares the call's input and
    /// result, where a `Payload` would copy them.
    #[inline]
    fn announce_step(self, name: &str, wakers: &mut Wakers, data: impl FnOnce() -> Data) {
        if let Some(events) = self.channel().filter(|events| events.has_call_listeners()) {
            let depth = self.shared.entry.event_depth;
            events.send(name, self.call, depth, wakers, || (self.event_ids(), data()));
        }
    }

    fn event_ids(self) -> DraftIds {
        let request = &self.call.request;
        if request.principal.is_none() && request.options.is_none() {
            return DraftIds::Call(self.call.id());
        }
        DraftIds::All(request.event_ids.get_or_init(|| Arc::new(self.call.ids())).clone())
    }
}
