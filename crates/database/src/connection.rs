//! One connection to either database.

use std::fmt;
use std::time::Duration;

use crate::{Address, Fault, Param, Row, Sql, postgres, sql, sqlite};

/// What a commit to SQLite must survive. In PostgreSQL the server's settings decide.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    /// The commit waits for the disk.
    PowerLoss,
    /// The commit does not wait for the disk.
    ProcessCrash,
}

/// A connection that [`Database`](crate::Database) has lent.
pub struct Connection {
    driver: Driver,
    durability: Durability,
    /// True during a statement, and for good after one that failed or was dropped.
    in_doubt: bool,
    in_transaction: bool,
}

enum Driver {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl Connection {
    /// The database itself gives up on a lock after `patience`, and then says why.
    pub(crate) async fn open(address: &Address, patience: Duration) -> Result<Self, Fault> {
        let driver = match address {
            Address::Sqlite(path) => {
                Driver::Sqlite(sqlite::Connection::open(path, patience).await?)
            }
            Address::Postgres(address) => {
                Driver::Postgres(postgres::Connection::open(address, patience).await?)
            }
        };
        Ok(Self {
            driver,
            durability: Durability::PowerLoss,
            in_doubt: false,
            in_transaction: false,
        })
    }

    /// Puts an SQLite file into write-ahead mode, in which readers never wait for a writer.
    pub(crate) async fn use_write_ahead_log(&mut self) -> Result<(), Fault> {
        self.script(Sql { sqlite: "PRAGMA journal_mode = WAL", postgres: "SELECT 1" }).await
    }

    /// Copies what SQLite's log holds into the file.
    pub(crate) async fn checkpoint(&mut self) -> Result<(), Fault> {
        match &mut self.driver {
            Driver::Sqlite(connection) => connection.checkpoint().await,
            Driver::Postgres(_) => Ok(()),
        }
    }

    pub(crate) async fn set_durability(&mut self, durability: Durability) -> Result<(), Fault> {
        if self.durability != durability && matches!(self.driver, Driver::Sqlite(..)) {
            self.script(match durability {
                Durability::PowerLoss => sql!("PRAGMA synchronous = FULL"),
                Durability::ProcessCrash => sql!("PRAGMA synchronous = NORMAL"),
            })
            .await?;
            self.durability = durability;
        }
        Ok(())
    }

    /// Runs a statement to its end, and gives its rows.
    pub async fn fetch<T: Row>(&mut self, sql: Sql, params: &[Param<'_>]) -> Result<Vec<T>, Fault> {
        self.in_doubt = true;
        let rows = match &mut self.driver {
            Driver::Sqlite(connection) => connection.fetch(sql.sqlite, params).await?,
            Driver::Postgres(connection) if self.in_transaction => {
                connection.fetch(sql.postgres, params).await?
            }
            Driver::Postgres(connection) => connection.fetch_alone(sql.postgres, params).await?,
        };
        self.in_doubt = false;
        Ok(rows)
    }

    /// Runs a statement that gives at most one number.
    pub async fn number(&mut self, sql: Sql, params: &[Param<'_>]) -> Result<Option<i64>, Fault> {
        Ok(self.fetch(sql, params).await?.pop().map(|(number,)| number))
    }

    /// Runs a statement that gives no rows.
    pub async fn execute(&mut self, sql: Sql, params: &[Param<'_>]) -> Result<(), Fault> {
        self.fetch::<()>(sql, params).await.map(drop)
    }

    /// Runs any number of statements that have no parameters.
    pub(crate) async fn script(&mut self, sql: Sql) -> Result<(), Fault> {
        self.in_doubt = true;
        match &mut self.driver {
            Driver::Sqlite(connection) => connection.script(sql.sqlite).await?,
            Driver::Postgres(connection) => connection.script(sql.postgres).await?,
        }
        self.in_doubt = false;
        Ok(())
    }

    /// Begins a transaction that will write. Without a commit it ends with the connection.
    pub async fn begin(&mut self) -> Result<(), Fault> {
        self.in_transaction = true;
        match &mut self.driver {
            Driver::Sqlite(connection) => Ok(connection.script("BEGIN IMMEDIATE").await?),
            Driver::Postgres(connection) => connection.begin().await,
        }
    }

    /// Ends the transaction.
    pub async fn commit(&mut self) -> Result<(), Fault> {
        self.script(sql!("COMMIT")).await?;
        self.in_transaction = false;
        Ok(())
    }

    /// False for PostgreSQL.
    pub fn is_sqlite(&self) -> bool {
        matches!(self.driver, Driver::Sqlite(_))
    }

    pub(crate) fn is_reusable(&self) -> bool {
        !self.in_doubt && !self.in_transaction
    }

    /// False if the server has restarted, or the file was removed or replaced.
    pub(crate) async fn is_alive(&mut self) -> bool {
        match &mut self.driver {
            Driver::Sqlite(connection) => connection.is_in_place(),
            Driver::Postgres(connection) => connection.is_alive().await,
        }
    }

    pub(crate) async fn close(self) {
        match self.driver {
            Driver::Sqlite(connection) => connection.close().await,
            Driver::Postgres(connection) => connection.close().await,
        }
    }
}
