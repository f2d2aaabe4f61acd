//! Finding markers, and what tells one from another.

use std::borrow::Cow;

use serde_json::Value;

use crate::event::structured::Structured;
use crate::redact::MARKER;
use crate::util::json_text::{Reader, Token, unquote};
use crate::{Content, ToolOutput};

/// How far from a marker its label is looked for.
const LABEL_BYTES: usize = 128;
/// The rest of `\[REDACTED\]`, as it is written for a shell or for `sed`.
const ESCAPED_MARKER: &str = "[REDACTED\\]";

/// A marker as the model would copy it, whatever quotes, case and line numbers it adds or drops.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Marker {
    /// `[REDACTED]`, with the nearest word on its line or the name of its field. It is empty for a
    /// marker that stands alone.
    Secret { label: String },
    /// `[… 990 bytes left out …]`, whose count is its label.
    Cut { count: u64 },
}

/// Receives each marker, and how it is spelled there.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Marker, &str);

pub(super) fn in_output(output: &ToolOutput, visit: Visit<'_>) {
    for piece in output.content() {
        match piece {
            Content::Other(block) => in_value("", block, visit),
            _ => in_text("", piece.as_text().unwrap_or_default(), visit),
        }
    }
    match &output.body().structured {
        Some(Structured::Value(value)) => in_value("", value, visit),
        Some(Structured::Text(text)) => _ = in_json("", &mut Reader::new(&text.json), visit),
        None => {}
    }
    output.context().iter().for_each(|note| in_text("", note, visit));
}

/// As [`in_value`], for the reader's next value. `None` at the end of a list.
fn in_json(field: &str, reader: &mut Reader<'_>, visit: Visit<'_>) -> Option<()> {
    match reader.next()? {
        Token::String(json) if may_spell_marker(json) => in_text(field, &unquote(json), visit),
        Token::List => while in_json(field, reader, visit).is_some() {},
        Token::Object => {
            while let Some(Token::Key(key)) = reader.next() {
                let key = unquote(key);
                in_text("", &key, visit);
                in_json(&key, reader, visit);
            }
        }
        Token::String(_) | Token::Literal(_) => {}
        Token::Key(_) | Token::End => return None,
    }
    Some(())
}

/// Saves decoding a string, which copies it.
fn may_spell_marker(json: &str) -> bool {
    ["REDACTED", " left out ", "\\u"].iter().any(|part| json.contains(part))
}

pub(super) fn in_value(field: &str, value: &Value, visit: Visit<'_>) {
    match value {
        Value::String(text) => in_text(field, text, visit),
        Value::Array(items) => items.iter().for_each(|item| in_value(field, item, visit)),
        Value::Object(fields) => {
            for (key, item) in fields {
                in_text("", key, visit);
                in_value(key, item, visit);
            }
        }
        _ => {}
    }
}

/// How often each marker stands in the text.
#[cfg(feature = "rules")]
pub(super) fn counted(text: &str) -> std::collections::HashMap<Marker, usize> {
    let mut counts = std::collections::HashMap::new();
    in_text("", text, &mut |marker, _| *counts.entry(marker).or_default() += 1);
    counts
}

fn in_text(field: &str, text: &str, visit: Visit<'_>) {
    for at in memchr::memchr_iter(b'[', text.as_bytes()) {
        let rest = &text[at..];
        if let Some((count, len)) = cut(rest) {
            visit(Marker::Cut { count }, &rest[..len]);
        } else if let Some(after) =
            rest.strip_prefix(MARKER).or_else(|| rest.strip_prefix(ESCAPED_MARKER))
        {
            let before = plain(&text[text.ceil_char_boundary(at.saturating_sub(LABEL_BYTES))..at]);
            if let Some(word) = before.rsplit('\n').next().and_then(|line| words(line).next_back())
            {
                visit(secret(word), word);
                continue;
            }
            // A field's string may be one value or a whole file, so the marker counts as both.
            let field = &field[field.ceil_char_boundary(field.len().saturating_sub(LABEL_BYTES))..];
            if let Some(word) = words(field).next_back().filter(|_| at == 0 && after.is_empty()) {
                visit(secret(word), word);
            }
            let after = plain(&after[..after.floor_char_boundary(LABEL_BYTES)]);
            let word = after.lines().next().and_then(|line| words(line).next()).unwrap_or("");
            visit(secret(word), word);
        }
    }
}

/// The count and the length of a truncation marker at the start of the text.
fn cut(text: &str) -> Option<(u64, usize)> {
    // Models often retype the ellipsis.
    let rest = text.strip_prefix("[… ").or_else(|| text.strip_prefix("[... "))?;
    let (count, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let rest = rest.strip_prefix(" bytes").or_else(|| rest.strip_prefix(" entries"))?;
    let rest = rest.strip_prefix(" left out …]").or_else(|| rest.strip_prefix(" left out ...]"))?;
    Some((count.parse().ok()?, text.len() - rest.len()))
}

/// `API_KEY` and `apiKey` are the same label.
fn secret(word: &str) -> Marker {
    let letters = word.chars().filter(|c| c.is_alphanumeric());
    Marker::Secret { label: letters.flat_map(char::to_lowercase).collect() }
}

/// The words with a letter, which leaves out line numbers and the signs of a diff.
fn words(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
        .filter(|word| word.contains(char::is_alphabetic))
}

/// The text without colour codes, and with its escaped line breaks and tabs made real.
fn plain(text: &str) -> Cow<'_, str> {
    if memchr::memchr2(0x1b, b'\\', text.as_bytes()).is_none() {
        return text.into();
    }
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().into_iter();
    let rest = pieces.map(|piece| piece.split_once(['m', 'K']).map_or("", |(_, rest)| rest));
    first
        .chain(rest)
        .collect::<String>()
        .replace("\\n", "\n")
        .replace("\\r", "\n")
        .replace("\\t", " ")
        .into()
}
