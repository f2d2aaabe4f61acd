//! Reading a journal line by line, forgiving what can safely be forgiven.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};

use super::Link;
use super::error::Fault;
use super::line::{Incomplete, Line};
use crate::event::Event;
use crate::util::text::strip_bom_bytes;

/// How every line that we write begins, so that even a torn one can be recognized.
pub(super) const OPENING: &[u8] = br#"{"v":1,"runtime":"#;
pub(super) const MAX_LINE_BYTES: u64 = 256 << 20;
/// A longer line is read on only if it begins as an event might.
const FIRST_LOOK_BYTES: u64 = 64 << 10;
/// A file is no journal if it begins with this many lines of something else.
const MAX_FOREIGN_LINES: u64 = 100;
pub(super) const MAX_LISTED: usize = 100;

/// A line of a journal that was skipped. `Display` gives its number and the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct DamagedLine {
    line: u64,
    reason: Reason,
}

impl DamagedLine {
    /// Its number in the file, from 1.
    pub fn number(&self) -> u64 {
        self.line
    }

    /// Never the parser's message, which would quote the line.
    pub(super) fn reason(&self) -> &'static str {
        match self.reason {
            Reason::CutShort => "it is cut short",
            Reason::NotJson => "it is not valid JSON in UTF-8",
            Reason::TrailingText => "more text follows its event, where a line feed should be",
            Reason::NotAnEvent => "a field of its event is missing or has the wrong type",
            Reason::TooLong => "it is too long",
        }
    }
}

impl fmt::Display for DamagedLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} was skipped: {}", self.line, self.reason())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Reason {
    CutShort,
    NotJson,
    TrailingText,
    NotAnEvent,
    TooLong,
}

/// All the skipped lines of a file.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Damage {
    pub(super) count: u64,
    pub(super) first: Vec<DamagedLine>,
}

/// Reads just far enough to know that this is a journal, or empty.
pub(super) fn recognize(from: impl Read) -> Result<(), Fault> {
    let mut reader = Reader::new(from);
    while !reader.recognized && reader.step(|_| Ok(()))? {}
    Ok(())
}

pub(super) struct Reader<R> {
    from: BufReader<R>,
    buffer: Vec<u8>,
    number: u64,
    pub(super) recognized: bool,
    pub(super) damage: Damage,
}

impl<R: Read> Reader<R> {
    pub(super) fn new(from: R) -> Self {
        let from = BufReader::with_capacity(64 << 10, from);
        Self { from, buffer: Vec::new(), number: 0, recognized: false, damage: Damage::default() }
    }

    pub(super) fn into_inner(self) -> R {
        self.from.into_inner()
    }

    pub(super) fn get_mut(&mut self) -> &mut R {
        self.from.get_mut()
    }

    /// Deals with one line, and says whether there was one.
    pub(super) fn step(
        &mut self,
        visit: impl FnOnce(&Line<'_>) -> Result<(), Incomplete>,
    ) -> Result<bool, Fault> {
        self.buffer.clear();
        let mut whole = self.read_on(FIRST_LOOK_BYTES)?;
        if !whole && trim(&self.buffer).starts_with(b"{") {
            whole = self.read_on(MAX_LINE_BYTES - FIRST_LOOK_BYTES)?;
        }
        if self.buffer.is_empty() {
            return match self.damage.first.first() {
                Some(&first) if !self.recognized => Err(Fault::NotAJournal(first)),
                _ => Ok(false),
            };
        }
        self.number += 1;
        let text = trim(&self.buffer);
        if whole && text.is_empty() {
            return Ok(true);
        }
        let torn_in_opening = self.damage.count == 0 && OPENING.starts_with(&self.buffer);
        self.recognized =
            self.recognized || torn_in_opening || text.starts_with(OPENING) || is_edited(text);

        let known = u64::from(Event::FORMAT_VERSION);
        let reason = match serde_json::from_slice::<Line<'_>>(text) {
            _ if !whole => Reason::TooLong,
            Ok(line) if line.v == known => {
                self.recognized = true;
                match visit(&line) {
                    Ok(()) => return Ok(true),
                    Err(Incomplete) => Reason::NotAnEvent,
                }
            }
            parsed => match (version(text), parsed) {
                (Some(version), _) if version > known && !is_edited(text) => {
                    return Err(Fault::NewerFormat { line: self.number, version });
                }
                (_, Err(error)) if error.is_eof() => Reason::CutShort,
                (_, Err(_)) if begins_with_event(text) => Reason::TrailingText,
                (_, Err(error)) if error.is_syntax() => Reason::NotJson,
                _ => Reason::NotAnEvent,
            },
        };
        self.damage.count += 1;
        if self.damage.first.len() < MAX_LISTED {
            self.damage.first.push(DamagedLine { line: self.number, reason });
        }
        if !self.recognized && (!whole || self.damage.count >= MAX_FOREIGN_LINES) {
            return Err(Fault::NotAJournal(self.damage.first[0]));
        }
        if !whole {
            self.from.skip_until(b'\n')?;
        }
        Ok(true)
    }

    /// Reads up to `limit` more bytes of the line, and says whether that was all of it.
    fn read_on(&mut self, limit: u64) -> io::Result<bool> {
        let read = self.from.by_ref().take(limit).read_until(b'\n', &mut self.buffer)?;
        Ok((read as u64) < limit || self.buffer.ends_with(b"\n"))
    }
}

/// Any line may have a byte-order mark, since files get joined.
fn trim(line: &[u8]) -> &[u8] {
    strip_bom_bytes(line).trim_ascii()
}

fn begins_with_event(text: &[u8]) -> bool {
    Line::deserialize(&mut serde_json::Deserializer::from_slice(text)).is_ok()
}

/// Whether it has a link that does not fit it, which no release writes.
fn is_edited(text: &[u8]) -> bool {
    Link::claimed_by(text).is_some() && Link::of(text).is_none()
}

/// The one field that every later format will keep.
fn version(text: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    // Serde would also take the array `[2]` for this struct.
    let line: Versioned = serde_json::from_slice(text).ok().filter(|_| text.starts_with(b"{"))?;
    Some(line.v)
}
