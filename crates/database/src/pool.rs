//! The connections to one database, and the time limit of work on them.
//!
//! The pool closes a connection on which something went wrong as soon as it is given back, which
//! rolls its transaction back. deadpool does that only through a wrapper like `Lease`, and its
//! `Manager` would be as long as the code that it replaced.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::changes::Listener;
use crate::connection::Durability;
use crate::turn::{Queue, Turn};
use crate::{Address, Connection, Error, ErrorKind, Fault, Param, Schema, Sql};

const POSTGRES_CONNECTIONS: usize = 8;

/// A connection that was idle for longer is tested first. A busy store pays for no tests.
const TRUSTED_FOR: Duration = Duration::from_millis(50);

/// A pool of connections. Making one touches nothing.
pub struct Database {
    /// Where it is.
    pub address: Address,
    /// How long one [`run`](Self::run) may take.
    pub time_limit: Duration,
    schema: &'static Schema,
    permits: Semaphore,
    queue: Queue,
    idle: Mutex<Vec<(Connection, Instant)>>,
    pub(crate) listener: Listener,
}

impl Database {
    /// Each new connection first brings the database up to `schema`.
    pub fn new(address: Address, schema: &'static Schema, time_limit: Duration) -> Self {
        // SQLite has one writer at a time, and a queue here is fairer than its polling for a lock.
        let connections = match address {
            Address::Sqlite(_) => 1,
            Address::Postgres(_) => POSTGRES_CONNECTIONS,
        };
        let permits = Semaphore::new(connections);
        let (queue, idle, listener) = Default::default();
        Self { address, time_limit, schema, permits, queue, idle, listener }
    }

    /// Runs `work` within the time limit. Its errors get the database's name.
    ///
    /// SQLite's file then holds all that was written, so a copy of it is whole even if the process
    /// is killed.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Error> {
        let output = self.run_without_checkpoint(work).await?;
        self.checkpoint().await;
        Ok(output)
    }

    /// As [`run`](Self::run), for writes that may stay in SQLite's log until the next operation
    /// or [`close`](Self::close).
    pub async fn run_without_checkpoint<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Error> {
        let result = timeout(self.time_limit, work).await;
        result.unwrap_or(Err(Fault::TimedOut(self.time_limit))).map_err(|fault| {
            // What broke one connection has probably broken the others.
            self.idle.lock().clear();
            let kind = match fault {
                Fault::NewerSchema { .. } => ErrorKind::NewerSchema,
                _ => ErrorKind::Unavailable,
            };
            Error::new(kind, format_args!("the store at {} failed: {fault}", self.address))
        })
    }

    /// This follows a read too, since a reader keeps the checkpoint of another process from ending.
    async fn checkpoint(&self) {
        if !matches!(self.address, Address::Sqlite(_)) {
            return;
        }
        // A checkpoint holds up no writer, so it needs no turn.
        let work = async { self.lease(self.permit().await, None).await?.checkpoint().await };
        // The work is committed, so a failure here must not be taken for its own.
        if let Err(error) = self.run_without_checkpoint(work).await {
            tracing::warn!(%error, "the latest writes are only in the store's `-wal` file");
        }
    }

    /// A connection to a database whose schema is current. Call it inside [`run`](Self::run).
    pub async fn connection(&self) -> Result<Lease<'_>, Fault> {
        self.lease_in_turn(Durability::PowerLoss).await
    }

    /// As [`connection`](Self::connection), for writes that a power failure may undo.
    pub async fn connection_without_sync(&self) -> Result<Lease<'_>, Fault> {
        self.lease_in_turn(Durability::ProcessCrash).await
    }

    /// As [`connection`](Self::connection), for work that only reads. It takes no turn at an SQLite
    /// file, and so holds up no writer of another pool.
    pub async fn connection_to_read(&self) -> Result<Lease<'_>, Fault> {
        self.lease(self.permit().await, None).await
    }

    async fn permit(&self) -> SemaphorePermit<'_> {
        self.permits.acquire().await.expect("the semaphore is never closed")
    }

    async fn lease_in_turn(&self, durability: Durability) -> Result<Lease<'_>, Fault> {
        let permit = self.permit().await;
        let turn = match &self.address {
            // Another program may have locked the folder for good, so leave time to go on without.
            Address::Sqlite(file) => self.queue.wait(file, self.time_limit / 2).await,
            Address::Postgres(_) => None,
        };
        let mut lease = self.lease(permit, turn).await?;
        lease.set_durability(durability).await?;
        Ok(lease)
    }

    async fn lease<'a>(
        &'a self,
        permit: SemaphorePermit<'a>,
        turn: Option<Turn>,
    ) -> Result<Lease<'a>, Fault> {
        let connection = match self.reuse().await {
            Some(connection) => connection,
            // Boxed, since this future is large and seldom needed.
            None => Box::pin(self.open()).await?,
        };
        Ok(Lease { database: self, connection: Some(connection), _turn: turn, _permit: permit })
    }

    async fn reuse(&self) -> Option<Connection> {
        let (mut connection, since) = self.idle.lock().pop()?;
        if since.elapsed() < TRUSTED_FOR {
            return Some(connection);
        }
        // A firewall that has forgotten the connection never answers, so leave time for a new one.
        if timeout(self.time_limit / 4, connection.is_alive()).await == Ok(true) {
            return Some(connection);
        }
        self.idle.lock().clear();
        None
    }

    async fn open(&self) -> Result<Connection, Fault> {
        // Less than our own limit, so that the error is the database's and names the cause.
        let patience = self.time_limit - self.time_limit / 5;
        let mut connection = Connection::open(&self.address, patience).await?;
        self.schema.prepare(&mut connection).await?;
        Ok(connection)
    }

    /// Runs one statement that gives no rows.
    pub async fn execute(&self, sql: Sql, params: &[Param<'_>]) -> Result<(), Error> {
        self.run(async { self.connection().await?.execute(sql, params).await }).await
    }

    /// Deletes a batch of old rows with `statement`. Whoever adds a row calls this, so the tables
    /// need no background task. A failure is left for the next time.
    pub async fn clean_up(&self, statement: Sql, params: &[Param<'_>]) {
        let work = async { self.connection_without_sync().await?.execute(statement, params).await };
        if let Err(error) = self.run(work).await {
            tracing::warn!(%error, "old rows were not deleted");
        }
    }

    /// Closes the idle connections, and the one that listens. Later work connects again.
    pub async fn close(&self) {
        self.listener.stop();
        // SQLite does this as its last connection closes, but two that close at once both skip it.
        if !self.idle.lock().is_empty() {
            self.checkpoint().await;
        }
        let idle = std::mem::take(&mut *self.idle.lock());
        let closing = idle.into_iter().map(|(connection, _)| connection.close());
        let _ = timeout(self.time_limit, futures_util::future::join_all(closing)).await;
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("address", &self.address).finish_non_exhaustive()
    }
}

/// A connection that goes back to the pool when it is dropped, if it is still good.
pub struct Lease<'a> {
    database: &'a Database,
    connection: Option<Connection>,
    _turn: Option<Turn>,
    _permit: SemaphorePermit<'a>,
}

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").finish_non_exhaustive()
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("taken only on drop")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("taken only on drop")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(Connection::is_reusable) {
            self.database.idle.lock().push((connection, Instant::now()));
        }
    }
}
