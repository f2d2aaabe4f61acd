//! The questions that are put about a call, and the approvals that answer them.

use tokio::time::Instant;

use super::CallState;
use crate::call::trail::Changed;
use crate::call::{Approval, DeferredQuestion, ToolCall};
use crate::event::outcome::DecisionSource;
use crate::event::payload::{ApprovalRequested, ApprovalResolved, Resolution};
use crate::util::unique;
use crate::util::wakers::Wakers;

/// An `approval.requested` that still lacks its `approval.resolved`.
pub(super) struct Question {
    id: u64,
    tool: String,
    since: Instant,
    approval_id: Option<String>,
    expired_approval_id: Option<String>,
    has_own_answer: bool,
}

impl Question {
    /// The event for a question that nobody answered.
    pub(super) fn withdrawn(self) -> ApprovalResolved {
        ApprovalResolved {
            tool: self.tool,
            answer: Resolution::Cancelled,
            waited: self.since.elapsed(),
            includes_run: false,
            by: None,
            unverified_login: None,
            comment: None,
            approval_id: self.approval_id,
            expired_approval_id: self.expired_approval_id,
        }
    }
}

/// A question among a call's `open_questions`. Dropping it unresolved withdraws it.
pub(crate) struct OpenQuestion<'a> {
    state: Option<CallState<'a>>,
    id: u64,
}

impl<'a> OpenQuestion<'a> {
    /// Publishes `approval.requested`. Its `approval.resolved` follows however the call ends.
    pub(crate) fn new(
        call: &'a ToolCall,
        rule: Option<&str>,
        source: DecisionSource,
        reason: &str,
    ) -> Self {
        let (id, mut wakers) = (unique(), Wakers::default());
        if let Some(state) = call.state() {
            let mut inner = state.lock();
            if inner.is_open() {
                let question = Question {
                    id,
                    tool: call.name().into(),
                    since: Instant::now(),
                    approval_id: None,
                    expired_approval_id: None,
                    has_own_answer: false,
                };
                inner.history_mut().open_questions.push(question);
                state.announce_locked(&mut wakers, || ApprovalRequested {
                    tool: call.name().into(),
                    rule: rule.map(Into::into),
                    reason: reason.into(),
                    source: Some(source),
                });
            }
        }
        Self { state: call.state(), id }
    }

    /// Leaves the question open for the other program. If the call ends before it is handed off,
    /// that withdraws the question.
    pub(crate) fn defer(mut self, question: DeferredQuestion) {
        if let Some(step) = self.state.take().and_then(CallState::external_step) {
            step.with_ticket(|ticket| ticket.questions.push(question));
        }
    }

    /// Whether the answer is known to be the caller's own, whatever name it bears.
    pub(crate) fn has_own_answer(&self) -> bool {
        let Some(state) = self.state else { return false };
        let mut inner = state.lock();
        let questions = &inner.history_mut().open_questions;
        questions.iter().any(|open| open.id == self.id && open.has_own_answer)
    }

    /// Publishes `approval.resolved`, as `describe` completes it. It does nothing a second time, or
    /// if the end of the call has withdrawn the question.
    pub(crate) fn resolve(&self, describe: impl FnOnce(&mut ApprovalResolved)) {
        let Some(state) = self.state else { return };
        let mut wakers = Wakers::default();
        let mut inner = state.lock();
        let questions = &mut inner.history_mut().open_questions;
        if let Some(place) = questions.iter().position(|open| open.id == self.id) {
            let mut resolved = questions.remove(place).withdrawn();
            describe(&mut resolved);
            state.announce_locked(&mut wakers, || resolved);
        }
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.resolve(|_| {});
    }
}

#[cfg(feature = "store")]
impl ToolCall {
    /// Says under which id the store keeps the question that is open, and which expired one it
    /// replaces. `approval.resolved` then has both, however the wait ends.
    pub(crate) fn note_parked_question(&self, id: &str, expired: Option<&str>) {
        let Some(state) = self.state() else { return };
        let mut inner = state.lock();
        if let Some(question) = inner.history_mut().open_questions.last_mut() {
            question.approval_id = Some(id.into());
            question.expired_approval_id = expired.map(Into::into);
        }
    }

    /// Says that `attempt` has claimed a yes at a server. Only that can tell whether the yes is the
    /// caller's own, since it may know the caller by another id.
    pub(crate) fn note_remote_yes(&self, attempt: String, is_own: bool) {
        let Some(state) = self.state() else { return };
        let mut inner = state.lock();
        let history = inner.history_mut();
        history.remote_attempt = Some(attempt);
        if let Some(question) = history.open_questions.last_mut() {
            question.has_own_answer = is_own;
        }
    }

    /// Forgets a yes that goes back to the store, or a retry would run under it and the next call
    /// too. Gives the attempt that has claimed it, if that was at a server.
    pub(crate) fn give_up_parked_yes(&self) -> Option<String> {
        let mut inner = self.state()?.lock();
        let history = inner.history_mut();
        history.approvals.retain(|approval| !approval.was_parked);
        history.remote_attempt.take()
    }
}

impl Approval {
    /// Notes the approval in the call's state, and gives the call its input if a person edited that.
    pub(crate) fn apply_to(self, call: &mut ToolCall) {
        if !self.approved.same_as(call.current()) {
            call.revise(Changed::Input, "edited by the approver".into(), self.approved.clone());
        }
        call.open_state().lock().history_mut().approvals.push(self);
    }

    /// The first approval of `call` that `fits`.
    pub(crate) fn find(call: &ToolCall, fits: impl Fn(&Self) -> bool) -> Option<Self> {
        call.state()?
            .lock()
            .history
            .as_ref()?
            .approvals
            .iter()
            .find(|approval| fits(approval))
            .cloned()
    }
}
