//! Making a line small enough to be sent, in a shape that readers still know.

use std::borrow::Cow;
use std::mem;

use serde_json::{Value, json};

use crate::journal::line;
use crate::util::json_text::{self, Splice};

/// With its link it stays below 1 MiB, the largest request that nginx takes by default.
const MAX_LINE_BYTES: usize = 1_000_000;

/// Each is tried in turn: how many bytes a text keeps, and how many entries a list or an object.
const LIMITS: [(usize, usize); 5] =
    [(512 << 10, 4096), (32 << 10, 1024), (2 << 10, 128), (256, 32), (64, 16)];

/// `line` itself if it is short enough, or if nothing helps.
pub(super) fn within_limit(line: &str) -> Cow<'_, str> {
    if line.len() <= MAX_LINE_BYTES {
        return line.into();
    }
    let mut attempts = LIMITS.into_iter().filter_map(|limits| shortened(line, limits));
    attempts.find(|short| short.len() <= MAX_LINE_BYTES).map_or(line.into(), Cow::Owned)
}

fn shortened(line: &str, limits: (usize, usize)) -> Option<String> {
    let mut splice = Splice::new(line);
    for (key, text) in json_text::fields(line)?.filter(|(_, text)| text.len() > limits.0) {
        let mut value = json_text::to_value(text);
        cut(&mut value, limits);
        if let Some(data) = value.as_object_mut().filter(|_| key == r#""data""#) {
            if data.contains_key("input") {
                data.insert("altered".into(), json!({ "": "unspecified" }));
            }
            if let Some(detail) = data.get_mut("detail") {
                *detail = "summary".into();
            }
        }
        let mut short = Vec::new();
        line::push_json(&mut short, &value).ok()?;
        splice.replace(text, str::from_utf8(&short).ok()?);
    }
    splice.finish()
}

fn cut(value: &mut Value, limits @ (bytes, entries): (usize, usize)) {
    match value {
        Value::String(text) if text.len() > bytes => {
            let end = text.floor_char_boundary(bytes / 2);
            let start = text.ceil_char_boundary(text.len() - bytes / 2);
            *text = format!("{}[…]{}… [{} more bytes]", &text[..end], &text[start..], start - end);
        }
        Value::Array(items) => {
            items.truncate(entries);
            items.iter_mut().for_each(|item| cut(item, limits));
        }
        Value::Object(fields) => {
            let kept = mem::take(fields).into_iter().filter(|(key, _)| key.len() <= bytes);
            *fields = kept.take(entries).collect();
            fields.values_mut().for_each(|field| cut(field, limits));
        }
        _ => {}
    }
}
