//! Deciding about the record of a call, which lacks some of what rules look at.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::arguments::{Argument, Kind, Names};
use super::compiled::Compiled;
use super::set::{RuleSet, Scope};
use super::subject::{LISTS, Subject, names_in};
use super::{Rules, names};
use crate::ToolCall;
use crate::policy::{Decision, DecisionSource, Effect};
use crate::redact::{MARKER, is_shortened, outlined_lines};

/// What is known of a recorded call beyond its record, for [`Rules::decide_recorded`].
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "cel"), allow(dead_code, reason = "only conditions read the principal"))]
#[must_use]
pub struct Known {
    pub(super) groups: bool,
    pub(super) attributes: bool,
    read_only: Option<bool>,
}

impl Known {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the call's principal has all the groups that it had then.
    pub fn groups(self, groups: bool) -> Self {
        Self { groups, ..self }
    }

    /// Whether the call's principal has all the attributes that it had then.
    pub fn attributes(self, attributes: bool) -> Self {
        Self { attributes, ..self }
    }

    /// Whether the tool was declared read-only, if that is known.
    pub fn read_only(self, read_only: Option<bool>) -> Self {
        Self { read_only, ..self }
    }
}

/// The decision about a recorded call depends on something that is not known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` needs {missing}")]
pub struct Undecided {
    rule: Arc<str>,
    missing: Missing,
}

impl Undecided {
    /// A rule that may or may not apply.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// What that rule needs.
    pub fn missing(&self) -> Missing {
        self.missing
    }
}

/// Something that a rule looks at and a record lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missing {
    /// A part of the input that was shortened, redacted or not recorded.
    Input,
    /// The principal's groups or attributes.
    Principal,
    /// Whether the tool was declared read-only.
    ReadOnly,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Input => "a part of the input that was shortened, redacted or not recorded",
            Self::Principal => "the user's groups or attributes",
            Self::ReadOnly => "to know whether the tool is read-only",
        })
    }
}

impl Rules {
    /// What the rules, enforced or not, say about a call whose input is the redacted and perhaps
    /// shortened copy that a journal has.
    ///
    /// # Errors
    ///
    /// If a rule that could change the answer looks at something that is not known.
    #[doc(hidden)] // For the command.
    pub fn decide_recorded(&self, call: &ToolCall, known: Known) -> Result<Decision, Undecided> {
        let decide = |read_only| decide(&self.set, call, known, read_only);
        let decision = decide(known.read_only.unwrap_or(false))?;
        if known.read_only.is_none()
            && let Some(rule) = self.set.rules.iter().find(|rule| rule.read_only.is_some())
            && decide(true)?.effect() != decision.effect()
        {
            return Err(Undecided { rule: rule.name.clone(), missing: Missing::ReadOnly });
        }
        Ok(decision)
    }
}

/// Decides by the rules that can be evaluated, and then asks whether any other could overrule them.
fn decide(
    set: &RuleSet,
    call: &ToolCall,
    known: Known,
    read_only: bool,
) -> Result<Decision, Undecided> {
    let mut sure = set.for_call_as(call, Scope::All, read_only);
    let mut unsure = Vec::new();
    let is_changed = is_altered(call.input()) || is_altered(call.original_input());
    let all = sure.clone();
    sure.retain(|rule| {
        let missing = missing_for(rule, &all, set, call, known, is_changed);
        unsure.extend(missing.map(|missing| (*rule, missing)));
        missing.is_none()
    });
    let decision = set.judge_by(&sure, set.default, call, false);
    let could_overrule = |rule: &Compiled| {
        rule.effect > decision.effect()
            || (rule.effect != decision.effect() && decision.source() == DecisionSource::Default)
    };
    match unsure.into_iter().find(|(rule, _)| could_overrule(rule)) {
        Some((rule, missing)) => Err(Undecided { rule: rule.name.clone(), missing }),
        None => Ok(decision),
    }
}

#[cfg_attr(not(feature = "cel"), allow(unused_variables))]
fn missing_for(
    rule: &Compiled,
    all: &[&Compiled],
    set: &RuleSet,
    call: &ToolCall,
    known: Known,
    is_changed: bool,
) -> Option<Missing> {
    let inputs = [call.input(), call.original_input()];
    #[cfg(feature = "cel")]
    let by_condition = match rule.when.as_ref().map(|when| when.on_record(call, known)) {
        Some(Ok(Some(false))) if call.name() == call.original_name() => return None,
        value => value.and_then(Result::err),
    };
    #[cfg(not(feature = "cel"))]
    let by_condition: Option<Missing> = None;
    if is_changed && inputs.iter().any(|input| reads_altered(rule, all, call.name(), input)) {
        return Some(Missing::Input);
    }
    // A condition is of no account where the rule's patterns do not fit.
    let fits = |input: &&Value| {
        rule.closest(&mut Subject::new(call, input, &set.folders).with_commands_of(all)).is_some()
    };
    by_condition.filter(|_| rule.effect == Effect::Allow || inputs.iter().any(fits))
}

/// Whether the rule's patterns would be matched against anything that is not as it was sent.
fn reads_altered(rule: &Compiled, all: &[&Compiled], tool: &str, input: &Value) -> bool {
    let Some(kind) = rule.kind() else { return false };
    let any = |found: Vec<Argument<'_>>| found.iter().any(|argument| is_altered(argument.value));
    let in_commands = |names: &Names| {
        names.find(Kind::Command, input).iter().any(|command| {
            let lists = LISTS.iter().filter_map(|name| command.siblings.get(*name));
            lists.chain([command.value]).any(is_altered)
        })
    };
    lacks_fields(input)
        || (rule.in_commands && in_commands(&names_in(all, Kind::Command)))
        || match kind {
            Kind::Command => in_commands(&rule.names),
            Kind::Path => {
                let patches = rule.names.find_patches(input, names::is_patch_tool(tool));
                any(rule.names.find(kind, input)) || patches.iter().any(lacks_files)
            }
            #[cfg(feature = "hosts")]
            Kind::Host if names::is_fetching_tool(tool) => is_altered(input),
            #[cfg(feature = "hosts")]
            Kind::Host => any(rule.names.find(kind, input)),
        }
}

/// The key under which a summary counts the fields that it left out.
pub(super) const MORE_FIELDS: &str = "…";

fn is_marked(text: &str) -> bool {
    text.contains(MARKER) || is_shortened(text)
}

/// Whether the record of a patch may lack one of its files. An outline names them all.
fn lacks_files(patch: &Argument<'_>) -> bool {
    match patch.value.as_str().and_then(outlined_lines) {
        Some(lines) => is_marked(lines),
        None => is_altered(patch.value),
    }
}

/// Whether the redactor may have changed anything in `value`.
pub(crate) fn is_altered(value: &Value) -> bool {
    match value {
        Value::String(text) => is_marked(text),
        Value::Array(items) => items.iter().any(is_altered),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| key == MORE_FIELDS || is_marked(key) || is_altered(value)),
        _ => false,
    }
}

/// Whether a summary may have left out an argument altogether, at any depth.
pub(crate) fn lacks_fields(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.contains_key(MORE_FIELDS) || fields.values().any(lacks_fields)
        }
        Value::Array(items) => match items.split_last() {
            Some((Value::String(last), rest)) if last.ends_with(" more items]") => {
                rest.is_empty() || rest.iter().any(|item| item.is_object() || item.is_array())
            }
            _ => items.iter().any(lacks_fields),
        },
        _ => false,
    }
}
