//! What became of parked questions, and who answered them.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::journal::{ApprovalOutcome, RecordedApproval};

/// Its field names are those of `--json`.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Answers {
    pub(super) approved: u64,
    pub(super) declined: u64,
    pub(super) withdrawn: u64,
    pub(super) expired: u64,
    #[serde(serialize_with = "values")]
    pub(super) people: IndexMap<Name, Person>,
}

/// A person and an unverified login. What was only claimed in a name is not counted with its owner's.
type Name = (Option<String>, Option<String>);

#[derive(Clone, Debug, Serialize)]
pub(super) struct Person {
    pub(super) by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unverified_login: Option<String>,
    pub(super) approved: u64,
    pub(super) declined: u64,
}

fn values<S: Serializer>(people: &IndexMap<Name, Person>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(people.values())
}

impl Answers {
    pub(super) fn add(&mut self, approval: &RecordedApproval) {
        match approval.outcome() {
            ApprovalOutcome::Approved | ApprovalOutcome::Edited => {
                self.approved += 1;
                self.person(approval).approved += 1;
            }
            ApprovalOutcome::Declined => {
                self.declined += 1;
                self.person(approval).declined += 1;
            }
            ApprovalOutcome::Withdrawn => self.withdrawn += 1,
            ApprovalOutcome::Expired => self.expired += 1,
        }
    }

    fn person(&mut self, approval: &RecordedApproval) -> &mut Person {
        let name = (approval.by().map(Into::into), approval.unverified_login().map(Into::into));
        self.people.entry(name).or_insert_with_key(|name| {
            let (by, unverified_login) = name.clone();
            Person { by, unverified_login, approved: 0, declined: 0 }
        })
    }

    /// Those who answered most come first.
    pub(super) fn sorted(mut self) -> Self {
        self.people.sort_by_key(|_, person| Reverse(person.approved + person.declined));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.people.is_empty() && self.withdrawn == 0 && self.expired == 0
    }
}
