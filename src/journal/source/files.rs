//! Finding, ordering and opening the files that a user names.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Stream;
use crate::journal::error::{Fault, JournalError, JournalErrorKind};
use crate::journal::reader::Reader;

#[derive(Default)]
pub(super) struct Found {
    /// Each with the time of its first event.
    journals: Vec<(i64, PathBuf)>,
    seen: HashSet<PathBuf>,
    skipped: Vec<JournalError>,
    bytes: u64,
}

impl Found {
    pub(super) fn add(&mut self, path: &Path) -> Result<(), JournalError> {
        if !path.is_dir() {
            return self.add_file(path).map_err(|fault| fault.at(Some(path)));
        }
        let listing = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let listing = listing.map_err(|error| Fault::Io(error).at(Some(path)))?;
        let mut files: Vec<_> = listing.iter().map(fs::DirEntry::path).collect();
        files.retain(|file| file.is_file());
        files.sort();
        let mut has_journal = false;
        for file in files {
            match self.add_file(&file).map_err(|fault| fault.at(Some(&file))) {
                Ok(()) => has_journal = true,
                Err(error) if error.kind() == JournalErrorKind::NotAJournal => {
                    self.skipped.push(error);
                }
                Err(error) => return Err(error),
            }
        }
        has_journal.then_some(()).ok_or_else(|| Fault::NoJournalInside.at(Some(path)))
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Fault> {
        let metadata = fs::metadata(path)?;
        // A pipe can be read only once.
        let first = if metadata.is_file() { first_time(path)? } else { None };
        if self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            self.journals.push((first.unwrap_or(i64::MAX), path.into()));
            self.bytes += metadata.len();
        }
        Ok(())
    }

    /// The journals, what was skipped, and the journals' size.
    pub(super) fn oldest_first(mut self) -> (Vec<PathBuf>, Vec<JournalError>, u64) {
        self.journals.sort_by_key(|(first, _)| *first);
        (self.journals.into_iter().map(|(_, path)| path).collect(), self.skipped, self.bytes)
    }
}

fn first_time(path: &Path) -> Result<Option<i64>, Fault> {
    let (mut reader, mut first) = (Reader::new(open(path, Progress::default())?), None);
    while first.is_none()
        && reader.step(|line| {
            first = Some(line.time_us);
            Ok(())
        })?
    {}
    Ok(first)
}

pub(super) fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(super) fn open(path: &Path, progress: Progress) -> Result<Stream, Fault> {
    let file = Counted { file: File::open(path)?, progress };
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

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub(super) show: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    pub(super) total_bytes: u64,
    read_bytes: Arc<AtomicU64>,
}

struct Counted {
    file: File,
    progress: Progress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if let Some(show) = &self.progress.show {
            let before = self.progress.read_bytes.fetch_add(count as u64, Ordering::Relaxed);
            show(before + count as u64, self.progress.total_bytes);
        }
        Ok(count)
    }
}
