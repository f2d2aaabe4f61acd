//! The state of one run of a call, which all clones of the call share. Only this file changes it.
//!
//! ```text
//! Open ──end──> Ended      the call's future gave its result, or was dropped
//!   └──abort──> Aborted    its session or runtime gave up waiting; the result waits for the future
//! ```
//!
//! While a run is open, layers revise the call, grant it, put questions about it, and open and
//! cancel scopes; and tools start and stop. A step that is an event is announced under the lock that
//! makes it. So nothing follows the terminal event, and no tool starts after it.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::entry::{Carried, Entry};
use super::grant::{Grant, Judge, Question, Recheck};
use super::invocation::Invocation;
use super::pause::PauseClock;
use super::progress::PartialOutput;
use super::scope::{ScopeId, Scopes, Slot, Status};
use super::trail::{Changed, Revision, Trail, with_trail};
use super::{Approval, Keys, ToolCall, ToolError, ToolResult};
use crate::event::Events;
use crate::util::rare::Rare;
use crate::util::sync::{AtomicBool, Mutex};
use crate::util::wakers::Wakers;

#[derive(Default)]
pub(super) struct Record {
    pub(super) entry: Entry,
    state: Mutex<State>,
    /// It has a lock of its own, since redacting takes time.
    pub(super) output: OnceLock<Box<Mutex<PartialOutput>>>,
    // Each flag is set once, under the lock. While it is clear, an ordinary call can skip the lock.
    /// A scope was cancelled, or the run is over.
    interrupted: AtomicBool,
    /// A grant may no longer hold.
    unsettled: AtomicBool,
    tool_started: AtomicBool,
}

#[derive(Default)]
enum Stage {
    #[default]
    Open,
    Ended,
    Aborted,
}

#[derive(Default)]
struct State {
    stage: Stage,
    /// Not set until someone listens or the call waits, since reading the clock is not free.
    began: Option<Instant>,
    /// A toolbox outside a runtime reports to this record.
    has_toolbox: bool,
    attempts: u32,
    running: u32,
    tool_result: Option<ToolResult>,
    grants: SmallVec<[Grant; 4]>,
    scopes: Scopes,
    history: Rare<History>,
}

/// What most calls never have.
#[derive(Default)]
struct History {
    revisions: Vec<Revision>,
    /// The call as a layer last changed it.
    latest: Option<Arc<Invocation>>,
    /// What the last attempt ran, if that was not the call as sent.
    ran: Option<Arc<Invocation>>,
    approvals: Vec<Approval>,
    open_questions: Vec<Question>,
    has_waited: bool,
    grace: Duration,
    pause_clocks: HashMap<ScopeId, PauseClock>,
    /// The result of a run that was aborted.
    aborted_with: Option<ToolResult>,
}

/// A run that has just ended, for its last events.
pub(super) struct Summary<'a> {
    pub(super) result: &'a ToolResult,
    pub(super) unanswered: Vec<Question>,
    pub(super) began: Option<Instant>,
    pub(super) tracked: bool,
}

impl State {
    fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open)
    }

    fn history(&mut self) -> &mut History {
        self.history.get_or_default()
    }

    fn status(&self, scope: ScopeId) -> Status {
        match self.stage {
            Stage::Open if self.scopes.is_cancelled(scope) => Status::Cancelled,
            Stage::Open => Status::Live,
            Stage::Ended | Stage::Aborted => Status::Over,
        }
    }
}

/// Opening, and what layers write down.
impl Record {
    /// Goes on with what an earlier run of the call has written down.
    #[cold]
    pub(super) fn take_over(&self, Carried { revisions, grants, approvals }: Carried) {
        let mut state = self.state.lock();
        state.grants = grants.into();
        *state.history() = History { revisions, approvals, ..History::default() };
        self.unsettled.store(true, Release);
    }

    pub(super) fn start_clock(&self) {
        self.state.lock().began = Some(Instant::now());
    }

