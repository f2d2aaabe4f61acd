//! Sorting recorded calls into those that want a rule, and those that no rule may cover.

use std::collections::HashSet;

use anyhow::ensure;
use indexmap::IndexMap;
use tower_tool::event::payload::Resolution;
use tower_tool::journal::{Outcome, RecordedCall};
use tower_tool::policy::rules::{Pack, RecordGaps, Rules};
use tower_tool::policy::{DecisionSource, Effect, Policy as _};
use tower_tool::{ErrorKind, Principal, ToolCall};

use super::checkouts::Checkouts;
use super::grant::{self, Grant};
use super::policy::Policy;
use crate::prepare::{Setting, prepare};
use crate::simulate::flow::{Known, Sessions};

const MAX_DIFFERENT_CALLS: usize = 200_000;

/// What makes two calls the same: the server, the tool, the working folder and the summary.
type Key = (Option<String>, String, Option<String>, String);

/// Equal calls that only the default stopped, or would have.
pub struct Wanted {
    pub call: ToolCall,
    pub gaps: RecordGaps,
    pub count: u64,
    /// For each of its commands, paths and hosts, the grants that would cover it, widest first.
    pub choices: Vec<Vec<Grant>>,
}

impl Wanted {
    pub fn may_use(&self, grant: &Grant) -> bool {
        self.choices.iter().flatten().any(|choice| choice == grant)
    }
}

/// Of the calls that were stopped or would have been, and that the policy does not allow by now.
#[derive(Default)]
pub struct Counts {
    pub all: u64,
    pub refused: u64,
    /// An ask rule, `[flow]` or another check would go on asking.
    pub overruled: u64,
}

enum Verdict {
    Wanted,
    Refused,
    Overruled,
    /// It was stopped, and is evidence neither way.
    Unclear,
}

pub struct Evidence<'a> {
    policy: &'a Policy,
    rules: Rules,
    /// They know what is dangerous, also where the policy does not use them.
    packs: Rules,
    no_rules: Rules,
    flow: Sessions,
    /// The sessions in which an agent has reported a result.
    reporting: HashSet<String>,
    wanted: IndexMap<Key, Wanted>,
    refused: IndexMap<Key, ToolCall>,
    checkouts: Checkouts<'a>,
    pub counts: Counts,
}

impl<'a> Evidence<'a> {
    pub fn new(policy: &'a Policy, whole_sessions: bool) -> anyhow::Result<Self> {
        let bare = || Rules::builder(Effect::Allow).root(policy.root());
        let known = Known { whole_sessions, groups: false, attributes: false };
        Ok(Self {
            policy,
            rules: policy.config.rules(),
            packs: bare().packs(Pack::PROTECTIVE).build()?,
            no_rules: bare().build()?,
            flow: Sessions::new(&policy.config, known),
            reporting: HashSet::new(),
            wanted: IndexMap::new(),
            refused: IndexMap::new(),
            checkouts: Checkouts::new(policy.root()),
            counts: Counts::default(),
        })
    }

    /// One journal has all of a user's projects, and a habit in one is no reason for a rule in another.
    pub fn wanted(&self) -> impl Iterator<Item = &Wanted> {
        let is_for_project = self.policy.targets.iter().any(|target| target.is_project);
        let is_foreign = move |cwd: &str| is_for_project && self.checkouts.is_in_other_project(cwd);
        let kept = self
            .wanted
            .iter()
            .filter(move |((_, _, cwd, _), _)| !cwd.as_deref().is_some_and(is_foreign));
        kept.map(|(_, wanted)| wanted)
    }

    pub fn refused(&self) -> impl Iterator<Item = &ToolCall> {
        self.refused.values()
    }

    /// The refusals of files in this repository's other checkouts, as if they had happened here.
    pub fn refused_in_other_checkouts(&self) -> Vec<ToolCall> {
        let elsewhere = self.refused.iter().filter_map(|((_, _, cwd, _), call)| {
            Some((cwd.as_deref().filter(|cwd| self.checkouts.is_in_another(cwd))?, call))
        });
        let moved = |(cwd, call)| {
            self.checkouts.moved_here(call, cwd, self.no_rules.explain(call).findings())
        };
        elsewhere.flat_map(moved).collect()
    }

