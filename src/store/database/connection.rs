//! One connection to either database.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use sqlx::postgres::PgConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, Postgres, Sqlite};

use super::sql::{Param, Row, Sql, arguments};
use super::{Address, Fault};

/// The low byte of SQLite's code for "another connection holds the lock".
const SQLITE_BUSY: u32 = 5;

pub(in crate::store) struct Connection {
    driver: Driver,
    /// True during a statement, and for good after one that failed or was dropped.
    in_doubt: bool,
    in_transaction: bool,
}

enum Driver {
    Sqlite(SqliteConnection, FileIdentity),
    Postgres(PgConnection),
}

impl Connection {
    /// The database itself gives up on a lock after `patience`, and then says why.
    pub(super) async fn open(address: &Address, patience: Duration) -> Result<Self, Fault> {
        let millis = patience.as_millis().clamp(1, i32::MAX as u128) as u64;
        let driver = match address {
            Address::Sqlite(path) => {
                let path = path.clone();
                let file = tokio::task::spawn_blocking(|| create_privately(path));
                let file = file.await.map_err(io::Error::other)??;
                let options = SqliteConnectOptions::new()
                    .filename(&file.path)
                    .busy_timeout(Duration::from_millis(millis))
                    .disable_statement_logging();
                Driver::Sqlite(options.connect().await?, file)
            }
            Address::Postgres(options) => {
                let mut connection = options.clone().disable_statement_logging().connect().await?;
                // The second setting frees the locks of a client that hangs or loses its network.
                let settings = format!(
                    "SET statement_timeout = {millis};
                     SET idle_in_transaction_session_timeout = {millis};
                     SET default_transaction_isolation = 'read committed';
                     SET client_min_messages = warning"
                );
                connection.execute(AssertSqlSafe(settings)).await?;
                Driver::Postgres(connection)
            }
        };
        Ok(Self { driver, in_doubt: false, in_transaction: false })
    }

    /// Puts an SQLite file into write-ahead mode, in which readers never wait for a writer.
    pub(super) async fn use_write_ahead_log(&mut self) -> Result<(), Fault> {
        let Driver::Sqlite(connection, _) = &mut self.driver else { return Ok(()) };
        loop {
            match connection.execute("PRAGMA journal_mode = WAL").await {
                // SQLite does not wait for this lock itself, and new processes race for it.
                Err(error) if is_busy(&error) => tokio::time::sleep(Duration::from_millis(2)).await,
                result => return Ok(result.map(drop)?),
            }
        }
    }

    /// Runs a statement to its end, and gives its rows.
    pub(in crate::store) async fn fetch<T: Row>(
        &mut self,
        sql: Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, Fault> {
        self.in_doubt = true;
        let rows = match &mut self.driver {
            Driver::Sqlite(connection, _) => {
                let query = sqlx::query_as_with(sql.sqlite, arguments::<Sqlite>(params)?);
                query.fetch_all(connection).await?
            }
            Driver::Postgres(connection) => {
                let query = sqlx::query_as_with(sql.postgres, arguments::<Postgres>(params)?);
                query.fetch_all(connection).await?
            }
        };
        self.in_doubt = false;
        Ok(rows)
    }

    /// Runs a statement that gives at most one number.
    pub(in crate::store) async fn number(
        &mut self,
        sql: Sql,
        params: &[Param<'_>],
    ) -> Result<Option<i64>, Fault> {
        Ok(self.fetch(sql, params).await?.pop().map(|(number,)| number))
    }

    /// Runs a statement that gives no rows.
    pub(in crate::store) async fn execute(
        &mut self,
        sql: Sql,
        params: &[Param<'_>],
    ) -> Result<(), Fault> {
        self.fetch::<()>(sql, params).await.map(drop)
    }

    /// Runs any number of statements that have no parameters.
    pub(super) async fn script(&mut self, sql: Sql) -> Result<(), Fault> {
        self.in_doubt = true;
        match &mut self.driver {
            Driver::Sqlite(connection, _) => drop(connection.execute(sql.sqlite).await?),
            Driver::Postgres(connection) => drop(connection.execute(sql.postgres).await?),
        }
        self.in_doubt = false;
        Ok(())
    }

    /// Begins a transaction that will write. Without a commit it ends with the connection.
    pub(in crate::store) async fn begin(&mut self) -> Result<(), Fault> {
        self.in_transaction = true;
        self.script(Sql { sqlite: "BEGIN IMMEDIATE", postgres: "BEGIN" }).await
    }

    pub(in crate::store) async fn commit(&mut self) -> Result<(), Fault> {
        self.script(Sql { sqlite: "COMMIT", postgres: "COMMIT" }).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub(super) fn is_reusable(&self) -> bool {
        !self.in_doubt && !self.in_transaction
    }

    /// False if the server has restarted, or the file was removed or replaced.
    pub(super) async fn is_alive(&mut self) -> bool {
        match &mut self.driver {
            Driver::Sqlite(_, file) => inode(&file.path).is_ok_and(|inode| inode == file.inode),
            Driver::Postgres(connection) => connection.ping().await.is_ok(),
        }
    }

    pub(super) async fn close(self) {
        // All that matters was committed before.
        let _ = match self.driver {
            Driver::Sqlite(connection, _) => connection.close().await,
            Driver::Postgres(connection) => connection.close().await,
        };
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    code.is_some_and(|code| code & 0xff == SQLITE_BUSY)
}

struct FileIdentity {
    path: PathBuf,
    inode: u64,
}

#[cfg(unix)]
fn inode(path: &Path) -> io::Result<u64> {
    fs::metadata(path).map(|file| std::os::unix::fs::MetadataExt::ino(&file))
}

/// Elsewhere an open file cannot be removed.
#[cfg(not(unix))]
fn inode(path: &Path) -> io::Result<u64> {
    fs::metadata(path).map(|_| 0)
}

/// Makes the file and its folders, for their owner alone. SQLite gives its log the file's mode.
fn create_privately(path: PathBuf) -> io::Result<FileIdentity> {
    // Closing a file drops every lock that this process has on it, also those of SQLite. So no
    // other connection may open the file while it is being made.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();

    let (mut folders, mut file) = (fs::DirBuilder::new(), fs::OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        file.mode(0o600);
    }
    if !path.exists() {
        folders.recursive(true).create(path.parent().unwrap_or(&path))?;
        file.append(true).create(true).open(&path)?;
    }
    Ok(FileIdentity { inode: inode(&path)?, path })
}
