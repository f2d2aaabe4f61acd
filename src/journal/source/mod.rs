//! Several journals as one stream of lines.

mod copies;
mod files;
mod filter;
mod follow;
mod followed;
mod listed;
mod progress;
mod rotated;
mod sieve;

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use self::copies::Copies;
use self::files::Found;
pub use self::filter::CallFilter;
use self::filter::Selection;
use self::followed::Followed;
use self::listed::Listed;
use self::progress::Progress;
use self::sieve::Sieve;
use super::calls::Records;
use super::error::{Fault, JournalError};
use super::line::{Incomplete, Line};
use super::reader::{Damage, Reader};
#[cfg(feature = "store")]
use super::stored::{Pages, Query};
use super::verify::{Kind, Whole};
use super::{Calls, Record};
#[cfg(feature = "store")]
use crate::store::journal::Table;

/// How many files are held open ahead of their turn. Some systems allow a process only 256.
const HELD_FILES: usize = 100;
/// Past this many files that are no journals, the warnings only count them.
const NAMED_SKIPPED: usize = 10;

/// Reads journals one after the other, for their [calls](Self::calls) or a
/// [report](super::Report::from_journals).
///
/// ```
/// use tower_tool::journal::{CallFilter, JournalReader};
///
/// let reader = JournalReader::open(["tests/journal/version_1.jsonl"])?;
/// for call in reader.filter(CallFilter::new().tools("bash")).calls() {
///     let call = call?;
///     println!("{} {}", call.input()["command"], call.outcome());
/// }
/// # anyhow::Ok(())
/// ```
#[must_use]
pub struct JournalReader {
    waiting: VecDeque<Source>,
    current: Option<Current>,
    /// What a folder held that is no journal. It is said when the reading begins.
    skipped: Vec<JournalError>,
    sieve: Sieve,
    progress: Progress,
    pub(super) is_following: bool,
    /// How often a reader that follows has found no more lines, and waited.
    pub(super) pauses: u64,
    /// Only the records of this approval are wanted.
    pub(super) approval: Option<String>,
}

type Stream = Box<dyn Read + Send>;

enum Source {
    File(Listed),
    Pipe(PathBuf),
    Stream(Stream),
    Followed(Followed),
    #[cfg(feature = "store")]
    Store(Table),
}

enum Current {
    Stream(Reader<Stream>),
    Followed(Followed),
}

impl JournalReader {
    /// Reads the files, and the journals in the folders and their subfolders, the oldest first. A
    /// file and its copies count once. A name that ends in `.gz` needs the feature `gzip`.
    ///
    /// It reads the files that are there now, however they are rotated meanwhile. If one of them is
    /// gone all the same when its turn comes, the reading ends with an error.
    ///
    /// It takes an array, a slice or a `Vec`, so for one path write `open([path])`.
    ///
    /// ```compile_fail,E0277
    /// tower_tool::journal::JournalReader::open(std::path::Path::new("logs/run.jsonl"));
    /// ```
    ///
    /// # Errors
    ///
    /// If a path cannot be read, a named file is no journal, or a folder holds none.
    // No iterator will do, since a `&Path` is one over its parts.
    pub fn open<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> Result<Self, JournalError> {
        let mut found =
            Found::of(paths.as_ref().iter().map(|path| path.as_ref().into()).collect())?;
        let mut reader = Self::of(found.oldest_first());
        (reader.skipped, reader.progress.total_bytes) = (found.skipped, found.bytes);
        let first_lines = reader.waiting.iter().filter_map(Source::first_line);
        reader.sieve.copies = Copies::among(first_lines);
        reader.hold_next(0..HELD_FILES);
        Ok(reader)
    }

    /// Reads from any source. It does its own buffering.
    pub fn from_reader(journal: impl Read + Send + 'static) -> Self {
        Self::of([]).chain(journal)
    }

