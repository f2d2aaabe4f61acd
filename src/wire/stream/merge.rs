//! Adding a delta to what came before it. None of this panics on a value of the wrong type.

use serde_json::{Map, Value};

/// Takes a field out of a value.
pub(super) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// Takes the items of a list out of a value.
pub(super) fn take_list(value: &mut Value, key: &str) -> Vec<Value> {
    match take(value, key) {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

/// A field to write to. A value that is no object becomes one.
pub(super) fn field<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Map::new().into();
    }
    &mut value[key]
}

/// Adds text to text, or items to a list. Anything else but `null` takes the place of the old value.
pub(super) fn append(all: &mut Value, more: Value) {
    match (all, more) {
        (_, Value::Null) => {}
        (Value::String(all), Value::String(more)) => all.push_str(&more),
        (Value::Array(all), Value::Array(more)) => all.extend(more),
        (all, more) => *all = more,
    }
}

/// Lets each field of `newer` replace the old one, unless it is `null` or an empty text.
pub(super) fn update(all: &mut Value, newer: Value) {
    match newer {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, value)| update(field(all, &key), value));
        }
        _ if !all.is_null() && (newer.is_null() || newer == "") => {}
        _ => *all = newer,
    }
}

/// The value of arguments that came as text. Broken text stays text, so that the call is refused.
pub(super) fn parse_arguments(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}

/// The entry of a list of choices or candidates that belongs to the first one.
pub(super) fn first_choice(event: &mut Value, key: &str) -> Option<Value> {
    take_list(event, key).into_iter().find(|item| item["index"].as_u64().unwrap_or(0) == 0)
}
