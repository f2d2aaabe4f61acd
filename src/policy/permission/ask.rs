//! Getting an approval: from memory, automatically, or from a person.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;
use tower::BoxError;

use super::Settings;
use crate::call::invocation::Invocation;
use crate::call::{
    Approval, Attempt, Authority, DeferredQuestion, ErrorKind, Ground, OpenQuestion, Pause,
    Principal, Recheck, ToolCall, ToolError, ToolResult, order,
};
use crate::event::id::{RuntimeId, SessionId};
use crate::event::payload::Resolution;
use crate::policy::answer::{Choice, FlatAnswer};
use crate::policy::{Answer, ApprovalRequest, Approver, Decision, Effect, enforce};
use crate::util::depth::Depth;
use crate::util::text::quoted;
use crate::util::{unique, unwind};

#[derive(Clone)]
pub(super) enum Mode {
    Refuse,
    Approve,
    Interactive(Arc<dyn DynApprover>),
}

/// An [`Approver`] with its type erased. Its code runs only when the future is polled.
pub(super) trait DynApprover: Send + Sync {
    fn answer(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Answer, BoxError>>;
    fn hear_ending<'a>(
        &'a self,
        request: &'a ApprovalRequest,
        result: &'a ToolResult,
    ) -> BoxFuture<'a, ()>;
    fn is_parking(&self) -> bool;
}

impl<A: Approver> DynApprover for A {
    fn answer(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Answer, BoxError>> {
        Box::pin(async move { self.ask(request).await })
    }

    fn hear_ending<'a>(
        &'a self,
        request: &'a ApprovalRequest,
        result: &'a ToolResult,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.call_ended(request, result).await })
    }

    fn is_parking(&self) -> bool {
        self.parks()
    }
}

/// The inputs that a person allowed for a whole session.
pub(super) type Remembered = HashMap<Subject, HashMap<Value, Vec<SessionApproval>>>;

/// Who allowed an input for a session, and to which question.
pub(super) struct SessionApproval {
    authority: Authority,
    grounds: Vec<Ground>,
}

/// Runtimes can share a layer and their sessions an id, and one session can have many principals.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Subject {
    runtime: Option<RuntimeId>,
    principal: Option<Principal>,
    server: Option<String>,
    tool: String,
}

impl Subject {
    fn of(call: &ToolCall) -> Self {
        Self {
            runtime: call.runtime_id().cloned(),
            principal: call.principal().cloned(),
            server: call.server().map(Into::into),
            tool: call.name().into(),
        }
    }
}

type Asker = (Option<SessionId>, Option<Principal>);

/// Counts the questions that wait. An approver can answer on a task of its own, where no depth
/// follows it, so only their number shows that it is in a loop.
#[derive(Clone)]
pub(super) struct QuestionLimit {
    pub(super) limit: usize,
    counts: Arc<Mutex<HashMap<Asker, usize>>>,
}

impl Default for QuestionLimit {
    fn default() -> Self {
        Self { limit: 1024, counts: Arc::default() }
    }
}

struct QuestionPermit<'a>(&'a QuestionLimit, Asker);

impl QuestionLimit {
    fn count(&self, call: &ToolCall) -> Option<QuestionPermit<'_>> {
        let counted = QuestionPermit(self, (call.session_id().cloned(), call.principal().cloned()));
        let count =
            *self.counts.lock().entry(counted.1.clone()).and_modify(|n| *n += 1).or_insert(1);
        (count <= self.limit).then_some(counted)
    }
}

impl Drop for QuestionPermit<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.0.counts.lock().entry(self.1.clone()) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

impl Settings {
    /// The policy's ask, with all else that the same answer will have to cover.
    pub(super) fn whole_question(
        &self,
        call: &ToolCall,
        decision: Decision,
    ) -> Result<Decision, ToolError> {
        match (call.runtime(), &self.mode) {
            (Some(runtime), Mode::Interactive(_)) => {
                Ok(decision.with_concerns(runtime.guard_concerns(call, self, self.family)?))
            }
            _ => Ok(decision),
        }
    }