    /// Reads one file and then waits for more, also after it is rotated. The calls never run out,
    /// and each comes as soon as it has ended. If files are deleted faster than they are read, it
    /// [warns](Self::on_warning) and goes on.
    ///
    /// # Errors
    ///
    /// If it cannot be opened, or is not a plain file that holds a journal.
    pub fn follow(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        Self::follow_all([path])
    }

    /// As [`follow`](Self::follow) for several files, and for the journals that are now in the
    /// folders. Their lines are merged by time.
    ///
    /// # Errors
    ///
    /// As for `follow`, and if a folder holds no journal.
    pub fn follow_all<P: AsRef<Path>>(paths: impl AsRef<[P]>) -> Result<Self, JournalError> {
        let files =
            files::growing(paths.as_ref().iter().map(|path| path.as_ref().into()).collect())?;
        Ok(Self { is_following: true, ..Self::of([Source::Followed(Followed::open(&files)?)]) })
    }

    #[cfg(feature = "store")]
    pub(super) fn of_table(table: Table, is_following: bool) -> Self {
        Self { is_following, ..Self::of([Source::Store(table)]) }
    }

    fn of(sources: impl IntoIterator<Item = Source>) -> Self {
        Self {
            waiting: sources.into_iter().collect(),
            current: None,
            skipped: Vec::new(),
            sieve: Sieve::default(),
            progress: Progress::default(),
            is_following: false,
            pauses: 0,
            approval: None,
        }
    }

    /// Reads `journal` after the others.
    pub fn chain(mut self, journal: impl Read + Send + 'static) -> Self {
        self.waiting.push_back(Source::Stream(Box::new(journal)));
        self
    }

    /// Reads only the calls that meet the conditions of `filter`.
    pub fn filter(mut self, filter: CallFilter) -> Self {
        self.sieve.selection = Selection::new(filter);
        self
    }

    /// Calls `warn` about damaged lines, skipped files and lost events. By default those warnings
    /// go to `tracing`.
    pub fn on_warning(mut self, warn: impl FnMut(&str) + Send + 'static) -> Self {
        self.sieve.on_warning = Box::new(warn);
        self
    }

    /// Tells `show` how many bytes have been read, and how many the files have. A stream or a store
    /// adds nothing to that total.
    pub fn on_progress(mut self, show: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress.show = Some(std::sync::Arc::new(show));
        self
    }

    /// Iterates over the calls, and puts each together from its lines.
    pub fn calls(self) -> Calls {
        Calls::new(self)
    }

    /// As [`calls`](Self::calls), with the answers, withdrawals and expiries of parked questions
    /// between them. If the reader follows, a call that is decided and goes on for a while comes
    /// twice: as it stands then, and when it ends.
    pub fn records(self) -> impl Iterator<Item = Result<Record, JournalError>> + Send {
        Records::new(self)
    }

    /// The [records](Self::records) of one parked question: the calls that were parked under `id`,
    /// what became of the question, and the calls that got the answer.
    pub fn records_of_approval(
        self,
        id: &str,
    ) -> impl Iterator<Item = Result<Record, JournalError>> + Send + use<> {
        Records::new(Self { approval: Some(id.into()), ..self })
    }

