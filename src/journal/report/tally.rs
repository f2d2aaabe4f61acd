//! Counting events as they pass. It keeps a duration and a hash for each call, and no event.

mod calls;

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use self::calls::OpenCall;
use super::Report;
use super::fields::{Dropped, Ended, Granted, Resolved, Responded};
use super::figures::{
    self, Denials, ModelFigures, Outcomes, SlowCall, Stage, ToolFigures, Unenforced, Waiting, sum,
};
#[cfg(feature = "rules")]
use super::questions::Questions;
use super::users::Users;
use crate::event::payload::{self, Payload};
use crate::id::CallId;
use crate::journal::line::{AUDIT_RECORD, AUDIT_REFUSAL, Incomplete, Line};
use crate::journal::reader::Damage;

/// Events that add no figure, but show that their runtime was alive. Unknown ones do not even do
/// that, so that a report is the same with and without them.
const SIGNS_OF_LIFE: &[&str] = &[
    payload::RuntimeStarting::NAME,
    payload::RuntimeStarted::NAME,
    payload::RuntimeStopping::NAME,
    payload::RuntimeStopped::NAME,
    payload::SessionCreated::NAME,
    payload::SessionForked::NAME,
    payload::SessionClosed::NAME,
    payload::TurnStart::NAME,
    payload::TurnEnd::NAME,
    payload::AgentStarted::NAME,
    payload::AgentFinished::NAME,
    payload::AgentFailed::NAME,
    payload::AgentCancelled::NAME,
    payload::LlmRequest::NAME,
    payload::LlmError::NAME,
];

/// Entries in the order of their first use, so that an index can stand for a name.
type ByName<T> = IndexMap<String, T, foldhash::fast::RandomState>;

/// The number of a runtime, and a call of it.
pub(super) type Key = (usize, CallId);

#[derive(Default)]
pub(super) struct Tally {
    runtimes: ByName<Option<Lifetime>>,
    tools: ByName<ToolTally>,
    open: HashMap<Key, OpenCall>,
    preview_bytes: usize,
    /// The refusals whose endings have not come yet, each with its kind and its user.
    refusals: IndexMap<Key, (String, Option<String>)>,
    outcomes: ByName<u64>,
    users: Users,
    #[cfg(feature = "rules")]
    questions: Questions,
    slowest: Vec<SlowCall>,
    denials: IndexMap<(Option<String>, String), Denials>,
    unenforced: IndexMap<(String, Option<String>), Unenforced>,
    waiting: Waiting,
    models: ByName<ModelFigures>,
    hasher: foldhash::quality::RandomState,
    seen: HashSet<u64>,
    repeated: u64,
    inputs_hidden: bool,
    audit_records: u64,
    lost: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lifetime {
    first_us: i64,
    last_us: i64,
}

#[derive(Default)]
struct ToolTally {
    durations_us: Vec<u64>,
    failures: u64,
    open: u64,
}

impl Tally {
    pub(super) fn add(&mut self, line: &Line<'_>) -> Result<(), Incomplete> {
        match &*line.event {
            payload::ToolRequested::NAME => self.request(line, line.call()?, line.data()?),
            payload::ToolStarted::NAME => self.advance(line, Stage::Started),
            payload::ToolFinished::NAME => self.end(line, line.call()?, &line.data()?, None),
            payload::ToolFailed::NAME => {
                let ended: Ended<'_> = line.data()?;
                self.end(
                    line,
                    line.call()?,
                    &ended,
                    Some(ended.kind.as_deref().ok_or(Incomplete)?),
                );
            }
            payload::PermissionGranted::NAME => self.grant(line.data()?),
            payload::PermissionDenied::NAME => self.deny(&line.data()?),
            payload::ApprovalRequested::NAME => self.advance(line, Stage::AwaitingApproval),
            payload::ApprovalResolved::NAME => {
                let resolved: Resolved = line.data()?;
                self.advance(line, Stage::Requested);
                if resolved.answer != "automatic" {
                    self.waiting.questions += 1;
                    self.users.of(line).questions += 1;
                    self.waiting.total_us =
                        self.waiting.total_us.saturating_add(resolved.waited_us);
                }
            }
            payload::LlmResponse::NAME => self.respond(line.data()?),
            payload::EventsDropped::NAME => {
                self.lost = self.lost.saturating_add(line.data::<Dropped>()?.count)
            }
            AUDIT_RECORD | AUDIT_REFUSAL => self.audit(line, line.call()?, line.data()?),
            other if SIGNS_OF_LIFE.contains(&other) => {}
            _ => return Ok(()),
        }
        #[cfg(feature = "rules")]
        if let Some(key) = self.runtimes.get_index_of(&*line.runtime).zip(line.call_id) {
            self.questions.follow(key, line);
        }
        let now = line.time_us;
        let lifetime = entry(&mut self.runtimes, &line.runtime)
            .1
            .get_or_insert(Lifetime { first_us: now, last_us: now });
        *lifetime =
            Lifetime { first_us: lifetime.first_us.min(now), last_us: lifetime.last_us.max(now) };
        Ok(())
    }

