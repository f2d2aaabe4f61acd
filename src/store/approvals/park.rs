//! Parking a question, and finding it when the same call comes again.

use std::time::Duration;

use super::approval::{Columns, approval_sql};
use super::close::{self, Change};
use super::desk::{Asking, Desk};
use super::{Approval, ApprovalState, ParkingReply};
use crate::policy::Answer;
use crate::store::StoreError;
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Sql, sql};
use crate::util::random;

/// How long a row is kept after it has expired, for people to look up.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

const FIND: Sql =
    approval_sql!(["SELECT"] "FROM tower_tool_approvals WHERE fingerprint = $1 AND is_current = 1");

const FIND_LATEST: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals WHERE fingerprint = $1 ORDER BY asked_at DESC LIMIT 1"
);

/// One statement, so that the calls of one process cannot all count first and then all insert. The
/// `+ 0` makes the count go through the pending rows, and not through all that have not expired.
const PARK: Sql = sql!(
    "INSERT INTO tower_tool_approvals
         (id, fingerprint, is_current, state, asked_at, expires_at, labels, question)
     SELECT $1, $2, 1, 'pending', " now ", " now " + $3, $4, $5
     WHERE (SELECT COUNT(*) FROM tower_tool_approvals
            WHERE state = 'pending' AND labels LIKE $7 AND expires_at + 0 > " now ") < $6
     ON CONFLICT DO NOTHING RETURNING asked_at"
);

const COUNT_PENDING: Sql = sql!(
    "SELECT COUNT(*) FROM tower_tool_approvals
     WHERE state = 'pending' AND labels LIKE $1 AND expires_at + 0 > " now
);

/// A remote caller can end its own questions, by a short lifetime or by asking with another reason.
/// So these count too, up to this many times `max_pending`.
const UNANSWERED_FACTOR: i64 = 3;
const COUNT_UNANSWERED_IN_A_DAY: Sql = sql!(
    "SELECT COUNT(*) FROM tower_tool_approvals
     WHERE asked_at > " now " - 24 * 60 * 60 * 1000 AND answered_at IS NULL AND labels LIKE $1"
);

/// It changes nothing, but an answer must wait for its transaction.
const LOCK_PENDING: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'pending' WHERE id = $1 AND state = 'pending'
     RETURNING asked_at"
);

const RETIRE_EXPIRED: Sql =
    sql!("UPDATE tower_tool_approvals SET is_current = NULL WHERE id = $1 AND expires_at <= " now);

const CLEAN_UP: Sql = sql!(
    "DELETE FROM tower_tool_approvals WHERE id IN (
         SELECT id FROM tower_tool_approvals WHERE expires_at <= " now " - $1
         ORDER BY expires_at LIMIT 100
     )"
);

