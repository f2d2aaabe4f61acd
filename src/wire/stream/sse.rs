//! Server-sent events, from bytes that are cut anywhere.

use std::mem;

use serde::de::IgnoredAny;

use crate::util::text::strip_bom_bytes;

#[derive(Default)]
pub(super) struct Decoder {
    line: Vec<u8>,
    /// The last byte was a carriage return, so a line feed now ends no further line.
    after_return: bool,
    event: Event,
    is_stream: bool,
    /// The lines before the first field, which are the whole body if it is no stream.
    other_lines: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Event {
    pub(super) data: Vec<u8>,
    pub(super) is_error: bool,
}

/// What is left when the body ends.
pub(super) enum Leftover {
    Nothing,
    /// An event with no blank line after it, which may be cut short.
    Event(Event),
    NoStream(Vec<u8>),
}

impl Event {
    pub(super) fn is_done(&self) -> bool {
        self.data.trim_ascii() == b"[DONE]"
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_done() || self.is_error || serde_json::from_slice::<IgnoredAny>(&self.data).is_ok()
    }

    fn unless_blank(self) -> Option<Self> {
        (!self.data.trim_ascii().is_empty()).then_some(self)
    }
}

impl Decoder {
    /// The events that `bytes` complete.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            match (mem::replace(&mut self.after_return, piece.ends_with(b"\r")), piece) {
                (true, b"\n") => {}
                (_, [line @ .., b'\n' | b'\r']) => {
                    self.line.extend(line);
                    events.extend(self.end_line());
                }
                (_, start) => self.line.extend(start),
            }
        }
        events
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = mem::take(&mut self.line);
        let line = strip_bom_bytes(&line);
        if line.is_empty() {
            return mem::take(&mut self.event).unless_blank();
        }
        if let Some(data) = line.strip_prefix(b"data:") {
            self.event.data.extend(data.trim_ascii_start());
            self.event.data.push(b'\n');
            self.is_stream = true;
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.event.is_error = name.trim_ascii() == b"error";
            self.is_stream = true;
        } else if !self.is_stream && !line.starts_with(b":") {
            self.other_lines.extend(line);
        }
        None
    }

    pub(super) fn finish(mut self) -> Leftover {
        match self.end_line().or(self.event.unless_blank()) {
            Some(event) => Leftover::Event(event),
            None if self.is_stream || self.other_lines.is_empty() => Leftover::Nothing,
            None => Leftover::NoStream(self.other_lines),
        }
    }
}
