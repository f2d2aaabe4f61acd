//! Counting events as they pass, and each call when its last line has been read.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Report;
use super::answers::Answers;
use super::calls::CallCounts;
use super::figures::{Denials, ModelFigures, Unenforced, Waiting, sum};
use crate::event::payload::{self, Payload, Usage};
use crate::journal::calls::{OpenCalls, Part, Step, lost_events};
use crate::journal::line::{Incomplete, Line};
use crate::journal::reader::Damage;
use crate::journal::{RecordedApproval, RecordedCall};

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

#[derive(Clone, Default)]
pub(super) struct Tally {
    open: OpenCalls,
    calls: CallCounts,
    runtimes: foldhash::HashMap<String, Lifetime>,
    denials: IndexMap<(Option<String>, String), Denials>,
    unenforced: IndexMap<(String, Option<String>), Unenforced>,
    waiting: Waiting,
    answers: Answers,
    models: IndexMap<String, ModelFigures>,
    audit_records: u64,
    lost: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lifetime {
    first_us: i64,
    last_us: i64,
}

#[derive(Deserialize)]
struct Response {
    model: String,
    usage: Option<Usage>,
}

impl Tally {
    /// `is_live` if the lines come as they are written.
    pub(super) fn new(is_live: bool) -> Self {
        Self { open: OpenCalls::new(is_live), ..Self::default() }
    }

    /// Gives `visit` each call that it has counted.
    pub(super) fn add(
        &mut self,
        line: &Line<'_>,
        mut visit: impl FnMut(RecordedCall),
    ) -> Result<(), Incomplete> {
        if let Some(part) = Part::of(line)? {
            if !self.open.is_echo(line, &part) {
                self.count_step(line, &part)?;
            }
            let mut ended = self.open.add(line, part);
            while let Some(call) = ended.take().or_else(|| self.open.pop_excess()) {
                self.count_call(&call);
                visit(*call);
            }
        } else if let Some(lost) = lost_events(line)? {
            self.lost = self.lost.saturating_add(lost);
        } else if let Some(approval) = RecordedApproval::of(line)? {
            // No runtime wrote it.
            self.answers.add(&approval);
            return Ok(());
        } else if line.event == payload::LlmResponse::NAME {
            self.count_response(line.data()?);
        } else if !SIGNS_OF_LIFE.contains(&&*line.event) {
            return Ok(());
        }
        let now = line.time_us;
        if let Some(Lifetime { first_us, last_us }) = self.runtimes.get_mut(&*line.runtime) {
            (*first_us, *last_us) = (now.min(*first_us), now.max(*last_us));
        } else {
            self.runtimes
                .insert(line.runtime.to_string(), Lifetime { first_us: now, last_us: now });
        }
        Ok(())
    }

    /// Counts what can happen several times to one call. A line without its figure is incomplete.
    fn count_step(
        &mut self,
        line: &Line<'_>,
        Part { step, data, .. }: &Part<'_>,
    ) -> Result<(), Incomplete> {
        match step {
            Step::Audited | Step::Refused => self.audit_records += u64::from(!data.unsynced),
            Step::Granted => {
                let Some(would_have) = &data.unenforced else { return Ok(()) };
                let first = || Unenforced {
                    would_have: would_have.clone(),
                    rule: data.rule.clone(),
                    reason: data.reason.clone().unwrap_or_default(),
                    count: 0,
                };
                let key = (would_have.clone(), data.rule.clone());
                self.unenforced.entry(key).or_insert_with(first).count += 1;
            }
            Step::Denied => {
                let (rule, reason) = (data.rule.clone(), data.reason.clone().ok_or(Incomplete)?);
                // Where no rule is named, the reason is all that tells denials apart.
                let key =
                    (rule.clone(), if rule.is_none() { reason.clone() } else { String::new() });
                self.denials.entry(key).or_insert(Denials { rule, reason, count: 0 }).count += 1;
            }
            Step::Answered => {
                let (answer, waited_us) =
                    data.answer.as_deref().zip(data.waited_us).ok_or(Incomplete)?;
                if answer != "automatic" {
                    self.waiting.questions += 1;
                    self.waiting.untimed += u64::from(data.includes_run);
                    let waited_us = if data.includes_run { 0 } else { waited_us };
                    self.waiting.total_us = self.waiting.total_us.saturating_add(waited_us);
                    self.calls.users.of(line.principal_id.as_deref()).questions += 1;
                }
            }
            Step::Finished | Step::Failed if data.duration_us.is_none() => return Err(Incomplete),
            Step::Failed if data.kind.is_none() => return Err(Incomplete),
            _ => {}
        }
        Ok(())
    }

    fn count_call(&mut self, call: &RecordedCall) {
        self.calls.add(call);
        if let Some(counted) = call.notes.false_wait {
            self.waiting.untimed += 1;
            self.waiting.total_us =
                self.waiting.total_us.saturating_sub(counted.as_micros() as u64);
        }
    }

    fn count_response(&mut self, Response { model, usage }: Response) {
        let usage = usage.unwrap_or_default();
        let first = |model: &String| ModelFigures { model: model.clone(), ..Default::default() };
        let used = self.models.entry(model).or_insert_with_key(first);
        used.responses += 1;
        used.input_tokens = used.input_tokens.saturating_add(usage.input_tokens());
        used.output_tokens = used.output_tokens.saturating_add(usage.output_tokens());
    }

    /// Counts the calls that are still open as they stand, and gives them to `visit`.
    pub(super) fn finish(
        mut self,
        damaged_lines: Damage,
        mut visit: impl FnMut(RecordedCall),
    ) -> Report {
        while let Some(call) = self.open.pop_oldest() {
            self.count_call(&call);
            visit(*call);
        }
        let (total_time_us, tools) = (self.total_time_us(), self.calls.tools());
        let mut denials: Vec<_> = self.denials.into_values().collect();
        denials.sort_by_key(|denials| Reverse(denials.count));
        let mut unenforced: Vec<_> = self.unenforced.into_values().collect();
        unenforced.sort_by_key(|stopped| Reverse(stopped.count));
        let mut models: Vec<_> = self.models.into_values().collect();
        models.sort_by_key(|used| Reverse(used.input_tokens.saturating_add(used.output_tokens)));
        Report {
            runtimes: self.runtimes.len(),
            total_time_us,
            call_time_us: self.calls.time_us(),
            calls: sum(tools.iter().map(|tool| tool.calls)),
            failures: sum(tools.iter().map(|tool| tool.failures)),
            repeated_calls: self.calls.repeated(),
            replayed_calls: self.calls.replayed,
            unfinished: self.calls.unfinished(),
            outcomes: self.calls.outcomes,
            tools,
            users: self.calls.users.figures(),
            slowest: self.calls.slowest,
            denials,
            unenforced,
            waiting_for_people: self.waiting,
            parked_questions: self.answers.sorted(),
            #[cfg(feature = "rules")]
            always_approved: self.calls.questions.always_approved(),
            #[cfg(not(feature = "rules"))]
            always_approved: Vec::new(),
            models,
            cost: None,
            audit_records: self.audit_records,
            lost_events: self.lost,
            damaged_lines,
        }
    }

    /// The time in which at least one runtime was alive.
    fn total_time_us(&self) -> u64 {
        let mut lifetimes: Vec<_> = self.runtimes.values().collect();
        lifetimes.sort_unstable();
        let mut counted_to = i64::MIN;
        sum(lifetimes.into_iter().map(|lifetime| {
            let from = lifetime.first_us.max(counted_to);
            counted_to = lifetime.last_us.max(from);
            counted_to.abs_diff(from)
        }))
    }
}
