//! What can go wrong, in words that hold no password and no row.

use std::time::Duration;
use std::{fmt, io};

use tower_tool_text::{Printable, describe};

use crate::postgres;

/// A database cannot be used. The message names it and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What it is about.
    pub kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not the address of a database.
    InvalidAddress,
    /// A later attempt may succeed.
    Unavailable,
    /// A later release wrote the database.
    NewerSchema,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: Printable(&message.to_string()).to_string() }
    }
}

/// Why some work on the database failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Fault {
    #[error("{}", describe_sqlite(.0))]
    Sqlite(#[from] sqlx::Error),
    #[error("{}", describe_postgres(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error(transparent)]
    Tls(#[from] postgres::TlsError),
    #[error("error communicating with database: {0}")]
    Network(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a row is corrupt")]
    Corrupt,
    #[error("it did not answer within {0:?}, so it may be unreachable, locked or overloaded")]
    TimedOut(Duration),
    #[error("its schema has version {found}, and this release knows only up to {known}")]
    NewerSchema { found: i64, known: i64 },
}

fn describe_sqlite(error: &sqlx::Error) -> String {
    match error.as_database_error().map(|error| error.message()) {
        // SQLite says no more than this if it has no room for the index of its log.
        Some("disk I/O error") => "disk I/O error, so the disk may be full".into(),
        Some(message) => message.into(),
        None => error.to_string(),
    }
}

fn describe_postgres(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        // Without its details, which can quote a row.
        Some(refusal) => refusal.message().into(),
        None => format!("error communicating with database: {}", describe(error)),
    }
}

/// The parser's message is left out, since it can quote the row.
impl From<serde_json::Error> for Fault {
    fn from(_: serde_json::Error) -> Self {
        Self::Corrupt
    }
}
