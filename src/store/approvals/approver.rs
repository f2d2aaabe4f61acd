//! The caller's side: parking a question, and claiming its answer.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::BoxError;

use super::approval::{Columns, approval_sql, question_column};
use super::{Approval, ApprovalState, edit, label};
use crate::policy::{Answer, ApprovalRequest, Approver};
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Fault, Sql, sql};
use crate::store::digest::Digest;
use crate::store::{Store, StoreError};
use crate::util::random;
use crate::{ErrorKind, ToolCall, ToolError, ToolResult, ToolSpec};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a row is kept after it has expired, for people to look up.
const KEPT_FOR: Duration = DAY.saturating_mul(30);

/// How often a waiting call looks for its answer.
const POLL: Duration = Duration::from_millis(200);

const FIND: Sql =
    approval_sql!(["SELECT"] "FROM tower_tool_approvals WHERE fingerprint = $1 AND is_current = 1");

/// One statement, so that the calls of one process cannot all count first and then all insert. The
/// `+ 0` makes the count go through the pending rows, and not through all that have not expired.
const PARK: Sql = sql!(
    "INSERT INTO tower_tool_approvals
         (id, fingerprint, is_current, state, asked_at, expires_at, labels, question)
     SELECT $1, $2, 1, 'pending', " now ", " now " + $3, $4, $5
     WHERE (SELECT COUNT(*) FROM tower_tool_approvals
            WHERE state = 'pending' AND labels = $4 AND expires_at + 0 > " now ") < $6
     ON CONFLICT DO NOTHING RETURNING asked_at"
);

const COUNT_PENDING: Sql = sql!(
    "SELECT COUNT(*) FROM tower_tool_approvals
     WHERE state = 'pending' AND labels = $1 AND expires_at + 0 > " now
);

/// The test of the state is what lets only one call have an approval.
const CLAIM: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'claimed', claim = $2
     WHERE id = $1 AND state = 'approved' AND expires_at > " now " RETURNING asked_at"
);

const END: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'ended', outcome = $3, is_current = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed'"
);

const REOPEN: Sql = sql!(
    "UPDATE tower_tool_approvals
     SET state = 'pending', answer = NULL, answered_at = NULL, claim = NULL, question = $3
     WHERE id = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1"
);

const UNCLAIM: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'approved', claim = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1"
);

const RETIRE: Sql = sql!("UPDATE tower_tool_approvals SET is_current = NULL WHERE id = $1");

/// Another program often reports no result, as when its own user says no. That must not block the call.
const RETIRE_EXTERNAL: Sql = sql!(
    "UPDATE tower_tool_approvals SET is_current = NULL
     WHERE id = $1 AND claim LIKE 'external %' RETURNING asked_at"
);

const WITHDRAW: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'withdrawn', is_current = NULL
     WHERE id = $1 AND state IN ('pending', 'approved')"
);

const CLEAN_UP: Sql = sql!(
    "DELETE FROM tower_tool_approvals WHERE id IN (
         SELECT id FROM tower_tool_approvals WHERE expires_at <= " now " - $1
         ORDER BY expires_at LIMIT 100
     )"
);

/// An [`Approver`] that parks each question in a [`Store`], and ends the call as
/// [`Pending`](crate::ErrorKind::Pending). Made by [`Store::approver`].
///
/// When the same call comes again, in any process, it gets the answer that was given meanwhile
/// through [`Approvals`](super::Approvals). A yes serves one call.
#[derive(Clone, Debug)]
pub struct ParkingApprover {
    store: Store,
    lifetime: Duration,
    wait: Duration,
    max_pending: u32,
    /// A hash of what [`bound_to`](Self::bound_to) added.
    context: String,
}

