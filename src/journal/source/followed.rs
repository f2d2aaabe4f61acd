//! The lines of several growing files, merged by their times.

use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use foldhash::HashMap;

use super::files::patiently;
use super::follow::Follower;
use super::sieve::Sieve;
use crate::journal::error::{Fault, JournalError};
use crate::journal::line::{Incomplete, Line};
use crate::journal::reader::Reader;

const POLL: Duration = Duration::from_millis(100);

pub(super) struct Followed {
    tails: Vec<Tail>,
    /// For the fingerprint of each file's first line, how many lines of that file have been passed on.
    /// A copy begins with the same line, whether it lies beside the file or has taken its place.
    passed: HashMap<u64, u64>,
}

struct Tail {
    path: Arc<Path>,
    follower: Follower,
    reader: Reader<Unread>,
    next: Next,
    /// The fingerprint of the file's first line, and how many lines have been read from there.
    place: Option<(u64, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Line {
        time_us: i64,
    },
    /// There was none at the last look.
    Nothing,
    Unknown,
}

/// Gives no more than a line to each read, so that the next one can still be looked at.
#[derive(Default)]
struct Unread(Cursor<Vec<u8>>);

impl Followed {
    pub(super) fn open(paths: &[impl AsRef<Path>]) -> Result<Self, JournalError> {
        let open = |path: &Path| {
            let follower =
                patiently(|| Follower::open(path).map_err(|fault| fault.at(Some(path))))?;
            let reader = Reader::new(Unread::default());
            Ok(Tail { path: path.into(), follower, reader, next: Next::Unknown, place: None })
        };
        let tails = paths.iter().map(AsRef::as_ref).map(open).collect::<Result<_, _>>()?;
        Ok(Self { tails, passed: HashMap::default() })
    }

    /// Passes the earliest line through `sieve`. If no file has one, it waits a little and gives false.
    pub(super) fn step(
        &mut self,
        sieve: &mut Sieve,
        visit: impl FnOnce(&Line<'_>) -> Result<(), Incomplete>,
    ) -> Result<bool, JournalError> {
        let is_alone = self.tails.len() == 1;
        for tail in self.tails.iter_mut().filter(|tail| tail.next == Next::Unknown) {
            tail.refill(sieve).map_err(|error| Fault::Io(error).at(Some(&tail.path)))?;
            tail.next = match tail.reader.get_mut().first_line() {
                [] => Next::Nothing,
                _ if is_alone => Next::Line { time_us: 0 },
                // A damaged line goes first, since it only gives a warning.
                text => {
                    let line = serde_json::from_slice::<Line<'_>>(text);
                    Next::Line { time_us: line.map_or(i64::MIN, |line| line.time_us) }
                }
            };
        }
        let ready = self.tails.iter_mut().filter(|tail| tail.next != Next::Nothing);
        let Some(earliest) = ready.min_by_key(|tail| tail.next) else {
            thread::sleep(POLL);
            self.tails.iter_mut().for_each(|tail| tail.next = Next::Unknown);
            return Ok(false);
        };
        (earliest.next, sieve.path) = (Next::Unknown, Some(earliest.path.clone()));
        let is_new = earliest.count_line().is_none_or(|(first_line, number)| {
            let passed = self.passed.entry(first_line).or_default();
            mem::replace(passed, number.max(*passed)) < number
        });
        if !is_new {
            let skipped = earliest.reader.step(|_| Ok(()));
            return skipped.map(|_| true).map_err(|fault| fault.at(Some(&earliest.path)));
        }
        sieve.step(&mut earliest.reader, visit).map(|_| true)
    }
}

impl Tail {
    /// Gives the place of the line that is about to be read.
    fn count_line(&mut self) -> Option<(u64, u64)> {
        let (first_line, before) = self.place.or_else(|| {
            let line: Line<'_> = serde_json::from_slice(self.reader.get_mut().first_line()).ok()?;
            Some((line.fingerprint(), 0))
        })?;
        self.place = Some((first_line, before + 1));
        self.place
    }

    fn refill(&mut self, sieve: &mut Sieve) -> io::Result<()> {
        while self.reader.get_mut().0.fill_buf()?.is_empty() {
            let lines = self.follower.read_lines()?;
            if !lines.is_empty() || !self.follower.is_replaced() {
                *self.reader.get_mut() = Unread(Cursor::new(lines));
                break;
            }
            (self.reader, self.place) = (Reader::new(Unread::default()), None);
            if self.follower.advance() {
                sieve.path = Some(self.path.clone());
                sieve.warn(&"rotated files were deleted or compressed faster than they were read, so calls may be missing");
            }
        }
        Ok(())
    }
}

impl Unread {
    fn first_line(&self) -> &[u8] {
        first_line(&self.0.get_ref()[self.0.position() as usize..])
    }
}

fn first_line(lines: &[u8]) -> &[u8] {
    &lines[..memchr::memchr(b'\n', lines).map_or(lines.len(), |end| end + 1)]
}

impl Read for Unread {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let unread = self.0.fill_buf()?;
        let count = first_line(&unread[..unread.len().min(buffer.len())]).len();
        self.0.read(&mut buffer[..count])
    }
}
