//! The short copies that events carry. Each string is redacted whole before it is cut.

use serde_json::Value;

use super::scan::Scanner;
use super::value::{Fields, name_of};

pub(crate) const STRING_BYTES: usize = 512;
const KEY_BYTES: usize = 128;
const LIST_ITEMS: usize = 16;
const OBJECT_FIELDS: usize = 32;
const LEVELS: usize = 16;
/// Once this much is used, lists and objects take no more entries.
const TOTAL_BYTES: usize = 4096;
/// What each value counts for beside its text.
const NODE_BYTES: usize = 16;

pub(super) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(bytes)];
    format!("{head}… [{} more bytes]", text.len() - head.len())
}

pub(super) fn summary(scanner: &Scanner<'_>, value: &Value) -> Value {
    Summary { scanner, used: 0 }.copy("", value, LEVELS)
}

struct Summary<'a> {
    scanner: &'a Scanner<'a>,
    used: usize,
}

impl Summary<'_> {
    fn copy(&mut self, name: &str, value: &Value, levels: usize) -> Value {
        self.used += NODE_BYTES;
        match value {
            Value::String(text) => {
                self.text(&self.scanner.redact_field(name, text), STRING_BYTES).into()
            }
            Value::Array(items) => {
                let mut copy = Vec::new();
                for item in items.iter().take(LIST_ITEMS) {
                    if self.is_full(levels) {
                        break;
                    }
                    copy.push(self.copy(name, item, levels - 1));
                }
                if copy.len() < items.len() {
                    copy.push(
                        self.text(
                            &format!("… [{} more items]", items.len() - copy.len()),
                            KEY_BYTES,
                        )
                        .into(),
                    );
                }
                Value::Array(copy)
            }
            Value::Object(fields) => {
                let mut copy = Fields::default();
                for (key, item) in fields.iter().take(OBJECT_FIELDS) {
                    if self.is_full(levels) {
                        break;
                    }
                    let key = self.scanner.redact(key);
                    let name = name_of(&key, fields);
                    copy.insert(self.text(&key, KEY_BYTES), self.copy(name, item, levels - 1));
                }
                if copy.map.len() < fields.len() {
                    let note = self.text(
                        &format!("[{} more fields]", fields.len() - copy.map.len()),
                        KEY_BYTES,
                    );
                    copy.insert("…".to_owned(), note.into());
                }
                Value::Object(copy.map)
            }
            _ => self.scanner.changed(name, value).unwrap_or_else(|| value.clone()),
        }
    }

    fn text(&mut self, redacted: &str, bytes: usize) -> String {
        let short = shorten(redacted, bytes);
        self.used += short.len();
        short
    }

    fn is_full(&self, levels: usize) -> bool {
        levels == 0 || self.used >= TOTAL_BYTES
    }
}