impl ParkingApprover {
    pub(in crate::store) fn new(store: Store) -> Self {
        let (wait, context) = (Duration::ZERO, String::new());
        Self { store, lifetime: 3 * DAY, wait, max_pending: 1024, context }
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

    /// All that an approval is bound to.
    fn fingerprint(&self, call: &ToolCall) -> String {
        let digest = self.store.digest("approval").text(&self.context).principal(call.principal());
        digest.optional(call.server()).text(call.name()).json(call.input()).finish()
    }

    /// What the store has to say now. A turn of the loop that another process got ahead of is
    /// followed by another look.
    async fn consult(
        &self,
        request: &ApprovalRequest,
        fingerprint: &str,
    ) -> Result<Answer, StoreError> {
        loop {
            let answer = match self.find(fingerprint).await? {
                None => self.park(request, fingerprint, None).await?,
                Some(approval) => self.follow(request, fingerprint, &approval).await?,
            };
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
    }

    async fn find(&self, fingerprint: &str) -> Result<Option<Approval>, StoreError> {
        let database = &self.store.database;
        let work = async {
            let mut db = database.connection().await?;
            let row = db.fetch::<Columns>(FIND, &[Text(fingerprint)]).await?.pop();
            row.map(Approval::read).transpose()
        };
        database.run(work).await
    }

    async fn park(
        &self,
        request: &ApprovalRequest,
        fingerprint: &str,
        note: Option<&str>,
    ) -> Result<Option<Answer>, StoreError> {
        let database = &self.store.database;
        let id = format!("{:016x}", random());
        let scope = self.store.scope.as_deref();
        let labels = label::column(request.call().principal(), scope);
        let work = async {
            let question = question_column(request, scope, note)?;
            let (lifetime, limit) = (Param::millis(self.lifetime), Int(self.max_pending.into()));
            let params =
                [Text(&id), Text(fingerprint), lifetime, Text(&labels), Text(&question), limit];
            database.connection().await?.number(PARK, &params).await
        };
        if database.run(work).await?.is_none() {
            return self.refusal_if_full(fingerprint, &labels).await;
        }
        database.clean_up(CLEAN_UP, &[Param::millis(KEPT_FOR)]).await;
        Ok(Some(Answer::Pending(id)))
    }

    /// Why a question was not parked, unless another process got ahead with the same one.
    async fn refusal_if_full(
        &self,
        fingerprint: &str,
        labels: &str,
    ) -> Result<Option<Answer>, StoreError> {
        let database = &self.store.database;
        let work =
            async { database.connection().await?.number(COUNT_PENDING, &[Text(labels)]).await };
        let pending = database.run(work).await?.unwrap_or(0);
        if pending < self.max_pending.into() || self.find(fingerprint).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(Answer::Unavailable(format!(
            "{pending} questions of this user wait for an answer already. Tell the user, and send \
             no more calls that need approval until some are answered"
        ))))
    }

    async fn follow(
        &self,
        request: &ApprovalRequest,
        fingerprint: &str,
        approval: &Approval,
    ) -> Result<Option<Answer>, StoreError> {
        let (database, id) = (&self.store.database, approval.id());
        let statement = match (approval.state(), approval.answer()) {
            _ if approval.has_expired => RETIRE,
            (ApprovalState::Declined, Some(no)) => return Ok(Some(no.clone())),
            (ApprovalState::Claimed, _) => {
                let work = async {
                    database.connection().await?.number(RETIRE_EXTERNAL, &[Text(id)]).await
                };
                if database.run(work).await?.is_some() {
                    let note = format!("the same call was approved as {id}, and may have run");
                    return self.park(request, fingerprint, Some(&note)).await;
                }
                return Ok(Some(Answer::Unavailable(format!(
                    "an earlier call has claimed approval {id} and its outcome is unknown. Find \
                     out whether that call took effect. If it did not, a person can withdraw the \
                     approval, and the same call will then be asked about anew"
                ))));
            }
            _ if is_outdated(approval, request) => WITHDRAW,
            (ApprovalState::Pending, _) => return Ok(Some(Answer::Pending(id.to_owned()))),
            (ApprovalState::Approved, Some(yes)) => {
                let is_ours = self.claim(id, request.call()).await?;
                if let Some(step) = request.call().external_step().filter(|_| is_ours) {
                    let fingerprint = Some(self.fingerprint(request.call()));
                    step.with_ticket(|ticket| {
                        ticket.parked.get_or_insert_default().fingerprint = fingerprint
                    });
                }
                return Ok(is_ours.then(|| with_secrets(yes, approval, request.call())));
            }
            _ => RETIRE,
        };
        database.execute(statement, &[Text(id)]).await.map(|()| None)
    }

    async fn claim(&self, id: &str, call: &ToolCall) -> Result<bool, StoreError> {
        let database = &self.store.database;
        // In a transaction, so that a statement which outlives the time limit uses up nothing.
        let work = async {
            let mut db = database.connection().await?;
            db.begin().await?;
            let claimed = db.number(CLAIM, &[Text(id), Text(&claim_of(call))]).await?;
            db.commit().await?;
            Ok::<_, Fault>(claimed.is_some())
        };
        database.run(work).await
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
                let params = [Text(&fingerprint), Text(&claim)];
                return self.store.database.execute(UNCLAIM, &params).await;
            }
            if error.kind() == ErrorKind::InvalidInput
                && !error.started()
                && !call.has_run()
                && let Some(approval) = self.find(&fingerprint).await?
                && matches!(approval.answer().map(Answer::unsigned), Some(Answer::Edit(_)))
            {
                return self.reopen(request, approval.id(), error).await;
            }
        }
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        self.store.database.execute(END, &[Text(&fingerprint), Text(&claim), Text(outcome)]).await
    }

    /// Puts the question back, since the tool would not take the input that the person gave.
    async fn reopen(
        &self,
        request: &ApprovalRequest,
        id: &str,
        error: &ToolError,
    ) -> Result<(), StoreError> {
        let (database, claim) = (&self.store.database, claim_of(request.call()));
        let problem = error.output().to_text();
        let note = format!("an earlier answer was an edit that could not run: {problem}");
        let work = async {
            let question = question_column(request, self.store.scope.as_deref(), Some(&note))?;
            let params = [Text(id), Text(&claim), Text(&question)];
            database.connection().await?.execute(REOPEN, &params).await
        };
        database.run(work).await
    }
}

impl Approver for ParkingApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let (fingerprint, began) = (self.fingerprint(request.call()), Instant::now());
        loop {
            let answer = self.consult(&request, &fingerprint).await?;
            let left = self.wait.saturating_sub(began.elapsed());
            if left.is_zero() || !matches!(answer, Answer::Pending(_)) {
                return Ok(answer);
            }
            sleep(left.min(POLL)).await;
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
fn claim_of(call: &ToolCall) -> String {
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
            super::signed(Answer::Edit(input), yes.person(), yes.comment())
        }
        _ => yes.clone(),
    }
}
