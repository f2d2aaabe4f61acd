//! Several journals as one stream of lines.

mod files;
mod filter;
mod follow;

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::files::Progress;
pub use self::filter::CallFilter;
use self::filter::Selection;
use self::follow::Follower;
use super::Calls;
use super::error::{Fault, JournalError};
use super::line::{Incomplete, Line};
use super::reader::{Damage, MAX_LISTED, Reader};
use crate::util::text::Printable;

type Stream = Box<dyn Read + Send>;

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
    current: Option<(Option<PathBuf>, Reader<Stream>)>,
    /// What a folder held that is no journal. It is said when the reading begins.
    skipped: Vec<JournalError>,
    selection: Option<Selection>,
    progress: Progress,
    warn: Box<dyn FnMut(&str) + Send>,
    pub(super) damage: Damage,
    pub(super) is_following: bool,
}

enum Source {
    File(PathBuf),
    Stream(Option<PathBuf>, Stream),
}

impl JournalReader {
    /// Reads the files, and the journals directly inside the folders, in the order of their first
    /// events. A name that ends in `.gz` needs the feature `gzip`.
    ///
    /// # Errors
    ///
    /// If a path cannot be read, a named file is no journal, or a folder holds none.
    pub fn open(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, JournalError> {
        let mut found = files::Found::default();
        paths.into_iter().try_for_each(|path| found.add(path.as_ref()))?;
        let (paths, skipped, total_bytes) = found.oldest_first();
        let mut reader = Self::of(paths.into_iter().map(Source::File));
        (reader.skipped, reader.progress.total_bytes) = (skipped, total_bytes);
        Ok(reader)
    }

    /// Reads from any source. It does its own buffering.
    pub fn from_reader(journal: impl Read + Send + 'static) -> Self {
        Self::of([]).chain(journal)
    }

    /// Reads one file and then waits for more, also after it is rotated. The calls never run out,
    /// and each comes as soon as it has ended.
    ///
    /// # Errors
    ///
    /// If it cannot be opened, or is not a plain file that holds a journal.
    pub fn follow(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = path.as_ref();
        let follower = Follower::open(path).map_err(|fault| fault.at(Some(path)))?;
        let source = Source::Stream(Some(path.into()), Box::new(follower));
        Ok(Self { is_following: true, ..Self::of([source]) })
    }

    fn of(sources: impl IntoIterator<Item = Source>) -> Self {
        Self {
            waiting: sources.into_iter().collect(),
            current: None,
            skipped: Vec::new(),
            selection: None,
            progress: Progress::default(),
            warn: Box::new(|warning| tracing::warn!("{warning}")),
            damage: Damage::default(),
            is_following: false,
        }
    }

    /// Reads `journal` after the others.
    pub fn chain(mut self, journal: impl Read + Send + 'static) -> Self {
        self.waiting.push_back(Source::Stream(None, Box::new(journal)));
        self
    }

    /// Reads only the calls that meet the conditions of `filter`.
    pub fn filter(mut self, filter: CallFilter) -> Self {
        self.selection = Selection::new(filter);
        self
    }

    /// Calls `warn` about damaged lines, skipped files and lost events. By default those warnings
    /// go to `tracing`.
    pub fn on_warning(mut self, warn: impl FnMut(&str) + Send + 'static) -> Self {
        self.warn = Box::new(warn);
        self
    }

    /// Tells `show` how many bytes of the files have been read, and how many there are.
    pub fn on_progress(mut self, show: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.progress.show = Some(std::sync::Arc::new(show));
        self
    }

    /// Iterates over the calls, and puts each together from its lines.
    pub fn calls(self) -> Calls {
        Calls::new(self)
    }

    /// Shows `visit` the next line, unless that is blank, damaged or filtered out. False at the end.
    pub(super) fn step(
        &mut self,
        visit: impl FnOnce(&Line<'_>) -> Result<(), Incomplete>,
    ) -> Result<bool, JournalError> {
        let Some((path, reader)) = &mut self.current else { return self.open_next() };
        let (selection, damaged) = (&mut self.selection, reader.damage.count);
        let stepped = reader.step(|line| {
            if selection.as_mut().is_none_or(|it| it.admits(line)) { visit(line) } else { Ok(()) }
        });
        let has_more = stepped.map_err(|fault: Fault| fault.at(path.as_deref()))?;
        self.damage.count += reader.damage.count - damaged;
        // Until a file is known to be a journal, its lines are not damaged but something else.
        if reader.recognized && !reader.damage.first.is_empty() {
            for line in std::mem::take(&mut reader.damage.first) {
                if self.damage.first.len() < MAX_LISTED {
                    self.damage.first.push(line);
                    self.warn(&line);
                }
            }
        }
        if !has_more {
            self.current = None;
        }
        Ok(true)
    }

    /// Warns of something in the file that is being read.
    pub(super) fn warn(&mut self, about: &dyn fmt::Display) {
        let path = self.current.as_ref().and_then(|(path, _)| path.as_deref());
        let name = path.map(|path| format!("{}: ", Printable(&path.to_string_lossy())));
        (self.warn)(&format!("{}{about}", name.unwrap_or_default()));
    }

    fn open_next(&mut self) -> Result<bool, JournalError> {
        self.skipped.drain(..).for_each(|error| (self.warn)(&format!("skipped {error}")));
        let (path, stream) = match self.waiting.pop_front() {
            None => return Ok(false),
            Some(Source::Stream(path, stream)) => (path, stream),
            Some(Source::File(path)) => {
                let opened = files::open(&path, self.progress.clone());
                let stream = opened.map_err(|fault| fault.at(Some(&path)))?;
                (Some(path), stream)
            }
        };
        self.current = Some((path, Reader::new(stream)));
        Ok(true)
    }
}

impl fmt::Debug for JournalReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JournalReader")
            .field("waiting", &self.waiting.len())
            .finish_non_exhaustive()
    }
}
