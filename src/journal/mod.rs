//! The journal, which records every call.
//!
//! A [`Journal`] writes each [event](crate::event) as a line of JSON. Give it to
//! [`RuntimeBuilder::journal`](crate::RuntimeBuilder::journal), and each call is on record before
//! its tool starts, or is refused. Lines are redacted, and chained by a hash.
//!
//! | To | Use |
//! |---|---|
//! | read calls back, and search them | [`JournalReader`], [`CallFilter`] |
//! | sum a run up | [`Report`] |
//! | check that no line was changed | [`Verification`] |
//! | have each call synced to disk first | [`AuditLayer`] |
//! | answer a test's calls from a recording | [`ReplayLayer`] |
//!
//! `docs/journal.md` has the format of the lines.

#[cfg(unix)]
mod access;
mod audit;
mod calls;
mod error;
mod file;
mod head;
mod line;
mod lock;
mod outbox;
mod policy_hash;
mod reader;
mod recorder;
mod replay;
mod report;
mod rotation;
mod sessions;
mod site;
mod source;
mod steps;
#[cfg(feature = "store")]
mod stored;
mod untyped;
mod verify;
mod writer;

pub use self::audit::{Audit, AuditLayer};
pub use self::calls::{
    ApprovalOutcome, Calls, Outcome, Record, RecordedApproval, RecordedCall, RecordedDecision,
    RecordedQuestion, RecordedSettlement,
};
pub use self::error::{JournalError, JournalErrorKind};
pub use self::policy_hash::PolicyHash;
pub use self::reader::DamagedLine;
pub use self::replay::{Replay, ReplayLayer};
pub use self::report::{Comparison, LiveReport, Report};
pub use self::sessions::RecordedSession;
pub use self::source::{CallFilter, JournalReader};
pub use self::verify::Verification;
pub use self::writer::Journal;
pub use crate::event::link::{Link, ParseLinkError};
