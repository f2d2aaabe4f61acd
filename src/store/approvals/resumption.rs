//! The host's side: finding the conversations that can go on, and holding one under a lease.

use std::fmt;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::approval::{Columns, approval_sql};
use super::{Approval, Approvals, GET, close, label};
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Fault, Sql, sql};
use crate::store::{Store, StoreError, StoreErrorKind, digest};
use crate::util::random;

const LIST: Sql = approval_sql!(["SELECT session,"]
    "FROM tower_tool_waiters AS waiter JOIN tower_tool_approvals ON id = approval
     WHERE due_at IS NOT NULL AND busy_until <= " now " AND is_scoped = $1 AND labels LIKE $2
         AND (asked_at, id, session) > ($3, $4, $5)
         AND NOT EXISTS (
             SELECT 1 FROM tower_tool_leases AS lease
             WHERE lease.conversation = waiter.conversation AND lease.holder = waiter.holder
                 AND held_until > " now ")
     ORDER BY asked_at, id, session LIMIT $6"
);

type ListColumns =
    (String, String, String, String, i64, i64, Option<i64>, Option<String>, Option<String>, i64);

const NEXT: Sql = sql!(
    "SELECT conversation, approval
     FROM tower_tool_waiters AS waiter JOIN tower_tool_approvals ON id = approval
     WHERE due_at IS NOT NULL AND busy_until <= " now " AND is_scoped = $1 AND labels LIKE $2
         AND NOT EXISTS (
             SELECT 1 FROM tower_tool_leases AS lease
             WHERE lease.conversation = waiter.conversation AND held_until > " now ")
     ORDER BY due_at LIMIT 1"
);

/// The test of the time is what lets only one host have a conversation.
const ACQUIRE: Sql = sql!(
    "INSERT INTO tower_tool_leases (conversation, holder, held_until) VALUES ($1, $2, " now " + $3)
     ON CONFLICT (conversation) DO UPDATE SET holder = $2, held_until = excluded.held_until
     WHERE tower_tool_leases.held_until <= " now " RETURNING held_until"
);

/// It goes to the back of the queue, so that one that always fails does not keep others waiting.
const HOLD: Sql = sql!(
    "UPDATE tower_tool_waiters SET holder = $2, due_at = " now "
     WHERE conversation = $1 AND approval = $3 AND due_at IS NOT NULL AND busy_until <= " now "
     RETURNING session"
);

const RENEW: Sql = sql!(
    "UPDATE tower_tool_leases SET held_until = " now " + $3
     WHERE conversation = $1 AND holder = $2 RETURNING held_until"
);

const RELEASE: Sql = sql!(
    "DELETE FROM tower_tool_leases WHERE conversation = $1 AND holder = $2 RETURNING held_until"
);

const FINISH: Sql = sql!(
    "DELETE FROM tower_tool_waiters WHERE conversation = $1 AND holder = $2 AND awaited_key IS NULL"
);

/// What `FINISH` leaves has stopped at an unknown outcome, and sleeps until that is known.
const SUSPEND: Sql = sql!(
    "UPDATE tower_tool_waiters SET due_at = NULL, holder = NULL
     WHERE conversation = $1 AND holder = $2"
);

/// The lease of a host that died, if nothing was left to take up.
const CLEAN_UP: Sql = sql!("DELETE FROM tower_tool_leases WHERE held_until <= " now " - $1");

