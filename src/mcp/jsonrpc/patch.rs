//! Carrying a change of a value over to the text that it was read from.

use serde::Serialize;
use serde_json::{Map, Value};

use super::raw::{self, Object};

/// Applies to `text` the change from `before`, which was read from it, to `after`.
///
/// What did not change keeps its bytes, and so do fields that `before` does not know.
pub(crate) fn patch(text: &str, before: &Value, after: &Value) -> String {
    let mut patched = Patched(Vec::with_capacity(text.len() + 64));
    patched.value(text, before, after);
    String::from_utf8(patched.0).expect("made of text and JSON")
}

/// One buffer for all levels, so that each byte is copied once.
struct Patched(Vec<u8>);

impl Patched {
    fn value(&mut self, text: &str, before: &Value, after: &Value) {
        match (before, after) {
            _ if before == after => self.0.extend_from_slice(text.as_bytes()),
            (Value::Object(before), Value::Object(after))
                if let Ok(fields) = Object::parse(text) =>
            {
                self.object(&fields, before, after)
            }
            (Value::Array(before), Value::Array(after))
                if let Ok(items) = raw::items(text)
                    && items.len() == before.len() =>
            {
                self.array(&items, before, after)
            }
            _ => self.fresh(after),
        }
    }

    fn object(
        &mut self,
        fields: &Object<'_>,
        before: &Map<String, Value>,
        after: &Map<String, Value>,
    ) {
        self.0.push(b'{');
        for (key, text) in fields.iter() {
            match (before.get(key), after.get(key)) {
                (Some(_), None) => continue,
                (Some(old), Some(new)) => self.key(key).value(text, old, new),
                (None, Some(new)) => self.key(key).fresh(new),
                (None, None) => self.key(key).0.extend_from_slice(text.as_bytes()),
            }
            self.0.push(b',');
        }
        for (key, new) in after.iter().filter(|(key, _)| fields.get(key).is_none()) {
            self.key(key).fresh(new);
            self.0.push(b',');
        }
        self.close(b'}');
    }

    /// Pairs items from the front, and from the back where the middle of a list was cut out.
    fn array(&mut self, texts: &[&str], before: &[Value], after: &[Value]) {
        let same = |(old, new): &(&Value, &Value)| old == new;
        let head = before.iter().zip(after).take_while(same).count();
        let tail =
            before[head..].iter().rev().zip(after[head..].iter().rev()).take_while(same).count();
        self.0.push(b'[');
        for (index, new) in after.iter().enumerate() {
            let from_end = after.len() - index;
            let source = if from_end <= tail { before.len() - from_end } else { index };
            // One kind of content block must not inherit the fields of another.
            match before.get(source).filter(|old| old.get("type") == new.get("type")) {
                Some(old) => self.value(texts[source], old, new),
                None => self.fresh(new),
            }
            self.0.push(b',');
        }
        self.close(b']');
    }

    fn key(&mut self, key: &str) -> &mut Self {
        self.fresh(&key);
        self.0.push(b':');
        self
    }

    fn fresh(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.0, value).expect("a `Vec` takes any value");
    }

    fn close(&mut self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}
