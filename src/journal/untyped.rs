//! Guesses for older lines, whose decisions have no `source` and no `effect`. A rule or a reason that
//! imitates these words misleads them, so they serve no other line.

use crate::event::outcome::{DecisionSource, Effect};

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
