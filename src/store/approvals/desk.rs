//! The store's half of parking: what becomes of a question when its call comes.
//!
//! It knows the call only by a [`Message`], so the call may be in another process.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::approval::{Columns, approval_sql};
use super::message::{LONGEST_WAIT, Message, Step};
use super::question::Question;
use super::waiter::Waiter;
use super::{Approval, ApprovalState, ParkingReply};
use crate::policy::Answer;
use crate::store::database::Param::Text;
use crate::store::database::{Fault, Sql, sql};
use crate::store::{Store, StoreError};

/// How long a waiting call may take over saying that it is still there.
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

const OWN_CLAIM: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals WHERE claim = $1 AND state = 'claimed' AND claimant = $2"
);

const RETIRE: Sql = sql!("UPDATE tower_tool_approvals SET is_current = NULL WHERE id = $1");

/// Another program often reports no result, as when its own user says no. That must not block the call.
const RETIRE_EXTERNAL: Sql = sql!(
    "UPDATE tower_tool_approvals SET is_current = NULL
     WHERE id = $1 AND claim LIKE 'external %' RETURNING asked_at"
);

/// A store, as one caller meets it.
pub(super) struct Desk<'a> {
    pub(super) store: &'a Store,
    /// The most that a question gets.
    pub(super) lifetime: Duration,
    pub(super) max_pending: u32,
    /// The `labels` column of the caller's questions.
    pub(super) labels: String,
    /// The pattern for the labels of the questions that count towards `max_pending`.
    pub(super) counted: String,
}

/// A call that asks.
pub(super) struct Asking<'a> {
    pub(super) question: &'a Question,
    pub(super) waiter: &'a Waiter,
    /// For how long it will look for the answer by itself.
    pub(super) busy: Duration,
    pub(super) lifetime: Duration,
    claim: &'a str,
    key: &'a str,
}

impl Desk<'_> {
    pub(super) async fn handle(&self, message: &Message) -> Result<ParkingReply, StoreError> {
        let (waiter, claim) = (&Waiter::new(self.store, message), &*message.claim);
        match &message.step {
            Step::Ask { question, key, awaited, patience, lifetime } => {
                let began = Instant::now();
                if let Some(id) = awaited {
                    self.wait_for_answer(&waiter.fingerprint, id, began + message.wait()).await?;
                }
                let left = patience.saturating_sub(began.elapsed()).min(LONGEST_WAIT);
                let busy = if left.is_zero() { left } else { left + STILL_WAITING_GRACE };
                let lifetime = self.lifetime.min(*lifetime);
                let asking = Asking { question, waiter, busy, lifetime, claim, key };
                let reply = self.consult(&asking).await?;
                return Ok(ParkingReply { may_wait: !left.is_zero(), ..reply });
            }
            Step::End { outcome } => self.end(waiter, claim, outcome).await?,
            Step::GiveBack => self.unclaim(waiter, claim).await?,
            Step::Reject { question, problem } => {
                self.reject(waiter, claim, question, problem).await?;
            }
        }
        Ok(ParkingReply::default())
    }

    /// What the store has to say now. A turn of the loop that another process got ahead of is
    /// followed by another look.
    async fn consult(&self, asking: &Asking<'_>) -> Result<ParkingReply, StoreError> {
        loop {
            let current = self.find(&asking.waiter.fingerprint).await?;
            // Second, since the request whose reply was lost may have claimed it only just now.
            if let Some(own) = self.claimed_by(asking).await? {
                return Ok(ParkingReply::yes_to(&own));
            }
            let reply = match current {
                None => self.park(asking, None).await?,
                Some(approval) => self.follow(asking, &approval).await?,
            };
            let Some(reply) = reply else { continue };
            if matches!(reply.answer, Some(Answer::Unavailable(_))) {
                self.take_up(asking.waiter).await?;
            }
            return Ok(reply);
        }
    }

    /// The approval that a remote caller has claimed with an earlier copy of this very request.
    async fn claimed_by(&self, asking: &Asking<'_>) -> Result<Option<Approval>, StoreError> {
        if !asking.waiter.is_remote() {
            return Ok(None);
        }
        let database = &self.store.database;
        let work = async {
            let claimant = serde_json::to_string(asking.waiter)?;
            let params = [Text(asking.claim), Text(&claimant)];
            let row =
                database.connection().await?.fetch::<Columns>(OWN_CLAIM, &params).await?.pop();
            row.map(Approval::read).transpose()
        };
        database.run(work).await
    }

    async fn follow(
        &self,
        asking: &Asking<'_>,
        approval: &Approval,
    ) -> Result<Option<ParkingReply>, StoreError> {
        let (database, id) = (&self.store.database, approval.id());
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
                if is_outdated(approval, asking.question) =>
            {
                return self.park(asking, Some(approval)).await;
            }
            (ApprovalState::Pending, _) => self.join(asking, id).await?,
            (ApprovalState::Approved, Some(_)) => {
                return Ok(self.claim(asking, id).await?.then(|| ParkingReply::yes_to(approval)));
            }
            _ => return database.execute(RETIRE, &[Text(id)]).await.map(|()| None),
        };
        Ok(answer.map(|answer| ParkingReply::about(id, approval.expired_approval_id(), answer)))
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
        let database = &self.store.database;
        // In a transaction, so that a statement which outlives the time limit uses up nothing.
        let work = async {
            let claimant = serde_json::to_string(asking.waiter)?;
            let mut db = database.connection().await?;
            db.begin().await?;
            let params = [Text(id), Text(asking.claim), Text(&claimant), Text(asking.key)];
            let is_ours = db.number(CLAIM, &params).await?.is_some();
            if is_ours {
                asking.waiter.take_up(&mut db).await?;
            }
            db.commit().await?;
            Ok::<_, Fault>(is_ours)
        };
        database.run(work).await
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
}

/// Whether the policy has come to ask something else since, or to want another person where none
/// has answered.
fn is_outdated(approval: &Approval, question: &Question) -> bool {
    let lacks_another_person = question.shown.needs_another_person
        && !approval.needs_another_person()
        && !approval.answer().is_some_and(|answer| answer.is_from_other_than(approval.user()));
    lacks_another_person || !approval.terms.cover(approval, question)
}
