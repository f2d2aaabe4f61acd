//! A connection to SQLite.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection};
use sqlx::{Arguments, ConnectOptions, Connection as _};

use crate::Fault;
use crate::file::File;
use crate::sql::{Param, Row};

/// The low byte of SQLite's code for "another connection holds the lock".
const SQLITE_BUSY: u32 = 5;

/// How long SQLite itself waits for a lock before we start it again. In one long wait its pauses
/// would grow to 100 ms, while this process has the turn and all others wait for it.
const BUSY_TIMEOUT: Duration = Duration::from_millis(20);

/// The pause before another try, since SQLite refuses some locks without any wait.
const PAUSE: Duration = Duration::from_millis(1);

/// A write-ahead log that has grown larger than this is cut when it begins anew.
const LOG_BYTES: u64 = 512 << 10;

pub(crate) struct Connection {
    driver: SqliteConnection,
    file: File,
    patience: Duration,
}

/// The wait for one lock.
struct Wait {
    began: Instant,
    patience: Duration,
}

impl Wait {
    fn new(patience: Duration) -> Self {
        Self { began: Instant::now(), patience }
    }

    /// Pauses if `error` is about a lock and there is time left, and otherwise gives it back. A
    /// statement that could not get its lock has done nothing, so it can run again.
    async fn or_fail(&self, error: sqlx::Error) -> sqlx::Result<()> {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        let is_busy = code.is_some_and(|code| code & 0xff == SQLITE_BUSY);
        if !is_busy || self.began.elapsed() >= self.patience {
            return Err(error);
        }
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }
}

impl Connection {
    /// The connection gives up on a lock after `patience`.
    pub(crate) async fn open(path: &Path, patience: Duration) -> Result<Self, Fault> {
        let path = path.to_owned();
        let file = tokio::task::spawn_blocking(|| File::find_or_create(path));
        let file = file.await.map_err(io::Error::other)??;
        let options = SqliteConnectOptions::new()
            .filename(&file.path)
            .busy_timeout(BUSY_TIMEOUT)
            .pragma("synchronous", "FULL")
            .pragma("journal_size_limit", LOG_BYTES.to_string())
            .disable_statement_logging();
        let wait = Wait::new(patience);
        loop {
            match options.connect().await {
                Ok(driver) => return Ok(Self { driver, file, patience }),
                Err(error) => wait.or_fail(error).await?,
            }
        }
    }

    pub(crate) async fn fetch<T: Row>(
        &mut self,
        sql: &'static str,
        params: &[Param<'_>],
    ) -> sqlx::Result<Vec<T>> {
        let wait = Wait::new(self.patience);
        loop {
            let query = sqlx::query_as_with(sql, arguments(params)?);
            match query.fetch_all(&mut self.driver).await {
                Ok(rows) => return Ok(rows),
                Err(error) => wait.or_fail(error).await?,
            }
        }
    }

    /// `sql` may have several statements only in a transaction, which has its lock already.
    pub(crate) async fn script(&mut self, sql: &'static str) -> sqlx::Result<()> {
        let wait = Wait::new(self.patience);
        // Not prepared ahead and kept, since a pragma takes effect as it is prepared.
        while let Err(error) = sqlx::raw_sql(sql).execute(&mut self.driver).await {
            wait.or_fail(error).await?;
        }
        Ok(())
    }

    /// Copies the log into the file, as far as the readers of this moment allow.
    pub(crate) async fn checkpoint(&mut self) -> Result<(), Fault> {
        // A checkpoint that another process has under way may have begun before our last commit.
        loop {
            match self.fetch::<(i64,)>("PRAGMA wal_checkpoint(PASSIVE)", &[]).await?[..] {
                [(0,)] => return Ok(()),
                _ => tokio::time::sleep(BUSY_TIMEOUT / 4).await,
            }
        }
    }

    /// False if the file was removed or replaced.
    pub(crate) fn is_in_place(&self) -> bool {
        self.file.is_in_place()
    }

    pub(crate) async fn close(self) {
        // All that matters was committed before.
        let _ = self.driver.close().await;
    }
}

fn arguments(params: &[Param<'_>]) -> sqlx::Result<SqliteArguments> {
    let mut arguments = SqliteArguments::default();
    for param in params {
        match *param {
            Param::Int(number) => arguments.add(number),
            Param::Text(text) => arguments.add(text),
            Param::Bytes(bytes) => arguments.add(bytes),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}
