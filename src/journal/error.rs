use std::path::{Path, PathBuf};
use std::{error, fmt, io};

use super::reader::DamagedLine;
use crate::event::Event;
use crate::util::text::Printable;

/// A journal could not be opened or read. `Display` names the file and the cause.
#[derive(Debug)]
pub struct JournalError {
    path: Option<PathBuf>,
    fault: Fault,
}

/// What is wrong with a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JournalErrorKind {
    /// The system could not open or read it.
    Io(io::ErrorKind),
    /// The file holds something else.
    NotAJournal,
    /// A later release wrote it, in a format that this one does not know.
    NewerFormat,
    /// It has no whole payloads, which a replay needs.
    NotReplayable,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a journal: expected UTF-8 text with one JSON event on each line (line {}: {})", .0.number(), .0.reason())]
    NotAJournal(DamagedLine),
    #[error(
        "line {line} is in journal format {version}, and this release knows only format {}; upgrade tower-tool",
        Event::FORMAT_VERSION
    )]
    NewerFormat { line: u64, version: u64 },
    #[error(
        "cannot be replayed: it has summaries, not whole payloads; record it with `.redactor(Redactor::new().with_detail(Detail::Whole))`"
    )]
    NotReplayable,
    #[error("the folder holds no journal")]
    NoJournalInside,
    #[error(
        "there is no chain, so nothing is verified: the journal is empty, is from before the chain, or has lost all of its links"
    )]
    NoChain,
}

impl Fault {
    pub(super) fn at(self, path: Option<&Path>) -> JournalError {
        JournalError { path: path.map(Path::to_owned), fault: self }
    }
}

impl JournalError {
    /// What is wrong.
    pub fn kind(&self) -> JournalErrorKind {
        match &self.fault {
            Fault::Io(error) => JournalErrorKind::Io(error.kind()),
            Fault::NotAJournal(_) | Fault::NoJournalInside => JournalErrorKind::NotAJournal,
            Fault::NoChain => JournalErrorKind::Io(io::ErrorKind::InvalidData),
            Fault::NewerFormat { .. } => JournalErrorKind::NewerFormat,
            Fault::NotReplayable => JournalErrorKind::NotReplayable,
        }
    }
}

impl fmt::Display for JournalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", Printable(&path.to_string_lossy()))?;
        }
        self.fault.fmt(f)
    }
}

impl error::Error for JournalError {}