impl Desk<'_> {
    /// The question that a call with this fingerprint meets.
    pub(super) async fn find(&self, fingerprint: &str) -> Result<Option<Approval>, StoreError> {
        self.find_with(FIND, fingerprint).await
    }

    async fn find_with(&self, sql: Sql, fingerprint: &str) -> Result<Option<Approval>, StoreError> {
        let database = &self.store.database;
        let work = async {
            let mut db = database.connection().await?;
            let row = db.fetch::<Columns>(sql, &[Text(fingerprint)]).await?.pop();
            row.map(Approval::read).transpose()
        };
        database.run(work).await
    }

    /// Parks a question in place of `current`, which has expired or is outdated. `None` if another
    /// process got ahead.
    pub(super) async fn park(
        &self,
        asking: &Asking<'_>,
        current: Option<&Approval>,
    ) -> Result<Option<ParkingReply>, StoreError> {
        let (store, fingerprint) = (self.store, &*asking.waiter.fingerprint);
        if let Some(refusal) = self.refusal_if_flooded(asking).await? {
            return Ok(Some(refusal));
        }
        let earlier = match current {
            Some(current) => Some(current.clone()),
            None => self.find_with(FIND_LATEST, fingerprint).await?,
        };
        let note = earlier.as_ref().and_then(note_about);
        let expired = earlier.as_ref().filter(|earlier| earlier.state() == ApprovalState::Expired);
        let expired = expired.map(Approval::id);
        let id = format!("{:016x}", random());
        // One transaction, so that no host takes up the conversation between the two questions.
        let work = async {
            let question = asking.question.column(note.as_deref(), expired)?;
            let (lifetime, limit) = (Param::millis(asking.lifetime), Int(self.max_pending.into()));
            let (labels, counted) = (Text(&self.labels), Text(&self.counted));
            let params =
                [Text(&id), Text(fingerprint), lifetime, labels, Text(&question), limit, counted];
            let mut db = store.database.connection().await?;
            db.begin().await?;
            let mut closed = None;
            if let Some(old) = current {
                let change =
                    if old.has_expired { Change::Expire } else { Change::WithdrawUnclaimed };
                closed = change.apply(&mut db, old.id()).await?.map(|old| (change, old));
                db.execute(RETIRE_EXPIRED, &[Text(old.id())]).await?;
            }
            let is_parked = db.number(PARK, &params).await?.is_some();
            if is_parked {
                asking.waiter.wait_for(&mut db, &id, asking.busy).await?;
            }
            if let Some((change, old)) = &closed {
                change.record(store, &mut db, old).await?;
            }
            db.commit().await?;
            Ok(is_parked)
        };
        if !store.database.run(work).await? {
            return self.refusal_if_full(fingerprint).await;
        }
        // No row may be deleted before its expiry is recorded.
        match close::expire_batch(store).await {
            Ok(_) => store.database.clean_up(CLEAN_UP, &[Param::millis(KEPT_FOR)]).await,
            Err(error) => tracing::warn!(%error, "old rows were not deleted"),
        }
        Ok(Some(ParkingReply::about(&id, expired, Answer::Pending(id.clone()))))
    }

    /// Lets the call wait for a question that is parked already. `None` if it is no longer pending.
    pub(super) async fn join(
        &self,
        asking: &Asking<'_>,
        id: &str,
    ) -> Result<Option<Answer>, StoreError> {
        let work = async {
            let mut db = self.store.database.connection().await?;
            db.begin().await?;
            let is_pending = db.number(LOCK_PENDING, &[Text(id)]).await?.is_some();
            if is_pending {
                asking.waiter.wait_for(&mut db, id, asking.busy).await?;
            }
            db.commit().await?;
            Ok(is_pending.then(|| Answer::Pending(id.to_owned())))
        };
        self.store.database.run(work).await
    }

    /// Why a question was not parked, unless another process got ahead with the same one.
    async fn refusal_if_full(&self, fingerprint: &str) -> Result<Option<ParkingReply>, StoreError> {
        let pending = self.count(COUNT_PENDING).await?;
        if pending < self.max_pending.into() || self.find(fingerprint).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(ParkingReply::refusal(format!(
            "{pending} questions of this user wait for an answer already. Tell the user, and send \
             no more calls that need approval until some are answered"
        ))))
    }

    async fn refusal_if_flooded(
        &self,
        asking: &Asking<'_>,
    ) -> Result<Option<ParkingReply>, StoreError> {
        if !asking.waiter.is_remote() {
            return Ok(None);
        }
        let unanswered = self.count(COUNT_UNANSWERED_IN_A_DAY).await?;
        Ok((unanswered >= UNANSWERED_FACTOR * i64::from(self.max_pending)).then(|| {
            ParkingReply::refusal(format!(
                "{unanswered} questions of this user have had no answer in the last 24 hours. Tell \
                 the user, and send no more calls that need approval"
            ))
        }))
    }

    async fn count(&self, sql: Sql) -> Result<i64, StoreError> {
        let (database, counted) = (&self.store.database, &self.counted);
        let work = async { database.connection().await?.number(sql, &[Text(counted)]).await };
        Ok(database.run(work).await?.unwrap_or(0))
    }
}

/// What the person should know of the last question about the same call.
fn note_about(earlier: &Approval) -> Option<String> {
    let id = earlier.id();
    match (earlier.state(), earlier.answer()) {
        (ApprovalState::Expired, None) => {
            Some(format!("the same call was asked about as {id}, which expired unanswered"))
        }
        (ApprovalState::Expired, Some(_)) => {
            Some(format!("the same call was approved as {id}, which expired before it ran"))
        }
        (ApprovalState::Claimed, _) => {
            Some(format!("the same call was approved as {id}, and may have run"))
        }
        _ => None,
    }
}
