//! Guesses for older lines, whose decisions have no `source` and no `effect`, and whose inputs have no
//! `altered`. A text that imitates these words misleads them, so they serve no other line.

use crate::event::outcome::{DecisionSource, Effect};
#[cfg(feature = "rules")]
use crate::redact::Alteration;

pub(super) fn source(rule: Option<&str>) -> DecisionSource {
    match rule {
        None => DecisionSource::Policy,
        Some("default") => DecisionSource::Default,
        Some("pin") => DecisionSource::Pin,
        Some("redaction marker") => DecisionSource::Guard,
        Some(name) if name.starts_with("only(") => DecisionSource::Guard,
        Some(name) if name.starts_with("hook ") => DecisionSource::Script,
        Some(_) => DecisionSource::Rule,
    }
}

/// Only a grant that was approved has a reason.
pub(super) fn effect_of_grant(reason: Option<&str>) -> Effect {
    if reason.is_some() { Effect::Ask } else { Effect::Allow }
}

/// An ask that nobody could answer ends as a denial with these words.
pub(super) fn effect_of_denial(reason: Option<&str>) -> Effect {
    let was_ask = reason.is_some_and(|reason| reason.starts_with("the call needs approval ("));
    if was_ask { Effect::Ask } else { Effect::Deny }
}

/// What the redactor seems to have done to `value` itself, apart from the values inside it.
#[cfg(feature = "rules")]
pub(super) fn alteration(value: &serde_json::Value) -> Option<Alteration> {
    use serde_json::Value;
    match value {
        Value::String(text) => alteration_of_text(text),
        Value::Array(items) => {
            items.last()?.as_str()?.ends_with(" more items]").then_some(Alteration::Incomplete)
        }
        Value::Object(fields) if fields.contains_key("…") => Some(Alteration::Incomplete),
        Value::Object(fields) => {
            fields.keys().find_map(|key| alteration_of_text(key)).and(Some(Alteration::Keys))
        }
        _ => None,
    }
}

#[cfg(feature = "rules")]
fn alteration_of_text(text: &str) -> Option<Alteration> {
    let ends_with = |note| text.ends_with(note) && text.contains("… [");
    if text.contains("[REDACTED]") {
        Some(Alteration::Redacted)
    } else if ends_with(" more bytes of the patch]") {
        Some(Alteration::Outlined)
    } else {
        (ends_with(" more bytes]") || ends_with(" more items]")).then_some(Alteration::Shortened)
    }
}
