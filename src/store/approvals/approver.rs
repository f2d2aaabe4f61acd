//! The caller's side: parking a question, and claiming its answer.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tower::BoxError;

use super::approval::question_column;
use super::park::Asking;
use super::waiter::{self, Waiter};
use super::{Approval, ApprovalState, edit};
use crate::event::id::SessionId;
use crate::policy::{Answer, ApprovalRequest, Approver};
use crate::store::database::Param::Text;
use crate::store::database::{Fault, Sql, sql};
use crate::store::digest::Digest;
use crate::store::{Store, StoreError};
use crate::util::random;
use crate::{ErrorKind, ToolCall, ToolError, ToolResult, ToolSpec};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How often a waiting call says that it is still there, and so keeps hosts from its conversation.
const STILL_WAITING: Duration = Duration::from_secs(15);

/// How long it may take over saying so.
const STILL_WAITING_GRACE: Duration = Duration::from_secs(5);

/// How long a call waits for another that runs under the same yes, and how often it looks.
const CLAIMANT_WAIT: Duration = Duration::from_secs(15);
const CLAIMANT_POLL: Duration = Duration::from_millis(100);

/// 1 if the lease on its key shows that the call which has claimed `$1` is alive. No row if the claim
/// is over.
const IS_CLAIMANT_ALIVE: Sql = sql!(
    "SELECT (SELECT COUNT(*) FROM tower_tool_keys AS k
             WHERE k.id = a.claimant_key AND k.claim = a.claim AND k.lease_until > " now ")
     FROM tower_tool_approvals AS a WHERE a.id = $1 AND a.state = 'claimed'"
);

/// The test of the state is what lets only one call have an approval.
const CLAIM: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'claimed', claim = $2, claimant = $3, claimant_key = $4
     WHERE id = $1 AND state = 'approved' AND expires_at > " now " RETURNING asked_at"
);

const END: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'ended', outcome = $3, is_current = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed'"
);

const REOPEN: Sql = sql!(
    "UPDATE tower_tool_approvals
     SET state = 'pending', answer = NULL, answered_at = NULL, claim = NULL, question = $3
     WHERE id = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1 RETURNING asked_at"
);

const UNCLAIM: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'approved', claim = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1 RETURNING id"
);

const RETIRE: Sql = sql!("UPDATE tower_tool_approvals SET is_current = NULL WHERE id = $1");

/// Another program often reports no result, as when its own user says no. That must not block the call.
const RETIRE_EXTERNAL: Sql = sql!(
    "UPDATE tower_tool_approvals SET is_current = NULL
     WHERE id = $1 AND claim LIKE 'external %' RETURNING asked_at"
);

/// An [`Approver`] that parks each question in a [`Store`], and ends the call as
/// [`Pending`](crate::ErrorKind::Pending). Made by [`Store::approver`].
///
/// When the same call comes again, in any process, it gets the answer that was given meanwhile
/// through [`Approvals`](super::Approvals). A yes serves one call.
#[derive(Clone, Debug)]
pub struct ParkingApprover {
    pub(super) store: Store,
    pub(super) lifetime: Duration,
    wait: Duration,
    pub(super) max_pending: u32,
    /// A hash of what [`bound_to`](Self::bound_to) added.
    context: String,
    is_bound_to_session: bool,
}

