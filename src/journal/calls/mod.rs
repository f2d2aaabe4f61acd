//! The calls of journals, in the order in which they came in, and in bounded memory.

mod approval;
mod assemble;
mod call;
#[cfg(feature = "rules")]
mod for_rules;
mod open;
mod part;
mod relay;
mod running;
mod settlement;

use std::collections::BTreeMap;
use std::fmt;

pub use self::approval::{ApprovalOutcome, RecordedApproval};
pub(super) use self::call::parse;
pub use self::call::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
pub(super) use self::open::OpenCalls;
pub(super) use self::part::{Part, Step};
use self::running::Running;
pub use self::settlement::RecordedSettlement;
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

/// One row of `tower-tool log`. `Serialize` gives its line of `--json`.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Record {
    /// A call.
    Call(Box<RecordedCall>),
    /// What became of a parked question.
    Approval(RecordedApproval),
    /// A person's word on an unknown outcome.
    Settlement(RecordedSettlement),
}

impl Record {
    fn approval_id(&self) -> Option<&str> {
        match self {
            Self::Call(call) => call.question()?.approval_id(),
            Self::Approval(approval) => Some(approval.id()),
            Self::Settlement(_) => None,
        }
    }

    /// About how much memory it takes.
    fn size(&self) -> usize {
        match self {
            Self::Call(call) => call.size(),
            Self::Approval(approval) => 1024 + approval.comment().map_or(0, str::len),
            Self::Settlement(_) => 1024,
        }
    }
}

/// The iterator of [`JournalReader::calls`]. It ends after its first error.
///
/// Calls come in the order of their first lines. Up to 12 MiB of them wait for an earlier one to
/// end, and past that they go ahead of it.
#[must_use]
pub struct Calls(Records);

impl Calls {
    pub(super) fn new(reader: JournalReader) -> Self {
        Self(Records { running: None, ..Records::new(reader) })
    }
}

impl Iterator for Calls {
    type Item = Result<RecordedCall, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.find_map(|record| match record {
            Ok(Record::Call(call)) => Some(Ok(*call)),
            Ok(Record::Approval(_) | Record::Settlement(_)) => None,
            Err(error) => Some(Err(error)),
        })
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("reader", &self.0.reader).finish_non_exhaustive()
    }
}

pub(super) struct Records {
    reader: JournalReader,
    open: OpenCalls,
    /// The records that wait for an earlier call, by their numbers.
    ended: BTreeMap<u64, Record>,
    ended_bytes: usize,
    /// Only if calls are given before their end too.
    running: Option<Running>,
    is_read: bool,
}

impl Records {
    pub(super) fn new(reader: JournalReader) -> Self {
        let open = OpenCalls::new(reader.is_following);
        let running = reader.is_following.then(Running::default);
        Self { reader, open, ended: BTreeMap::new(), ended_bytes: 0, running, is_read: false }
    }

    fn read_line(&mut self) -> Result<(), JournalError> {
        let (mut lost, mut ended, mut act) = (None, None, None);
        self.is_read = !self.reader.step(|line| {
            if let Some(part) = Part::of(line)? {
                ended = self.open.add(line, part);
            } else {
                lost = lost_events(line)?;
                let settlement = RecordedSettlement::of(line)?.map(Record::Settlement);
                act = RecordedApproval::of(line)?.map(Record::Approval).or(settlement);
            }
            Ok(())
        })?;
        if let Some(lost @ 1..) = lost {
            self.reader.warn(&format_args!("{lost} events were lost, so calls may be missing"));
        }
        if let Some(act) = act {
            let number = self.open.next_number();
            self.queue(number, act);
        }
        self.queue_call(ended);
        if let Some(running) = &mut self.running {
            for call in running.due(self.reader.pauses, &self.open) {
                self.queue_call(Some(Box::new(call)));
            }
        }
        Ok(())
    }

    fn queue_call(&mut self, ended: Option<Box<RecordedCall>>) {
        if let Some(call) = ended {
            self.queue(call.notes.number, Record::Call(call));
        }
    }

    fn queue(&mut self, number: u64, record: Record) {
        if self.reader.approval.as_deref().is_none_or(|id| record.approval_id() == Some(id)) {
            self.ended_bytes += record.size();
            self.ended.insert(number, record);
        }
    }

    /// A record that has nothing left to wait for.
    fn pop_ready(&mut self) -> Option<Record> {
        let is_full = self.open.bytes() + self.ended_bytes > MAX_WAITING_BYTES;
        // A coding agent reports on no call that its user refuses, so those must not lose their places.
        let is_from_hook = |call: &RecordedCall| call.notes.is_from_hook;
        let given_up = if self.is_read || (is_full && self.open.oldest().is_some_and(is_from_hook))
        {
            self.open.pop_oldest()
        } else {
            self.open.pop_excess()
        };
        let is_shown = |call: &RecordedCall| {
            self.running.as_ref().is_some_and(|running| running.has_shown(call))
        };
        self.queue_call(given_up.filter(|call| !is_shown(call)));

        let first = self.ended.first_entry()?;
        let is_oldest = self.open.oldest().is_none_or(|open| *first.key() < open.notes.number);
        if !(is_oldest || is_full || self.reader.is_following) {
            return None;
        }
        let record = first.remove();
        self.ended_bytes -= record.size();
        Some(record)
    }
}

impl Iterator for Records {
    type Item = Result<Record, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.pop_ready() {
                return Some(Ok(record));
            } else if self.is_read {
                self.open.oldest()?;
            } else if let Err(error) = self.read_line() {
                (self.is_read, self.open) = (true, OpenCalls::default());
                self.ended.clear();
                return Some(Err(error));
            }
        }
    }
}
