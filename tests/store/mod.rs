//! The store. Most tests run twice, on SQLite and on a PostgreSQL server of their own.

#![cfg(all(feature = "store", unix))]

/// Makes two tests of each `async fn(Db)`, one for each database.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        on_both_databases!(@on sqlite: $($test)*);
        on_both_databases!(@on postgres: $($test)*);
    };
    (@on $database:ident: $($test:ident)*) => {
        mod $database {$(
            #[tokio::test]
            async fn $test() {
                if let Some(job) = crate::store::worker::Job::of_this_process() {
                    job.run().await;
                } else if let Some(db) = crate::store::support::Db::$database().await {
                    super::$test(db).await;
                }
            }
        )*}
    };
}

#[cfg(feature = "journal")]
mod answer_events;
mod answers;
mod approvals;
mod balances;
mod budgets;
mod charges;
mod cluster;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "config")]
mod config;
mod copies;
mod expiry;
mod external;
mod faults;
#[cfg(all(feature = "flow", feature = "cel"))]
mod flow;
#[cfg(feature = "journal")]
mod journal;
#[cfg(feature = "journal")]
mod journal_chain;
#[cfg(feature = "cli")]
mod journal_command;
#[cfg(feature = "journal")]
mod journal_faults;
mod keys;
mod migration;
mod personal;
mod processes;
mod questions;
mod remote;
mod repeats;
mod resume;
mod schema;
mod state;
mod support;
#[cfg(feature = "cli")]
mod tls;
mod version_1;
#[cfg(all(feature = "journal", feature = "flow", feature = "cel"))]
mod version_2;
mod worker;
