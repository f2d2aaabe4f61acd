//! Which conversations wait for a question.
//!
//! Each function here is a part of a transaction that has locked the row of the question, or of the
//! key, before. So no change can slip between a call's look at that and the row that says it waits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::message::Message;
use crate::ToolCall;
use crate::event::id::SessionId;
use crate::store::Store;
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Connection, Fault, Sql, sql};
use crate::store::digest::Digest;

const WAIT: Sql = sql!(
    "INSERT INTO tower_tool_waiters
         (conversation, fingerprint, approval, session, is_scoped, busy_until)
     VALUES ($1, $2, $3, $4, $5, " now " + $6)
     ON CONFLICT (conversation, fingerprint) DO UPDATE
     SET approval = $3, due_at = NULL, busy_until = excluded.busy_until, holder = NULL,
         awaited_key = NULL"
);

/// The row of a question of version 1 stands for whoever sends the call next.
const FORGET_UNKNOWN: Sql =
    sql!("DELETE FROM tower_tool_waiters WHERE conversation = $1 AND fingerprint = $1");

const GIVE_BACK: Sql = sql!(
    "INSERT INTO tower_tool_waiters
         (conversation, fingerprint, approval, session, is_scoped, due_at, busy_until)
     VALUES ($1, $2, $3, $4, $5, " now ", 0) ON CONFLICT DO NOTHING"
);

/// A host that holds the conversation may have sent the call already, so its end must not count.
const WAKE_AGAIN: Sql = sql!(
    "INSERT INTO tower_tool_waiters
         (conversation, fingerprint, approval, session, is_scoped, due_at, busy_until)
     VALUES ($1, $2, $3, $4, $5, " now ", 0)
     ON CONFLICT (conversation, fingerprint) DO UPDATE SET holder = NULL,
         due_at = CASE WHEN tower_tool_waiters.approval = $3 THEN excluded.due_at
             ELSE tower_tool_waiters.due_at END"
);

const AWAIT_KEY: Sql = sql!(
    "UPDATE tower_tool_waiters SET awaited_key = $2 WHERE conversation = $1 AND holder IS NOT NULL"
);

/// Without its holder, for the reason that `WAKE_AGAIN` has.
const WAKE_FOR_KEY: Sql = sql!(
    "UPDATE tower_tool_waiters SET awaited_key = NULL, holder = NULL, due_at = " now "
     WHERE awaited_key = $1 RETURNING due_at"
);

const CLAIMANT: Sql =
    sql!("SELECT claimant FROM tower_tool_approvals WHERE id = $1 AND claimant IS NOT NULL");

const LEAVE_TO_HOLDER: Sql = sql!(
    "UPDATE tower_tool_waiters SET holder = lease.holder, busy_until = 0
     FROM tower_tool_leases AS lease
     WHERE tower_tool_waiters.conversation IN ($1, $2) AND fingerprint = $2
         AND lease.conversation = tower_tool_waiters.conversation AND held_until > " now
);

const FORGET: Sql = sql!(
    "DELETE FROM tower_tool_waiters
     WHERE conversation IN ($1, $2) AND fingerprint = $2 AND holder IS NULL"
);

const WAKE: Sql = sql!(
    "UPDATE tower_tool_waiters SET due_at = " now " WHERE approval = $1 AND due_at IS NULL"
);

const PUT_TO_SLEEP: Sql =
    sql!("UPDATE tower_tool_waiters SET due_at = NULL WHERE approval = $1 AND holder IS NULL");

/// One conversation's interest in one call.
#[derive(Serialize, Deserialize)]
pub(super) struct Waiter {
    pub(super) fingerprint: String,
    conversation: String,
    session: String,
    is_scoped: bool,
    /// Tells which request of a remote caller has made a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<String>,
}

