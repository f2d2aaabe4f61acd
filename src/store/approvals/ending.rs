//! The store's half of a call's end: what becomes of the approval that it has claimed.

use std::time::Duration;

use super::desk::Desk;
use super::question::Question;
use super::waiter::{self, Waiter};
use crate::ErrorKind;
use crate::policy::Answer;
use crate::store::StoreError;
use crate::store::database::Param::Text;
use crate::store::database::{Sql, sql};

const END: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'ended', outcome = $3, is_current = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed'"
);

const REOPEN: Sql = sql!(
    "UPDATE tower_tool_approvals
     SET state = 'pending', answer = NULL, answered_at = NULL, claim = NULL, question = $3
     WHERE id = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1 RETURNING asked_at"
);

/// `$3` is the claimant, unless any will do.
const UNCLAIM: Sql = sql!(
    "UPDATE tower_tool_approvals SET state = 'approved', claim = NULL
     WHERE fingerprint = $1 AND claim = $2 AND state = 'claimed' AND is_current = 1
         AND $3 IN ('', claimant)
     RETURNING id"
);

impl Desk<'_> {
    pub(super) async fn end(
        &self,
        waiter: &Waiter,
        claim: &str,
        outcome: &str,
    ) -> Result<(), StoreError> {
        let params = [Text(&waiter.fingerprint), Text(claim), Text(outcome)];
        self.store.database.execute(END, &params).await
    }

    pub(super) async fn unclaim(&self, waiter: &Waiter, claim: &str) -> Result<(), StoreError> {
        let database = &self.store.database;
        let work = async {
            let claimant =
                if waiter.is_remote() { serde_json::to_string(waiter)? } else { String::new() };
            let mut db = database.connection().await?;
            db.begin().await?;
            let params = [Text(&waiter.fingerprint), Text(claim), Text(&claimant)];
            if let Some((id,)) = db.fetch::<(String,)>(UNCLAIM, &params).await?.pop() {
                waiter.give_back(&mut db, &id).await?;
            }
            db.commit().await
        };
        database.run(work).await
    }

    /// The tool would not take the input. If a person gave that, the question is put back.
    pub(super) async fn reject(
        &self,
        waiter: &Waiter,
        claim: &str,
        question: &Question,
        problem: &str,
    ) -> Result<(), StoreError> {
        let edited = self.find(&waiter.fingerprint).await?.filter(|approval| {
            matches!(approval.answer().map(Answer::unsigned), Some(Answer::Edit(_)))
        });
        let Some(approval) = edited else {
            return self.end(waiter, claim, ErrorKind::InvalidInput.as_str()).await;
        };
        let (database, id) = (&self.store.database, approval.id());
        let note = format!("an earlier answer was an edit that could not run: {problem}");
        let work = async {
            let question = question.column(Some(&note), approval.expired_approval_id())?;
            let mut db = database.connection().await?;
            db.begin().await?;
            if db.number(REOPEN, &[Text(id), Text(claim), Text(&question)]).await?.is_some() {
                waiter::put_all_to_sleep(&mut db, id).await?;
                waiter.wait_for(&mut db, id, Duration::ZERO).await?;
            }
            db.commit().await
        };
        database.run(work).await
    }
}
