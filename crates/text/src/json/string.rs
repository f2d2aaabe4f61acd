//! Between a JSON string and the text that it spells.

use std::borrow::Cow;
use std::fmt;

use memchr::{memchr, memmem};

/// The JSON string that spells `text`.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text can be written")
}

/// The text of a JSON string, with U+FFFD for half of a surrogate pair.
pub fn unquote(json: &str) -> Cow<'_, str> {
    let mut rest = inside(json);
    if memchr(b'\\', rest.as_bytes()).is_none() {
        return rest.into();
    }
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = memchr(b'\\', rest.as_bytes()) {
        let (character, len) = escape(&rest[at..]);
        text.push_str(&rest[..at]);
        text.push(character);
        rest = &rest[at + len..];
    }
    (text + rest).into()
}

/// Writes a JSON string with only the escapes that it needs. It makes no copy.
pub(super) fn write_plainly(json: &str, to: &mut impl fmt::Write) -> fmt::Result {
    let mut rest = json;
    while let Some(at) = memchr(b'\\', rest.as_bytes()) {
        let (character, len) = escape(&rest[at..]);
        to.write_str(&rest[..at])?;
        match character {
            '\0'..' ' | '"' | '\\' => to.write_str(&rest[at..at + len])?,
            plain => to.write_char(plain)?,
        }
        rest = &rest[at + len..];
    }
    to.write_str(rest)
}

/// A JSON string for `after`, where `json` spells `before`. If `after` is `before` with some parts
/// replaced by `marker`, which needs no escapes, then all else keeps its spelling.
pub fn requote(json: &str, before: &str, after: &str, marker: &str) -> String {
    let respelled = || {
        let (kept, last) = after.rsplit_once(marker)?;
        let end = before.strip_suffix(last)?.len();
        let mut spelling = Spelled { rest: inside(json), place: 0 };
        let mut new = String::with_capacity(json.len() + marker.len());
        new.push('"');
        // A piece may be found earlier than it stood, but is the same text there.
        for piece in kept.split(marker) {
            let unread = before.get(spelling.place..end)?;
            let start = spelling.place + find(unread.as_bytes(), piece.as_bytes())?;
            spelling.up_to(start)?;
            new.extend([spelling.up_to(start + piece.len())?, marker]);
        }
        spelling.up_to(end)?;
        new.extend([spelling.rest, "\""]);
        Some(new)
    };
    respelled().unwrap_or_else(|| quote(after))
}

/// Where `piece` first stands in `text`. Preparing a search for a piece of megabytes takes longer
/// than all the rest, and its start is nearly always enough to find it.
fn find(text: &[u8], piece: &[u8]) -> Option<usize> {
    if text.starts_with(piece) {
        return Some(0);
    }
    let at = memmem::find(text, &piece[..piece.len().min(64)])?;
    if text[at..].starts_with(piece) { Some(at) } else { memmem::find(text, piece) }
}

/// A walk through the spelling of a string.
struct Spelled<'a> {
    rest: &'a str,
    /// How many bytes of the string's text are spelled before `rest`.
    place: usize,
}

impl<'a> Spelled<'a> {
    /// Takes the spelling of the text up to the byte `goal`.
    fn up_to(&mut self, goal: usize) -> Option<&'a str> {
        let mut at = 0;
        loop {
            let plain = goal.checked_sub(self.place)?;
            let Some(before) = memchr(b'\\', self.rest.as_bytes().get(at..at + plain)?) else {
                let (taken, rest) = self.rest.split_at_checked(at + plain)?;
                (self.rest, self.place) = (rest, goal);
                return Some(taken);
            };
            let (character, len) = escape(&self.rest[at + before..]);
            at += before + len;
            self.place += before + character.len_utf8();
        }
    }
}

fn inside(json: &str) -> &str {
    json.strip_prefix('"').and_then(|json| json.strip_suffix('"')).unwrap_or_default()
}

/// The character of the escape with which `json` begins, and the length of that escape.
fn escape(json: &str) -> (char, usize) {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    match json.as_bytes().get(1) {
        Some(b'n') => ('\n', 2),
        Some(b'r') => ('\r', 2),
        Some(b't') => ('\t', 2),
        Some(b'b') => ('\u{8}', 2),
        Some(b'f') => ('\u{c}', 2),
        Some(&plain @ (b'"' | b'\\' | b'/')) => (plain.into(), 2),
        _ => match char::decode_utf16([0, 6].into_iter().map_while(unit)).next() {
            Some(Ok(character)) => (character, 6 * character.len_utf16()),
            Some(Err(_half)) => (char::REPLACEMENT_CHARACTER, 6),
            None => (char::REPLACEMENT_CHARACTER, 1),
        },
    }
}