impl ParkingApprover {
    pub(in crate::store) fn new(store: Store) -> Self {
        let (wait, context) = (Duration::ZERO, String::new());
        Self {
            store,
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

    /// All that an approval is bound to.
    fn fingerprint(&self, call: &ToolCall) -> String {
        let digest = self.store.digest("approval").text(&self.context).principal(call.principal());
        let digest = digest.optional(call.server()).text(call.name()).json(call.input());
        if self.is_bound_to_session {
            return digest.optional(call.session_id().map(SessionId::as_str)).finish();
        }
        digest.finish()
    }

    /// What the store has to say now. A turn of the loop that another process got ahead of is
    /// followed by another look.
    async fn consult(&self, asking: &Asking<'_>) -> Result<Answer, StoreError> {
        loop {
            let answer = match self.find(&asking.waiter.fingerprint).await? {
                None => self.park(asking, None).await?,
                Some(approval) => self.follow(asking, &approval).await?,
            };
            match answer {
                Some(refusal @ Answer::Unavailable(_)) => {
                    return self.take_up(asking.waiter).await.map(|()| refusal);
                }
                Some(answer) => return Ok(answer),
                None => {}
            }
        }
    }

    async fn follow(
        &self,
        asking: &Asking<'_>,
        approval: &Approval,
    ) -> Result<Option<Answer>, StoreError> {
        let (database, id, call) = (&self.store.database, approval.id(), asking.request.call());
        let answer = match (approval.state(), approval.answer()) {
            _ if approval.has_expired => return self.park(asking, Some(approval)).await,
            (ApprovalState::Declined, Some(no)) => {
                self.take_up(asking.waiter).await?;
                Some(no.clone())
            }
            (ApprovalState::Claimed, _) => {
                let work = async {
                    database.connection().await?.number(RETIRE_EXTERNAL, &[Text(id)]).await
                };
                if database.run(work).await?.is_some() {
                    return self.park(asking, None).await;
                }
                self.wait_for_claimant(id).await?.map(Answer::Unavailable)
            }
            (ApprovalState::Pending | ApprovalState::Approved, _)
                if is_outdated(approval, asking.request) =>
            {
                return self.park(asking, Some(approval)).await;
            }
            (ApprovalState::Pending, _) => self.join(asking, id).await?,
            (ApprovalState::Approved, Some(yes)) => {
                self.claim(asking, id).await?.then(|| with_secrets(yes, approval, call))
            }
            _ => return database.execute(RETIRE, &[Text(id)]).await.map(|()| None),
        };
        if answer.is_some() {
            call.note_parked_question(id, approval.expired_approval_id());
        }
        Ok(answer)
    }

    /// Why the claim on `id` stops a call, or `None` once that claim is over.
    async fn wait_for_claimant(&self, id: &str) -> Result<Option<String>, StoreError> {
        let (database, began) = (&self.store.database, Instant::now());
        while began.elapsed() < CLAIMANT_WAIT {
            let work =
                async { database.connection().await?.number(IS_CLAIMANT_ALIVE, &[Text(id)]).await };
            match database.run(work).await? {
                None => return Ok(None),
                Some(0) => {
                    return Ok(Some(format!(
                        "an earlier call has claimed approval {id} and its outcome is unknown. \
                         Find out whether that call took effect. If it did not, a person can \
                         withdraw the approval, and the same call will then be asked about anew"
                    )));
                }
                Some(_) => sleep(CLAIMANT_POLL).await,
            }
        }
        Ok(Some(format!(
            "the same call has claimed approval {id} elsewhere, and is still running. Tell the user"
        )))
    }

    async fn take_up(&self, waiter: &Waiter) -> Result<(), StoreError> {
        let database = &self.store.database;
        database.run(async { waiter.take_up(&mut *database.connection().await?).await }).await
    }

    async fn claim(&self, asking: &Asking<'_>, id: &str) -> Result<bool, StoreError> {
        let (database, call) = (&self.store.database, asking.request.call());
        // In a transaction, so that a statement which outlives the time limit uses up nothing.
        let work = async {
            let (claim, claimant) = (claim_of(call), serde_json::to_string(asking.waiter)?);
            let mut db = database.connection().await?;
            db.begin().await?;
            let key = call.idempotency_key().unwrap_or_default();
            let params = [Text(id), Text(&claim), Text(&claimant), Text(key)];
            let is_ours = db.number(CLAIM, &params).await?.is_some();
            if is_ours {
                asking.waiter.take_up(&mut db).await?;
            }
            db.commit().await?;
            Ok::<_, Fault>(is_ours)
        };
        let is_ours = database.run(work).await?;
        if let Some(step) = call.external_step().filter(|_| is_ours) {
            let fingerprint = Some(asking.waiter.fingerprint.clone());
            step.with_ticket(|ticket| {
                ticket.parked.get_or_insert_default().fingerprint = fingerprint
            });
        }
        Ok(is_ours)
    }

    /// Ends when the question `id` is no longer pending, or at `deadline`.
    async fn wait_for_answer(
        &self,
        fingerprint: &str,
        id: &str,
        deadline: Instant,
    ) -> Result<(), StoreError> {
        let mut changes = self.store.database.changes();
        let is_pending =
            |found: Approval| found.id() == id && found.state() == ApprovalState::Pending;
        while self.find(fingerprint).await?.is_some_and(is_pending)
            && timeout_at(deadline, changes.wait(Some(id))).await.is_ok()
        {}
        Ok(())
    }

    async fn record_ending(
        &self,
        request: &ApprovalRequest,
        result: &ToolResult,
    ) -> Result<(), StoreError> {
        let call = request.call();
        let step = call.external_step().filter(|_| call.has_run());
        let admitted =
            step.and_then(|step| step.with_ticket(|ticket| ticket.parked.clone()?.fingerprint));
        let (fingerprint, claim) =
            (admitted.unwrap_or_else(|| self.fingerprint(call)), claim_of(call));
        let error = result.as_ref().err().map(|error| call.complete_error(error.clone()));
        if let Some(error) = &error {
            if is_outcome_unknown(call, error) {
                return Ok(());
            }
            // The model is told to try again, which must not need a second yes.
            if error.kind() == ErrorKind::Overloaded && !error.started() {
                return self.unclaim(call, &Waiter::new(&self.store, call, fingerprint)).await;
            }
            if error.kind() == ErrorKind::InvalidInput
                && !error.started()
                && !call.has_run()
                && let Some(approval) = self.find(&fingerprint).await?
                && matches!(approval.answer().map(Answer::unsigned), Some(Answer::Edit(_)))
            {
                let waiter = Waiter::new(&self.store, call, fingerprint);
                return self.reopen(request, &waiter, &approval, error).await;
            }
        }
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        self.store.database.execute(END, &[Text(&fingerprint), Text(&claim), Text(outcome)]).await
    }

    async fn unclaim(&self, call: &ToolCall, waiter: &Waiter) -> Result<(), StoreError> {
        let (database, claim) = (&self.store.database, claim_of(call));
        let work = async {
            let mut db = database.connection().await?;
            db.begin().await?;
            let params = [Text(&waiter.fingerprint), Text(&claim)];
            if let Some((id,)) = db.fetch::<(String,)>(UNCLAIM, &params).await?.pop() {
                waiter.give_back(&mut db, &id).await?;
            }
            db.commit().await
        };
        database.run(work).await
    }

    /// Puts the question back, since the tool would not take the input that the person gave.
    async fn reopen(
        &self,
        request: &ApprovalRequest,
        waiter: &Waiter,
        approval: &Approval,
        error: &ToolError,
    ) -> Result<(), StoreError> {
        let (database, claim) = (&self.store.database, claim_of(request.call()));
        let problem = error.output().to_text();
        let note = format!("an earlier answer was an edit that could not run: {problem}");
        let work = async {
            let (id, expired) = (approval.id(), approval.expired_approval_id());
            let scope = self.store.scope.as_deref();
            let question = question_column(request, scope, Some(&note), expired)?;
            let mut db = database.connection().await?;
            db.begin().await?;
            if db.number(REOPEN, &[Text(id), Text(&claim), Text(&question)]).await?.is_some() {
                waiter::put_all_to_sleep(&mut db, id).await?;
                waiter.wait_for(&mut db, id, Duration::ZERO).await?;
            }
            db.commit().await
        };
        database.run(work).await
    }
}

impl Approver for ParkingApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let (call, began) = (request.call(), Instant::now());
        let waiter = Waiter::new(&self.store, call, self.fingerprint(call));
        loop {
            let left = self.wait.saturating_sub(began.elapsed()).min(STILL_WAITING);
            let deadline = Instant::now() + left;
            let busy = if left.is_zero() { left } else { left + STILL_WAITING_GRACE };
            match self.consult(&Asking { request: &request, waiter: &waiter, busy }).await? {
                Answer::Pending(id) if !left.is_zero() => {
                    self.wait_for_answer(&waiter.fingerprint, &id, deadline).await?;
                }
                answer => return Ok(answer),
            }
        }
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        if let Err(error) = self.record_ending(request, result).await {
            tracing::warn!(%error, "the outcome of an approved call was not recorded");
        }
    }

    fn parks(&self) -> bool {
        true
    }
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

/// Whether the policy has come to ask something else since, or to want another person where none
/// has answered.
fn is_outdated(approval: &Approval, request: &ApprovalRequest) -> bool {
    let lacks_another_person = request.decision().needs_another_person()
        && !approval.needs_another_person()
        && !approval.answer().is_some_and(|answer| approval.is_from_another_person(answer));
    lacks_another_person || !approval.terms.cover(approval, request)
}

/// The answer, where an edit has the secrets back that the person did not see.
fn with_secrets(yes: &Answer, approval: &Approval, call: &ToolCall) -> Answer {
    match yes.unsigned() {
        Answer::Edit(edited) => {
            let input = edit::restore(edited, approval.input(), call.input());
            Answer::Edit(input).signed_as(yes)
        }
        _ => yes.clone(),
    }
}
