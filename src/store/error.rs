use std::fmt::Display;

use crate::util::text::Printable;
use crate::{ErrorKind, ToolError};

/// A [`Store`](super::Store) cannot be used, or will not take an answer.
///
/// The message names the store and the cause, and never holds a password. It is for the operator: a
/// call that it ends has it as its [`cause`](ToolError::cause), which the model does not read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// What a [`StoreError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The text is not the address of a database.
    InvalidAddress,
    /// The database is unreachable, locked, full or corrupt. A later attempt may succeed.
    Unavailable,
    /// A later release wrote the database, so this one leaves it alone.
    NewerSchema,
    /// No approval has that id, or no unknown outcome that key, among those that the filter admits.
    NotFound,
    /// The question was answered, withdrawn or has expired, or another host has taken it up.
    Closed,
    /// The policy wants a yes from a named person other than the caller.
    NeedsAnotherPerson,
    /// The store cannot keep this answer, such as an edit that holds a secret.
    InvalidAnswer,
}

impl StoreError {
    pub(super) fn new(kind: StoreErrorKind, message: impl Display) -> Self {
        Self { kind, message: Printable(&message.to_string()).to_string() }
    }

    pub(super) fn of_database(error: tower_tool_database::Error) -> Self {
        let kind = match error.kind {
            tower_tool_database::ErrorKind::InvalidAddress => StoreErrorKind::InvalidAddress,
            tower_tool_database::ErrorKind::Unavailable => StoreErrorKind::Unavailable,
            tower_tool_database::ErrorKind::NewerSchema => StoreErrorKind::NewerSchema,
        };
        Self { kind, message: error.to_string() }
    }

    /// What the error is about.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// The ending of a call that needed the store. The error is its [`cause`](ToolError::cause).
    pub(super) fn into_refusal(self) -> ToolError {
        let message = "The call was refused because the store that it needs failed.";
        ToolError::new(ErrorKind::InterceptorFailed, message).with_cause(self)
    }
}
