//! Finding places in JSON text that is known to be valid.
//!
//! A parser would check each byte again at every level, which is most of the work on a large result.

use std::ops::Range;

use memchr::memchr;

/// The text of each item of an array, or of each key and value of an object in turn. `None` unless
/// it begins with `bracket`.
pub(super) fn parts(json: &str, bracket: char) -> Option<Vec<&str>> {
    let inner = json.trim_ascii().strip_prefix(bracket)?;
    let (bytes, mut parts) = (inner.as_bytes(), Vec::with_capacity(8));
    let (mut start, mut at, mut depth) = (0, 0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at = closing_quote(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b',' | b':' if depth == 0 => {
                parts.push(inner[start..at].trim_ascii());
                start = at + 1;
            }
            b'}' | b']' => {
                parts.extend(Some(inner[start..at].trim_ascii()).filter(|last| !last.is_empty()));
                return Some(parts);
            }
            _ => {}
        }
        at += 1;
    }
}

fn closing_quote(bytes: &[u8], mut quote: usize) -> Option<usize> {
    loop {
        quote += 1 + memchr(b'"', &bytes[quote + 1..])?;
        let backslashes = bytes[..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(quote);
        }
    }
}

/// The slice of a JSON string that spells `part` of its value. `None` unless that value has `length`
/// bytes. Half of a surrogate pair counts as U+FFFD.
pub(super) fn spelling(json: &str, part: Range<usize>, length: usize) -> Option<&str> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    let unit =
        |at: usize| u32::from_str_radix(inner.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    // Where the walk stands in the text, and in the value.
    let (mut at, mut place) = (0, 0);
    let mut walk_to = |goal: usize| loop {
        let plain = goal.checked_sub(place)?;
        let Some(before) = memchr(b'\\', inner.as_bytes().get(at..at + plain)?) else {
            (at, place) = (at + plain, goal);
            return Some(at);
        };
        at += before;
        let (spelled, value) = match unit(at) {
            None => (2, 1),
            Some(0xd800..0xdc00) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => (12, 4),
            Some(unit) => (6, char::from_u32(unit).map_or(3, char::len_utf8)),
        };
        (at, place) = (at + spelled, place + before + value);
    };
    let (start, end) = (walk_to(part.start)?, walk_to(part.end)?);
    inner.get(start..end).filter(|_| walk_to(length) == Some(inner.len()))
}
