//! Measuring users' JSON without copying it.

use serde_json::Value;

/// What each value counts for beside its text, so that many small ones add up.
const NODE_BYTES: usize = 8;

/// Roughly how many bytes `value` holds, or `None` if it nests deeper than `levels`.
pub(crate) fn size_within(value: &Value, levels: usize) -> Option<usize> {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => {
            let levels = levels.checked_sub(1)?;
            items.iter().try_fold(0, |sum, item| Some(sum + size_within(item, levels)?))?
        }
        Value::Object(fields) => {
            let levels = levels.checked_sub(1)?;
            fields.iter().try_fold(0, |sum, (key, item)| {
                Some(sum + key.len() + size_within(item, levels)?)
            })?
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    Some(NODE_BYTES + inside)
}

/// Roughly how many bytes `value` holds.
pub(crate) fn size(value: &Value) -> usize {
    size_within(value, usize::MAX).unwrap_or_default()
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
