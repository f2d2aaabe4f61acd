//! The calls of journals, in the order in which they came in, and in bounded memory.

mod assemble;
mod call;

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;

use self::assemble::Part;
pub(super) use self::call::parse;
pub use self::call::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
use super::line::{Incomplete, Line};
use super::{JournalError, JournalReader};
use crate::event::payload::{EventsDropped, Payload};
use crate::id::{CallId, RuntimeId};

/// How much may wait for an earlier call to end.
const MAX_WAITING_BYTES: usize = 12 << 20;
/// How much may wait for its events. A call's audit record is ahead of those by up to a full queue
/// of the journal's writer.
const MAX_AHEAD_BYTES: usize = 128 << 20;

/// The iterator of [`JournalReader::calls`]. It ends after its first error.
///
/// Calls come in the order of their first lines. Up to 12 MiB of them wait for an earlier one to
/// end, and past that they go ahead of it.
#[must_use]
pub struct Calls {
    reader: JournalReader,
    queue: CallQueue,
    is_read: bool,
}

impl Calls {
    pub(super) fn new(reader: JournalReader) -> Self {
        Self { reader, queue: CallQueue::default(), is_read: false }
    }
}

impl Iterator for Calls {
    type Item = Result<RecordedCall, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        #[derive(Deserialize)]
        struct Dropped {
            count: u64,
        }
        while !self.is_read {
            if let Some(call) = self.queue.pop_ready(self.reader.is_following) {
                return Some(Ok(call));
            }
            let mut lost = 0;
            let stepped = self.reader.step(|line| {
                if line.event == EventsDropped::NAME {
                    lost = line.data::<Dropped>()?.count;
                }
                self.queue.add(line)
            });
            if lost > 0 {
                self.reader.warn(&format_args!("{lost} events were lost, so calls may be missing"));
            }
            match stepped {
                Ok(has_more) => self.is_read = !has_more,
                Err(error) => {
                    (self.is_read, self.queue) = (true, CallQueue::default());
                    return Some(Err(error));
                }
            }
        }
        self.queue.pop_oldest().map(Ok)
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("reader", &self.reader).finish_non_exhaustive()
    }
}

/// Calls by their number, which counts their first lines.
#[derive(Default)]
pub(super) struct CallQueue {
    open: BTreeMap<u64, Box<RecordedCall>>,
    ended: BTreeMap<u64, Box<RecordedCall>>,
    numbers: HashMap<(RuntimeId, CallId), u64>,
    next_number: u64,
    bytes: usize,
    /// Lines mostly have the runtime of the one before, whose id can then be shared.
    last_runtime: Option<RuntimeId>,
}

impl CallQueue {
    pub(super) fn add(&mut self, line: &Line<'_>) -> Result<(), Incomplete> {
        let Some(part) = Part::of(line)? else { return Ok(()) };
        let known = self.last_runtime.take().filter(|last| last.as_str() == line.runtime);
        let runtime = self.last_runtime.insert(known.unwrap_or_else(|| (*line.runtime).into()));
        let key = (runtime.clone(), line.call()?);
        let mut number = self.numbers.get(&key).copied();
        // The id is in use again, as when a file is joined to a copy of itself.
        if let Some(old) = number.take_if(|it| part.is_request() && self.open[it].is_requested) {
            self.end(old);
        }
        let number = number.unwrap_or_else(|| {
            let call = Box::new(RecordedCall::beginning_with(line, key.clone()));
            self.next_number += 1;
            self.bytes += call.size();
            self.numbers.insert(key, self.next_number);
            self.open.insert(self.next_number, call);
            self.next_number
        });
        let is_ending = part.is_ending();
        if let Some(call) = self.open.get_mut(&number) {
            self.bytes -= call.size();
            call.take(line, part);
            self.bytes += call.size();
        }
        if is_ending {
            self.end(number);
        }
        Ok(())
    }

    fn end(&mut self, number: u64) {
        if let Some(call) = self.open.remove(&number) {
            self.numbers.remove(&(call.runtime.clone(), call.call_id));
            self.ended.insert(number, call);
        }
    }

    /// A call that has nothing left to wait for. With `at_once`, none waits for another.
    pub(super) fn pop_ready(&mut self, at_once: bool) -> Option<RecordedCall> {
        let is_full = self.bytes > MAX_WAITING_BYTES;
        if let Some((&number, oldest)) = self.open.first_key_value() {
            let is_given_up = match oldest.outcome {
                // The result of a call that another program took over may never come.
                _ if oldest.is_handed_off => is_full,
                Outcome::Unfinished => is_full && self.ended.is_empty(),
                _ => self.bytes > MAX_AHEAD_BYTES,
            };
            if is_given_up {
                self.end(number);
            }
        }
        let number = self.ended.keys().next()?;
        let is_oldest = self.open.keys().next().is_none_or(|open| number < open);
        (is_oldest || is_full || at_once).then(|| self.pop_ended())?
    }

    /// For when no more lines will come.
    pub(super) fn pop_oldest(&mut self) -> Option<RecordedCall> {
        if let Some(&number) = self.open.keys().next() {
            self.end(number);
        }
        self.pop_ended()
    }

    fn pop_ended(&mut self) -> Option<RecordedCall> {
        let (_, call) = self.ended.pop_first()?;
        self.bytes -= call.size();
        Some(*call)
    }
}
