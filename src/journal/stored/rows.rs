//! Making the table's rows of lines.

use std::io;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use serde::Serialize;

use crate::event::Event;
use crate::event::payload::{Payload, ToolFailed, ToolFinished, ToolHandedOff, ToolRequested};
use crate::id::CallId;
use crate::journal::Journal;

/// Past this many calls without an ending, as when a topic leaves those out, the table starts afresh.
const MAX_OPEN: usize = 200_000;

impl Journal {
    /// The line of the event `name` with its labels, and without a line feed.
    pub(in crate::journal) fn text_of(
        &self,
        name: &str,
        time: SystemTime,
        line: &impl Serialize,
    ) -> io::Result<String> {
        text(|text| self.push(text, name, time, line))
    }
}

/// The one line that `push` adds, without its line feed.
pub(in crate::journal) fn text(
    push: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<String> {
    let mut text = Vec::with_capacity(512);
    push(&mut text)?;
    text.pop();
    String::from_utf8(text).map_err(io::Error::other)
}

/// When each open call of one runtime came in.
#[derive(Default)]
pub(in crate::journal) struct Arrivals(HashMap<CallId, SystemTime>);

impl Arrivals {
    /// For each of `events`, when its call came in, or else its own time.
    pub(in crate::journal) fn of(&mut self, events: &[Event]) -> Vec<SystemTime> {
        if self.0.len() >= MAX_OPEN {
            self.0.clear();
        }
        for event in events {
            let Some(call) = event.ids().call_id() else { continue };
            if event.name() == ToolRequested::NAME {
                self.0.insert(call, event.time());
            } else if is_ending(event) {
                // Another process may have admitted the call.
                self.0.entry(call).or_insert_with(|| began(event));
            }
        }
        let came_in = |event: &Event| {
            let known = event.ids().call_id().and_then(|call| self.0.get(&call));
            known.copied().unwrap_or(event.time())
        };
        let times = events.iter().map(came_in).collect();
        let is_last = |event: &&Event| is_ending(event) || event.name() == ToolHandedOff::NAME;
        for call in events.iter().filter(is_last).filter_map(|event| event.ids().call_id()) {
            self.0.remove(&call);
        }
        times
    }
}

fn is_ending(event: &Event) -> bool {
    matches!(event.name(), ToolFinished::NAME | ToolFailed::NAME)
}

fn began(ending: &Event) -> SystemTime {
    let duration = Duration::from_micros(ending.data()["duration_us"].as_u64().unwrap_or(0));
    ending.time().checked_sub(duration).unwrap_or(ending.time())
}
