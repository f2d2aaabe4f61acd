//! The caller's half of parking. Only it sees the real call, and the secrets in that.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use tower::BoxError;

use super::desk::Desk;
use super::message::{Message, Step};
use super::question::{Question, redactor_for};
use super::remote::Remote;
use super::{ParkingReply, edit, label};
use crate::event::id::SessionId;
use crate::policy::{Answer, ApprovalRequest, Approver};
use crate::store::Store;
use crate::store::digest::Digest;
use crate::util::random;
use crate::{ErrorKind, ToolCall, ToolError, ToolResult, ToolSpec};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// An [`Approver`] that parks each question in a [`Store`], and ends the call as
/// [`Pending`](crate::ErrorKind::Pending). Made by [`Store::approver`].
///
/// When the same call comes again, in any process, it gets the answer that was given meanwhile
/// through [`Approvals`](super::Approvals). A yes serves one call.
#[derive(Clone, Debug)]
pub struct ParkingApprover {
    pub(super) keeper: Keeper,
    lifetime: Duration,
    wait: Duration,
    max_pending: u32,
    /// A hash of what [`bound_to`](Self::bound_to) added.
    pub(super) context: String,
    is_bound_to_session: bool,
}

/// Who has the questions.
#[derive(Clone, Debug)]
pub(super) enum Keeper {
    Store(Store),
    Remote(Remote),
}

impl ParkingApprover {
    pub(in crate::store) fn new(store: Store) -> Self {
        Self::of(Keeper::Store(store))
    }

    pub(super) fn of(keeper: Keeper) -> Self {
        let (wait, context) = (Duration::ZERO, String::new());
        Self {
            keeper,
            lifetime: 3 * DAY,
            wait,
            max_pending: 1024,
            context,
            is_bound_to_session: false,
        }
    }

    /// How long a question and its answer count, from when it is first asked. 72 hours by default.
    #[must_use]
    pub fn expire_after(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// Lets a call wait this long for the answer before it ends as `Pending`. It does not wait by
    /// default. Keep it below the permission layer's
    /// [`answer_within`](crate::layer::PermissionLayer::answer_within).
    #[must_use]
    pub fn wait(mut self, time: Duration) -> Self {
        self.wait = time;
        self
    }

    /// How many unanswered questions one principal may have in the store's scope. A call that needs
    /// one more is denied. 1,024 by default.
    ///
    /// Calls without a principal share one count. With PostgreSQL, calls that race can pass the
    /// limit by one for each connection.
    #[must_use]
    pub fn max_pending(mut self, questions: u32) -> Self {
        self.max_pending = questions;
        self
    }

    /// Binds approvals to `context` as well, for what decides a call's effect and is not in the
    /// call, such as a working folder. Only a hash of it is kept.
    #[must_use]
    pub fn bound_to(mut self, context: &str) -> Self {
        self.context = Digest::new("context").text(&self.context).text(context).finish();
        self
    }

    /// Binds each approval to the session of the call that asked, so that another conversation cannot
    /// use it up, and asks for itself. Calls with no session count as one.
    #[must_use]
    pub fn bound_to_session(mut self) -> Self {
        self.is_bound_to_session = true;
        self
    }

    fn scope(&self) -> Option<&str> {
        match &self.keeper {
            Keeper::Store(store) => store.scope.as_deref(),
            Keeper::Remote(_) => None,
        }
    }

    /// All that an approval is bound to.
    fn fingerprint(&self, call: &ToolCall) -> String {
        let digest = Digest::new("approval").optional(self.scope());
        let digest = digest.text(&self.context).principal(call.principal());
        let digest = digest.optional(call.server()).text(call.name()).json(call.input());
        if self.is_bound_to_session {
            return digest.optional(call.session_id().map(SessionId::as_str)).finish();
        }
        digest.finish()
    }

    fn question(&self, request: &ApprovalRequest) -> Box<Question> {
        let question = Question::new(request, self.scope());
        Box::new(match self.keeper {
            Keeper::Store(_) => question.for_here(request),
            Keeper::Remote(_) => question.for_afar(request),
        })
    }

    pub(super) fn desk<'a>(&self, store: &'a Store, labels: String, counted: String) -> Desk<'a> {
        Desk { store, lifetime: self.lifetime, max_pending: self.max_pending, labels, counted }
    }

    async fn send(&self, call: &ToolCall, message: &Message) -> Result<ParkingReply, BoxError> {
        match &self.keeper {
            Keeper::Store(store) => {
                let labels = label::column(call.principal(), self.scope());
                Ok(self.desk(store, labels.clone(), labels).handle(message).await?)
            }
            Keeper::Remote(remote) => remote.send(message.clone()).await,
        }
    }

    /// What the store is told of `result`. `None` leaves the outcome unknown.
    fn ending(&self, request: &ApprovalRequest, result: &ToolResult) -> Option<Step> {
        let call = request.call();
        let Err(error) = result else { return Some(Step::End { outcome: "ok".into() }) };
        let error = call.complete_error(error.clone());
        match error.kind() {
            _ if is_outcome_unknown(call, &error) => None,
            // The model is told to try again, which must not need a second yes.
            ErrorKind::Overloaded if !error.started() => Some(Step::GiveBack),
            ErrorKind::InvalidInput if !error.started() && !call.has_run() => {
                let problem = redactor_for(call).redact(&error.output().to_text()).into();
                Some(Step::Reject { question: self.question(request), problem })
            }
            kind => Some(Step::End { outcome: kind.as_str().into() }),
        }
    }
}

