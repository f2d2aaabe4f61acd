//! Writing a changed `Value` as its author wrote it.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{fields, items, quote, to_value, unquote};

/// The most significant digits that a float is printed with.
const FLOAT_DIGITS: usize = 17;

/// The text from which a `Value` was read. It has the order of the keys, and the digits that a float
/// loses. A call carries that of its input as an extension.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    json: Arc<str>,
    is_revised: bool,
}

impl Spelling {
    /// Keeps a copy of `json`.
    pub fn new(json: &str) -> Self {
        Self { json: json.into(), is_revised: false }
    }

    /// Whether a rewrite has changed the text in a way that its `Value` may not show.
    pub fn is_revised(&self) -> bool {
        self.is_revised
    }

    /// `value` as JSON, in which all that has not changed is spelled as it was.
    pub fn write(&self, value: &Value) -> String {
        let mut json = String::new();
        write(value, Sources { old: Some(&self.json), new: None }, &mut json);
        json
    }

    /// The spelling after a program has rewritten the text to `new`, which reads as `value`.
    pub fn revised(&self, new: &str, value: &Value) -> Self {
        let mut json = String::new();
        write(value, Sources { old: Some(&self.json), new: Some(new) }, &mut json);
        Self { is_revised: self.is_revised || json != self.write(value), json: json.into() }
    }
}

/// What stands in the place of a value, in the text and in its rewrite.
#[derive(Clone, Copy)]
struct Sources<'a> {
    old: Option<&'a str>,
    new: Option<&'a str>,
}

fn write(value: &Value, Sources { old, new }: Sources<'_>, json: &mut String) {
    match value {
        Value::Object(object) => {
            let (old, new) = (by_key(old), by_key(new));
            let known = old.keys().chain(new.keys()).map(Cow::as_ref);
            let keys: IndexSet<_> = known.chain(object.keys().map(String::as_str)).collect();
            json.push('{');
            let present = keys.into_iter().filter_map(|key| object.get_key_value(key));
            for (index, (key, item)) in present.enumerate() {
                json.extend([if index == 0 { "" } else { "," }, &quote(key), ":"]);
                let key = key.as_str();
                write(
                    item,
                    Sources { old: old.get(key).copied(), new: new.get(key).copied() },
                    json,
                );
            }
            json.push('}');
        }
        Value::Array(list) => {
            let [mut old, mut new] =
                [old, new].map(|list| list.and_then(items).into_iter().flatten());
            json.push('[');
            for (index, item) in list.iter().enumerate() {
                json.push_str(if index == 0 { "" } else { "," });
                write(item, Sources { old: old.next(), new: new.next() }, json);
            }
            json.push(']');
        }
        scalar => {
            let spells_it =
                |json: &&str| !json.starts_with(['{', '[']) && to_value(json) == *scalar;
            let (old, new) = (old.filter(spells_it), new.filter(spells_it));
            // A program that reads numbers as floats rounds them without meaning to. One that writes
            // more digits than a float has does mean them.
            let exact = new.filter(|json| scalar.is_number() && digits(json) > FLOAT_DIGITS);
            match exact.or(old).or(new) {
                Some(spelled) => json.push_str(spelled),
                None => json.push_str(&scalar.to_string()),
            }
        }
    }
}

fn by_key(object: Option<&str>) -> IndexMap<Cow<'_, str>, &str> {
    let fields = object.and_then(fields).into_iter().flatten();
    fields.map(|(key, value)| (unquote(key), value)).collect()
}

fn digits(number: &str) -> usize {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}
