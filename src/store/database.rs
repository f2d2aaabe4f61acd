//! The store's database: its schema, and the errors of work on it as the store's own.

use std::ops::Deref;
use std::time::Duration;

pub(super) use tower_tool_database::{Address, Connection, Fault, Lease, Param, Sql, sql};
use tower_tool_database::{Schema, schema};

use super::StoreError;

const VERSION_1: &str = include_str!("schema/version_1.sql");
const VERSION_2: &str = include_str!("schema/version_2.sql");
const VERSION_2_POSTGRES: &str =
    concat!(include_str!("schema/version_2.sql"), include_str!("schema/version_2_postgres.sql"));

static SCHEMA: Schema = schema!(
    "tower_tool_schema",
    &[
        Sql { sqlite: VERSION_1, postgres: VERSION_1 },
        Sql { sqlite: VERSION_2, postgres: VERSION_2_POSTGRES }
    ]
);

pub(super) struct Database(tower_tool_database::Database);

impl Database {
    pub(super) fn new(address: Address, time_limit: Duration) -> Self {
        Self(tower_tool_database::Database::new(address, &SCHEMA, time_limit))
    }

    pub(super) async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, StoreError> {
        self.0.run(work).await.map_err(StoreError::of_database)
    }

    pub(super) async fn run_without_checkpoint<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, StoreError> {
        self.0.run_without_checkpoint(work).await.map_err(StoreError::of_database)
    }

    pub(super) async fn execute(&self, sql: Sql, params: &[Param<'_>]) -> Result<(), StoreError> {
        self.0.execute(sql, params).await.map_err(StoreError::of_database)
    }
}

impl Deref for Database {
    type Target = tower_tool_database::Database;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
