//! Finding the questions that people always approved.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::path::Path;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde_json::Value;

use super::allow_rule::{CommonArguments, Subject};
use super::figures::AlwaysApproved;
use crate::event::payload::Resolution::{Automatic, Cancelled, Failed, ForSession, Once, Pending};
use crate::journal::RecordedCall;
use crate::policy::rules::AlteredValues;

/// One yes is no habit.
const MIN_APPROVALS: u64 = 2;
const MAX_LISTED: usize = 100;
/// Past this many different questions, new ones are not counted.
const MAX_SUBJECTS: usize = 5000;

#[derive(Clone, Default)]
pub(super) struct Questions {
    approved: IndexMap<Subject, Approvals>,
    /// Hashes of what was at least once not approved, or was asked about by more than the default.
    refused: HashSet<u64>,
    hasher: foldhash::quality::RandomState,
}

#[derive(Clone)]
struct Approvals {
    /// The number of the first call, which orders the questions that tie.
    first_call: u64,
    count: u64,
    common_arguments: CommonArguments,
}

impl Questions {
    /// `input` is that of `call`.
    pub(super) fn add(&mut self, call: &RecordedCall, input: &Value) {
        let Some(question) = call.question().filter(|_| call.notes.is_requested) else { return };
        let is_approved = match question.answer() {
            Some(Once | ForSession) => true,
            // No person has had a say.
            Some(Automatic | Pending | Cancelled | Failed) => return,
            // Also a question with no answer, since an agent does not report its user's no.
            _ => false,
        };
        let altered = AlteredValues::of([(input, &call.input_gaps())]);
        let Some(subject) = Subject::of(call.tool(), call.server(), input, &altered) else {
            return;
        };
        // An allow rule only takes the place of the default: any other asker would go on asking.
        let is_by_default = question.rule.is_none();
        if !is_approved || !is_by_default {
            let hashes: Vec<_> = self.refusal(&subject).collect();
            self.refused.extend(hashes);
        } else if let Some(approvals) = self.approved.get_mut(&subject) {
            approvals.first_call = approvals.first_call.min(call.notes.number);
            approvals.count += 1;
            approvals.common_arguments.add(input, &altered);
        } else if self.approved.len() < MAX_SUBJECTS {
            let approvals = Approvals {
                first_call: call.notes.number,
                count: 1,
                common_arguments: CommonArguments::new(&subject, input, &altered),
            };
            self.approved.insert(subject, approvals);
        }
    }

    /// A rule for a folder covers what is in it, so a no to a path counts for its folders too.
    fn refusal(&self, subject: &Subject) -> impl Iterator<Item = u64> {
        let above = Path::new(&subject.text).ancestors().filter_map(Path::to_str);
        let above = above.skip(1).filter(|_| subject.is_path());
        above.chain([&*subject.text]).map(|text| self.hash(subject, text))
    }

    fn hash(&self, subject: &Subject, text: &str) -> u64 {
        let text = text.trim_start_matches("./").trim_end_matches('/');
        self.hasher.hash_one((&subject.tool, &subject.server, text))
    }

    pub(super) fn always_approved(&self) -> Vec<AlwaysApproved> {
        let mut habits: Vec<_> = self.approved.iter().collect();
        habits.retain(|(subject, approvals)| {
            let hash = self.hash(subject, &subject.text);
            approvals.count >= MIN_APPROVALS && !self.refused.contains(&hash)
        });
        habits.sort_by_key(|(_, approvals)| (Reverse(approvals.count), approvals.first_call));
        let listed = habits.into_iter().take(MAX_LISTED).filter_map(|(subject, approvals)| {
            Some(AlwaysApproved {
                tool: subject.tool.clone(),
                server: subject.server.clone(),
                approvals: approvals.count,
                rule: approvals.common_arguments.allow_rule(subject)?,
            })
        });
        listed.collect()
    }
}