impl Approvals {
    /// The questions whose conversations can go on, oldest first: those that are no longer pending,
    /// and that neither a call of that conversation nor a [host](Self::next_answered) has taken up.
    ///
    /// Their [state](Approval::state) tells a yes and a no from a withdrawal and an expiry. A
    /// question is listed once for each [session](Approval::session_id) that waits for it. Only those
    /// of the store's own [scope](Store::with_scope) are listed, since no other call can claim them.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn answered(&self) -> Result<Vec<Approval>, StoreError> {
        close::expire_all(&self.store).await?;
        let (database, (is_scoped, labels)) = (&self.store.database, self.own_scope());
        let (after, limit) = (&self.after, Int(self.limit));
        let (asked_at, id, session) = (Int(after.asked_at), Text(&after.id), Text(&after.session));
        let work = async {
            let params = [is_scoped, Text(&labels), asked_at, id, session, limit];
            let rows = database.connection().await?.fetch::<ListColumns>(LIST, &params).await?;
            let read = |(session, a, b, c, d, e, f, g, h, i): ListColumns| {
                Approval::read((a, b, c, d, e, f, g, h, i))?.for_session(&session)
            };
            rows.into_iter().map(read).collect()
        };
        database.run(work).await
    }

    /// Waits until a question is [answered](Self::answered), and takes up its conversation. No other
    /// host is given that conversation until this one is [done](Resumption::done) or gone.
    ///
    /// It goes on waiting while the database is unreachable, and logs a warning. Dropping the future
    /// loses nothing.
    ///
    /// No host is given a session that sends the call again by itself, or whose call still waits.
    ///
    /// # Errors
    ///
    /// [`NewerSchema`](StoreErrorKind::NewerSchema), if a later release has migrated the database.
    pub async fn next_answered(&self) -> Result<Resumption, StoreError> {
        let mut changes = self.store.database.changes();
        loop {
            // A task of its own, so that a lease which is taken as the caller gives up is released.
            let approvals = self.clone();
            match tokio::spawn(async move { approvals.take_next().await }).await {
                Ok(Ok(Some((approval, lease)))) => return Ok(Resumption::new(approval, lease)),
                Ok(Err(error)) if error.kind() != StoreErrorKind::Unavailable => return Err(error),
                Ok(Err(error)) => tracing::warn!(%error, "answered questions could not be read"),
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Ok(Ok(None)) | Err(_) => {}
            }
            // Nobody announces that a lease has run out.
            let _ = timeout(self.lease, changes.wait(None)).await;
        }
    }

    /// The parameters that narrow a statement to the filters and the store's scope.
    fn own_scope(&self) -> (Param<'static>, String) {
        let mut labels = self.labels.clone();
        labels.extend(self.store.scope.as_deref().map(digest::scope));
        (Int(self.store.scope.is_some().into()), label::pattern(&labels))
    }

    async fn take_next(&self) -> Result<Option<(Approval, Unused)>, StoreError> {
        close::expire_all(&self.store).await?;
        let (database, (is_scoped, labels)) = (&self.store.database, self.own_scope());
        loop {
            let work = async {
                let params = [is_scoped, Text(&labels)];
                database.connection().await?.fetch::<(String, String)>(NEXT, &params).await
            };
            let Some((conversation, id)) = database.run(work).await?.pop() else { return Ok(None) };
            let lease = Lease {
                store: self.store.clone(),
                conversation,
                holder: format!("{:016x}", random()),
                time: self.lease,
                began: Instant::now(),
            };
            if let Some(approval) = database.run(lease.acquire(&id)).await? {
                return Ok(Some((approval, Unused(Some(lease)))));
            }
        }
    }
}

/// A conversation that this host alone may go on with. Made by [`Approvals::next_answered`].
///
/// It holds a lease, which a task renews for as long as this value lives. If it is dropped before
/// [`done`](Self::done), or its process dies, the question is given out again once the lease has run
/// out. That holds also after a call has claimed the approval.
#[must_use = "the question is given out again unless `done` is called"]
pub struct Resumption {
    approval: Approval,
    lease: Lease,
    lost: CancellationToken,
    _renewal: AbortOnDropHandle<()>,
}

impl Resumption {
    fn new(approval: Approval, mut lease: Unused) -> Self {
        let lease = lease.0.take().expect("only this and `drop` take it");
        let lost = CancellationToken::new();
        let renewal = tokio::spawn(lease.clone().keep(lost.clone()));
        Self { approval, lease, lost, _renewal: AbortOnDropHandle::new(renewal) }
    }

    /// The question, with the [session](Approval::session_id) to go on with.
    pub fn approval(&self) -> &Approval {
        &self.approval
    }

