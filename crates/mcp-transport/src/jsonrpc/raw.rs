//! JSON that is read and changed without disturbing the rest of its text.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use tower_tool_text::json::{self as json_text, Splice, quote};

/// An object whose values are still JSON text. Of a repeated key it keeps the last value.
#[derive(Clone, Default)]
pub struct Object<'a> {
    fields: IndexMap<Cow<'a, str>, Cow<'a, str>, foldhash::fast::RandomState>,
    repeated: Option<String>,
}

impl<'a> Object<'a> {
    /// Takes valid JSON apart. `None` if it is no object, or a key is not Unicode.
    pub fn split(json: &'a str) -> Option<Self> {
        let fields = json_text::fields(json)?;
        let mut object = Self::default();
        object.fields.reserve(7);
        for (key, value) in fields {
            if let (index, Some(_)) = object.fields.insert_full(string(key)?, value.into()) {
                object.repeated = object.fields.get_index(index).map(|(key, _)| key.to_string());
            }
        }
        Some(object)
    }

    /// Whether a key came twice.
    pub fn has_repeats(&self) -> bool {
        self.repeated.is_some()
    }

    /// The JSON under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(Cow::as_ref)
    }

    /// As [`get`](Self::get), where `null` counts as absent.
    pub fn present(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|json| *json != "null")
    }

    /// Each key, with its JSON.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(key, json)| (key.as_ref(), json.as_ref()))
    }

    /// The text under `key`, if that is a string.
    pub fn string(&self, key: &str) -> Option<String> {
        string(self.get(key)?).map(Cow::into_owned)
    }

    /// The object under `key`, or an empty one.
    pub fn object(&self, key: &str) -> Object<'_> {
        self.get(key).and_then(Object::split).unwrap_or_default()
    }

    /// Sets `key` to JSON text, or removes it.
    pub fn set(&mut self, key: &str, json: Option<impl Into<Cow<'a, str>>>) {
        match json {
            Some(json) => self.fields.insert(key.to_owned().into(), json.into()),
            None => self.fields.shift_remove(key),
        };
    }

    /// A key that another parser could read differently: a repeated one, or one of `known` in
    /// other case, which Go's and .NET's parsers take for the real one.
    pub fn ambiguous_key(&self, known: &[&str]) -> Option<&str> {
        let lookalike = |key: &&str| {
            // By way of upper case, which also folds the long s.
            let folded = || key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            let is_like = |known: &&str| match key.is_ascii() {
                true => key.eq_ignore_ascii_case(known),
                false => folded().eq(known.chars()),
            };
            !known.contains(key) && known.iter().any(is_like)
        };
        self.repeated.as_deref().or_else(|| self.fields.keys().map(Cow::as_ref).find(lookalike))
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (key, json)) in self.iter().enumerate() {
            write!(f, "{}{}:{json}", if index == 0 { "" } else { "," }, quote(key))?;
        }
        f.write_str("}")
    }
}

/// The object `json` with some fields set to JSON text, or removed.
pub fn with_fields(json: &str, changes: &[(&str, Option<&str>)]) -> String {
    let mut fields = Object::split(json).unwrap_or_default();
    if changes.iter().any(|(key, new)| fields.get(key).is_some() != new.is_some()) {
        changes.iter().for_each(|(key, new)| fields.set(key, *new));
        return fields.to_string();
    }
    // No field comes or goes, so even the white space can stay.
    let mut copy = Splice::new(json);
    for (key, old) in json_text::fields(json).into_iter().flatten() {
        let key = json_text::unquote(key);
        if let Some((_, Some(new))) = changes.iter().find(|(changed, _)| *changed == key) {
            copy.replace(old, new);
        }
    }
    copy.finish().unwrap_or_else(|| json.into())
}

/// The value of a valid JSON string.
fn string(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"')?.strip_suffix('"')? {
        escaped if escaped.contains('\\') => serde_json::from_str(json).ok().map(Cow::Owned),
        plain => Some(plain.into()),
    }
}

/// Deserializes from any JSON in which no object repeats a key.
pub struct NoRepeats;

impl<'de> Deserialize<'de> for NoRepeats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for NoRepeats {
    type Value = Self;

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = foldhash::HashSet::default();
        while let Some((key, Self)) = map.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format!(
                    "the key {} is repeated",
                    tower_tool_text::quoted(&key)
                )));
            }
        }
        Ok(self)
    }
}

/// The value of valid JSON text, as [`json_text::to_value`] gives it, unless that is past a limit.
pub fn approximate(text: &str) -> Result<Value, String> {
    Ok(json_text::to_value_within_limits(text)?)
}

opaque_debug!(Object<'a>, NoRepeats);
