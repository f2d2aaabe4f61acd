//! Finding the call that a line belongs to. Every reader of calls does so here.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::RecordedCall;
use super::part::{Part, Step};
use crate::id::{CallId, RuntimeId};
use crate::journal::line::Line;

/// How much may wait for more lines. A call's audit record is ahead of its events by up to a full
/// queue of the journal's writer, and the ending of a call that was handed off by whole journals.
const MAX_OPEN_BYTES: usize = 128 << 20;

/// The calls that may get more lines.
#[derive(Clone, Default)]
pub(in crate::journal) struct OpenCalls {
    by_number: BTreeMap<u64, Box<RecordedCall>>,
    numbers: HashMap<(RuntimeId, CallId), u64>,
    /// The calls that were handed off, which any runtime may complete.
    handed_off: HashMap<CallId, u64>,
    /// What may be the completions of such calls, read from a journal that came before theirs.
    completions: HashMap<CallId, u64>,
    /// The lines come as they are written, so no completion waits for its call.
    is_live: bool,
    last_number: u64,
    bytes: usize,
    /// Lines mostly have the runtime of the one before, whose id can then be shared.
    last_runtime: Option<RuntimeId>,
}

impl OpenCalls {
    pub(in crate::journal) fn new(is_live: bool) -> Self {
        Self { is_live, ..Self::default() }
    }

    /// Adds a line to its call. Returns the call for which that is the end, if any.
    pub(in crate::journal) fn add(
        &mut self,
        line: &Line<'_>,
        part: Part<'_>,
    ) -> Option<Box<RecordedCall>> {
        let (id, step) = (part.call_id, part.step);
        if let Some(number) = self.relayed_call(line, &part) {
            let call = self.by_number.get_mut(&number)?;
            self.bytes -= call.size();
            call.take_relayed(line, part);
            self.bytes += call.size();
            return if call.is_over() { self.remove(number) } else { None };
        }
        let same_runtime = self.last_runtime.take().filter(|last| last.as_str() == line.runtime);
        let runtime =
            self.last_runtime.insert(same_runtime.unwrap_or_else(|| (*line.runtime).into()));
        let key = (runtime.clone(), id);
        let mut found = self.numbers.get(&key).copied();
        if found.is_none() && step.may_complete(id) {
            found = self.handed_off.get(&id).copied();
        }
        // The id is in use again, as when a file is joined to a copy of itself.
        let is_reused =
            |number: &mut u64| step == Step::Requested && self.by_number[number].notes.is_requested;
        let replaced = found.take_if(is_reused).and_then(|number| self.remove(number));

        let number = found.unwrap_or_else(|| self.begin(line, key, step));
        let completion = match step {
            Step::HandedOff => self.hand_off(id, number),
            _ => None,
        };
        let call = self.by_number.get_mut(&number)?;
        self.bytes -= call.size();
        call.take(line, part);
        if let Some(completion) = completion {
            call.complete_with(*completion);
        }
        self.bytes += call.size();

        if !call.is_over() {
            replaced
        } else if self.completions.get(&id) == Some(&number)
            && !call.notes.is_requested
            && !call.notes.is_from_hook
        {
            // It waits for its call, whose lines must begin a call of their own to be joined to it.
            self.numbers.remove(&(call.runtime.clone(), id));
            None
        } else {
            self.remove(number)
        }
    }

    /// The number of the call that was handed off to the runtime of `line`.
    fn relayed_call(&self, line: &Line<'_>, part: &Part<'_>) -> Option<u64> {
        let id = Some(part.call_id).filter(|id| id.may_be_random())?;
        let number = *self.handed_off.get(&id)?;
        self.by_number[&number].is_relayed_by(line, part.step).then_some(number)
    }

    /// Whether the line only says again what was said of its call before the handoff.
    pub(in crate::journal) fn is_echo(&self, line: &Line<'_>, part: &Part<'_>) -> bool {
        self.relayed_call(line, part).is_some_and(|number| self.by_number[&number].has_had(part))
    }

    /// The next place in the order of first lines.
    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn begin(&mut self, line: &Line<'_>, (runtime, id): (RuntimeId, CallId), step: Step) -> u64 {
        let number = self.next_number();
        let call = Box::new(RecordedCall::beginning_with(line, number, runtime.clone(), id));
        self.bytes += call.size();
        self.by_number.insert(number, call);
        self.numbers.insert((runtime, id), number);
        if step.may_complete(id) && id.may_be_random() && !self.is_live {
            self.completions.entry(id).or_insert(number);
        }
        number
    }

    /// Returns the call's completion, if that has been read already.
    fn hand_off(&mut self, id: CallId, number: u64) -> Option<Box<RecordedCall>> {
        self.handed_off.insert(id, number);
        let completion = self.completions.remove(&id).filter(|other| *other != number)?;
        self.remove(completion)
    }

    fn remove(&mut self, number: u64) -> Option<Box<RecordedCall>> {
        let mut call = self.by_number.remove(&number)?;
        self.bytes -= call.size();
        call.join_relay();
        // A later call may have taken its place under the id.
        let key = (call.runtime.clone(), call.call_id);
        if self.numbers.get(&key) == Some(&number) {
            self.numbers.remove(&key);
        }
        for by_id in [&mut self.handed_off, &mut self.completions] {
            if by_id.get(&call.call_id) == Some(&number) {
                by_id.remove(&call.call_id);
            }
        }
        Some(call)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, number: u64) -> Option<&RecordedCall> {
        self.by_number.get(&number).map(|call| &**call)
    }

    pub(super) fn numbers_after(&self, number: u64) -> impl Iterator<Item = u64> {
        self.by_number.range(number + 1..).map(|(number, _)| *number)
    }

    pub(super) fn oldest(&self) -> Option<&RecordedCall> {
        self.by_number.values().next().map(|call| &**call)
    }

    /// Stops waiting for the oldest call.
    pub(in crate::journal) fn pop_oldest(&mut self) -> Option<Box<RecordedCall>> {
        let mut call = self.remove(*self.by_number.keys().next()?)?;
        call.notes.is_open = true;
        Some(call)
    }

    /// Stops waiting for the oldest call if the open ones take too much memory.
    pub(in crate::journal) fn pop_excess(&mut self) -> Option<Box<RecordedCall>> {
        if self.bytes > MAX_OPEN_BYTES { self.pop_oldest() } else { None }
    }
}
