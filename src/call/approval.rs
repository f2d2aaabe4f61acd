//! A yes to a question, and which questions it answers.

use std::sync::Arc;

use super::invocation::Invocation;

/// Who gave an approval, or who must give it, from the least authority to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Authority {
    Automatic,
    Person,
    /// A named person who is not the call's principal.
    AnotherPerson,
}

/// One thing that a policy wants approved. A question holds all that were raised about its call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Concern {
    pub(crate) ground: Ground,
    /// The name under which a person is shown it.
    pub(crate) rule: Option<Arc<str>>,
    pub(crate) reason: Arc<str>,
    pub(crate) needs: Authority,
    /// What the model can do about it, if the call is refused.
    pub(crate) advice: Option<Arc<str>>,
}

/// What tells one concern from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ground {
    /// The name that a policy gave its rule, or all that a built-in rule says. The reason may vary.
    Rule(Arc<str>),
    /// The reason, where no rule is known.
    Reason(Arc<str>),
}

/// A yes to a question about one exact call.
#[derive(Clone)]
pub(crate) struct Approval {
    /// The permission layer that asked, along with those delegated from it.
    pub(crate) family: u64,
    pub(crate) asked: Arc<Invocation>,
    /// Differs from `asked` after an edit.
    pub(crate) approved: Arc<Invocation>,
    pub(crate) authority: Authority,
    /// The grounds of the question that was answered.
    pub(crate) grounds: Vec<Ground>,
    /// Whether it came from an approver that parks its questions.
    pub(crate) was_parked: bool,
    /// Whether the yes is still to come, from the user of the program that runs the tool.
    pub(crate) is_deferred: bool,
}

impl Approval {
    pub(crate) fn is_edited(&self) -> bool {
        !self.approved.same_as(&self.asked)
    }

    /// Whether it answers a question that has these grounds and `needs` that authority.
    pub(crate) fn answers(&self, grounds: &[Ground], needs: Authority) -> bool {
        if self.authority < needs {
            return false;
        }
        // Nobody read the reasons of an automatic approval, so it does not depend on them.
        if self.authority == Authority::Automatic {
            return true;
        }
        let added: Vec<_> = grounds.iter().filter(|new| !self.grounds.contains(new)).collect();
        if added.is_empty() || !self.is_edited() {
            return added.is_empty();
        }
        // A reason may quote the input, so after an edit one may stand in for a ground that is gone.
        let gone = self.grounds.iter().filter(|old| !grounds.contains(old)).count();
        added.len() <= gone && added.iter().all(|new| matches!(new, Ground::Reason(_)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rule(name: &str) -> Ground {
        Ground::Rule(name.into())
    }

    fn reason(text: &str) -> Ground {
        Ground::Reason(text.into())
    }

    /// A person's yes to a question on the grounds of one rule and one reason.
    fn approval(is_edited: bool) -> Approval {
        let refund = |amount| Invocation::new("refund".into(), json!({ "amount": amount }), 0);
        Approval {
            family: 0,
            asked: refund(90),
            approved: refund(if is_edited { 50 } else { 90 }),
            authority: Authority::Person,
            grounds: vec![rule("refunds"), reason("it refunds 90")],
            was_parked: false,
            is_deferred: false,
        }
    }

    #[test]
    fn only_after_an_edit_may_a_new_reason_replace_a_ground_that_is_gone() {
        for (grounds, as_asked, edited) in [
            (vec![rule("refunds")], true, true),
            (vec![rule("refunds"), reason("it refunds 50")], false, true),
            (vec![rule("refunds"), rule("new customers")], false, false),
            (vec![rule("refunds"), reason("it refunds 90"), reason("it is late")], false, false),
            (vec![rule("refunds"), reason("it refunds 50"), reason("it is late")], false, false),
        ] {
            let answers = |is_edited| approval(is_edited).answers(&grounds, Authority::Person);
            assert_eq!((answers(false), answers(true)), (as_asked, edited), "{grounds:?}");
            assert!(!approval(false).answers(&grounds, Authority::AnotherPerson));
        }
    }
}