impl Waiter {
    pub(super) fn new(store: &Store, message: &Message) -> Self {
        let session = message.session.as_ref().map(SessionId::as_str);
        let fingerprint = message.fingerprint.clone();
        let conversation = match session {
            Some(session) => conversation(store, session),
            // Calls with no session have nothing to do with each other.
            None => Digest::new("lone call").text(&fingerprint),
        };
        Self {
            fingerprint,
            conversation: conversation.finish(),
            session: session_column(session),
            is_scoped: store.scope.is_some(),
            attempt: message.attempt.clone(),
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        self.attempt.is_some()
    }

    fn row<'a>(&'a self, id: &'a str) -> Vec<Param<'a>> {
        let texts = [&*self.conversation, &*self.fingerprint, id, &*self.session];
        texts.map(Text).into_iter().chain([Int(self.is_scoped.into())]).collect()
    }

    /// Notes that it waits for the pending question `id`, in place of any earlier one about the
    /// call. No host is given it for the time `busy`.
    pub(super) async fn wait_for(
        &self,
        db: &mut Connection,
        id: &str,
        busy: Duration,
    ) -> Result<(), Fault> {
        let mut params = self.row(id);
        params.push(Param::millis(busy));
        db.execute(WAIT, &params).await?;
        db.execute(FORGET_UNKNOWN, &[Text(&self.fingerprint)]).await
    }

    /// Notes that its call has got the answer. If a host holds the conversation, the row stays until
    /// that host is done, so that a crash before then does not lose it.
    pub(super) async fn take_up(&self, db: &mut Connection) -> Result<(), Fault> {
        let params = [Text(&self.conversation), Text(&self.fingerprint)];
        db.execute(LEAVE_TO_HOLDER, &params).await?;
        db.execute(FORGET, &params).await
    }

    /// Undoes [`take_up`](Self::take_up), since the call has left the yes `id` unused.
    pub(super) async fn give_back(&self, db: &mut Connection, id: &str) -> Result<(), Fault> {
        db.execute(GIVE_BACK, &self.row(id)).await
    }
}

fn conversation(store: &Store, session: &str) -> Digest {
    store.digest("conversation").text(session)
}

/// Notes that `call` has met an unknown outcome under `key`. If a host has taken its conversation
/// up, that is given out again after [`wake_for_key`], whether or not the call needs an approval.
pub(in crate::store) async fn await_key(
    store: &Store,
    db: &mut Connection,
    call: &ToolCall,
    key: &str,
) -> Result<(), Fault> {
    let Some(session) = call.session_id() else { return Ok(()) };
    let conversation = conversation(store, session.as_str()).finish();
    db.execute(AWAIT_KEY, &[Text(&conversation), Text(key)]).await
}

/// Lets all go on who have stopped at `key`, since its outcome is no longer unknown.
pub(in crate::store) async fn wake_for_key(db: &mut Connection, key: &str) -> Result<(), Fault> {
    if db.fetch::<(i64,)>(WAKE_FOR_KEY, &[Text(key)]).await?.is_empty() {
        return Ok(());
    }
    db.notify(key).await
}

pub(super) fn session_column(session: Option<&str>) -> String {
    serde_json::Value::from(session).to_string()
}

/// Lets all who wait for the question `id` go on.
pub(super) async fn wake_all(db: &mut Connection, id: &str) -> Result<(), Fault> {
    db.execute(WAKE, &[Text(id)]).await?;
    db.notify(id).await
}

/// Lets the conversation that claimed `id` go on once more, since its outcome is no longer unknown.
pub(super) async fn wake_claimant(db: &mut Connection, id: &str) -> Result<(), Fault> {
    if let Some((claimant,)) = db.fetch::<(String,)>(CLAIMANT, &[Text(id)]).await?.pop() {
        let claimant: Waiter = serde_json::from_str(&claimant)?;
        db.execute(WAKE_AGAIN, &claimant.row(id)).await?;
    }
    db.notify(id).await
}

/// Undoes [`wake_all`], since the question is pending again.
pub(super) async fn put_all_to_sleep(db: &mut Connection, id: &str) -> Result<(), Fault> {
    db.execute(PUT_TO_SLEEP, &[Text(id)]).await
}
