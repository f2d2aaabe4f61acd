//! Changing a server's entry with few edits, so that its comments and its layout stay.

use serde_json::{Map, Value};

use crate::settings::Document;

pub type Entry = Map<String, Value>;

pub struct Rewrite {
    /// What the entry is to be.
    pub entry: Entry,
    /// Keys that go on under another name, and keep their comments: the way from the entry to the
    /// key, and its new name.
    renames: Vec<(Vec<String>, String)>,
}

impl Rewrite {
    pub fn of(entry: Entry) -> Self {
        Self { entry, renames: Vec::new() }
    }

    /// Is passed over if there is no such key, or the new name is taken.
    pub fn rename(&mut self, keys: &[&str], name: &str) {
        self.renames.push((keys.iter().map(ToString::to_string).collect(), name.into()));
    }

    /// `keys` lead to the entry.
    pub fn apply(self, document: &mut Document, keys: &[&str]) -> anyhow::Result<()> {
        for (inner, name) in &self.renames {
            let old: Vec<_> =
                keys.iter().copied().chain(inner.iter().map(String::as_str)).collect();
            let new = [&old[..old.len() - 1], &[name.as_str()]].concat();
            if document.get(&old).is_some() && document.get(&new).is_none() {
                document.rename(&old, name)?;
            }
        }
        change(document, keys, &Value::Object(self.entry))
    }
}

fn change(document: &mut Document, keys: &[&str], new: &Value) -> anyhow::Result<()> {
    match (document.get(keys).cloned(), new) {
        (Some(old), _) if old == *new => Ok(()),
        (Some(Value::Object(old)), Value::Object(new)) => {
            for (key, value) in new {
                change(document, &[keys, &[key.as_str()]].concat(), value)?;
            }
            let mut gone = old.keys().filter(|key| !new.contains_key(*key));
            gone.try_for_each(|key| document.remove(&[keys, &[key.as_str()]].concat()))
        }
        (Some(Value::Array(old)), Value::Array(new)) => {
            let kept =
                old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
            document.replace_first(keys, old.len() - kept, &new[..new.len() - kept])
        }
        _ => document.set(keys, new.clone()),
    }
}
