use std::sync::Arc;

use super::{DecisionSource, Effect};
use crate::call::{Authority, Concern, Ground};

/// A [`Policy`](super::Policy)'s answer, with its reason and the rule behind it.
#[derive(Clone, Debug, Eq)]
#[must_use]
pub struct Decision {
    effect: Effect,
    pub(crate) needs: Authority,
    /// The effect of a decision that is not enforced.
    would_have: Option<Effect>,
    reason: String,
    pub(crate) rule: Option<Arc<str>>,
    source: DecisionSource,
    /// All that an approval must answer. Empty unless the effect is an ask.
    pub(super) concerns: Vec<Concern>,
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
    ///
    /// A yes holds only while the policy asks for the same reason. If yours can change while a
    /// person thinks, as one that tells the time does, name the rule with
    /// [`with_rule`](Self::with_rule).
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::question(reason.into(), Authority::Automatic)
    }

    /// The call needs a person's approval: automatic approval does not cover it.
    pub fn ask_person(reason: impl Into<String>) -> Self {
        Self::question(reason.into(), Authority::Person)
    }

    /// The call needs the approval of a person other than its [principal](crate::Principal). The
    /// answer must [name that person](super::Answer::by).
    pub fn ask_another_person(reason: impl Into<String>) -> Self {
        Self::question(reason.into(), Authority::AnotherPerson)
    }

    fn new(effect: Effect, reason: String) -> Self {
        let (needs, source) = (Authority::Automatic, DecisionSource::Policy);
        Self { effect, needs, would_have: None, reason, rule: None, source, concerns: Vec::new() }
    }

    fn question(reason: String, needs: Authority) -> Self {
        let text = Arc::<str>::from(&*reason);
        let ground = Ground::Reason(text.clone());
        let concern = Concern { ground, rule: None, reason: text, needs, advice: None };
        Self { needs, concerns: vec![concern], ..Self::new(Effect::Ask, reason) }
    }

    /// Names the rule that decided, for events and reports. A yes to an ask then answers the rule
    /// of this name, however its reason is worded, and no other.
    pub fn with_rule(self, rule: impl Into<Arc<str>>) -> Self {
        let rule = rule.into();
        match &*self.concerns {
            [Concern { ground: Ground::Reason(_), .. }] => self.grounded_in(&rule).labelled(rule),
            _ => self.labelled(rule),
        }
    }

    /// Names the rule for events and reports, with no effect on what a yes answers.
    pub(crate) fn labelled(mut self, rule: impl Into<Arc<str>>) -> Self {
        self.rule = Some(rule.into());
        if let [concern] = &mut *self.concerns {
            concern.rule.clone_from(&self.rule);
        }
        if self.source == DecisionSource::Policy {
            self.source = DecisionSource::Rule;
        }
        self
    }

    /// Says where the decision came from, if that is neither a rule nor a policy of your own.
    pub fn with_source(self, source: DecisionSource) -> Self {
        Self { source, ..self }
    }

    /// Binds a yes to the rule that `rule` identifies.
    pub(crate) fn grounded_in(mut self, rule: &Arc<str>) -> Self {
        for concern in &mut self.concerns {
            concern.ground = Ground::Rule(rule.clone());
        }
        self
    }

    /// Adds to an ask what the model reads if nobody approves the call.
    #[cfg(feature = "flow")]
    pub(super) fn with_advice(mut self, advice: String) -> Self {
        for concern in &mut self.concerns {
            concern.advice = Some(advice.as_str().into());
        }
        self
    }

    /// `refusal`, and what the model can do about it.
    pub(super) fn advise(&self, refusal: String) -> String {
        match self.concerns.iter().find_map(|concern| concern.advice.as_ref()) {
            Some(advice) => format!("{refusal} {advice}"),
            None => refusal,
        }
    }

    /// Gives another reason, with no effect on what a yes answers.
    #[cfg(feature = "rules")]
    pub(super) fn reworded(mut self, reason: String) -> Self {
        for concern in &mut self.concerns {
            concern.reason = reason.as_str().into();
        }
        Self { reason, ..self }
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
                concerns: Vec::new(),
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

    /// Why. Empty for a plain allow. If several rules or policies ask, it holds all their reasons.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The rule that decided. If several ask, it is the first of the strictest.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// What kind of check decided. If several ask, it is that of [`rule`](Self::rule).
    pub fn source(&self) -> DecisionSource {
        self.source
    }

    /// The stricter of the two, or `self` if they are equally strict. Two asks become one that
    /// gives both reasons.
    pub fn strictest(self, other: Self) -> Self {
        let strictness = |decision: &Self| (decision.effect, decision.needs, decision.would_have);
        let (stricter, laxer) =
            if strictness(&other) > strictness(&self) { (other, self) } else { (self, other) };
        if stricter.effect == Effect::Ask {
            stricter.with_concerns(laxer.concerns)
        } else {
            stricter
        }
    }

    /// Adds to what an ask wants approved.
    pub(super) fn with_concerns(mut self, concerns: Vec<Concern>) -> Self {
        for concern in concerns {
            if self.concerns.iter().all(|known| known.reason != concern.reason) {
                if !self.reason.is_empty() && !concern.reason.is_empty() {
                    self.reason.push_str("; ");
                }
                self.reason.push_str(&concern.reason);
            }
            self.needs = self.needs.max(concern.needs);
            // A name has no effect on what a yes answers.
            let is_same =
                |known: &Concern| *known == Concern { rule: known.rule.clone(), ..concern.clone() };
            if !self.concerns.iter().any(is_same) {
                self.concerns.push(concern);
            }
        }
        self
    }

    #[cfg(feature = "store")]
    pub(crate) fn concerns(&self) -> &[Concern] {
        &self.concerns
    }

    pub(crate) fn grounds(&self) -> Vec<Ground> {
        self.concerns.iter().map(|concern| concern.ground.clone()).collect()
    }
}

/// Compares what the methods show, apart from the source, so that a test can spell out the decision that it expects.
impl PartialEq for Decision {
    fn eq(&self, other: &Self) -> bool {
        (self.effect, self.needs, self.would_have) == (other.effect, other.needs, other.would_have)
            && (&self.reason, &self.rule) == (&other.reason, &other.rule)
    }
}
