//! The calls of journals, in the order in which they came in, and in bounded memory.

mod assemble;
mod call;
#[cfg(feature = "rules")]
mod for_rules;
mod open;
mod part;

use std::collections::BTreeMap;
use std::fmt;

pub(super) use self::call::parse;
pub use self::call::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
pub(super) use self::open::OpenCalls;
pub(super) use self::part::{Part, Step};
use super::line::{Incomplete, Line};
use super::{JournalError, JournalReader};
use crate::event::payload::{EventsDropped, Payload};

/// How much may wait for an earlier call to end.
const MAX_WAITING_BYTES: usize = 12 << 20;

/// How many events the line says were lost, if it marks a gap.
pub(super) fn lost_events(line: &Line<'_>) -> Result<Option<u64>, Incomplete> {
    #[derive(serde::Deserialize)]
    struct Dropped {
        count: u64,
    }
    (line.event == EventsDropped::NAME).then(|| Ok(line.data::<Dropped>()?.count)).transpose()
}

/// The iterator of [`JournalReader::calls`]. It ends after its first error.
///
/// Calls come in the order of their first lines. Up to 12 MiB of them wait for an earlier one to
/// end, and past that they go ahead of it.
#[must_use]
pub struct Calls {
    reader: JournalReader,
    open: OpenCalls,
    /// The calls that wait for an earlier one, by their numbers.
    ended: BTreeMap<u64, Box<RecordedCall>>,
    ended_bytes: usize,
    is_read: bool,
}

impl Calls {
    pub(super) fn new(reader: JournalReader) -> Self {
        let open = OpenCalls::new(reader.is_following);
        Self { reader, open, ended: BTreeMap::new(), ended_bytes: 0, is_read: false }
    }

    fn read_line(&mut self) -> Result<(), JournalError> {
        let (mut lost, mut ended) = (None, None);
        self.is_read = !self.reader.step(|line| {
            lost = lost_events(line)?;
            ended = Part::of(line)?.and_then(|part| self.open.add(line, part));
            Ok(())
        })?;
        if let Some(lost @ 1..) = lost {
            self.reader.warn(&format_args!("{lost} events were lost, so calls may be missing"));
        }
        self.queue(ended);
        Ok(())
    }

    fn queue(&mut self, ended: Option<Box<RecordedCall>>) {
        if let Some(call) = ended {
            self.ended_bytes += call.size();
            self.ended.insert(call.notes.number, call);
        }
    }

    /// A call that has nothing left to wait for.
    fn pop_ready(&mut self) -> Option<RecordedCall> {
        let is_full = self.open.bytes() + self.ended_bytes > MAX_WAITING_BYTES;
        // A coding agent reports on no call that its user refuses, so those must not lose their places.
        let is_from_hook = |call: &RecordedCall| call.notes.is_from_hook;
        let given_up = if self.is_read || (is_full && self.open.oldest().is_some_and(is_from_hook))
        {
            self.open.pop_oldest()
        } else {
            self.open.pop_excess()
        };
        self.queue(given_up);

        let first = self.ended.first_entry()?;
        let is_oldest = self.open.oldest().is_none_or(|open| *first.key() < open.notes.number);
        if !(is_oldest || is_full || self.reader.is_following) {
            return None;
        }
        let call = first.remove();
        self.ended_bytes -= call.size();
        Some(*call)
    }
}

impl Iterator for Calls {
    type Item = Result<RecordedCall, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(call) = self.pop_ready() {
                return Some(Ok(call));
            } else if self.is_read {
                return None;
            } else if let Err(error) = self.read_line() {
                (self.is_read, self.open) = (true, OpenCalls::default());
                self.ended.clear();
                return Some(Err(error));
            }
        }
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("reader", &self.reader).finish_non_exhaustive()
    }
}
