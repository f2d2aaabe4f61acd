//! The conditions on all the text of an input: `has_secret` and `contains`.

use serde_json::Value;
use tower_tool_redact::has_well_known_secret;

/// What a rule looks for anywhere in an input. The default looks for nothing, and so always holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    /// What only looks like a password does not count, since ordinary calls are full of such values.
    pub(super) has_secret: bool,
    pub(super) phrases: Option<Vec<String>>,
}

impl Content {
    pub(super) fn is_empty(&self) -> bool {
        !self.has_secret && self.phrases.is_none()
    }

    pub(super) fn is_in(&self, input: &Value) -> bool {
        let has_any = |phrases: &Vec<String>| {
            any_text(input, &|text| {
                let text = normalized(text);
                phrases.iter().any(|phrase| has_words(&text, &normalized(phrase)))
            })
        };
        (!self.has_secret || any_text(input, &has_well_known_secret))
            && self.phrases.as_ref().is_none_or(has_any)
    }
}

/// Whether a key or a string fits, at any depth.
fn any_text(value: &Value, fits: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => fits(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, fits)),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| fits(key) || any_text(value, fits))
        }
        _ => false,
    }
}

/// In lower case, with one space between words, and one at the end if the text has any there.
fn normalized(text: &str) -> String {
    let end = text.ends_with(char::is_whitespace).then_some("");
    text.split_whitespace().chain(end).collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether `phrase` stands in `text`, and not as a part of a longer word.
fn has_words(text: &str, phrase: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let are_joined =
        |left: &str, right: &str| left.ends_with(in_word) && right.starts_with(in_word);
    text.match_indices(phrase).any(|(at, _)| {
        !are_joined(&text[..at], phrase) && !are_joined(phrase, &text[at + phrase.len()..])
    })
}
