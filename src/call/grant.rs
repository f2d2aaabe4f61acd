//! What permission layers have allowed, bound to the tool and the input that they saw.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ToolCall;
use crate::call::error::ToolError;
use crate::call::invocation::Invocation;
use crate::call::trail::Changed;

/// A decider that the toolbox can ask again.
pub(crate) trait Judge: Send + Sync {
    /// Judges a call that is not the one that it let pass.
    fn judge_again(&self, call: &ToolCall) -> Result<(), ToolError>;
}

#[derive(Clone)]
pub(super) struct Grant {
    judge: Arc<dyn Judge>,
    revision: u64,
    /// Given by a layer outside the runtime, which nested calls never pass.
    outside: bool,
}

impl Grant {
    pub(super) fn carried_in(&self) -> Self {
        Self { outside: true, ..self.clone() }
    }

    /// The grant as it binds a nested call, which its judge has never seen.
    pub(super) fn for_child(&self) -> Option<Self> {
        self.outside.then(|| Self { revision: u64::MAX, ..self.clone() })
    }
}

/// Who gave an approval, or who must give it, from the least authority to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Authority {
    Automatic,
    Person,
    /// A named person who is not the call's principal.
    AnotherPerson,
}

/// A yes to a question about one exact call.
#[derive(Clone)]
pub(crate) struct Approval {
    /// The permission layer that asked, along with those delegated from it.
    pub(crate) family: u64,
    pub(crate) asked: Arc<Invocation>,
    /// Differs from `asked` after an edit.
    pub(crate) approved: Arc<Invocation>,
    pub(crate) by_person: bool,
}

impl ToolCall {
    /// Grants live in the record, so swapping in a clone from further out does not shed them.
    pub(crate) fn grant(&mut self, judge: Arc<dyn Judge>) {
        let revision = self.current().revision;
        let mut state = self.record().state.lock();
        match state.grants.iter_mut().find(|grant| Arc::ptr_eq(&grant.judge, &judge)) {
            Some(grant) => grant.revision = revision,
            None => state.grants.push(Grant { judge, revision, outside: false }),
        }
    }

    pub(crate) fn withdraw_grant(&self, judge: &dyn Judge) {
        if let Some(record) = &self.record {
            record.state.lock().grants.retain(|grant| !std::ptr::addr_eq(&*grant.judge, judge));
        }
    }

    /// Asks again every judge that let another revision of this call pass.
    pub(crate) fn check_grants(&self) -> Result<(), ToolError> {
        let Some(record) = &self.record else { return Ok(()) };
        let revision = self.current().revision;
        let stale: SmallVec<[_; 2]> = {
            let state = record.state.lock();
            state
                .grants
                .iter()
                .filter(|grant| grant.revision != revision)
                .map(|grant| grant.judge.clone())
                .collect()
        };
        stale.iter().try_for_each(|judge| judge.judge_again(self))
    }

    pub(crate) fn note_approval(&mut self, approval: Approval) {
        self.record().state.lock().approvals.push(approval);
    }

    pub(crate) fn find_approval(&self, fits: impl Fn(&Approval) -> bool) -> Option<Approval> {
        self.record.as_ref()?.state.lock().approvals.iter().find(|approval| fits(approval)).cloned()
    }

    /// Takes the input that was approved, if a person edited it.
    pub(crate) fn adopt(&mut self, approval: &Approval) {
        if !approval.approved.same_as(self.current()) {
            self.revise(Changed::Input, "edited by the approver".into(), approval.approved.clone());
        }
    }
}
