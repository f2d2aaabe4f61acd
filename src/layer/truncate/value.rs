//! Shortening a structured value and keeping its shape.
//!
//! One cap holds for all strings, and a matching one for all lists, so the long ones give way and
//! the short ones stay whole. A binary search finds the largest cap that fits. Each try stops at
//! the limit, so its cost does not depend on the size of the value.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::fit::cut;

/// A list may have one entry for this many bytes that a string may have.
const BYTES_FOR_ENTRY: usize = 16;
/// The smallest cap that leaves something of each string and list.
const USEFUL_CAP: usize = 48;

/// The length of the value as JSON, or some number over `most`.
pub(super) fn json_len(value: &(impl Serialize + ?Sized), most: usize) -> usize {
    let mut counter = Counter { bytes: 0, most };
    // The only error is the counter's own, which ends the count early.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.bytes
}

struct Counter {
    bytes: usize,
    most: usize,
}

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len();
        if self.bytes > self.most {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Shrunk {
    pub(super) value: Value,
    /// How many entries of lists and objects were left out.
    pub(super) left_out: usize,
}

/// The value in at most `room` bytes of JSON. Objects lose fields only if nothing else helps.
pub(super) fn shrink(value: &Value, room: usize) -> Option<Shrunk> {
    if json_len(value, room) <= room {
        return Some(Shrunk { value: value.clone(), left_out: 0 });
    }
    let largest = |mut fitting: usize, cap_objects: bool| {
        let with_cap = |cap: usize| {
            let mut copier = Copier { cap, cap_objects, room, left_out: 0 };
            copier.copy(value).map(|value| Shrunk { value, left_out: copier.left_out })
        };
        let mut best = with_cap(fitting)?;
        let mut too_large = room.saturating_mul(BYTES_FOR_ENTRY);
        while fitting + 1 < too_large {
            let cap = fitting.midpoint(too_large);
            match with_cap(cap) {
                Some(shrunk) => (best, fitting) = (shrunk, cap),
                None => too_large = cap,
            }
        }
        Some(best)
    };
    largest(USEFUL_CAP, false).or_else(|| largest(0, true))
}

struct Copier {
    cap: usize,
    cap_objects: bool,
    room: usize,
    left_out: usize,
}

impl Copier {
    /// `None` once the room is used up.
    fn copy(&mut self, value: &Value) -> Option<Value> {
        let entries = self.cap / BYTES_FOR_ENTRY;
        match value {
            Value::String(text) => {
                let short = cut(text, self.cap);
                self.spend(json_len(&short, self.room))?;
                Some(short.into())
            }
            Value::Array(items) => {
                self.ends(items.iter(), entries)?.map(|item| self.copy(item)).collect()
            }
            Value::Object(fields) => {
                let entries = if self.cap_objects { entries } else { usize::MAX };
                let ends = self.ends(fields.iter(), entries)?;
                ends.map(|(key, item)| {
                    self.spend(json_len(key, self.room) + ":".len())?;
                    Some((key.clone(), self.copy(item)?))
                })
                .collect()
            }
            scalar => self.spend(json_len(scalar, self.room)).map(|()| scalar.clone()),
        }
    }

    /// Returns the first and the last entries, `most` in all, and takes their brackets and commas
    /// out of the room.
    fn ends<I>(&mut self, all: I, most: usize) -> Option<impl Iterator<Item = I::Item> + use<I>>
    where
        I: ExactSizeIterator + DoubleEndedIterator,
    {
        let kept = all.len().min(most);
        self.left_out += all.len() - kept;
        self.spend("[]".len() + kept.saturating_sub(1))?;
        let mut all = all;
        let tail: Vec<_> = all.by_ref().rev().take(kept / 2).collect();
        Some(all.take(kept.div_ceil(2)).chain(tail.into_iter().rev()))
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes)?;
        Some(())
    }
}