    /// Shows `visit` the next line, unless that is blank, damaged or filtered out. False at the end.
    pub(super) fn step(
        &mut self,
        visit: impl FnOnce(&Line<'_>) -> Result<(), Incomplete>,
    ) -> Result<bool, JournalError> {
        let has_line = match &mut self.current {
            None => return self.open_next(),
            Some(Current::Stream(reader)) => self.sieve.step(reader, visit)?,
            Some(Current::Followed(files)) => files.step(&mut self.sieve, visit)?,
        };
        if !has_line && self.is_following {
            self.pauses += 1;
        } else if !has_line {
            self.current = None;
        }
        Ok(true)
    }

    /// The next source as it is, with no line left out.
    pub(super) fn next_whole(&mut self) -> Result<Option<Whole>, JournalError> {
        let kind = match self.waiting.front() {
            Some(Source::File(file)) => Kind::File(rotated::origin(&file.path).0),
            #[cfg(feature = "store")]
            Some(Source::Store(table)) => {
                let heads = super::stored::kept_heads(table);
                Kind::Store(heads.map_err(|error| Fault::Io(error).at(None))?)
            }
            _ => Kind::Stream,
        };
        (self.sieve.selection, self.approval) = (None, None);
        if self.is_following {
            let cause = "a journal that is being followed has no end to verify";
            return Err(Fault::Io(std::io::Error::other(cause)).at(None));
        }
        self.open_next()?;
        let Some(Current::Stream(reader)) = self.current.take() else { return Ok(None) };
        let path = self.sieve.path.as_deref().map(Into::into);
        Ok(Some(Whole { path, kind, lines: reader.into_inner() }))
    }

    /// Another reader of the store, if that is all that this one reads.
    pub(super) fn of_same_store(&self) -> Option<Self> {
        match (self.waiting.front(), self.waiting.len()) {
            #[cfg(feature = "store")]
            (Some(Source::Store(table)), 1) => Some(Self::of_table(table.clone(), false)),
            _ => None,
        }
    }

    pub(super) fn into_damage(self) -> Damage {
        self.sieve.damage
    }

    /// Opens the files at these places in the queue. One that is gone is reported in its turn.
    fn hold_next(&mut self, places: Range<usize>) {
        for source in self.waiting.iter_mut().take(places.end).skip(places.start) {
            if let Source::File(file) = source {
                let _ = file.hold();
            }
        }
    }

    /// Warns of something in the file that is being read.
    pub(super) fn warn(&mut self, about: &dyn fmt::Display) {
        self.sieve.warn(about);
    }

    fn warn_of_skipped(&mut self) {
        let unnamed = self.skipped.len().saturating_sub(NAMED_SKIPPED);
        let named = self.skipped.drain(..).take(NAMED_SKIPPED);
        named.for_each(|error| (self.sieve.on_warning)(&format!("skipped {error}")));
        if unnamed > 0 {
            (self.sieve.on_warning)(&format!("skipped {unnamed} more that are no journals"));
        }
    }

    fn open_next(&mut self) -> Result<bool, JournalError> {
        self.warn_of_skipped();
        let Some(source) = self.waiting.pop_front() else { return Ok(false) };
        self.sieve.copies.begin_file(source.first_line());
        let (path, stream): (_, Stream) = match source {
            Source::Followed(files) => {
                self.current = Some(Current::Followed(files));
                return Ok(true);
            }
            Source::Stream(stream) => (None, Box::new(self.progress.count(stream, 0))),
            Source::File(file) => (Some(file.path.clone()), file.read(&self.progress)?),
            #[cfg(feature = "store")]
            Source::Store(table) => {
                let filter = self.sieve.selection.as_ref().map(|chosen| chosen.filter.clone());
                let (approval, is_following) = (self.approval.clone(), self.is_following);
                let query =
                    Query { table, filter: filter.unwrap_or_default(), approval, is_following };
                let pages = Pages::of(query).map_err(|error| Fault::Io(error).at(None))?;
                (None, Box::new(self.progress.count(pages, 0)))
            }
            Source::Pipe(path) => {
                let pipe = File::open(&path).map(|pipe| self.progress.count(pipe, 0));
                let pipe = pipe.map_err(Fault::Io).and_then(|pipe| listed::decoded(&path, pipe));
                let pipe = pipe.map_err(|fault| fault.at(Some(&path)))?;
                (Some(path), pipe)
            }
        };
        self.hold_next(HELD_FILES - 1..HELD_FILES);
        self.sieve.path = path.map(Into::into);
        self.current = Some(Current::Stream(Reader::new(stream)));
        Ok(true)
    }
}

impl Source {
    fn first_line(&self) -> Option<u64> {
        let Self::File(file) = self else { return None };
        file.first_line()
    }
}

impl fmt::Debug for JournalReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JournalReader")
            .field("waiting", &self.waiting.len())
            .finish_non_exhaustive()
    }
}
