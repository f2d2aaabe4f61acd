//! A file that waits to be read, and may be renamed or deleted before its turn.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::progress::Progress;
use super::rotated::{self, is_compressed};
use crate::journal::error::{Fault, JournalError, JournalErrorKind};
use crate::journal::reader::Reader;
use crate::journal::rotation::FileId;

/// Tells a file under any name. The system's id alone passes from a deleted file to a new one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    file: FileId,
    pub(super) first_event: Option<FirstEvent>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FirstEvent {
    pub(super) time_us: i64,
    pub(super) fingerprint: u64,
}

pub(super) struct Listed {
    /// Where it was last seen, and the number of that name among those of `journal`.
    pub(super) path: PathBuf,
    pub(super) number: u32,
    journal: PathBuf,
    pub(super) identity: Identity,
    pub(super) bytes: u64,
    /// While it is open, neither a rename nor a deletion can take it away.
    held: Option<File>,
}

impl Listed {
    pub(super) fn open(journal: &Path, number: u32, path: &Path) -> Result<Self, JournalError> {
        let open = || {
            let mut file = File::open(path)?;
            let metadata = file.metadata()?;
            let first_event = first_event(decoded(path, &file)?)?;
            file.rewind()?;
            Ok(Self {
                path: path.into(),
                number,
                journal: std::path::absolute(journal)?,
                identity: Identity { file: FileId::of(&metadata), first_event },
                bytes: metadata.len(),
                held: Some(file),
            })
        };
        open().map_err(|fault: Fault| fault.at(Some(path)))
    }

    pub(super) fn first_line(&self) -> Option<u64> {
        self.identity.first_event.map(|first| first.fingerprint)
    }

    pub(super) fn release(&mut self) {
        self.held = None;
    }

    /// Opens the file again if it was released, wherever rotations have moved it since.
    pub(super) fn hold(&mut self) -> Result<(), JournalError> {
        if self.held.is_some() {
            return Ok(());
        }
        let is_same = |other: &Path| {
            other.metadata().is_ok_and(|metadata| FileId::of(&metadata) == self.identity.file)
        };
        for (number, path) in rotated::upward(&self.journal, self.number, self.number) {
            match is_same(&path).then(|| Self::open(&self.journal, number, &path)) {
                Some(Ok(found)) if found.identity == self.identity => {
                    self.held = found.held;
                    return Ok(());
                }
                Some(Err(error))
                    if error.kind() != JournalErrorKind::Io(io::ErrorKind::NotFound) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Err(self.gone())
    }

    fn gone(&self) -> JournalError {
        let cause = "it was deleted or replaced before it could be read";
        Fault::Io(io::Error::new(io::ErrorKind::NotFound, cause)).at(Some(&self.path))
    }

    pub(super) fn read(
        mut self,
        progress: &Progress,
    ) -> Result<Box<dyn Read + Send>, JournalError> {
        self.hold()?;
        let file = self.held.take().ok_or_else(|| self.gone())?;
        let counted = progress.count(file, self.bytes);
        decoded(&self.path, counted).map_err(|fault| fault.at(Some(&self.path)))
    }
}

fn first_event(journal: impl Read) -> Result<Option<FirstEvent>, Fault> {
    let (mut reader, mut first) = (Reader::new(journal), None);
    while first.is_none()
        && reader.step(|line| {
            first = Some(FirstEvent { time_us: line.time_us, fingerprint: line.fingerprint() });
            Ok(())
        })?
    {}
    Ok(first)
}

pub(super) fn decoded<'a>(
    path: &Path,
    file: impl Read + Send + 'a,
) -> Result<Box<dyn Read + Send + 'a>, Fault> {
    match is_compressed(path) {
        false => Ok(Box::new(file)),
        #[cfg(feature = "gzip")]
        true => Ok(Box::new(flate2::read::MultiGzDecoder::new(file))),
        #[cfg(not(feature = "gzip"))]
        true => {
            Err(io::Error::new(io::ErrorKind::Unsupported, "it needs the feature `gzip`").into())
        }
    }
}