    /// A run that is over has used up its decisions, so a clone that is sent again needs new ones.
    pub(super) fn carried(&self) -> Carried {
        let state = self.state.lock();
        let (revisions, approvals) = (state.history.get())
            .map_or_else(Default::default, |it| (it.revisions.clone(), it.approvals.clone()));
        let carried = Carried { revisions, grants: state.grants.to_vec(), approvals };
        if state.is_open() { carried } else { carried.used_up() }
    }

    /// Runs `announce` unless the run is over, and keeps it from ending meanwhile.
    pub(super) fn while_open(&self, announce: impl FnOnce()) {
        let state = self.state.lock();
        if state.is_open() {
            announce();
        }
    }

    pub(super) fn revise(&self, revision: Revision, call: Option<Arc<Invocation>>) {
        let mut state = self.state.lock();
        state.history().revisions.push(revision);
        if call.is_some() {
            state.history().latest = call;
            self.unsettled.store(true, Release);
        }
    }

    pub(super) fn latest(&self) -> Option<Arc<Invocation>> {
        self.state.lock().history.get()?.latest.clone()
    }

    pub(super) fn redirects(&self) -> usize {
        let state = self.state.lock();
        let revisions = state.history.get().into_iter().flat_map(|history| &history.revisions);
        revisions.filter(|revision| revision.changed == Changed::Tool).count()
    }

    /// Whether a permission layer or a toolbox has judged the call.
    pub(super) fn is_judged(&self) -> bool {
        let state = self.state.lock();
        self.is_tracked(&state) || !state.grants.is_empty()
    }

    /// Whether a toolbox reports to this record, so that no attempts means that no tool started.
    fn is_tracked(&self, state: &State) -> bool {
        state.has_toolbox || self.entry.host().is_some()
    }
}

/// Grants, questions and approvals.
impl Record {
    #[inline]
    pub(super) fn grant(&self, judge: Arc<dyn Judge>, revision: u64, announce: impl FnOnce()) {
        let mut state = self.state.lock();
        match state.grants.iter_mut().find(|grant| grant.is_from(&*judge)) {
            Some(grant) => (grant.revision, grant.expired) = (revision, false),
            None => state.grants.push(Grant { judge, revision, expired: false, outside: false }),
        }
        if state.is_open() {
            announce();
        }
    }

    pub(super) fn withdraw_grant(&self, judge: &dyn Judge) {
        self.state.lock().grants.retain(|grant| !grant.is_from(judge));
    }

    pub(super) fn has_grant(&self, judge: &dyn Judge) -> bool {
        self.state.lock().grants.iter().any(|grant| grant.is_from(judge))
    }

    /// Notes a wait after which every decision must be made again.
    pub(super) fn expire_grants(&self) {
        let mut state = self.state.lock();
        state.grants.iter_mut().for_each(|grant| grant.expired = true);
        state.history().has_waited = true;
        self.unsettled.store(true, Release);
    }

    #[inline]
    pub(super) fn is_unsettled(&self) -> bool {
        self.unsettled.load(Acquire)
    }

    #[inline]
    pub(super) fn has_waited(&self) -> bool {
        self.is_unsettled() && self.state.lock().history().has_waited
    }

    /// The judges whose grants do not cover `revision`.
    pub(super) fn stale_grants(&self, revision: u64) -> Vec<(Arc<dyn Judge>, Recheck)> {
        let stale = |grant: &Grant| Some((grant.judge.clone(), grant.needs_recheck(revision)?));
        self.state.lock().grants.iter().filter_map(stale).collect()
    }

    pub(super) fn open_question(&self, question: Question, announce: impl FnOnce()) {
        let mut state = self.state.lock();
        if state.is_open() {
            state.history().open_questions.push(question);
            announce();
        }
    }

    /// Does nothing if the end of the run has closed the question already.
    pub(super) fn close_question(&self, id: u64, announce: impl FnOnce(Question)) {
        let mut state = self.state.lock();
        let question = state.history().open_questions.extract_if(.., |it| it.id == id).next();
        if let Some(question) = question.filter(|_| state.is_open()) {
            announce(question);
        }
    }

