//! The journal's tables. This file commits lines and deletes old ones.
//!
//! Writers take turns at the row of `tower_tool_journal_head`. So ids rise in the order of the
//! commits, and a reader that has seen one id can never meet a lower one later.

#![cfg_attr(not(feature = "journal"), allow(dead_code, unused_imports))]

mod append;
mod batch;
mod cursor;
mod subscribe;

use std::time::{Duration, SystemTime};

use self::append::insert;
use self::batch::Batch;
pub(crate) use self::batch::{Label, Row, minute_of};
use self::cursor::Cursor;
use super::database::Param::Int;
use super::database::{Address, Connection, Fault, Sql, sql};
use super::{Store, StoreError, digest};
use crate::event::Event;
use crate::event::payload::Payload;
use crate::id::{Ids, RuntimeId};

pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 24 * 60 * 60);

const LOCK_HEAD: Sql = sql!("UPDATE tower_tool_journal_head SET last_id = last_id WHERE id = 1");

const HAS_WRITE: Sql = sql!("SELECT id FROM tower_tool_journal WHERE write_id = $1");

const LATEST_RETENTION: Sql = sql!(
    "SELECT kept_for FROM tower_tool_journal_minutes WHERE scope = $1 ORDER BY minute DESC LIMIT 1"
);

/// Deletes up to `$1` expired rows from each of the tables. On PostgreSQL, writers that do so at
/// once take different rows.
macro_rules! clean_up {
    ($($table:literal)*) => {
        Sql {
            sqlite: sql!($(
                "DELETE FROM tower_tool_" $table " WHERE rowid IN (
                     SELECT rowid FROM tower_tool_" $table " WHERE expires_at <= " now "
                     ORDER BY expires_at LIMIT $1
                 );"
            )*)
            .sqlite,
            postgres: sql!("WITH " $(
                $table " AS (DELETE FROM tower_tool_" $table " WHERE ctid = ANY(ARRAY(
                     SELECT ctid FROM tower_tool_" $table " WHERE expires_at <= " now "
                     ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
                 ))), "
            )* "nothing AS (SELECT) SELECT")
            .postgres,
        }
    };
}

const CLEAN_UP: Sql = clean_up!("journal" "journal_labels" "journal_minutes" "journal_chains");

/// How many old rows go with a write of a few lines.
pub(crate) const FEW_ROWS: usize = 256;

/// The journal of one store's scope.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) store: Store,
    /// A hash of the store's scope, which is also all that a parked question keeps of it exactly.
    scope: Option<String>,
}

/// How rows are written.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) keep_for: Duration,
    /// Whether a commit to SQLite waits for the disk.
    pub(crate) syncs: bool,
}

impl Table {
    pub(crate) fn of(store: &Store) -> Self {
        Self { store: store.clone(), scope: store.scope.as_deref().map(digest::scope) }
    }

    /// The same table through connections of its own. A connection to PostgreSQL works only while
    /// the executor that opened it is running, so a thread with its own executor must share none.
    pub(crate) fn for_another_thread(&self) -> Self {
        Self::of(&self.store.clone().with_time_limit(self.time_limit()))
    }

    pub(crate) fn time_limit(&self) -> Duration {
        self.store.database.time_limit
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.store.database, &other.store.database)
            && self.store.scope == other.store.scope
    }

    /// Commits all of `rows` or none.
    pub(crate) async fn append(&self, rows: &[Row], terms: Terms) -> Result<(), StoreError> {
        let batch = Batch::of(rows, self.scope());
        let is_one_statement = matches!(self.store.database.address, Address::Postgres(_));
        self.write(terms.syncs, async {
            let mut db = self.connection(terms.syncs).await?;
            if is_one_statement {
                return insert(&mut db, &batch, terms.keep_for).await;
            }
            db.begin().await?;
            insert(&mut db, &batch, terms.keep_for).await?;
            db.commit().await
        })
        .await
    }

    /// Commits the rows that `rows` makes of the newest lines with `label`, while no other writer
    /// can add to those.
    pub(crate) async fn append_after(
        &self,
        label: Label<'_>,
        terms: Terms,
        rows: impl FnOnce(&[String]) -> std::io::Result<Vec<Row>>,
    ) -> Result<(), StoreError> {
        self.write(terms.syncs, async {
            let mut db = self.connection(terms.syncs).await?;
            db.begin().await?;
            db.execute(LOCK_HEAD, &[]).await?;
            let rows = rows(&cursor::newest(&mut db, self.scope(), label).await?)?;
            insert(&mut db, &Batch::of(&rows, self.scope()), terms.keep_for).await?;
            db.commit().await
        })
        .await
    }

    /// Whether a row with this [`write_id`](Row::write_id) is committed.
    pub(crate) async fn has_write(&self, id: i64) -> Result<bool, StoreError> {
        let work = async { self.connection(false).await?.number(HAS_WRITE, &[Int(id)]).await };
        Ok(self.write(false, work).await?.is_some())
    }

    /// Deletes up to `count` expired lines of any scope, and as many of their labels. A failure is
    /// left for the next time.
    pub(crate) async fn clean_up(&self, count: usize) {
        let params = [Int(count as i64)];
        let work = async { self.connection(false).await?.execute(CLEAN_UP, &params).await };
        if let Err(error) = self.write(false, work).await {
            tracing::warn!(%error, "old lines of the journal were not deleted");
        }
    }

    fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }

    async fn connection(&self, syncs: bool) -> Result<super::database::Lease<'_>, Fault> {
        let database = &self.store.database;
        if syncs { database.connection().await } else { database.connection_without_sync().await }
    }

    async fn write<T>(
        &self,
        syncs: bool,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, StoreError> {
        let database = &self.store.database;
        if syncs { database.run(work).await } else { database.run_without_checkpoint(work).await }
    }
}

/// Adds an event that no runtime publishes, in the transaction that is open on `db`. The payload
/// must be redacted already, and `scope` is from [`digest::scope`]. The line is kept for as long as
/// the scope's latest calls are.
///
/// This holds up all other writers until the commit, so lock any other rows first.
pub(super) async fn add_event<P: Payload>(
    db: &mut Connection,
    scope: Option<&str>,
    ids: Ids,
    payload: &P,
) -> Result<(), Fault> {
    let (time, data) = (SystemTime::now(), serde_json::to_value(payload)?);
    let event = Event::recorded(RuntimeId::random(), 1, time, P::NAME.into(), ids, data);
    let row = Row::of_event(&event, serde_json::to_string(&event)?, time);
    let batch = Batch::of(std::slice::from_ref(&row), scope);
    let keep_for = db.number(LATEST_RETENTION, &[Int(batch.scope)]).await?;
    let keep_for = keep_for.map(|millis| Duration::from_millis(millis.unsigned_abs()));
    insert(db, &batch, keep_for.unwrap_or(DEFAULT_RETENTION)).await?;
    // A store may have no other writer.
    db.execute(CLEAN_UP, &[Int(FEW_ROWS as i64)]).await
}
