//! Values that stand some fields after their name, in a record or in a row of a table.

use super::name::{self, Kind};
use super::value::{Place, secret};
use super::{Span, head, is_among, is_word_byte, leading, tail, trailing};

/// How far after its name a value is looked for.
const RECORD_BYTES: usize = 512;
/// The fields and blocks that give a record its name, and the fields that hold its value.
const LABELS: &str =
    "name key variable output parameterkey parametername parameter_name optionname";
const VALUES: &str = "value default parametervalue defaultvalue default_value";

/// The secret in the record that is named by the word at `keyword`.
pub(super) fn named_value(text: &str, keyword: Span) -> Option<Span> {
    let is_name = |byte: u8| is_word_byte(byte) || matches!(byte, b'/' | b'.');
    let end = keyword.end + leading(head(&text[keyword.end..], 48), is_name);
    // Most such words are in code or prose, where the next character tells.
    if !text[end..].starts_with(['"', '\'', '\\', ':', ',', '\r', '\n']) {
        return None;
    }
    let start = keyword.start - trailing(tail(&text[..keyword.start], 96), is_name);
    // In quotes, a name may have several words.
    let words = trailing(tail(&text[..start], 48), |byte| is_name(byte) || byte == b' ');
    let is_quoted = text[..start - words].ends_with('"') && text[end..].starts_with('"');
    let start = if is_quoted { start - words } else { start };
    let before = tail(&text[..start], 64);
    let after = head(&text[end..], 96).trim_start_matches(['"', '\'', '\\']);

    let label = before.trim_end_matches([' ', ':', '=', '"', '\'', '\\']);
    let is_joined = before[label.len()..].contains([':', '=', '"']);
    let label = tail(label, trailing(label, is_word_byte));
    let (label, from) = if let Some(opened) = after.strip_prefix(':') {
        // The name is the key of the record itself.
        let inside = opened.trim_start_matches([' ', '\r']);
        let is_block = inside.strip_prefix('\n').is_some_and(|next| {
            indent(next) > indent(before.rsplit('\n').next().unwrap_or(before))
        });
        let from = end + head(&text[end..], 96).len() - inside.len();
        ("", (is_block || inside.starts_with('{')).then_some(from)?)
    } else if is_joined && is_among(label, LABELS) {
        (label, end)
    } else {
        return None;
    };
    let name = &text[start..end];
    let kind = name::kind(name, "").filter(|_| !is_among(name, "key keys"))?;
    value(text, from, label, kind)
}

/// The secret in the value field of the record that goes on at `from`. Another `label` begins the
/// next record.
pub(super) fn value(text: &str, from: usize, label: &str, kind: Kind) -> Option<Span> {
    let window = head(&text[from..], RECORD_BYTES);
    let inside = window.trim_start_matches(['"', '\'', '\\', ' ']);
    let mut rest = inside.strip_prefix('{').unwrap_or(inside);
    let (mut depth, mut own_indent, mut is_nested) = (0_usize, None, false);
    while let Some(first) = rest.chars().next() {
        let word = &rest[..leading(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'_')];
        rest = &rest[word.len().max(first.len_utf8())..];
        match first {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.checked_sub(1)?,
            '/' if rest.starts_with('>') => return None,
            '<' if rest.starts_with('/') => return None,
            '<' if rest.starts_with("value>") => {
                let start = from + window.len() - rest.len() + "value>".len();
                return secret(text, start, kind, Place::Argument);
            }
            '\n' if depth == 0 && !rest.starts_with(['\n', '\r']) => {
                let own = *own_indent.get_or_insert(indent(rest));
                is_nested = indent(rest) > own;
                if indent(rest) < own || (!is_nested && rest.trim_start().starts_with('-')) {
                    return None;
                }
            }
            _ if depth > 0 || is_nested || word.is_empty() => {}
            _ => {
                let closed = rest.trim_start_matches(['"', '\'', '\\', ' ']);
                let Some(value) = closed.strip_prefix([':', '=']) else { continue };
                if word == label {
                    return None;
                } else if is_among(word, VALUES) {
                    let at = from + window.len() - value.trim_start_matches(' ').len();
                    let (place, start) = Place::Bare.after_quote(text, at);
                    return secret(text, start, kind, place);
                }
            }
        }
    }
    None
}

/// The secret in one of the two cells after the one at `start`. It must look like nothing else,
/// since those cells may also hold ids and digests.
pub(super) fn later_cell(text: &str, start: usize, separator: char) -> Option<Span> {
    let row = head(&text[start..], RECORD_BYTES).lines().next()?;
    row.match_indices(separator).take(2).find_map(|(at, _)| {
        let cell = row[at + separator.len_utf8()..].trim_start();
        secret(text, start + row.len() - cell.len(), Kind::AnyKey, Place::Cell(separator))
    })
}

fn indent(line: &str) -> usize {
    leading(line, |byte| byte == b' ' || byte == b'\t')
}
