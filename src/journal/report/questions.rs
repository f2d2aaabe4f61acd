//! Finding the questions that people always approved.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde_json::Value;

use super::allow_rule::{Evidence, Subject};
use super::fields::{Granted, Resolved};
use super::figures::AlwaysApproved;
use super::tally::Key;
use crate::event::payload::{self, Payload};
use crate::journal::line::Line;
use crate::journal::untyped;
use crate::policy::DecisionSource;

/// One yes is no habit.
const MIN_APPROVALS: u64 = 2;
const MAX_LISTED: usize = 100;
/// Past this many different questions, new ones are not counted.
const MAX_SUBJECTS: usize = 5000;
/// Past this many calls that have neither started nor ended, their inputs are forgotten.
const MAX_WAITING: usize = 5000;

#[derive(Default)]
pub(super) struct Questions {
    waiting: HashMap<Key, Waiting>,
    approved: IndexMap<Subject, Approvals>,
    /// Hashes of what was at least once not approved.
    refused: HashSet<u64>,
    hasher: foldhash::quality::RandomState,
}

struct Waiting {
    tool: String,
    server: Option<String>,
    input: Value,
    rule: Option<String>,
    /// `None` until a question is asked.
    verdict: Option<Verdict>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Approved,
    /// Also a question with no answer, since an agent does not report its user's no.
    NotApproved,
}

struct Approvals {
    count: u64,
    asked_by: Option<String>,
    evidence: Evidence,
}

impl Questions {
    pub(super) fn request(&mut self, key: Key, tool: &str, server: Option<String>, input: Value) {
        if self.waiting.len() >= MAX_WAITING {
            let all: Vec<_> = self.waiting.keys().copied().collect();
            all.into_iter().for_each(|key| self.close(key));
        }
        let waiting = Waiting { tool: tool.into(), server, input, rule: None, verdict: None };
        self.waiting.insert(key, waiting);
    }

    /// Takes note of any line of a call after its request.
    pub(super) fn follow(&mut self, key: Key, line: &Line<'_>) {
        let rule = || asking_rule(line.data().ok()?);
        let Some(waiting) = self.waiting.get_mut(&key) else { return };
        match &*line.event {
            payload::ApprovalRequested::NAME => {
                (waiting.verdict, waiting.rule) = (Some(Verdict::NotApproved), rule());
            }
            payload::ApprovalResolved::NAME => {
                waiting.verdict = match line.data().map(|it: Resolved| it.answer).as_deref() {
                    Ok("once" | "for_session") => Some(Verdict::Approved),
                    // No person has had a say.
                    Ok("automatic" | "pending" | "cancelled" | "failed") => None,
                    _ => Some(Verdict::NotApproved),
                };
            }
            payload::PermissionGranted::NAME if waiting.verdict.is_some() => {
                waiting.rule = waiting.rule.take().or_else(rule);
            }
            payload::ToolStarted::NAME
            | payload::ToolFinished::NAME
            | payload::ToolFailed::NAME => {
                self.close(key);
            }
            _ => {}
        }
    }

    /// The call has started or ended, so its question is over.
    fn close(&mut self, key: Key) {
        let Some(waiting) = self.waiting.remove(&key).filter(|it| it.verdict.is_some()) else {
            return;
        };
        let Some(subject) = waiting.subject() else { return };
        if waiting.verdict == Some(Verdict::NotApproved) {
            let hashes: Vec<_> = self.refusal(&subject).collect();
            self.refused.extend(hashes);
        } else if let Some(approvals) = self.approved.get_mut(&subject) {
            approvals.count += 1;
            approvals.evidence.add(&waiting.input);
        } else if self.approved.len() < MAX_SUBJECTS {
            let evidence = Evidence::new(&subject, &waiting.input);
            self.approved.insert(subject, Approvals { count: 1, asked_by: waiting.rule, evidence });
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
        let open = self.waiting.values().filter(|it| it.verdict == Some(Verdict::NotApproved));
        let open: Vec<_> = open.filter_map(Waiting::subject).collect();
        let unanswered: HashSet<_> = open.iter().flat_map(|it| self.refusal(it)).collect();
        let mut habits: Vec<_> = self.approved.iter().collect();
        habits.retain(|(subject, approvals)| {
            let hash = self.hash(subject, &subject.text);
            approvals.count >= MIN_APPROVALS
                && !self.refused.contains(&hash)
                && !unanswered.contains(&hash)
        });
        habits.sort_by_key(|(_, approvals)| Reverse(approvals.count));
        let listed = habits.into_iter().take(MAX_LISTED).filter_map(|(subject, approvals)| {
            Some(AlwaysApproved {
                tool: subject.tool.clone(),
                server: subject.server.clone(),
                approvals: approvals.count,
                asked_by: approvals.asked_by.clone(),
                rule: approvals.evidence.allow_rule(subject)?,
            })
        });
        listed.collect()
    }
}

/// The name of what asked, unless that was the default, which an allow rule overrules.
fn asking_rule(asked: Granted<'_>) -> Option<String> {
    let source = asked.source.unwrap_or_else(|| untyped::source(asked.rule.as_deref()));
    asked.rule.filter(|_| source != DecisionSource::Default).map(Into::into)
}

impl Waiting {
    fn subject(&self) -> Option<Subject> {
        Subject::of(&self.tool, self.server.as_deref(), &self.input)
    }
}