    /// Ends when the lease could not be renewed in time, so that another host may have the
    /// conversation.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// Says that the conversation has gone on, to its end, its next question or an unknown outcome.
    /// That also ends the other answers that its calls have taken up meanwhile.
    ///
    /// # Errors
    ///
    /// [`Closed`](StoreErrorKind::Closed) if another host has taken the conversation over, or if the
    /// database cannot be used. The question may then be given out again.
    pub async fn done(self) -> Result<(), StoreError> {
        if self.lease.release(&[FINISH, SUSPEND]).await? {
            return Ok(());
        }
        let id = self.approval.id();
        let message = format!("the lease on approval {id} ran out, and another host took it up");
        Err(StoreError::new(StoreErrorKind::Closed, message))
    }
}

impl fmt::Debug for Resumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resumption").field("approval", &self.approval).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Lease {
    store: Store,
    conversation: String,
    holder: String,
    time: Duration,
    /// No later than the moment from which the database counts `time`.
    began: Instant,
}

impl Lease {
    /// `None` if another host or a call got ahead.
    async fn acquire(&self, id: &str) -> Result<Option<Approval>, Fault> {
        let (conversation, holder) = (Text(&self.conversation), Text(&self.holder));
        let mut db = self.store.database.connection().await?;
        db.begin().await?;
        let mut session = None;
        if db.number(ACQUIRE, &[conversation, holder, Param::millis(self.time)]).await?.is_some() {
            session = db.fetch::<(String,)>(HOLD, &[conversation, holder, Text(id)]).await?.pop();
        }
        let Some((session,)) = session else {
            db.number(RELEASE, &[conversation, holder]).await?;
            return db.commit().await.map(|()| None);
        };
        let row = db.fetch::<Columns>(GET, &[Text(id), Text("%")]).await?.pop();
        // A corrupt row stays under its lease, where it is in the way of no other.
        db.commit().await?;
        Approval::read(row.ok_or(Fault::Corrupt)?)?.for_session(&session).map(Some)
    }

    /// Renews the lease until another host has it. It goes on after it has fired `lost`, since that
    /// keeps others away from a host that does not listen.
    async fn keep(mut self, lost: CancellationToken) {
        loop {
            let left = self.time.saturating_sub(self.began.elapsed());
            let renewed = {
                let mut renewal = std::pin::pin!(self.renew());
                match timeout(left, &mut renewal).await {
                    Ok(renewed) => renewed,
                    Err(_) => {
                        lost.cancel();
                        renewal.await
                    }
                }
            };
            match renewed {
                Ok(Some(began)) => self.began = began,
                Ok(None) => return lost.cancel(),
                Err(error) => tracing::warn!(%error, "a conversation's lease was not renewed"),
            }
        }
    }

    /// Waits for a quarter of the lease's time and renews it. `None` if another host has it.
    async fn renew(&self) -> Result<Option<Instant>, StoreError> {
        sleep(self.time / 4).await;
        let (database, began) = (&self.store.database, Instant::now());
        let params = [Text(&self.conversation), Text(&self.holder), Param::millis(self.time)];
        let work = async { database.connection_without_sync().await?.number(RENEW, &params).await };
        Ok(database.run(work).await?.map(|_| began))
    }

    /// Gives the lease up, together with `statements`. False if another host has it.
    async fn release(&self, statements: &[Sql]) -> Result<bool, StoreError> {
        let params = [Text(&self.conversation), Text(&self.holder)];
        let work = async {
            let mut db = self.store.database.connection().await?;
            db.begin().await?;
            let was_held = db.number(RELEASE, &params).await?.is_some();
            for &statement in statements {
                db.execute(statement, &params).await?;
            }
            db.execute(CLEAN_UP, &[Param::millis(super::park::KEPT_FOR)]).await?;
            db.notify(&self.conversation).await?;
            db.commit().await?;
            Ok(was_held)
        };
        self.store.database.run(work).await
    }
}

/// A lease that no host has been given yet. Dropping it releases the lease.
struct Unused(Option<Lease>);

impl Drop for Unused {
    fn drop(&mut self) {
        if let (Some(lease), Ok(tokio)) = (self.0.take(), Handle::try_current()) {
            // If this fails, the lease runs out.
            tokio.spawn(async move { drop(lease.release(&[]).await) });
        }
    }
}
