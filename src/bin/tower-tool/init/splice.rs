//! Editing JSON text without changing any other byte that is there.

use std::collections::BTreeMap;

use serde::{Serialize, de};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::files::parse_json;

/// Appends `item` to the list that `keys` lead to, and adds any of them that are missing.
pub fn append(text: &str, keys: &[&str], item: Value) -> serde_json::Result<String> {
    edit(text, keys, json!([&item]), |list| {
        serde_json::from_str::<Vec<&RawValue>>(list.get())?;
        insert(text, list, keys.len(), "", &item)
    })
}

/// Sets the value that `keys` lead to, and adds any of them that are missing.
pub fn set(text: &str, keys: &[&str], value: Value) -> serde_json::Result<String> {
    edit(text, keys, value.clone(), |old| {
        let start = offset(text, old);
        Ok(format!("{}{value}{}", &text[..start], &text[start + old.get().len()..]))
    })
}

/// Gives `change` the value that `keys` lead to, or else adds `new` there. A key that is a number
/// is a place in a list.
fn edit(
    text: &str,
    keys: &[&str],
    new: Value,
    change: impl FnOnce(&RawValue) -> serde_json::Result<String>,
) -> serde_json::Result<String> {
    let mut container: &RawValue = parse_json(text)?;
    for (depth, key) in keys.iter().enumerate() {
        if let Ok(place) = key.parse::<usize>() {
            let items: Vec<&RawValue> = serde_json::from_str(container.get())?;
            container =
                items.get(place).ok_or_else(|| de::Error::custom("the list is too short"))?;
            continue;
        }
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(container.get())?;
        let Some(inner) = members.get(*key) else {
            let value = keys[depth + 1..].iter().rfold(new, |value, key| json!({ *key: value }));
            return insert(text, container, depth, &format!("{}: ", json!(key)), &value);
        };
        container = inner;
    }
    change(container)
}

/// Where in `text` one of its parts begins.
fn offset(text: &str, part: &RawValue) -> usize {
    part.get().as_ptr().addr() - text.as_ptr().addr()
}

/// Adds a last member to `container`, a part of `text`, with the file's indentation and line ends.
fn insert(
    text: &str,
    container: &RawValue,
    depth: usize,
    label: &str,
    value: &Value,
) -> serde_json::Result<String> {
    let indents = text.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
    let unit = indents.into_iter().find(|indent| !indent.is_empty()).unwrap_or("  ");
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let new_line = |depth| format!("{line_end}{}", unit.repeat(depth));

    let mut pretty = Vec::new();
    let formatter = PrettyFormatter::with_indent(unit.as_bytes());
    value.serialize(&mut Serializer::with_formatter(&mut pretty, formatter))?;
    let member = format!("\n{label}{}", String::from_utf8_lossy(&pretty));
    let member = member.replace('\n', &new_line(depth + 1));

    let whole = container.get();
    let start = offset(text, container);
    let up_to_last_member = whole[..whole.len() - 1].trim_end();
    let (before, after) = text.split_at(start + up_to_last_member.len());
    let comma = if up_to_last_member.len() > 1 { "," } else { "" };
    let closing = if after.starts_with(['\r', '\n']) { String::new() } else { new_line(depth) };
    Ok(format!("{before}{comma}{member}{closing}{after}"))
}