impl Approver for ParkingApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let (call, began) = (request.call(), Instant::now());
        let (question, key) = (self.question(&request), call.idempotency_key().unwrap_or_default());
        if question.shown.input_is_whole
            && let Some(refusal) = request.refusal_if_shown_as(&question.shown.input)
        {
            return Ok(refusal);
        }
        let (patience, lifetime) = (self.wait, self.lifetime);
        let step = Step::Ask { question, key: key.into(), awaited: None, patience, lifetime };
        let mut message = message(call, self.fingerprint(call), step);
        if matches!(self.keeper, Keeper::Remote(_)) {
            message.attempt = Some(format!("{:016x}{:016x}", random(), random()));
        }
        loop {
            let reply = self.send(call, &message).await?;
            if let Some(id) = &reply.id {
                call.note_parked_question(id, reply.expired.as_deref());
            }
            let mut answer = reply.answer.ok_or("the store's reply has no answer")?;
            if let (Answer::Pending(id), true) = (&answer, reply.may_wait) {
                message.keep_waiting(id, self.wait.saturating_sub(began.elapsed()));
                continue;
            }
            if let Some((edited, shown)) = edit_in(&mut answer).zip(reply.shown) {
                *edited = edit::restore(edited, &shown, call.input());
            }
            if !matches!(answer.unsigned(), Answer::Once | Answer::Edit(_)) {
                return Ok(answer);
            }
            if let Some(attempt) = message.attempt {
                call.note_remote_yes(attempt, reply.is_own);
            }
            if let Some(step) = call.external_step() {
                let fingerprint = Some(message.fingerprint);
                step.with_ticket(|ticket| {
                    ticket.parked.get_or_insert_default().fingerprint = fingerprint
                });
            }
            return Ok(answer);
        }
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        let (call, Some(ending)) = (request.call(), self.ending(request, result)) else { return };
        let step = call.external_step().filter(|_| call.has_run());
        let admitted =
            step.and_then(|step| step.with_ticket(|ticket| ticket.parked.clone()?.fingerprint));
        let fingerprint = admitted.unwrap_or_else(|| self.fingerprint(call));
        let mut message = message(call, fingerprint, ending);
        if matches!(message.step, Step::GiveBack) {
            message.attempt = call.give_up_parked_yes();
        }
        if let Err(error) = self.send(call, &message).await {
            tracing::warn!(%error, "the outcome of an approved call was not recorded");
        }
    }

    fn parks(&self) -> bool {
        true
    }
}

fn message(call: &ToolCall, fingerprint: String, step: Step) -> Message {
    let (claim, session) = (claim_of(call), call.session_id().cloned());
    Message { fingerprint, claim, attempt: None, session, step }
}

/// Whether the tool may have had an effect that a second run would repeat.
fn is_outcome_unknown(call: &ToolCall, error: &ToolError) -> bool {
    !error.effect_warning().is_empty() && !call.spec().is_some_and(ToolSpec::is_idempotent)
}

/// Tells a call from all others, also from those of other processes.
pub(in crate::store) fn claim_of(call: &ToolCall) -> String {
    static PROCESS: LazyLock<u64> = LazyLock::new(random);
    if call.runs_elsewhere() {
        // Its id is random, and the process that completes it has the same one.
        format!("external {}", call.id())
    } else {
        format!("{:016x} {}", *PROCESS, call.id())
    }
}

fn edit_in(answer: &mut Answer) -> Option<&mut Value> {
    match answer {
        Answer::Edit(input) => Some(input),
        Answer::Signed { answer, .. } => edit_in(answer),
        _ => None,
    }
}
