//! What permission layers have allowed, bound to the tool and the input that they saw.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::trail::Changed;
use super::{Approval, ToolCall, ToolError};
use crate::event::outcome::DecisionSource;
use crate::event::payload::{ApprovalRequested, ApprovalResolved, Resolution};
use crate::event::{CallEvent, Data};
use crate::util::unique;
use crate::util::wakers::Wakers;

/// A decider that can be asked again.
pub(crate) trait Judge: Send + Sync {
    /// Judges a call that its grant does not cover. A judge that must await adds to `awaited`.
    fn judge_again(
        self: Arc<Self>,
        call: &ToolCall,
        why: Recheck,
        awaited: &mut Awaited,
    ) -> Result<(), ToolError>;

    /// As [`judge_again`](Self::judge_again), but only a denial refuses the call.
    fn check_denial(
        self: Arc<Self>,
        call: &ToolCall,
        awaited: &mut Awaited,
    ) -> Result<(), ToolError>;
}

/// Why a grant no longer holds.
#[derive(Clone, Copy)]
pub(crate) enum Recheck {
    /// The tool or the input is not the one that was judged.
    Changed,
    /// The call has waited for a person since.
    Expired,
}

/// The checks that must still pass. It is empty, and costs nothing, unless a policy is async.
#[derive(Default)]
#[must_use]
pub(crate) struct Awaited(Vec<BoxFuture<'static, Result<(), ToolError>>>);

impl Awaited {
    pub(crate) fn push(
        &mut self,
        check: impl Future<Output = Result<(), ToolError>> + Send + 'static,
    ) {
        self.0.push(Box::pin(check));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) async fn finish(self) -> Result<(), ToolError> {
        for check in self.0 {
            check.await?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Grant {
    pub(super) judge: Arc<dyn Judge>,
    pub(super) revision: u64,
    pub(super) expired: bool,
    /// Given by a layer outside the runtime, which nested calls never pass.
    pub(super) outside: bool,
}

impl Grant {
    /// No call has this revision, so a grant for it covers nothing.
    pub(super) const NO_REVISION: u64 = u64::MAX;

    #[inline]
    pub(super) fn is_from(&self, judge: &dyn Judge) -> bool {
        std::ptr::addr_eq(&*self.judge, judge)
    }

    pub(super) fn needs_recheck(&self, revision: u64) -> Option<Recheck> {
        if self.revision != revision {
            return Some(Recheck::Changed);
        }
        self.expired.then_some(Recheck::Expired)
    }
}

/// An `approval.requested` that still lacks its `approval.resolved`.
#[derive(Clone)]
pub(super) struct Question {
    pub(super) id: u64,
    tool: String,
    since: Instant,
}

impl Question {
    /// The event for a question that nobody answered.
    pub(super) fn withdrawn(self) -> ApprovalResolved {
        let (answer, waited) = (Resolution::Cancelled, self.since.elapsed());
        ApprovalResolved {
            tool: self.tool,
            answer,
            waited,
            by: None,
            comment: None,
            approval_id: None,
        }
    }
}

/// A question on the call's record. Dropping it unresolved withdraws it.
pub(crate) struct OpenQuestion<'a> {
    call: &'a ToolCall,
    id: u64,
}

impl OpenQuestion<'_> {
    /// Publishes `approval.resolved`, as `describe` completes it. Only the first time counts.
    pub(crate) fn resolve(&self, describe: impl FnOnce(&mut ApprovalResolved)) {
        let (Some(record), mut wakers) = (self.call.record(), Wakers::default()) else { return };
        record.close_question(self.id, |question| {
            let mut resolved = question.withdrawn();
            describe(&mut resolved);
            self.call.announce_locked(&mut wakers, || resolved);
        });
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.resolve(|_| {});
    }
}

impl ToolCall {
    /// Grants live in the record, so swapping in a clone from further out does not shed them.
    pub(crate) fn grant(&mut self, judge: Arc<dyn Judge>) {
        let revision = self.current().revision;
        self.open_record().grant(judge, revision, || {});
    }

    /// As [`grant`](Self::grant), and publishes a plain `permission.granted`.
    #[inline]
    pub(crate) fn grant_by_rule(
        &mut self,
        judge: Arc<dyn Judge>,
        rule: &Option<Arc<str>>,
        source: DecisionSource,
    ) {
        self.open_record();
        let mut wakers = Wakers::default();
        self.record_or_blank().grant(judge, self.current().revision, || {
            let data = || Data::Granted(self.current().clone(), rule.clone(), source);
            self.announce_call_event(CallEvent::Granted, &mut wakers, data);
        });
    }

    pub(crate) fn withdraw_grant(&self, judge: &dyn Judge) {
        if let Some(record) = self.record() {
            record.withdraw_grant(judge);
        }
    }

    pub(crate) fn has_grant(&self, judge: &dyn Judge) -> bool {
        self.record().is_some_and(|record| record.has_grant(judge))
    }

    #[inline]
    pub(crate) fn may_have_stale_grants(&self) -> bool {
        self.record_or_blank().is_unsettled()
    }

    /// Whether `judge` has let the call pass as it now is.
    pub(crate) fn is_granted_by(&self, judge: &dyn Judge) -> bool {
        let stale = self.record().map(|record| record.stale_grants(self.current().revision));
        self.has_grant(judge)
            && stale.iter().flatten().all(|(it, _)| !std::ptr::addr_eq(&**it, judge))
    }

    /// Asks again every judge whose grant does not cover the call as it now is.
    #[inline]
    pub(crate) fn check_grants(&self, awaited: &mut Awaited) -> Result<(), ToolError> {
        let Some(record) = self.record().filter(|it| it.is_unsettled()) else { return Ok(()) };
        let mut stale = record.stale_grants(self.current().revision).into_iter();
        stale.try_for_each(|(judge, why)| judge.judge_again(self, why, awaited))
    }

    /// As [`check_grants`](Self::check_grants), but only a denial refuses the call.
    pub(crate) fn check_denials(&self, awaited: &mut Awaited) -> Result<(), ToolError> {
        let Some(record) = self.record() else { return Ok(()) };
        let mut stale = record.stale_grants(self.current().revision).into_iter();
        stale.try_for_each(|(judge, _)| judge.check_denial(self, awaited))
    }

    /// Asks every judge again after a wait, and renews the grants if all let the call pass.
    pub(super) async fn renew_grants(&mut self) -> Result<(), ToolError> {
        let (revision, mut awaited) = (self.current().revision, Awaited::default());
        self.open_record().expire_grants();
        let stale = self.open_record().stale_grants(revision);
        for (judge, why) in &stale {
            judge.clone().judge_again(self, *why, &mut awaited)?;
        }
        awaited.finish().await?;
        stale.into_iter().for_each(|(judge, _)| self.grant(judge));
        Ok(())
    }

    /// Whether [`renew_grants`](Self::renew_grants) has run, so that newer guards apply too.
    #[inline]
    pub(crate) fn has_waited(&self) -> bool {
        self.record_or_blank().has_waited()
    }

    /// Publishes `approval.requested`. Its `approval.resolved` follows however the call ends.
    pub(crate) fn open_question(
        &self,
        rule: Option<&str>,
        source: DecisionSource,
        reason: &str,
    ) -> OpenQuestion<'_> {
        let (id, mut wakers) = (unique(), Wakers::default());
        if let Some(record) = self.record() {
            let question = Question { id, tool: self.name().into(), since: Instant::now() };
            let requested = || ApprovalRequested {
                tool: self.name().into(),
                rule: rule.map(Into::into),
                reason: reason.into(),
                source: Some(source),
            };
            record.open_question(question, || self.announce_locked(&mut wakers, requested));
        }
        OpenQuestion { call: self, id }
    }

    /// Notes an approval, and takes its input if a person edited it.
    pub(crate) fn accept_approval(&mut self, approval: Approval) {
        if !approval.approved.same_as(self.current()) {
            self.revise(Changed::Input, "edited by the approver".into(), approval.approved.clone());
        }
        self.open_record().approve(approval);
    }

    pub(crate) fn find_approval(&self, fits: impl Fn(&Approval) -> bool) -> Option<Approval> {
        self.record()?.find_approval(fits)
    }
}