    pub(super) fn approve(&self, approval: Approval) {
        self.state.lock().history().approvals.push(approval);
    }

    pub(super) fn find_approval(&self, fits: impl Fn(&Approval) -> bool) -> Option<Approval> {
        self.state.lock().history.get()?.approvals.iter().find(|it| fits(it)).cloned()
    }
}

/// Cancellation.
impl Record {
    /// Opens a scope inside `parent`, whose tool gets at least `grace` to stop.
    #[inline]
    pub(super) fn open_scope(&self, parent: ScopeId, grace: Duration) -> ScopeId {
        let mut state = self.state.lock();
        if !grace.is_zero() {
            state.history().grace = state.history().grace.max(grace);
        }
        state.scopes.open(parent)
    }

    /// Cancels `scope` and those inside it, and gives the grace that a tool has.
    pub(super) fn cancel(&self, scope: ScopeId) -> Duration {
        let mut wakers = Wakers::default();
        let mut state = self.state.lock();
        self.interrupted.store(true, Release);
        let tokens = state.scopes.cancel(scope, &mut wakers);
        let grace = state.history.get().map_or(Duration::ZERO, |history| history.grace);
        drop(state);
        tokens.iter().for_each(CancellationToken::cancel);
        grace
    }

    #[inline]
    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Acquire)
    }

    #[inline]
    pub(super) fn is_cancelled(&self, scope: ScopeId) -> bool {
        self.is_interrupted() && self.state.lock().scopes.is_cancelled(scope)
    }

    #[inline]
    pub(super) fn status(&self, scope: ScopeId) -> Status {
        if self.is_interrupted() { self.state.lock().status(scope) } else { Status::Live }
    }

    /// As [`status`](Self::status), and has `waker` woken by the next cancellation or the end.
    pub(super) fn watch(&self, scope: ScopeId, slot: &mut Option<Slot>, waker: &Waker) -> Status {
        let mut state = self.state.lock();
        if state.is_open() {
            state.began.get_or_insert_with(Instant::now);
            state.scopes.watch(slot, waker);
        }
        state.status(scope)
    }

    pub(super) fn unwatch(&self, slot: Slot) {
        let _waker = self.state.lock().scopes.unwatch(slot);
    }

    pub(super) fn pause_clock(&self, scope: ScopeId) -> PauseClock {
        self.state.lock().history().pause_clocks.entry(scope).or_default().clone()
    }

    /// The clocks of `scope` and of the scopes around it, unless the run is over.
    pub(super) fn pause_clocks(&self, scope: ScopeId) -> Option<Vec<PauseClock>> {
        let state = &mut *self.state.lock();
        state.is_open().then(|| {
            let clocks = &mut state.history.get_or_default().pause_clocks;
            state.scopes.enclosing(scope).map(|id| clocks.entry(id).or_default().clone()).collect()
        })
    }

    pub(super) fn token(
        &self,
        scope: ScopeId,
        parent: Option<&CancellationToken>,
    ) -> CancellationToken {
        self.state.lock().scopes.token(scope, parent)
    }
}

/// Attempts, and the end.
impl Record {
    /// Notes that a toolbox has the call, and so knows whether a tool starts.
    pub(super) fn track(&self) {
        self.state.lock().has_toolbox = true;
    }

    /// Starts a tool in a scope of its own, unless `scope` is cancelled or the run is over.
    #[inline]
    pub(super) fn begin_attempt(
        &self,
        scope: ScopeId,
        revised: Option<&Arc<Invocation>>,
        announce: impl FnOnce(u32),
    ) -> Option<ScopeId> {
        // It holds users' values, so it is dropped after the lock is released.
        let _earlier_result;
        let mut state = self.state.lock();
        if self.is_interrupted() && state.status(scope) != Status::Live {
            return None;
        }
        state.attempts += 1;
        state.running += 1;
        self.tool_started.store(true, Release);
        _earlier_result = state.tool_result.take();
        if revised.is_some() || state.history.get().is_some() {
            state.history().ran = revised.cloned();
        }
        announce(state.attempts);
        Some(state.scopes.open(scope))
    }

