//! Private keys in PEM and its relatives.

use super::random::looks_random;
use super::{Span, head, leading};

pub(super) const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";
/// Room for what stands between two lines of a key, or for the headers of an encrypted one.
const GAP: usize = 200;
/// The least length of a line that is not a key's last.
const FULL_LINE: usize = 40;

/// The block whose header begins at `start`, if key material follows: with or without its footer,
/// and also with its lines numbered, quoted or escaped.
pub(super) fn block(text: &str, start: usize) -> Option<Span> {
    let body_start = start + boundary_len(&text[start..], BEGIN)?;
    let rest = &text[body_start..];
    // No further than the next header, which keeps many headers linear.
    let body = rest.find(DASHES).map_or(rest, |dashes| &rest[..dashes]);
    let mut end = full_lines_len(body);
    while let Some(line) = bare_line_len(&body[end..]) {
        end += line;
    }
    match boundary_len(&rest[body.len()..], "-----END ") {
        _ if end < 8 => None,
        Some(footer) if body.len() - end <= GAP => Some(start..body_start + body.len() + footer),
        _ => (end >= 16).then_some(start..body_start + end),
    }
}

/// The length of a private key's header or footer at the start of the text.
fn boundary_len(text: &str, opening: &str) -> Option<usize> {
    let (label, _) = head(text.strip_prefix(opening)?, 48).split_once(DASHES)?;
    let is_private = label.trim_end_matches(" BLOCK").ends_with("PRIVATE KEY");
    is_private.then_some(opening.len() + label.len() + DASHES.len())
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

/// Up to the end of the last full line, whatever stands between the lines.
fn full_lines_len(body: &str) -> usize {
    let (mut at, mut end) = (0, 0);
    loop {
        at += leading(&body[at..], |byte| !is_base64(byte));
        let line = &body[at..at + leading(&body[at..], is_base64)];
        if line.is_empty() || at - end > GAP {
            return end;
        }
        at += line.len();
        if line.len() >= FULL_LINE {
            if end == 0 && !looks_random(line) && !line.contains("AAAA") {
                return 0;
            }
            at += leading(&body[at..], |byte| byte == b'=');
            end = at;
        }
    }
}

/// A line break, real or escaped, and then a line of nothing but base64.
fn bare_line_len(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(after) =
        ["\n", "\r\n", "\\n", "\\r\\n"].iter().find_map(|ending| rest.strip_prefix(ending))
    {
        rest = after;
    }
    let line = rest.trim_start_matches([' ', '\t']);
    let len = leading(line, |byte| is_base64(byte) || byte == b'=');
    (rest.len() < text.len() && len >= 4).then_some(text.len() - line.len() + len)
}
