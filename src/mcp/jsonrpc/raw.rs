//! JSON that is read and changed without disturbing the rest of its text.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::scan;

/// An object whose values are still JSON text. Of a repeated key it keeps the last value.
#[derive(Clone, Default)]
pub(crate) struct Object<'a> {
    fields: IndexMap<Cow<'a, str>, Cow<'a, str>, foldhash::fast::RandomState>,
    repeated: Option<String>,
}

impl<'a> Object<'a> {
    /// Takes valid JSON apart. `None` if it is no object, or a key is not Unicode.
    pub(crate) fn split(json: &'a str) -> Option<Self> {
        let parts = scan::parts(json, '{')?;
        let mut object = Self::default();
        object.fields.reserve(parts.len() / 2);
        for &[key, value] in parts.as_chunks().0 {
            if let (index, Some(_)) = object.fields.insert_full(string(key)?, value.into()) {
                object.repeated = object.fields.get_index(index).map(|(key, _)| key.to_string());
            }
        }
        Some(object)
    }

    pub(crate) fn has_repeats(&self) -> bool {
        self.repeated.is_some()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(Cow::as_ref)
    }

    /// As [`get`](Self::get), where `null` counts as absent.
    pub(crate) fn present(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|json| *json != "null")
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(key, json)| (key.as_ref(), json.as_ref()))
    }

    pub(crate) fn string(&self, key: &str) -> Option<String> {
        string(self.get(key)?).map(Cow::into_owned)
    }

    /// The object under `key`, or an empty one.
    pub(crate) fn object(&self, key: &str) -> Object<'_> {
        self.get(key).and_then(Object::split).unwrap_or_default()
    }

    /// Sets `key` to JSON text, or removes it.
    pub(crate) fn set(&mut self, key: &str, json: Option<impl Into<Cow<'a, str>>>) {
        match json {
            Some(json) => self.fields.insert(key.to_owned().into(), json.into()),
            None => self.fields.shift_remove(key),
        };
    }

    /// A key that another parser could read differently: a repeated one, or one of `known` in
    /// other case, which Go's and .NET's parsers take for the real one.
    pub(crate) fn ambiguous_key(&self, known: &[&str]) -> Option<&str> {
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
        let fields = self.iter().map(|(key, json)| format!("{}:{json}", Value::from(key)));
        write!(f, "{{{}}}", fields.collect::<Vec<_>>().join(","))
    }
}

/// The value of a valid JSON string.
fn string(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"')?.strip_suffix('"')? {
        escaped if escaped.contains('\\') => serde_json::from_str(json).ok().map(Cow::Owned),
        plain => Some(plain.into()),
    }
}

/// The text of each item of valid JSON, if it is an array.
pub(crate) fn items(json: &str) -> Option<Vec<&str>> {
    scan::parts(json, '[')
}

/// Where `part`, which is a slice of `text`, stands in it.
pub(crate) fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Deserializes from any JSON in which no object repeats a key.
pub(crate) struct NoRepeats;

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
                    crate::util::text::quoted(&key)
                )));
            }
        }
        Ok(self)
    }
}

/// The value of valid JSON text, with stand-ins for what `Value` cannot hold: half of a surrogate
/// pair, as JavaScript leaves when it cuts a string, and numbers beyond `f64`.
pub(crate) fn approximate(text: &str) -> Result<Value, String> {
    static SCALAR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("valid"));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(?<half>\\ud[89a-f]..)|\\.").expect("valid")
    });
    let whole =
        |escape: &Captures<'_>| escape.name("half").map_or(&escape[0], |_| "\u{fffd}").to_owned();
    let held = |scalar: &Captures<'_>| match &scalar[0] {
        string if string.starts_with('"') => ESCAPE.replace_all(string, whole).into_owned(),
        number if serde_json::from_str::<f64>(number).is_ok() => number.to_owned(),
        _ => "1e308".to_owned(),
    };
    serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&SCALAR.replace_all(text, held)))
        .map_err(|error| format!("it cannot be read: {error}"))
}