    /// An approval for which no person is needed now, with the words for how it came about.
    pub(super) fn approval_without_asking(
        &self,
        call: &ToolCall,
        decision: &Decision,
    ) -> Result<Option<(Approval, &'static str)>, ToolError> {
        match (self.approved_earlier(call, decision), &self.mode) {
            (Some(approval), _) => Ok(Some((approval, "approved earlier"))),
            (None, Mode::Approve) if decision.needs_person() => {
                Err(enforce::unapproved(call, decision, "only a person may give it"))
            }
            (None, Mode::Approve) => {
                OpenQuestion::new(call, decision.rule(), decision.source(), decision.reason())
                    .resolve(|resolved| resolved.answer = Resolution::Automatic);
                let approval = self.approval(call, decision, Authority::Automatic);
                Ok(Some((approval, "approved automatically")))
            }
            (None, Mode::Refuse | Mode::Interactive(_)) => Ok(None),
        }
    }

    /// Whether only an approver could approve the call.
    pub(in crate::policy) fn would_ask(&self, call: &ToolCall, decision: &Decision) -> bool {
        let is_automatic = matches!(self.mode, Mode::Approve) && !decision.needs_person();
        !is_automatic && self.approved_earlier(call, decision).is_none()
    }

    /// In an earlier attempt of this call, or for its session.
    fn approved_earlier(&self, call: &ToolCall, decision: &Decision) -> Option<Approval> {
        let grounds = decision.grounds();
        let of_this_call = Approval::find(call, |approval| {
            approval.family == self.family
                && approval.answers(&grounds, decision.needs)
                && (approval.asked.same_as(call.current())
                    || approval.approved.same_as(call.current()))
        });
        // The call as it is now was asked about, so only a difference from it counts as an edit.
        let of_this_call =
            of_this_call.map(|earlier| Approval { asked: call.current().clone(), ..earlier });
        of_this_call.or_else(|| {
            let covers = |yes: &&SessionApproval| {
                yes.authority >= decision.needs
                    && grounds.iter().all(|ground| yes.grounds.contains(ground))
            };
            // Not `read`: this also ends with the session what was allowed under its bare id.
            let authority = self.remembered.update(call, |known| {
                let given = known.get(&Subject::of(call))?.get(call.input())?;
                Some(given.iter().find(covers)?.authority)
            })?;
            Some(self.approval(call, decision, authority))
        })
    }

    fn approval(&self, call: &ToolCall, decision: &Decision, authority: Authority) -> Approval {
        Approval {
            family: self.family,
            asked: call.current().clone(),
            approved: call.current().clone(),
            authority,
            grounds: decision.grounds(),
            was_parked: self.parks(),
            is_deferred: false,
        }
    }

    /// Refuses an edit if the policy has raised another concern since it asked. Judging the edited
    /// call would not show that, because a reason may change with the input.
    pub(super) async fn check_question_stands(
        &self,
        request: &ApprovalRequest,
    ) -> Result<(), ToolError> {
        let (call, asked) = (&request.call, request.decision.grounds());
        let now = self.complete(call, enforce::consult(&*self.policy, call)?).await?;
        if now.effect() == Effect::Ask && now.grounds().iter().any(|new| !asked.contains(new)) {
            let why = enforce::too_late_to_ask(Recheck::Expired);
            return Err(enforce::unapproved(call, &now, why));
        }
        Ok(())
    }

    /// A runtime finds two parking approvers when it starts. A plain stack has no such moment, and
    /// an interceptor can bring the second one later.
    fn check_sole_parker(&self, call: &ToolCall) -> Result<(), ToolError> {
        let is_anothers =
            |approval: &Approval| approval.was_parked && approval.family != self.family;
        if self.parks() && Approval::find(call, is_anothers).is_some() {
            let error = "two permission layers park their questions, so each would use up the \
                         other's approval: join their policies with `PermissionLayer::and`";
            return Err(enforce::decider_failed(call, "approver", error.into()));
        }
        Ok(())
    }