    /// Give it each call, in order.
    pub fn add(&mut self, recorded: &RecordedCall) -> anyhow::Result<()> {
        self.checkouts.note(recorded);
        let principal = recorded.user().map(Principal::new);
        let setting =
            Setting { principal, routes: Some(&self.policy.config), ..Setting::default() };
        let call = prepare(recorded.to_call(), setting);
        let by_flow = self.flow.judge(recorded, &call);
        let passes_flow =
            by_flow.is_ok_and(|said| said.is_none_or(|said| said.effect() == Effect::Allow));
        if recorded.outcome() == Outcome::Succeeded {
            self.reporting.extend(recorded.session_id().map(Into::into));
        }
        let Some(mut verdict) = self.as_recorded(recorded) else { return Ok(()) };

        // No proxy declares a tool read-only, and a Rust program's journal does not say.
        let gaps = recorded.gaps().with_read_only(recorded.is_read_only().or(Some(false)));
        let key = (
            call.server().map(Into::into),
            call.name().into(),
            recorded.cwd().map(Into::into),
            recorded.summary(),
        );
        if matches!(verdict, Verdict::Wanted) && !passes_flow {
            verdict = Verdict::Overruled;
        } else if matches!(verdict, Verdict::Wanted) && !self.wanted.contains_key(&key) {
            let Some(now) = self.by_present_rules(&call, &gaps) else { return Ok(()) };
            verdict = now;
        }
        self.counts.all += 1;
        match verdict {
            Verdict::Wanted => {
                let wanted = self.wanted.entry(key).or_insert_with(|| {
                    let explained = self.no_rules.explain(&call);
                    let is_read_only = recorded.is_read_only() == Some(true);
                    let choices = grant::choices(
                        &call,
                        explained.findings(),
                        is_read_only,
                        self.policy.root(),
                    );
                    Wanted { call, gaps, count: 0, choices }
                });
                wanted.count += 1;
            }
            Verdict::Refused => {
                self.counts.refused += 1;
                self.refused.entry(key).or_insert(call);
            }
            Verdict::Overruled => self.counts.overruled += 1,
            Verdict::Unclear => {}
        }
        ensure!(
            self.wanted.len() + self.refused.len() <= MAX_DIFFERENT_CALLS,
            "--rules takes {MAX_DIFFERENT_CALLS} different calls at most: narrow the range with --since"
        );
        Ok(())
    }

    /// `None` if nothing objected to the call.
    fn as_recorded(&self, call: &RecordedCall) -> Option<Verdict> {
        use Resolution::{Automatic, Cancelled, Failed, ForSession, Once, Pending};
        let answer = call.question().map(|question| question.answer());
        // No answer counts as a no, since an agent does not report its user's.
        let is_declined = answer.is_some_and(|answer| {
            !matches!(answer, Some(Once | ForSession | Automatic | Pending | Cancelled | Failed))
        });
        if is_declined || call.outcome() == Outcome::Failed(ErrorKind::Declined) {
            return Some(Verdict::Refused);
        }
        let decision = call.decision().filter(|decision| decision.effect() != Effect::Allow)?;
        let is_by_default = decision.source() == DecisionSource::Default;
        // The agent's own prompt may have been declined.
        let is_unreported = call.outcome() == Outcome::Unknown
            && call.session_id().is_some_and(|session| self.reporting.contains(session));
        Some(match decision.effect() {
            Effect::Deny if !is_by_default || decision.is_enforced() => Verdict::Refused,
            _ if !is_by_default => Verdict::Overruled,
            _ if is_unreported || matches!(answer, Some(Some(Pending | Cancelled | Failed))) => {
                Verdict::Unclear
            }
            _ => Verdict::Wanted,
        })
    }

    /// The policy may have changed since the call. `None` if it allows the call by now.
    fn by_present_rules(&self, call: &ToolCall, gaps: &RecordGaps) -> Option<Verdict> {
        let Ok(now) = self.rules.decide_recorded(call, gaps) else { return Some(Verdict::Unclear) };
        let is_by_default = now.source() == DecisionSource::Default;
        Some(match now.effect() {
            Effect::Allow if !is_by_default || !self.policy.targets.is_empty() => return None,
            Effect::Deny if !is_by_default => Verdict::Refused,
            Effect::Ask if !is_by_default => Verdict::Overruled,
            _ => match self.packs.decide(call).effect() {
                Effect::Allow => Verdict::Wanted,
                Effect::Ask => Verdict::Unclear,
                Effect::Deny => Verdict::Refused,
            },
        })
    }
}
