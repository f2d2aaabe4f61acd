//! Measuring users' JSON without copying it.

use serde_json::{Map, Value};

/// What each value counts for beside its text, so that many small ones add up.
const NODE_BYTES: usize = 8;
/// An object takes at least one node of a B-tree, which has room for eleven fields.
const SMALLEST_MAP_BYTES: usize = 640;
/// What a field takes in a larger tree, whose nodes are about half full.
const FIELD_BYTES: usize = 128;

#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    /// The bytes of its strings and keys, and a few for each value.
    pub(crate) content: usize,
    /// About how many bytes of the heap it keeps alive.
    pub(crate) heap: usize,
}

impl Size {
    /// Adds `value`. Gives `None` if it nests deeper than `levels`.
    #[inline]
    fn add(&mut self, value: &Value, levels: usize) -> Option<()> {
        self.content += NODE_BYTES;
        match value {
            Value::String(text) => self.add_text(text),
            Value::Array(items) => self.add_items(items, levels.checked_sub(1)?)?,
            Value::Object(fields) => self.add_fields(fields, levels.checked_sub(1)?)?,
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        Some(())
    }

    fn add_items(&mut self, items: &Vec<Value>, levels: usize) -> Option<()> {
        self.heap += items.capacity() * size_of::<Value>();
        items.iter().try_for_each(|item| self.add(item, levels))
    }

    fn add_fields(&mut self, fields: &Map<String, Value>, levels: usize) -> Option<()> {
        if !fields.is_empty() {
            self.heap += SMALLEST_MAP_BYTES.max(fields.len() * FIELD_BYTES);
        }
        fields.iter().try_for_each(|(key, item)| {
            self.add_text(key);
            self.add(item, levels)
        })
    }

    fn add_text(&mut self, text: &String) {
        self.content += text.len();
        self.heap += text_heap(text);
    }
}

/// The size of `value`, or `None` if it nests deeper than `levels`.
#[inline]
pub(crate) fn size_within(value: &Value, levels: usize) -> Option<Size> {
    let mut size = Size::default();
    size.add(value, levels).map(|()| size)
}

/// Roughly how many bytes of content `value` has.
pub(crate) fn size(value: &Value) -> usize {
    size_within(value, usize::MAX).unwrap_or_default().content
}

/// About how many bytes of the heap `value` keeps alive.
pub(crate) fn heap(value: &Value) -> usize {
    size_within(value, usize::MAX).unwrap_or_default().heap
}

/// A string keeps all of its capacity alive, and allocators round a small block up.
pub(crate) fn text_heap(text: &String) -> usize {
    text.capacity().next_multiple_of(32)
}

/// Drops a value that nests too deeply for its own recursive destructor.
pub(crate) fn dismantle(value: Value) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.into_values()),
            _ => {}
        }
    }
}