    /// Keeps what the tool returned for the trail. It is `None` if the tool was dropped.
    #[inline]
    pub(super) fn end_attempt(&self, mut result: Option<ToolResult>) {
        let mut state = self.state.lock();
        state.running -= 1;
        if result.is_some() {
            mem::swap(&mut state.tool_result, &mut result);
        }
    }

    #[inline]
    pub(super) fn has_tool_started(&self) -> bool {
        self.tool_started.load(Acquire)
    }

    pub(super) fn attempts_if_open(&self) -> Option<u32> {
        Some(self.state.lock()).filter(|state| state.is_open()).map(|state| state.attempts)
    }

    pub(super) fn attempts_if_tracked(&self) -> Option<u32> {
        let state = self.state.lock();
        self.is_tracked(&state).then_some(state.attempts)
    }

    /// Whether a tool is at work now. Without a toolbox to tell, it may be.
    pub(super) fn may_be_running(&self) -> bool {
        let state = self.state.lock();
        !self.is_tracked(&state) || state.running > 0
    }

    pub(super) fn complete_error(&self, error: ToolError) -> ToolError {
        self.correct_started(&self.state.lock(), error)
    }

    fn correct_started(&self, state: &State, error: ToolError) -> ToolError {
        if !self.is_tracked(state) {
            return error;
        }
        let has_stopped = state.attempts > 0 && state.running == 0;
        let has_failed = matches!(state.tool_result, Some(Err(_)));
        error.with_started(state.attempts > 0).hiding_outcome(has_stopped && !has_failed)
    }

    /// Ends the run, and gives the result with its trail, and whether this is what ended it. If the
    /// run is over already, it gives the result that stands. An `abort` keeps its result for the
    /// call's own future.
    #[inline]
    pub(super) fn end(
        &self,
        call: &ToolCall,
        result: ToolResult,
        abort: bool,
        wakers: &mut Wakers,
        announce: impl FnOnce(Summary<'_>, &mut Wakers),
    ) -> (ToolResult, bool) {
        let mut state = self.state.lock();
        if !state.is_open() {
            let earlier = state.history.get().and_then(|history| history.aborted_with.clone());
            // The result that loses holds users' values, so it is dropped outside the lock.
            drop(state);
            return (earlier.unwrap_or(result), false);
        }
        state.stage = Stage::Ended;
        self.interrupted.store(true, Release);
        let result = result.map_err(|error| self.correct_started(&state, error));
        let mut trail = Trail::new(call, state.attempts, state.tool_result.take());
        if let Some(history) = state.history.get_mut() {
            trail.set_changes(history.ran.take(), mem::take(&mut history.revisions));
        }
        trail.note_unexplained_change(&result);
        let result = with_trail(result, trail);
        if self.entry.events().is_some_and(Events::hears_anything) {
            let questions = state.history.get_mut().map(|it| mem::take(&mut it.open_questions));
            let (unanswered, tracked) = (questions.unwrap_or_default(), self.is_tracked(&state));
            announce(Summary { result: &result, unanswered, began: state.began, tracked }, wakers);
        }
        if abort {
            state.stage = Stage::Aborted;
            state.history().aborted_with = Some(result.clone());
        }
        if state.scopes.is_watched() {
            // Each watcher holds a clone. With none left, a wake would only poll this task once more.
            let Keys { runtime, session } = self.entry.keys;
            let own_clones = 1 + usize::from(runtime.is_some()) + usize::from(session.is_some());
            let is_awaited = abort || call.record_holders() > own_clones;
            wakers.add(state.scopes.take_watchers().filter(|_| is_awaited));
        }
        let left_running = state.running > 0;
        drop(state);
        if left_running {
            self.cancel(ScopeId::WHOLE_CALL);
        }
        (result, true)
    }
}
