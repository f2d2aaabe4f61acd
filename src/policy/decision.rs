use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a [`Decision`] comes to, ordered from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// The call may run.
    Allow,
    /// The call may run if it is approved.
    Ask,
    /// The call may not run, whoever approves.
    Deny,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}

/// A [`Policy`](super::Policy)'s answer, with its reason and the rule behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    effect: Effect,
    needs_person: bool,
    reason: String,
    pub(crate) rule: Option<Arc<str>>,
}

impl Decision {
    /// The call may run.
    pub fn allow() -> Self {
        Self::new(Effect::Allow, String::new())
    }

    /// The call may not run. The model reads `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::new(Effect::Deny, reason.into())
    }

    /// The call needs approval. The approver reads `reason`.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::new(Effect::Ask, reason.into())
    }

    /// The call needs a person's approval: automatic approval does not cover it.
    pub fn ask_person(reason: impl Into<String>) -> Self {
        Self { needs_person: true, ..Self::ask(reason) }
    }

    fn new(effect: Effect, reason: String) -> Self {
        Self { effect, needs_person: false, reason, rule: None }
    }

    /// Names the rule that decided, for events and reports.
    pub fn with_rule(mut self, rule: impl Into<Arc<str>>) -> Self {
        self.rule = Some(rule.into());
        self
    }

    /// Allow, ask or deny.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Whether only a person may approve the call.
    pub fn needs_person(&self) -> bool {
        self.needs_person
    }

    /// Why. Empty for an allow.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The rule that decided.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// The stricter of the two, or `self` if they are equally strict.
    pub fn strictest(self, other: Self) -> Self {
        if (other.effect, other.needs_person) > (self.effect, self.needs_person) {
            other
        } else {
            self
        }
    }
}
