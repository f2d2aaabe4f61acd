//! What a permission layer does when its policy asks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::Settings;
use crate::call::Approval;
use crate::call::invocation::Invocation;
use crate::event::payload::{ApprovalRequested, ApprovalResolved, PermissionGranted, Resolution};
use crate::id::RuntimeId;
use crate::policy::enforce::{self, announce};
use crate::policy::{Answer, ApprovalRequest, Approver, Choice, Decision, Effect, Reply};
use crate::tool::Shelf;
use crate::util::unique;
use crate::util::unwind;
use crate::{ErrorKind, ToolCall, ToolError};

pub(super) trait DynApprover: Send + Sync {
    fn ask(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Answer, BoxError>>;
    fn call_ended<'a>(
        &'a self,
        request: &'a ApprovalRequest,
        result: &'a crate::ToolResult,
    ) -> BoxFuture<'a, ()>;
}

impl<A: Approver> DynApprover for A {
    fn ask(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Answer, BoxError>> {
        Box::pin(async move { Approver::ask(self, request).await })
    }

    fn call_ended<'a>(
        &'a self,
        request: &'a ApprovalRequest,
        result: &'a crate::ToolResult,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move { Approver::call_ended(self, request, result).await })
    }
}

#[derive(Clone)]
pub(super) enum Mode {
    Refuse,
    Approve,
    Interactive(Arc<dyn DynApprover>),
}

impl Mode {
    pub(super) fn interactive(approver: impl Approver) -> Self {
        Self::Interactive(Arc::new(approver))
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
        approved: &mut Option<ApprovalRequest>,
    ) -> Result<(), ToolError> {
        let (approval, how) = match self.approved_earlier(call, &decision) {
            Some(approval) => (approval, "approved earlier"),
            None => {
                let answer = self.ask(call, &decision).await?;
                *approved =
                    Some(ApprovalRequest { call: call.clone(), decision: decision.clone() });
                answer
            }
        };
        call.adopt(&approval);
        self.judge_edit(call)?;
        call.note_approval(approval);
        announce(call, || PermissionGranted {
            tool: call.name().into(),
            rule: decision.rule().map(Into::into),
            reason: Some(how.into()),
            unenforced: None,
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
        let mut waiting = Waiting::begin(call, decision);
        let request = ApprovalRequest { call: call.clone(), decision: decision.clone() };
        let answer = tokio::select! {
            biased;
            () = call.cancelled() => return Err(call.stamp(ToolError::cancelled().with_started(false))),
            answer = timeout(self.patience, unwind::catch_async(DynApprover::ask(&**ask, request))) => answer,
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
        let answer = answer.unwrap_or_else(|panic| Err(panic.into())).map(|answer| {
            let Reply { choice, by, comment } = answer.into();
            (waiting.by, waiting.comment) = (by, comment);
            choice
        });
        match answer {
            Ok(Choice::Pending { id }) => {
                waiting.end(Resolution::Pending);
                let message =
                    format!("The call waits for approval {id}. Send the same call again later.");
                return Err(call.stamp(ToolError::pending(id, message)));
            }
            Ok(Choice::Once) => waiting.end(Resolution::Once),
            Ok(Choice::ForSession) => {
                waiting.end(Resolution::ForSession);
                self.remembered.with(call, |tools| {
                    tools.entry(memory_key(call)).or_default().insert(call.input().clone())
                });
            }
            Ok(Choice::Edit { input }) => {
                waiting.end(Resolution::Edited);
                approval.approved = Arc::new(Invocation::new(call.name().into(), input, unique()));
            }
            Ok(Choice::Decline { message: said }) => {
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
            Ok(Choice::Unavailable { message: why }) => {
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
    by: Option<String>,
    comment: Option<String>,
}

impl<'a> Waiting<'a> {
    fn begin(call: &'a ToolCall, decision: &Decision) -> Self {
        announce(call, || ApprovalRequested {
            tool: call.name().into(),
            reason: decision.reason().into(),
        });
        Self { call, since: Instant::now(), answer: Resolution::Cancelled, by: None, comment: None }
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
            by: self.by.take(),
            comment: self.comment.take(),
            approval_id: None,
        });
    }
}