    fn grant(&mut self, granted: Granted<'_>) {
        let Some(would_have) = granted.unenforced else { return };
        let (rule, reason) =
            (granted.rule.map(Cow::into_owned), granted.reason.unwrap_or_default());
        self.unenforced
            .entry((would_have.clone(), rule.clone()))
            .or_insert(Unenforced { would_have, rule, reason, count: 0 })
            .count += 1;
    }

    fn deny(&mut self, denied: &payload::PermissionDenied) {
        let rule = denied.rule().map(str::to_owned);
        // Where no rule is named, the reason is all that tells denials apart.
        let key =
            (rule.clone(), if rule.is_none() { denied.reason().into() } else { String::new() });
        self.denials
            .entry(key)
            .or_insert_with(|| Denials { rule, reason: denied.reason().into(), count: 0 })
            .count += 1;
    }

    fn respond(&mut self, responded: Responded) {
        let usage = responded.usage.unwrap_or_default();
        let used = entry(&mut self.models, &responded.model).1;
        used.model = responded.model;
        used.responses += 1;
        used.input_tokens = used.input_tokens.saturating_add(usage.input_tokens());
        used.output_tokens = used.output_tokens.saturating_add(usage.output_tokens());
    }

    pub(super) fn report(&mut self, damaged_lines: Damage) -> Report {
        self.settle_audited();
        let call_time_us =
            sum(self.tools.values().flat_map(|tally| tally.durations_us.iter().copied()));
        let mut tools: Vec<_> =
            self.tools.iter_mut().map(|(name, tally)| tally.figures(name, call_time_us)).collect();
        tools.sort_by_key(|tool| Reverse((tool.total_us, tool.calls)));
        let mut denials: Vec<_> = self.denials.values().cloned().collect();
        denials.sort_by_key(|denials| Reverse(denials.count));
        let mut unenforced: Vec<_> = self.unenforced.values().cloned().collect();
        unenforced.sort_by_key(|stopped| Reverse(stopped.count));
        let mut models: Vec<_> = self.models.values().cloned().collect();
        models.sort_by_key(|used| Reverse(used.input_tokens.saturating_add(used.output_tokens)));
        Report {
            runtimes: self.runtimes.len(),
            total_time_us: self.total_time_us(),
            call_time_us,
            calls: sum(tools.iter().map(|tool| tool.calls)),
            failures: sum(tools.iter().map(|tool| tool.failures)),
            repeated_calls: (!self.inputs_hidden).then_some(self.repeated),
            outcomes: Outcomes::from_iter(self.outcomes.clone()),
            tools,
            users: self.users.figures(),
            slowest: self.slowest.clone(),
            denials,
            unenforced,
            waiting_for_people: self.waiting,
            #[cfg(feature = "rules")]
            always_approved: self.questions.always_approved(),
            #[cfg(not(feature = "rules"))]
            always_approved: Vec::new(),
            models,
            cost: None,
            unfinished: self.unfinished(),
            audit_records: self.audit_records,
            lost_events: self.lost,
            damaged_lines,
        }
    }

    /// The time in which at least one runtime was alive.
    fn total_time_us(&self) -> u64 {
        let mut lifetimes: Vec<_> = self.runtimes.values().flatten().collect();
        lifetimes.sort_unstable();
        let mut counted_to = i64::MIN;
        sum(lifetimes.into_iter().map(|lifetime| {
            let from = lifetime.first_us.max(counted_to);
            counted_to = lifetime.last_us.max(from);
            counted_to.abs_diff(from)
        }))
    }
}

impl ToolTally {
    fn figures(&mut self, name: &str, call_time_us: u64) -> ToolFigures {
        self.durations_us.sort_unstable();
        let total_us = sum(self.durations_us.iter().copied());
        ToolFigures {
            tool: name.into(),
            calls: self.durations_us.len() as u64 + self.open,
            failures: self.failures,
            median_us: figures::median(&self.durations_us),
            p95_us: figures::p95(&self.durations_us),
            total_us,
            share: total_us as f64 / call_time_us.max(1) as f64,
        }
    }
}

/// Copies the name only on its first use.
fn entry<'a, T: Default>(map: &'a mut ByName<T>, name: &str) -> (usize, &'a mut T) {
    let index =
        map.get_index_of(name).unwrap_or_else(|| map.insert_full(name.into(), T::default()).0);
    (index, &mut map[index])
}
