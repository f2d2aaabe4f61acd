//! An answer, a withdrawal and an expiry.
//!
//! Each is one statement that tests the row's state, so only one process makes the change. The same
//! transaction records the event and wakes those who wait.

use super::approval::{Columns, approval_sql};
use super::{Approval, ApprovalState, waiter};
use crate::event::payload::{ApprovalAnswered, ApprovalExpired, ApprovalWithdrawn, Resolution};
use crate::policy::Answer;
use crate::redact::Detail;
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Connection, Fault, Sql, sql};
use crate::store::journal::add_event;
use crate::store::{Store, StoreError};

/// How many expiries share a transaction.
const BATCH: usize = 100;

const ANSWER: Sql = approval_sql!([
    "UPDATE tower_tool_approvals SET state = $2, answer = $3, answered_at = " now "
     WHERE id = $1 AND state = 'pending' AND expires_at > " now " RETURNING"
]);

const WITHDRAW: Sql = approval_sql!(["UPDATE tower_tool_approvals SET is_current = NULL,
         state = CASE WHEN state IN ('pending', 'approved') THEN 'withdrawn' ELSE state END
     WHERE id = $1 AND is_current = 1 AND (state = 'claimed' OR expires_at > " now ") RETURNING"]);

const WITHDRAW_UNCLAIMED: Sql = approval_sql!(["UPDATE tower_tool_approvals SET state = 'withdrawn', is_current = NULL
     WHERE id = $1 AND state IN ('pending', 'approved') AND expires_at > " now " RETURNING"]);

const EXPIRE: Sql = approval_sql!(["UPDATE tower_tool_approvals SET state = 'expired'
     WHERE id = $1 AND state IN ('pending', 'approved') AND expires_at <= " now " RETURNING"]);

const OVERDUE: Sql = sql!(
    "SELECT id FROM tower_tool_approvals
     WHERE state IN ('pending', 'approved') AND expires_at <= " now " ORDER BY expires_at LIMIT $1"
);

/// What happens to a question.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    /// The state that it leads to, and the answer as JSON.
    Answer {
        state: &'a str,
        answer: &'a str,
    },
    /// By a person, who may also lift a no or a claim.
    Withdraw {
        by: Option<&'a str>,
        unverified_login: Option<&'a str>,
    },
    /// Because the policy has come to ask something else.
    WithdrawUnclaimed,
    Expire,
}

impl Change<'_> {
    /// Makes the change in the transaction that is open, which must then [`record`](Self::record) it.
    /// `None` if the question's state does not allow it.
    pub(super) async fn apply(
        self,
        db: &mut Connection,
        id: &str,
    ) -> Result<Option<Approval>, Fault> {
        let (statement, params): (_, &[Param<'_>]) = match self {
            Self::Answer { state, answer } => (ANSWER, &[Text(id), Text(state), Text(answer)]),
            Self::Withdraw { .. } => (WITHDRAW, &[Text(id)]),
            Self::WithdrawUnclaimed => (WITHDRAW_UNCLAIMED, &[Text(id)]),
            Self::Expire => (EXPIRE, &[Text(id)]),
        };
        let Some(row) = db.fetch::<Columns>(statement, params).await?.pop() else {
            return Ok(None);
        };
        waiter::wake_all(db, id).await?;
        // One corrupt row must not hold up the expiry of all that come after it.
        let Ok(approval) = Approval::read(row) else { return Ok(None) };
        if approval.state() == ApprovalState::Claimed {
            waiter::wake_claimant(db, id).await?;
        }
        Ok(Some(approval))
    }

    /// Writes the event for the change that led to `approval`. It takes the journal's lock, so it
    /// comes last in its transaction.
    pub(super) async fn record(
        self,
        store: &Store,
        db: &mut Connection,
        approval: &Approval,
    ) -> Result<(), Fault> {
        let (scope, ids) = (approval.scope_hash.as_deref(), approval.ids.clone());
        let (approval_id, tool) = (approval.id().into(), approval.tool().into());
        match self {
            Self::Answer { .. } => {
                let given = approval.answer().ok_or(Fault::Corrupt)?;
                let answer = match given.unsigned() {
                    Answer::Edit(_) => Resolution::Edited,
                    Answer::Decline(_) => Resolution::Declined,
                    _ => Resolution::Once,
                };
                let redactor = store.redactor.for_records().with_detail(Detail::Summary);
                let comment = given.comment().map(|comment| redactor.view_text(comment));
                let by = given.person().map(Into::into);
                let unverified_login = given.unverified_login().map(Into::into);
                let answered =
                    ApprovalAnswered { approval_id, tool, answer, by, unverified_login, comment };
                add_event(db, scope, ids, &answered).await
            }
            Self::Withdraw { by, unverified_login } => {
                let (by, unverified_login) = (by.map(Into::into), unverified_login.map(Into::into));
                let withdrawn = ApprovalWithdrawn { approval_id, tool, by, unverified_login };
                add_event(db, scope, ids, &withdrawn).await
            }
            Self::WithdrawUnclaimed => {
                let withdrawn =
                    ApprovalWithdrawn { approval_id, tool, by: None, unverified_login: None };
                add_event(db, scope, ids, &withdrawn).await
            }
            Self::Expire => add_event(db, scope, ids, &ApprovalExpired { approval_id, tool }).await,
        }
    }

    /// Applies and records the change, in a transaction of its own.
    pub(super) async fn commit(
        self,
        store: &Store,
        id: &str,
    ) -> Result<Option<Approval>, StoreError> {
        let work = async {
            let mut db = store.database.connection().await?;
            db.begin().await?;
            if matches!(self, Self::Withdraw { .. }) {
                // First, since all who change both lock the key before the approval.
                crate::store::keys::free_unknown(&mut db, id).await?;
            }
            let changed = self.apply(&mut db, id).await?;
            if let Some(approval) = &changed {
                self.record(store, &mut db, approval).await?;
            }
            db.commit().await?;
            Ok(changed)
        };
        store.database.run(work).await
    }
}

/// Records the oldest expiries that nobody has noticed yet, and says whether there may be more.
pub(super) async fn expire_batch(store: &Store) -> Result<bool, StoreError> {
    let work = async {
        let mut db = store.database.connection().await?;
        let mut overdue = db.fetch::<(String,)>(OVERDUE, &[Int(BATCH as i64)]).await?;
        if overdue.is_empty() {
            return Ok(false);
        }
        // All processes lock the rows in one order, so that none deadlocks with another.
        overdue.sort_unstable();
        db.begin().await?;
        let mut expired = Vec::new();
        for (id,) in &overdue {
            expired.extend(Change::Expire.apply(&mut db, id).await?);
        }
        for approval in &expired {
            Change::Expire.record(store, &mut db, approval).await?;
        }
        db.commit().await?;
        Ok(overdue.len() == BATCH)
    };
    store.database.run(work).await
}

/// Records every expiry that nobody has noticed yet.
pub(super) async fn expire_all(store: &Store) -> Result<(), StoreError> {
    while expire_batch(store).await? {}
    Ok(())
}
