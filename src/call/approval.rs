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
    pub(crate) reason: Arc<str>,
    pub(crate) needs: Authority,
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
