//! Carrying a change of a value over to the text that it was read from.

use std::ops::Range;

use serde_json::{Map, Value};

use super::raw::{self, Object};
use super::scan;

/// Applies to `text` the change from `before`, which was read from it, to `after`.
///
/// What did not change keeps its bytes, and so do fields that `before` does not know.
pub(crate) fn patch(text: &str, before: &Value, after: &Value) -> String {
    let (mut patch, mut patched) = (Patch::of(text), text.to_owned());
    patch.value(text, before, after);
    patch.apply(&mut patched);
    patched
}

/// Replacements in one text. The `json` that its methods take is a slice of that text.
pub(crate) struct Patch {
    /// The address of the text, which is not borrowed so that it can be changed in place.
    start: usize,
    edits: Vec<(Range<usize>, String)>,
}

impl Patch {
    pub(crate) fn of(text: &str) -> Self {
        Self { start: text.as_ptr().addr(), edits: Vec::new() }
    }

    pub(crate) fn replace(&mut self, json: &str, replacement: String) {
        let start = json.as_ptr().addr() - self.start;
        self.edits.push((start..start + json.len(), replacement));
    }

    pub(crate) fn apply(mut self, text: &mut String) {
        /// Each edit in place moves all that follows it, so many are faster in a copy.
        const IN_PLACE: usize = 4;
        self.edits.sort_unstable_by_key(|(range, _)| range.start);
        if self.edits.len() <= IN_PLACE {
            return self.edits.into_iter().rev().for_each(|(at, new)| text.replace_range(at, &new));
        }
        let (mut patched, mut done) = (String::with_capacity(text.len()), 0);
        for (range, new) in self.edits {
            patched.extend([&text[done..range.start], &new]);
            done = range.end;
        }
        *text = patched + &text[done..];
    }

    pub(crate) fn value(&mut self, json: &str, before: &Value, after: &Value) {
        match (before, after) {
            _ if before == after => {}
            (Value::String(before), Value::String(after)) => self.string(json, before, after),
            (Value::Object(before), Value::Object(after))
                if let Some(fields) = Object::split(json) =>
            {
                self.object(json, &fields, before, after)
            }
            (Value::Array(before), Value::Array(after))
                if let Some(items) = raw::items(json).filter(|it| it.len() == before.len()) =>
            {
                self.array(json, &items, before, after)
            }
            _ => self.replace(json, after.to_string()),
        }
    }

    /// Only the part from the first difference to the last is written anew.
    pub(crate) fn string(&mut self, json: &str, before: &str, after: &str) {
        let (old, new) = (before.as_bytes(), after.as_bytes());
        let head = before.floor_char_boundary(common(old.chunks(BLOCK), new.chunks(BLOCK)));
        let tail = common(old[head..].rchunks(BLOCK), new[head..].rchunks(BLOCK));
        let end = before.ceil_char_boundary(before.len() - tail);
        let Some(part) = scan::spelling(json, head..end, before.len()) else {
            return self.replace(json, Value::from(after).to_string());
        };
        let middle = Value::from(&after[head..after.len() - (before.len() - end)]).to_string();
        self.replace(part, middle[1..middle.len() - 1].into());
    }

    fn object(
        &mut self,
        json: &str,
        fields: &Object<'_>,
        before: &Map<String, Value>,
        after: &Map<String, Value>,
    ) {
        let has_same_keys = before.len() == after.len()
            && after.keys().all(|key| before.contains_key(key) && fields.get(key).is_some());
        if has_same_keys && !fields.has_repeats() {
            for (key, json) in fields.iter().filter(|(key, _)| after.contains_key(*key)) {
                self.value(json, &before[key], &after[key]);
            }
            return;
        }
        let field = |key: &str, json: &str| format!("{}:{json}", Value::from(key));
        let kept =
            fields.iter().filter_map(|(key, json)| match (before.get(key), after.get(key)) {
                (Some(_), None) => None,
                (Some(old), Some(new)) => Some(field(key, &patch(json, old, new))),
                (None, Some(new)) => Some(field(key, &new.to_string())),
                (None, None) => Some(field(key, json)),
            });
        let added = after.iter().filter(|(key, _)| fields.get(key).is_none());
        let all: Vec<_> =
            kept.chain(added.map(|(key, new)| field(key, &new.to_string()))).collect();
        self.replace(json, format!("{{{}}}", all.join(",")));
    }

    /// Pairs items from the front, and from the back where the middle of a list was cut out.
    fn array(&mut self, json: &str, items: &[&str], before: &[Value], after: &[Value]) {
        // One kind of content block must not inherit the fields of another.
        let is_like = |old: &Value, new: &Value| old.get("type") == new.get("type");
        let pairs = || before.iter().zip(after);
        if before.len() == after.len() && pairs().all(|(old, new)| is_like(old, new)) {
            return items.iter().zip(pairs()).for_each(|(it, (old, new))| self.value(it, old, new));
        }
        let same = |(old, new): &(&Value, &Value)| old == new;
        let head = pairs().take_while(same).count();
        let tail =
            before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(same).count();
        let item = |(index, new): (usize, &Value)| {
            let from_end = after.len() - index;
            let source = if from_end <= tail { before.len() - from_end } else { index };
            let old = before.get(source).filter(|old| is_like(old, new));
            old.map_or_else(|| new.to_string(), |old| patch(items[source], old, new))
        };
        let all: Vec<_> = after.iter().enumerate().map(item).collect();
        self.replace(json, format!("[{}]", all.join(",")));
    }
}

/// Strings are compared this many bytes at a time.
const BLOCK: usize = 64;

/// How many bytes there are in the blocks up to the first pair that differs.
fn common<'a>(old: impl Iterator<Item = &'a [u8]>, new: impl Iterator<Item = &'a [u8]>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum()
}
