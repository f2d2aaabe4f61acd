use std::sync::Arc;

use super::Effect;
use crate::call::Authority;

/// A [`Policy`](super::Policy)'s answer, with its reason and the rule behind it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    effect: Effect,
    pub(crate) needs: Authority,
    /// The effect of a decision that is not enforced.
    would_have: Option<Effect>,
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
        Self { needs: Authority::Person, ..Self::ask(reason) }
    }

    /// The call needs the approval of a person other than its [principal](crate::Principal). The
    /// answer must [name that person](super::Answer::by).
    pub fn ask_another_person(reason: impl Into<String>) -> Self {
        Self { needs: Authority::AnotherPerson, ..Self::ask(reason) }
    }

    fn new(effect: Effect, reason: String) -> Self {
        Self { effect, needs: Authority::Automatic, would_have: None, reason, rule: None }
    }

    /// Names the rule that decided, for events and reports.
    pub fn with_rule(mut self, rule: impl Into<Arc<str>>) -> Self {
        self.rule = Some(rule.into());
        self
    }

    /// Lets the call run whatever this decision says, to try a policy on real work.
    /// `permission.granted` then shows what would have happened, with the rule and the reason.
    pub fn unenforced(self) -> Self {
        match self.effect {
            Effect::Allow => self,
            effect => Self {
                effect: Effect::Allow,
                needs: Authority::Automatic,
                would_have: Some(effect),
                ..self
            },
        }
    }

    /// The ask or the deny that would have applied, if this decision is [`unenforced`](Self::unenforced).
    pub fn would_have(&self) -> Option<Effect> {
        self.would_have
    }

    /// Allow, ask or deny.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Whether only a person may approve the call.
    pub fn needs_person(&self) -> bool {
        self.needs >= Authority::Person
    }

    /// Whether only a person other than the call's principal may approve it.
    pub fn needs_another_person(&self) -> bool {
        self.needs == Authority::AnotherPerson
    }

    /// Why. Empty for a plain allow.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The rule that decided.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// The stricter of the two, or `self` if they are equally strict.
    pub fn strictest(self, other: Self) -> Self {
        if (other.effect, other.needs, other.would_have)
            > (self.effect, self.needs, self.would_have)
        {
            other
        } else {
            self
        }
    }
}
