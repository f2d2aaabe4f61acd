//! Finding and ordering the files that a user names.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use indexmap::IndexMap;

use super::listed::{Identity, Listed};
use super::{HELD_FILES, Source, rotated};
use crate::journal::error::{Fault, JournalError, JournalErrorKind};

#[derive(Default)]
pub(super) struct Found {
    /// Each with the time by which it is ordered.
    sources: Vec<(i64, Source)>,
    seen: HashSet<Identity>,
    held_files: usize,
    pub(super) skipped: Vec<JournalError>,
    pub(super) bytes: u64,
}

/// The files of one journal, the newest first.
#[derive(Default)]
struct Series(IndexMap<Identity, Listed>);

impl Found {
    pub(super) fn of(paths: Vec<PathBuf>) -> Result<Self, JournalError> {
        let (mut found, mut named) = (Self::default(), IndexMap::<_, Vec<_>>::new());
        for path in paths {
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => found.add_folder(&path)?,
                // A pipe can be read only once.
                Ok(metadata) if !metadata.is_file() => {
                    found.sources.push((i64::MAX, Source::Pipe(path)));
                }
                _ => {
                    let (journal, number) = rotated::origin(&path);
                    named.entry(journal).or_default().push((number, path));
                }
            }
        }
        named.into_iter().try_for_each(|(journal, files)| found.add_named(&journal, files))?;
        Ok(found)
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), JournalError> {
        let mut has_journal = false;
        for (journal, highest) in journals_under(folder)? {
            let mut series = Series::default();
            for (number, path) in
                rotated::upward(&journal, 0, highest).filter(|(_, path)| path.is_file())
            {
                match Listed::open(&journal, number, &path) {
                    Ok(file) => {
                        has_journal = true;
                        series.add(file);
                    }
                    Err(error) => match error.kind() {
                        JournalErrorKind::Io(NotFound) => {}
                        JournalErrorKind::NotAJournal => self.skipped.push(error),
                        _ => return Err(error),
                    },
                }
            }
            self.add_series(series);
        }
        has_journal.then_some(()).ok_or_else(|| Fault::NoJournalInside.at(Some(folder)))
    }

    fn add_named(
        &mut self,
        journal: &Path,
        mut files: Vec<(u32, PathBuf)>,
    ) -> Result<(), JournalError> {
        files.sort();
        let (mut series, mut number, mut moved) = (Series::default(), 0, 0);
        for (named_number, path) in files {
            number = named_number;
            moved += series.add(patiently(|| Listed::open(journal, number, &path))?);
        }
        // A rotation has meanwhile pushed the oldest of the files past the last of the names.
        while moved > 0 {
            (number, moved) = (number + 1, moved - 1);
            for path in rotated::names(journal, number) {
                match Listed::open(journal, number, &path) {
                    Err(error) if error.kind() == JournalErrorKind::Io(NotFound) => {}
                    opened => moved += series.add(opened?),
                }
            }
        }
        self.add_series(series);
        Ok(())
    }

    fn add_series(&mut self, series: Series) {
        // The numbers give the order within a series. Times may tie, and a clock may be set back.
        let mut time = i64::MIN;
        for (identity, mut file) in series.0.into_iter().rev() {
            if !self.seen.insert(identity) {
                continue;
            }
            self.held_files += 1;
            if self.held_files > HELD_FILES {
                file.release();
            }
            time = time.max(identity.first_event.map_or(time, |first| first.time_us));
            self.bytes += file.bytes;
            self.sources.push((time, Source::File(file)));
        }
    }

    pub(super) fn oldest_first(&mut self) -> impl Iterator<Item = Source> {
        self.sources.sort_by_key(|(time, _)| *time);
        self.sources.drain(..).map(|(_, source)| source)
    }
}

impl Series {
    /// Adds a file that is older than the others. Gives how many numbers it has moved, if it was
    /// met before.
    fn add(&mut self, file: Listed) -> u32 {
        // It has nothing to read, and would seem to be another file once it has a first event.
        if file.bytes == 0 {
            return 0;
        }
        let earlier = self.0.shift_remove(&file.identity);
        let moved = earlier.map_or(0, |earlier| file.number - earlier.number);
        self.0.insert(file.identity, file);
        // The oldest files are deleted first, so those are the ones to hold.
        if let Some(newer) = self.0.len().checked_sub(HELD_FILES + 1) {
            self.0[newer].release();
        }
        moved
    }
}

/// What may be the journals in `top` and its subfolders, each with the highest number of its
/// rotated files.
fn journals_under(top: &Path) -> Result<BTreeMap<PathBuf, u32>, JournalError> {
    let (mut journals, mut folders, mut seen) = (BTreeMap::new(), vec![top.into()], HashSet::new());
    while let Some(folder) = folders.pop() {
        let mut list = |folder: &PathBuf| {
            // A link may lead back to a folder above it.
            if !seen.insert(fs::canonicalize(folder)?) {
                return Ok(Vec::new());
            }
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()
        };
        let paths = match list(&folder) {
            Err(error) if error.kind() == NotFound && folder != top => continue,
            listed => listed.map_err(|error| Fault::Io(error).at(Some(&folder)))?,
        };
        for path in paths {
            if path.is_dir() {
                folders.push(path);
            } else {
                let (journal, number) = rotated::origin(&path);
                let highest = journals.entry(journal).or_insert(0);
                *highest = number.max(*highest);
            }
        }
    }
    Ok(journals)
}

/// The files that may still grow, among `paths` and in those of them that are folders. A rotated
/// file stands for its journal, since under its own name it would repeat that journal's lines.
pub(super) fn growing(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, JournalError> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(rotated::origin(&path).0);
            continue;
        }
        let before = files.len();
        for journal in journals_under(&path)?.into_keys() {
            if !journal.is_file() || rotated::is_compressed(&journal) {
                continue;
            }
            match Listed::open(&journal, 0, &journal) {
                Ok(_) => files.push(journal),
                Err(error) if error.kind() == JournalErrorKind::NotAJournal => {}
                Err(error) => return Err(error),
            }
        }
        if files.len() == before {
            return Err(Fault::NoJournalInside.at(Some(&path)));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// Tries again if a file is missing, since its name is free for a moment during a rotation.
pub(super) fn patiently<T>(open: impl Fn() -> Result<T, JournalError>) -> Result<T, JournalError> {
    for _ in 0..20 {
        match open() {
            Err(error) if error.kind() == JournalErrorKind::Io(NotFound) => {
                thread::sleep(Duration::from_millis(5));
            }
            opened => return opened,
        }
    }
    open()
}