    /// Asks a person. Anything but a yes is the error that the call ends with.
    pub(super) async fn ask(
        &self,
        approver: &dyn DynApprover,
        request: &ApprovalRequest,
    ) -> Result<Approval, ToolError> {
        let ApprovalRequest { call, decision } = request;
        let level = super::nested_level(call)?;
        if let Some(runtime) = call.runtime() {
            runtime.check_before_asking(call, self)?.finish().await?;
        }
        self.check_sole_parker(call)?;
        if !Attempt::may_ask_person(call) {
            return Err(enforce::unapproved(call, decision, "a retry may not ask a person again"));
        }
        let Some(_counted) = self.open_questions.count(call) else {
            let why = format!("{} questions are waiting already", self.open_questions.limit);
            return Err(enforce::unapproved(call, decision, &why));
        };
        let question =
            OpenQuestion::new(call, decision.rule(), decision.source(), decision.reason());
        let _pause = Pause::begin(call);
        let asking =
            Depth::Calls.around(level, unwind::catch_async(approver.answer(request.clone())));
        let outcome = tokio::select! {
            biased;
            () = call.cancelled() => return Err(enforce::cancelled(call)),
            error = order::given_up(call) => return Err(error),
            outcome = timeout(self.answer_within, asking) => outcome,
        };
        match outcome.map(|answer| answer.unwrap_or_else(|panic| Err(panic.into()))) {
            Ok(Ok(answer)) => {
                let reply = FlatAnswer::from(answer);
                if matches!(reply.choice, Choice::Deferred)
                    && call.runs_elsewhere()
                    && !decision.needs_another_person()
                {
                    // A ticket may be stored, and the rule of a script is its command.
                    let rule = decision.rule().map(|rule| call.redactor().redact(rule).into());
                    question.defer(DeferredQuestion { rule, source: decision.source() });
                    let approval = self.approval(call, decision, Authority::Person);
                    return Ok(Approval { is_deferred: true, was_parked: false, ..approval });
                }
                let caller = call.principal().map(Principal::id);
                let is_another = reply.is_from_other_than(caller) && !question.has_own_answer();
                let authority =
                    if is_another { Authority::AnotherPerson } else { Authority::Person };
                let mut expired = None;
                question.resolve(|resolved| {
                    reply.describe(resolved);
                    expired.clone_from(&resolved.expired_approval_id);
                });
                self.read_reply(call, decision, reply, authority, expired)
            }
            Ok(Err(error)) => {
                question.resolve(|resolved| resolved.answer = Resolution::Failed);
                Err(approver_failed(call, error))
            }
            Err(_) => {
                question.resolve(|resolved| resolved.answer = Resolution::TimedOut);
                let why = format!("nobody answered within {:?}", self.answer_within);
                Err(enforce::unapproved(call, decision, &why))
            }
        }
    }

    fn read_reply(
        &self,
        call: &ToolCall,
        decision: &Decision,
        reply: FlatAnswer,
        authority: Authority,
        expired: Option<String>,
    ) -> Result<Approval, ToolError> {
        let mut approval = self.approval(call, decision, authority);
        match reply.choice {
            Choice::Once => {}
            Choice::ForSession if authority < decision.needs => {}
            Choice::ForSession => self.remembered.update(call, |known| {
                let inputs = known.entry(Subject::of(call)).or_default();
                let yes = SessionApproval { authority, grounds: decision.grounds() };
                inputs.entry(call.input().clone()).or_default().push(yes);
            }),
            Choice::Edit { input } => {
                approval.approved = Invocation::new(call.name().into(), input, unique());
            }
            Choice::Decline { message } => {
                let reason = if message.is_empty() {
                    "The user declined this call.".into()
                } else {
                    format!("The user declined this call: {message}")
                };
                let kind = ErrorKind::Declined;
                return Err(enforce::refuse(call, kind, decision, &reason, reason.clone()));
            }
            Choice::Unavailable { message } => {
                return Err(enforce::unapproved(call, decision, &message));
            }
            Choice::Deferred => {
                let why = "no program that runs it can ask for that";
                return Err(enforce::unapproved(call, decision, why));
            }
            Choice::Pending { id } => {
                let mut message = format!(
                    "The call has not run: it needs approval ({}), and waits for a person as {}. Tell \
                     the user. Wait for the answer, then send the same call again, unchanged. Do not \
                     try another way to do the same thing.",
                    decision.reason(),
                    quoted(&id),
                );
                if let Some(expired) = &expired {
                    let expired = quoted(expired);
                    message += &format!(
                        " This is a new question: the earlier one, {expired}, has expired."
                    );
                }
                return Err(call.complete_error(ToolError::pending(id, expired, message)));
            }
        }
        Ok(approval)
    }
}

/// The model reads the text of a [`ToolError`], which was written for it, and of no other error.
fn approver_failed(call: &ToolCall, error: BoxError) -> ToolError {
    let told = error.downcast_ref::<ToolError>().map(|error| error.output().clone());
    let mut refusal = enforce::decider_failed(call, "approver", error);
    if let Some(output) = told {
        *refusal.output_mut() = output;
    }
    refusal.redacted(&call.redactor())
}
