//! A settings file in JSON or TOML, which keeps its comments and its layout when it is changed.

mod json;
mod toml;

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tower_tool_text::strip_bom;

use crate::files;

/// Changes are made in memory, until [`save`](Self::save). A key of a list is a place in it.
#[derive(Clone)]
pub struct Document {
    path: PathBuf,
    /// What is on the disk. `None` stands for no file.
    saved: Option<String>,
    text: Option<String>,
    value: Value,
    allows_trailing_commas: bool,
}

/// A change to one object or list.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Set(&'a str, &'a Value),
    Push(&'a Value),
    Remove(&'a str),
    Rename(&'a str, &'a str),
    /// Puts these in place of so many items at the start of a list.
    ReplaceFirst(usize, &'a [Value]),
}

impl Document {
    /// A file that is missing or blank has no settings.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::open(path, false)
    }

    /// For the files of editors, which take such commas. No agent does.
    pub fn read_with_trailing_commas(path: &Path) -> anyhow::Result<Self> {
        Self::open(path, true)
    }

    fn open(path: &Path, allows_trailing_commas: bool) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let saved = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            // A pipe would never end.
            Ok(found) if !found.is_file() => bail!("{}: it is not a file", unreadable()),
            _ => Some(fs::read_to_string(path).with_context(unreadable)?),
        };
        let mut document = Self {
            path: path.into(),
            saved,
            text: None,
            value: Value::Null,
            allows_trailing_commas,
        };
        document.replace(document.saved.clone()).with_context(unreadable)?;
        Ok(document)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// Always an object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        self.value.pointer(&pointer(keys))
    }

    pub fn is_toml(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "toml")
    }

    pub fn is_changed(&self) -> bool {
        self.text != self.saved
    }

    /// Gives it another text. With none, saving removes the file.
    pub fn replace(&mut self, text: Option<String>) -> anyhow::Result<()> {
        let body = strip_bom(text.as_deref().unwrap_or_default());
        let value = if self.is_toml() {
            self::toml::parse(body)?
        } else {
            json::parse(body, self.allows_trailing_commas)?
        };
        ensure!(value.is_object(), "it must hold an object");
        (self.text, self.value) = (text, value);
        Ok(())
    }

    /// Also adds any of `keys` that are missing.
    pub fn set(&mut self, keys: &[&str], value: Value) -> anyhow::Result<()> {
        let (key, outer) = keys.split_last().expect("a value has a key");
        match self.get(outer) {
            None => self.set(outer, json!({ *key: value })),
            Some(object) if object.get(key) == Some(&value) => Ok(()),
            Some(_) => self.edit(outer, Edit::Set(key, &value)),
        }
    }

    pub fn push(&mut self, keys: &[&str], item: Value) -> anyhow::Result<()> {
        match self.get(keys) {
            None => self.set(keys, json!([item])),
            Some(_) => self.edit(keys, Edit::Push(&item)),
        }
    }

    pub fn remove(&mut self, keys: &[&str]) -> anyhow::Result<()> {
        match keys.split_last() {
            Some((key, outer)) if self.get(keys).is_some() => self.edit(outer, Edit::Remove(key)),
            _ => Ok(()),
        }
    }

    /// Gives the last of `keys` another name. Its value and its comments stay.
    pub fn rename(&mut self, keys: &[&str], name: &str) -> anyhow::Result<()> {
        let (key, outer) = keys.split_last().expect("a value has a key");
        self.edit(outer, Edit::Rename(key, name))
    }

    /// Puts `items` in place of the first `count` of a list.
    pub fn replace_first(
        &mut self,
        keys: &[&str],
        count: usize,
        items: &[Value],
    ) -> anyhow::Result<()> {
        self.edit(keys, Edit::ReplaceFirst(count, items))
    }

    pub fn save(&self) -> anyhow::Result<()> {
        if !self.is_changed() {
            return Ok(());
        }
        let Some(text) = &self.text else {
            // A link that led nowhere stays.
            let removed = self.path.canonicalize().and_then(fs::remove_file);
            return removed.with_context(|| format!("cannot remove {}", self.path.display()));
        };
        files::create_folder_of(&self.path)?;
        files::replace(&self.path, text)
    }

    fn edit(&mut self, keys: &[&str], edit: Edit<'_>) -> anyhow::Result<()> {
        let path = self.path.clone();
        self.try_edit(keys, edit).with_context(|| format!("cannot change {}", path.display()))
    }

    fn try_edit(&mut self, keys: &[&str], edit: Edit<'_>) -> anyhow::Result<()> {
        let name = keys.join(".");
        let mut expected = self.value.clone();
        match (expected.pointer_mut(&pointer(keys)), edit) {
            (Some(Value::Object(object)), Edit::Set(key, value)) => {
                object.insert(key.into(), value.clone());
            }
            (Some(Value::Object(object)), Edit::Remove(key)) => _ = object.remove(key),
            (Some(Value::Array(list)), Edit::Push(item)) => list.push(item.clone()),
            (Some(Value::Array(list)), Edit::Remove(place)) => _ = list.remove(place.parse()?),
            (Some(Value::Object(object)), Edit::Rename(key, name)) => {
                let value = object.remove(key).with_context(|| format!("`{key}` is missing"))?;
                object.insert(name.into(), value);
            }
            (Some(Value::Array(list)), Edit::ReplaceFirst(count, items)) => {
                list.splice(..count, items.iter().cloned());
            }
            (_, Edit::Push(_) | Edit::ReplaceFirst(..)) => bail!("`{name}` must be a list"),
            _ => bail!("`{name}` must be an object"),
        }
        let old = self.text.as_deref().unwrap_or_default();
        let body = strip_bom(old);
        let apply = if self.is_toml() { self::toml::apply } else { json::apply };
        let twice = "it has one key twice";
        let new = apply(body, keys, edit).context(twice)?;
        let mark = &old[..old.len() - body.len()];
        self.replace(Some(format!("{mark}{new}")))?;
        // Of two equal keys in JSON the first is edited, and an agent reads the last. TOML has none,
        // and drops a table that only its last member implied.
        ensure!(
            self.value == expected || (self.is_toml() && matches!(edit, Edit::Remove(_))),
            twice
        );
        Ok(())
    }
}

fn pointer(keys: &[&str]) -> String {
    keys.iter().flat_map(|key| ["/".into(), key.replace('~', "~0").replace('/', "~1")]).collect()
}
