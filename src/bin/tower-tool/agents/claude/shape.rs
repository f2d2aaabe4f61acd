//! Replacements that Claude Code accepts.
//!
//! It checks a replacement against the output schema of its tool. If that fails, it gives the model
//! the original, so a replacement of the wrong shape is a leak.

use std::iter::zip;
use std::mem::discriminant;

use serde_json::{Value, json};
use tower_tool::redact::{MARKER, Redactor};
use tower_tool_text::json::{self as json_text, Reader, Splice, Token, unquote};

use crate::agents::outline;

/// Says in the result's own place that it is not simply empty.
const WITHHELD: &str = "[The result was withheld.]";

/// The fields for which the tools' schemas allow only certain words, as `sdk-tools.d.ts` of
/// `@anthropic-ai/claude-agent-sdk` 0.3.358 has them.
const TAGS: &str = "action cell_type disabledReason folder_audience kind level mediaType method \
    mode notText old_cell_type outcome rail rel role scope severity status taskType type \
    unanswered verdict";

const BLOCK_WORDS: [&str; 7] = ["type", "text", "image", "source", "base64", "media_type", "data"];

fn is_tag(key: &str, value: &str) -> bool {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'/');
    value.len() <= 32 && value.bytes().all(is_plain) && TAGS.split(' ').any(|tag| tag == key)
}

/// Whether a key can be one of a schema, and not a piece of data.
fn is_field_name(key: &str) -> bool {
    let letters = key.trim_end_matches("64");
    key.len() <= 40 && letters.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// An MCP tool has no schema that Claude Code checks.
fn is_mcp(tool: &str) -> bool {
    tool.starts_with("mcp__")
}

/// A result of `tool` that holds nothing of the one whose outline is `response`.
pub(super) fn stand_in(tool: &str, response: Option<&str>) -> Option<String> {
    let stand_in = match (tool, response.map(json_text::to_value)) {
        (_, Some(Value::String(_))) => WITHHELD.into(),
        _ if is_mcp(tool) => json!([{ "type": "text", "text": WITHHELD }]),
        ("Bash" | "PowerShell", _) => {
            json!({ "stdout": "", "stderr": "", "interrupted": false })
        }
        // As text, since a provider refuses a conversation with an empty image in it.
        ("Read", _) => {
            let file = json!({
                "filePath": "", "content": WITHHELD, "numLines": 1, "startLine": 1, "totalLines": 1,
            });
            json!({ "type": "text", "file": file })
        }
        (_, response) => blank("", response?, &Redactor::new()),
    };
    Some(stand_in.to_string())
}

fn blank(key: &str, value: Value, redactor: &Redactor) -> Value {
    match value {
        Value::String(text) if is_tag(key, &text) && redactor.redact(&text) == text => text.into(),
        Value::String(_) => "".into(),
        Value::Number(_) => 0.into(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(key, _)| is_field_name(key) && redactor.redact(key) == *key)
            .map(|(key, value)| {
                let value = blank(&key, value, redactor);
                (key, value)
            })
            .collect(),
        // An outline's lists are empty.
        other => other,
    }
}

/// `new` in a shape that Claude Code takes in place of `own`, if that can be had.
pub(super) fn fit(tool: &str, own: &str, new: String) -> Option<String> {
    let is_redaction = |tokens: (Token<'_>, Token<'_>)| match tokens {
        (Token::Literal(old), Token::String(_)) => old.parse::<f64>().is_ok(),
        (old, new) => discriminant(&old) == discriminant(&new),
    };
    if zip(Reader::new(own), Reader::new(&new)).all(is_redaction) {
        return Some(undo_chance_matches(tool, own, new));
    }
    // A script wrote it.
    let empty = |json: &str| blank("", json_text::to_value(&outline::of(json)), &Redactor::new());
    (is_mcp(tool) || empty(own) == empty(&new)).then_some(new)
}

/// A short secret, such as `1234` or `text`, can match the name of a field, a tag, a count or a piece
/// of an image. A number that matched becomes 0, and the others are put back.
fn undo_chance_matches(tool: &str, own: &str, redacted: String) -> String {
    let (mut copy, mut key, built_in) = (Splice::new(&redacted), "", Redactor::new());
    // Of an MCP tool's result, only the words of a content block have a meaning.
    let is_by_chance = |json: &str| match is_mcp(tool) {
        true => BLOCK_WORDS.contains(&&*unquote(json)),
        false => built_in.redact(json) == json,
    };
    for tokens in zip(Reader::new(own), Reader::new(&redacted)) {
        match tokens {
            (Token::Key(old), Token::Key(new)) => {
                key = old;
                if new.contains(MARKER) && is_field_name(&unquote(old)) && is_by_chance(old) {
                    copy.replace(new, old);
                }
            }
            (Token::String(old), Token::String(new)) if old != new && new.contains(MARKER) => {
                let key = unquote(key);
                let is_image = tool == "Read" && key == "base64";
                if is_image || (is_tag(&key, &unquote(old)) && is_by_chance(old)) {
                    copy.replace(new, old);
                }
            }
            (Token::Literal(_), Token::String(new)) if !is_mcp(tool) => copy.replace(new, "0"),
            _ => {}
        }
    }
    copy.finish().unwrap_or(redacted)
}
