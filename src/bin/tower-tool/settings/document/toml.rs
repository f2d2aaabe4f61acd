//! TOML.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Key, Table};

use super::Edit;

pub fn parse(text: &str) -> anyhow::Result<Value> {
    toml::from_str(text).map_err(|error| {
        // The error itself quotes the line, which may hold a secret.
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        anyhow::anyhow!("{} on line {line}", error.message())
    })
}

pub fn apply(text: &str, keys: &[&str], edit: Edit<'_>) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let mut container = document.as_item_mut();
    for &key in keys {
        container = match key.parse::<usize>() {
            Ok(place) if !container.is_table_like() => container.get_mut(place)?,
            _ => container.get_mut(key)?,
        };
    }
    match (edit, container) {
        (Edit::Set(key, value), container) => {
            let mut new = item(value)?;
            if container.is_inline_table() {
                new.make_value();
            }
            let old = container.get_mut(key)?;
            if let (Some(old), Some(new)) = (old.as_value(), new.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            *old = new;
        }
        (Edit::Push(value), Item::ArrayOfTables(list)) => {
            list.push(item(value)?.into_table().ok()?)
        }
        (Edit::Push(value), list) => list.as_array_mut()?.push(item(value)?.into_value().ok()?),
        (Edit::Remove(place), Item::ArrayOfTables(list)) => _ = list.remove(place.parse().ok()?),
        (Edit::Remove(place), Item::Value(toml_edit::Value::Array(list))) => {
            list.remove(place.parse().ok()?);
        }
        (Edit::Rename(key, name), table) => {
            let table = table.as_table_like_mut()?;
            let new = Key::new(name).with_leaf_decor(table.key(key)?.leaf_decor().clone());
            let keys: Vec<_> =
                table.iter().filter_map(|(key, _)| table.key(key).cloned()).collect();
            // Each is put back in turn, which keeps their order.
            for old in keys {
                let item = table.remove(old.get())?;
                table.entry_format(if old.get() == key { &new } else { &old }).or_insert(item);
            }
        }
        (Edit::ReplaceFirst(count, items), list) => {
            replace_first(list.as_array_mut()?, count, items)?
        }
        (Edit::Remove(key), table) => _ = table.as_table_like_mut()?.remove(key),
    }
    let new = document.to_string();
    Some(if text.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new })
}

/// The new items stand one to a line if the old ones do.
fn replace_first(list: &mut Array, count: usize, items: &[Value]) -> Option<()> {
    let prefix = |item: &toml_edit::Value| Some(item.decor().prefix()?.as_str()?.to_owned());
    let opening = list.get(0).and_then(prefix).unwrap_or_default();
    let indent = opening.rfind('\n').map(|at| &opening[at..]);
    for _ in 0..count {
        list.remove(0);
    }
    for (place, value) in items.iter().enumerate() {
        let space = indent.unwrap_or(" ");
        list.insert_formatted(place, item(value)?.into_value().ok()?.decorated(space, ""));
    }
    for (place, value) in list.iter_mut().enumerate().filter(|_| indent.is_none()) {
        if prefix(value).is_none_or(|space| !space.contains('\n')) {
            value.decor_mut().set_prefix(if place == 0 { &*opening } else { " " });
        }
    }
    Some(())
}

fn item(value: &Value) -> Option<Item> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => toml_edit::value(*flag),
        Value::Number(number) => toml_edit::value(number.as_i64()?),
        Value::String(text) => toml_edit::value(text),
        Value::Array(items) if !items.first().is_some_and(Value::is_object) => {
            let values = items.iter().map(|value| item(value)?.into_value().ok());
            toml_edit::value(values.collect::<Option<Array>>()?)
        }
        Value::Array(items) => {
            let tables = items.iter().map(|table| item(table)?.into_table().ok());
            Item::ArrayOfTables(tables.collect::<Option<_>>()?)
        }
        Value::Object(members) => {
            let mut table = Table::new();
            // An implicit table with nothing in it is not written.
            table.set_implicit(!members.is_empty());
            for (key, value) in members {
                table.insert(key, item(value)?);
            }
            Item::Table(table)
        }
    })
}
