//! The structured value of a result.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::redact::{Detail, Redactor, Twin};
use crate::util::json;
use crate::util::json_text::{self, Compact, FEW_VALUES, MAX_VALUES};

/// `Display` gives compact JSON.
#[derive(Clone)]
pub(crate) enum Structured {
    /// As a tool in this process gave it.
    Value(Value),
    /// As another program wrote it. Our own layers work on the text, so that it keeps its numbers
    /// and takes little room.
    Text(Arc<JsonText>),
}

pub(crate) struct JsonText {
    pub(crate) json: String,
    /// Built when a user's layer asks for it.
    value: OnceLock<Value>,
}

impl Structured {
    /// `json` must be valid, and must have passed [`json_text::check_depth`].
    pub(crate) fn text(json: impl Into<String>) -> Self {
        Self::Text(Arc::new(JsonText { json: json.into(), value: OnceLock::new() }))
    }

    /// For users. It can take over 100 times the room of the text.
    pub(crate) fn value(&self) -> &Value {
        match self {
            Self::Value(value) => value,
            Self::Text(text) => text.value.get_or_init(|| json_text::to_value(&text.json)),
        }
    }

    /// The value, unless it would have to be built from more than `values` values.
    pub(crate) fn value_within(&self, values: usize) -> Option<Cow<'_, Value>> {
        match self {
            Self::Value(value) => Some(Cow::Borrowed(value)),
            Self::Text(text) if json_text::has_more_values(&text.json, values) => None,
            Self::Text(text) => Some(Cow::Owned(json_text::to_value(&text.json))),
        }
    }

    /// The JSON as it was written.
    pub(crate) fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Value(value) => value.to_string().into(),
            Self::Text(text) => text.json.as_str().into(),
        }
    }

    /// A copy without secrets, if it has any.
    pub(crate) fn redacted(&self, redactor: &Redactor, twin: &Twin<'_>) -> Option<Self> {
        match self {
            Self::Value(value) => match redactor.redact_value(value) {
                Cow::Owned(redacted) => Some(Self::Value(redacted)),
                Cow::Borrowed(_) => None,
            },
            Self::Text(text) => twin.redact_json(redactor, &text.json).map(Self::text),
        }
    }

    /// The copy that an event carries. Of very many values, that is their JSON in one string.
    pub(super) fn view(&self, redactor: &Redactor) -> Value {
        let most = if redactor.detail() == Detail::Whole { MAX_VALUES } else { FEW_VALUES };
        match self.value_within(most) {
            Some(value) => redactor.view_result(&value),
            None => {
                let redacted = self.redacted(&redactor.for_records(), &Twin::default());
                redactor.view_text(&redacted.as_ref().unwrap_or(self).json()).into()
            }
        }
    }

    /// Roughly how many bytes of content it has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Value(value) => json::size(value),
            Self::Text(text) => text.json.len(),
        }
    }

    /// About how many bytes it keeps alive.
    pub(super) fn heap(&self) -> usize {
        match self {
            Self::Value(value) => json::heap(value),
            Self::Text(text) => {
                json::text_heap(&text.json) + text.value.get().map_or(0, json::heap)
            }
        }
    }
}

/// Two texts are compared as texts, since their values may be rounded.
impl PartialEq for Structured {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => {
                Arc::ptr_eq(one, other) || one.json == other.json
            }
            _ => self.value() == other.value(),
        }
    }
}

impl fmt::Display for Structured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Text(text) => Compact(&text.json).fmt(f),
        }
    }
}
