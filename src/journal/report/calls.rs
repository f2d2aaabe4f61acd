//! The figures that count whole calls. It keeps a duration and a hash of each.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::figures::{
    self, CallLabel, Outcomes, SlowCall, Stage, ToolFigures, UNKNOWN, Unfinished, UnfinishedCall,
    sum,
};
#[cfg(feature = "rules")]
use super::questions::Questions;
use super::users::Users;
use crate::ErrorKind::{Declined, Denied};
use crate::id::CallId;
use crate::journal::{Outcome, RecordedCall};
use crate::redact::{Detail, Redactor};

const SLOWEST: usize = 5;
const LISTED_UNFINISHED: usize = 100;
/// A longer input may have been recorded whole, and its preview then leaves out its bulk.
const LONG_INPUT_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct CallCounts {
    tools: HashMap<String, ToolCounts>,
    pub(super) outcomes: Outcomes,
    pub(super) users: Users,
    #[cfg(feature = "rules")]
    pub(super) questions: Questions,
    pub(super) slowest: Vec<SlowCall>,
    unfinished: u64,
    unknown: u64,
    first_unfinished: Vec<((SystemTime, CallId), UnfinishedCall)>,
    hasher: foldhash::quality::RandomState,
    seen: HashSet<u64>,
    repeated: u64,
    pub(super) replayed: u64,
    inputs_hidden: bool,
}

#[derive(Clone)]
struct ToolCounts {
    /// The number of its first call, which orders the tools that tie.
    first_call: u64,
    calls: u64,
    failures: u64,
    durations_us: Vec<u64>,
}

impl CallCounts {
    pub(super) fn add(&mut self, call: &RecordedCall) {
        let input = call.input();
        self.replayed += u64::from(call.is_replay());
        self.inputs_hidden |= call.notes.detail == Some(Detail::None);
        if call.input_json().is_some() {
            let hash =
                self.hasher.hash_one((call.runtime_id(), call.session_id(), call.tool(), &input));
            self.repeated += u64::from(!self.seen.insert(hash));
        }
        #[cfg(feature = "rules")]
        self.questions.add(call, &input);

        let number = call.notes.number;
        let tool = self.tools.entry(call.tool().into()).or_insert(ToolCounts {
            first_call: number,
            calls: 0,
            failures: 0,
            durations_us: Vec::new(),
        });
        let user = self.users.of(call.user());
        tool.first_call = tool.first_call.min(number);
        tool.calls += 1;
        user.calls += 1;
        if matches!(call.outcome(), Outcome::Unknown | Outcome::Unfinished) {
            return self.add_unfinished(call, input);
        }

        // A refusal whose ending was lost took no time.
        let duration_us = call.duration().unwrap_or_default().as_micros() as u64;
        let outcome = call.notes.error_kind.as_deref().unwrap_or(call.outcome().as_str());
        let has_failed = call.outcome() != Outcome::Succeeded;
        tool.durations_us.push(duration_us);
        tool.failures += u64::from(has_failed);
        user.failures += u64::from(has_failed);
        user.refused += u64::from(matches!(call.outcome(), Outcome::Failed(Denied | Declined)));
        user.total_us = user.total_us.saturating_add(duration_us);
        *self.outcomes.entry(outcome.into()).or_default() += 1;

        let rank = self.slowest.partition_point(|slow| slow.duration_us >= duration_us);
        if rank < SLOWEST && call.notes.has_ending {
            let slow = SlowCall { call: label(call, input), duration_us, outcome: outcome.into() };
            self.slowest.insert(rank, slow);
            self.slowest.truncate(SLOWEST);
        }
    }

    fn add_unfinished(&mut self, call: &RecordedCall, input: Value) {
        let may_have_run = call.outcome() == Outcome::Unknown;
        self.unfinished += 1;
        self.unknown += u64::from(may_have_run);
        let order = (call.time(), call.id());
        let rank = self.first_unfinished.partition_point(|(other, _)| *other <= order);
        if rank < LISTED_UNFINISHED {
            let outcome = may_have_run.then_some(UNKNOWN);
            let listed = UnfinishedCall { call: label(call, input), stage: stage(call), outcome };
            self.first_unfinished.insert(rank, (order, listed));
            self.first_unfinished.truncate(LISTED_UNFINISHED);
        }
    }

    pub(super) fn repeated(&self) -> Option<u64> {
        (!self.inputs_hidden).then_some(self.repeated)
    }

    pub(super) fn unfinished(&self) -> Unfinished {
        let first = self.first_unfinished.iter().map(|(_, call)| call.clone()).collect();
        Unfinished { count: self.unfinished, unknown: self.unknown, first }
    }

    pub(super) fn time_us(&self) -> u64 {
        sum(self.tools.values().flat_map(|tool| tool.durations_us.iter().copied()))
    }

    /// Those that took the most time come first.
    pub(super) fn tools(&mut self) -> Vec<ToolFigures> {
        let time_us = self.time_us();
        let mut tools: Vec<_> = self.tools.iter_mut().collect();
        tools.sort_by_key(|(_, tool)| tool.first_call);
        let mut tools: Vec<_> =
            tools.into_iter().map(|(name, tool)| tool.figures(name, time_us)).collect();
        tools.sort_by_key(|tool| Reverse((tool.total_us, tool.calls)));
        tools
    }
}

impl ToolCounts {
    fn figures(&mut self, name: &str, all_tools_us: u64) -> ToolFigures {
        self.durations_us.sort_unstable();
        let total_us = sum(self.durations_us.iter().copied());
        ToolFigures {
            tool: name.into(),
            calls: self.calls,
            failures: self.failures,
            median_us: figures::median(&self.durations_us),
            p95_us: figures::p95(&self.durations_us),
            total_us,
            share: total_us as f64 / all_tools_us.max(1) as f64,
        }
    }
}

fn stage(call: &RecordedCall) -> Stage {
    let is_asking = call
        .question()
        .is_some_and(|question| question.answer().is_none() && question.waited().is_none());
    // A crash can lose the answer, which is an event, and keep the audit record that followed it.
    if is_asking && (call.notes.is_handed_off || !call.notes.is_audited) {
        Stage::AwaitingApproval
    } else if call.started() || call.notes.is_audited {
        Stage::Started
    } else {
        Stage::Requested
    }
}

fn label(call: &RecordedCall, mut input: Value) -> CallLabel {
    // So that it does not depend on whether some other crate makes serde_json keep the order.
    input.sort_all_objects();
    let mut input_preview = call.input_json().map(|_| input.to_string()).unwrap_or_default();
    if input_preview.len() > LONG_INPUT_BYTES {
        input_preview = Redactor::new().view(&input).to_string();
    }
    CallLabel {
        runtime: call.runtime_id().to_string(),
        call_id: call.id(),
        tool: call.tool().into(),
        input_preview,
        summary: call.summary(),
    }
}
