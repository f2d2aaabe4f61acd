//! What a permission layer does when its policy asks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::Settings;
use crate::call::error::{ErrorKind, ToolError};
use crate::call::invocation::Invocation;
use crate::call::{Approval, ToolCall};
use crate::event::payload::{ApprovalRequested, ApprovalResolved, PermissionGranted, Resolution};
use crate::id::RuntimeId;
use crate::policy::enforce::{self, announce};
use crate::policy::{Answer, ApprovalRequest, Approver, Decision, Effect};
use crate::tool::Shelf;
use crate::util::unique;
use crate::util::unwind;

type Ask =
    Arc<dyn Fn(ApprovalRequest) -> BoxFuture<'static, Result<Answer, BoxError>> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Mode {
    Refuse,
    Approve,
    Interactive(Ask),
}

impl Mode {
    pub(super) fn interactive(approver: impl Approver) -> Self {
        let approver = Arc::new(approver);
        Self::Interactive(Arc::new(move |request| {
            let approver = approver.clone();
            Box::pin(async move { approver.ask(request).await })
        }))
    }
}

/// The inputs that a person allowed for a whole session, by runtime and tool. Runtimes can share
/// a layer, and their sessions an id.
pub(super) type Remembered = HashMap<(Option<RuntimeId>, String), HashSet<Value>>;

fn memory_key(call: &ToolCall) -> (Option<RuntimeId>, String) {
    (call.observed_by().map(|events| events.runtime_id().clone()), call.name().into())
}

impl Settings {
    /// Ends well only if the call, as it then is, may go on.
    pub(super) async fn get_approval(
        &self,
        call: &mut ToolCall,
        decision: Decision,
    ) -> Result<(), ToolError> {
        let (approval, how) = match self.approved_earlier(call, &decision) {
            Some(approval) => (approval, "approved earlier"),
            None => self.ask(call, &decision).await?,
        };
        call.adopt(&approval);
        if !Arc::ptr_eq(&approval.asked, &approval.approved) {
            self.judge_edit(call)?;
        }
        call.note_approval(approval);
        announce(call, || PermissionGranted {
            tool: call.name().into(),
            rule: decision.rule().map(Into::into),
            reason: Some(how.into()),
        });
        Ok(())
    }

    /// In an earlier attempt of this call, or for its session.
    fn approved_earlier(&self, call: &ToolCall, decision: &Decision) -> Option<Approval> {
        let this_run = call.find_approval(|approval| {
            approval.family == self.family
                && (approval.by_person || !decision.needs_person())
                && (approval.asked.same_as(call.current())
                    || approval.approved.same_as(call.current()))
        });
        this_run.or_else(|| {
            let known = |tools: &mut Remembered| {
                tools.get(&memory_key(call)).is_some_and(|inputs| inputs.contains(call.input()))
            };
            self.remembered.with(call, known).then(|| self.approval(call, true))
        })
    }

    fn approval(&self, call: &ToolCall, by_person: bool) -> Approval {
        Approval {
            family: self.family,
            asked: call.current().clone(),
            approved: call.current().clone(),
            by_person,
        }
    }

    async fn ask(
        &self,
        call: &ToolCall,
        decision: &Decision,
    ) -> Result<(Approval, &'static str), ToolError> {
        let ask = match &self.mode {
            Mode::Interactive(ask) => ask,
            Mode::Refuse => {
                return Err(enforce::unapproved(call, decision, "there is nobody to ask"));
            }
            Mode::Approve if decision.needs_person() => {
                return Err(enforce::unapproved(call, decision, "only a person may give it"));
            }
            Mode::Approve => {
                Waiting::begin(call, decision).end(Resolution::Automatic);
                return Ok((self.approval(call, false), "approved automatically"));
            }
        };
        // Nobody is asked about a call that could not run.
        Shelf::check_ahead(call)?;
        if !call.may_ask_person() {
            return Err(enforce::unapproved(call, decision, "a retry may not ask a person again"));
        }
        let waiting = Waiting::begin(call, decision);
        let request = ApprovalRequest { call: call.clone(), decision: decision.clone() };
        let answer = tokio::select! {
            biased;
            () = call.cancelled() => return Err(call.stamp(ToolError::cancelled().with_started(false))),
            answer = timeout(self.patience, unwind::catch_async(ask(request))) => answer,
        };
        let Ok(answer) = answer else {
            waiting.end(Resolution::TimedOut);
            return Err(enforce::unapproved(
                call,
                decision,
                &format!("nobody answered within {:?}", self.patience),
            ));
        };
        let mut approval = self.approval(call, true);
        match answer.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(Answer::Once) => waiting.end(Resolution::Once),
            Ok(Answer::ForSession) => {
                waiting.end(Resolution::ForSession);
                self.remembered.with(call, |tools| {
                    tools.entry(memory_key(call)).or_default().insert(call.input().clone())
                });
            }
            Ok(Answer::Edit(input)) => {
                waiting.end(Resolution::Edited);
                approval.approved = Arc::new(Invocation::new(call.name().into(), input, unique()));
            }
            Ok(Answer::Decline(said)) => {
                waiting.end(Resolution::Declined);
                let reason = if said.is_empty() {
                    "The user declined this call.".into()
                } else {
                    format!("The user declined this call: {said}")
                };
                return Err(enforce::refuse(
                    call,
                    ErrorKind::Declined,
                    decision.rule(),
                    &reason,
                    reason.clone(),
                ));
            }
            Ok(Answer::Unavailable(why)) => {
                waiting.end(Resolution::Failed);
                return Err(enforce::unapproved(call, decision, &why));
            }
            Err(error) => {
                waiting.end(Resolution::Failed);
                return Err(enforce::decider_failed(call, "approver", error));
            }
        }
        Ok((approval, "approved by a person"))
    }

    /// The person wrote this input, so another ask is answered already. A deny holds.
    fn judge_edit(&self, call: &ToolCall) -> Result<(), ToolError> {
        call.check_input()?;
        let decision = enforce::consult(&*self.policy, call)?;
        if decision.effect() == Effect::Deny { Err(enforce::deny(call, &decision)) } else { Ok(()) }
    }
}

/// Pairs each `approval.requested` with an `approval.resolved`, also when the call is dropped.
struct Waiting<'a> {
    call: &'a ToolCall,
    since: Instant,
    answer: Resolution,
}

impl<'a> Waiting<'a> {
    fn begin(call: &'a ToolCall, decision: &Decision) -> Self {
        announce(call, || ApprovalRequested {
            tool: call.name().into(),
            reason: decision.reason().into(),
        });
        Self { call, since: Instant::now(), answer: Resolution::Cancelled }
    }

    fn end(mut self, answer: Resolution) {
        self.answer = answer;
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        announce(self.call, || ApprovalResolved {
            tool: self.call.name().into(),
            answer: self.answer,
            waited: self.since.elapsed(),
        });
    }
}
