//! What each line adds to its call. Kinds are read as text, since a later release may add some.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde_json::value::RawValue;

use super::call::{ForReplay, Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
use crate::ErrorKind;
use crate::event::payload::{self, Payload, Resolution};
use crate::id::{CallId, RuntimeId};
use crate::journal::line::{AUDIT_RECORD, AUDIT_REFUSAL, Incomplete, Line};
use crate::journal::untyped;
use crate::policy::{DecisionSource, Effect};

pub(super) struct Part<'a> {
    stage: Stage,
    data: Data<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Requested,
    Audited,
    Refused,
    Granted,
    Denied,
    Asked,
    Answered,
    Started,
    Finished,
    Failed,
}

/// The fields of all the payloads of a call.
#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    tool: Cow<'a, str>,
    original_tool: Option<String>,
    server: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(borrow, alias = "error")]
    output: Option<&'a RawValue>,
    detail: Option<String>,
    rule: Option<String>,
    reason: Option<String>,
    unenforced: Option<String>,
    effect: Option<String>,
    source: Option<DecisionSource>,
    answer: Option<String>,
    by: Option<String>,
    comment: Option<String>,
    waited_us: Option<u64>,
    duration_us: Option<u64>,
    kind: Option<String>,
    #[serde(default)]
    started: bool,
    #[serde(default)]
    fatal: bool,
    #[serde(borrow)]
    trail: Option<&'a RawValue>,
}

impl<'a> Part<'a> {
    /// `None` for a line that adds nothing to a call.
    pub(super) fn of(line: &Line<'a>) -> Result<Option<Self>, Incomplete> {
        let stage = match &*line.event {
            payload::ToolRequested::NAME => Stage::Requested,
            AUDIT_RECORD => Stage::Audited,
            AUDIT_REFUSAL => Stage::Refused,
            payload::PermissionGranted::NAME => Stage::Granted,
            payload::PermissionDenied::NAME => Stage::Denied,
            payload::ApprovalRequested::NAME => Stage::Asked,
            payload::ApprovalResolved::NAME => Stage::Answered,
            payload::ToolStarted::NAME => Stage::Started,
            payload::ToolFinished::NAME => Stage::Finished,
            payload::ToolFailed::NAME => Stage::Failed,
            _ => return Ok(None),
        };
        Ok(Some(Self { stage, data: line.data()? }))
    }

    pub(super) fn is_request(&self) -> bool {
        self.stage == Stage::Requested
    }

    pub(super) fn is_ending(&self) -> bool {
        matches!(self.stage, Stage::Finished | Stage::Failed)
    }
}

fn named<T: DeserializeOwned>(name: Option<String>) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(&name?)).ok()
}

fn text(field: &Option<Cow<'_, str>>) -> Option<String> {
    field.as_deref().map(Into::into)
}

impl RecordedCall {
    pub(super) fn beginning_with(line: &Line<'_>, (runtime, call_id): (RuntimeId, CallId)) -> Self {
        Self {
            time: line.time(),
            user: text(&line.principal_id),
            agent: None,
            server: None,
            tool: String::new(),
            input: None,
            outcome: Outcome::Unfinished,
            duration: None,
            decision: None,
            question: None,
            policy: None,
            final_tool: None,
            final_input: None,
            trail: Vec::new(),
            result: None,
            session: text(&line.session_id),
            runtime,
            call_id,
            parent_id: line.parent_id,
            context: None,
            started: false,
            is_requested: false,
            for_replay: ForReplay::default(),
            is_handed_off: false,
        }
    }

    pub(super) fn take(&mut self, line: &Line<'_>, Part { stage, data }: Part<'_>) {
        self.policy = text(&line.policy).or(self.policy.take());
        if line.handoff.is_some() {
            (self.outcome, self.is_handed_off) = (Outcome::Unknown, true);
        }
        if let Some(context) = line.context {
            self.context = serde_json::from_str(context.get()).ok();
        }
        let has_content = data.detail.as_deref() != Some("none");
        let input = data.input.filter(|_| has_content);
        let (effect, reason) = (named(data.effect), data.reason.as_deref());
        let source = || data.source.unwrap_or_else(|| untyped::source(data.rule.as_deref()));
        let decision = |effect, enforced| RecordedDecision {
            effect,
            source: source(),
            rule: data.rule.clone(),
            reason: data.reason.clone(),
            enforced,
        };
        // An audit record that is ahead of the request shows the call as it went on to its tool.
        let audited = (stage == Stage::Requested
            && self.outcome == Outcome::Unknown
            && !self.is_handed_off)
            .then(|| {
                (self.final_tool.take().unwrap_or_else(|| self.tool.clone()), self.input.clone())
            });
        // The request may also be in a deleted file.
        if stage == Stage::Requested || !self.is_requested {
            self.tool = data.original_tool.unwrap_or_else(|| data.tool.to_string());
            self.input = input.map(ToOwned::to_owned).or(self.input.take());
            self.server = data.server.or(self.server.take());
            self.agent = text(&line.agent).or(self.agent.take());
        }
        match stage {
            Stage::Requested => {
                (self.time, self.is_requested) = (line.time(), true);
                self.for_replay.is_whole = data.detail.as_deref() == Some("whole");
                if let Some((tool, input)) = audited {
                    self.went_on_as(&tool, input.as_deref());
                }
            }
            // These two stand unless the call's ending follows.
            Stage::Audited => {
                self.outcome = Outcome::Unknown;
                self.went_on_as(&data.tool, input);
            }
            Stage::Refused => {
                self.outcome = Outcome::Failed(named(data.kind).unwrap_or(ErrorKind::Failed));
            }
            Stage::Granted => {
                let unenforced = named(data.unenforced);
                let effect =
                    effect.or(unenforced).unwrap_or_else(|| untyped::effect_of_grant(reason));
                self.decide(decision(effect, unenforced.is_none()));
            }
            Stage::Denied => {
                // An approver's failure, or any answer but a yes, ends the question and decides nothing.
                // A yes can still be overruled by a fresh denial.
                let is_no = self.question.as_ref().is_some_and(|question| !question.is_approved());
                let effect = if is_no {
                    Effect::Ask
                } else {
                    effect.unwrap_or_else(|| untyped::effect_of_denial(reason))
                };
                self.decide(decision(effect, true));
            }
            Stage::Asked => {
                self.question = Some(RecordedQuestion::at(line.time()));
                self.decide(decision(Effect::Ask, true));
            }
            Stage::Answered => {
                let question = self.question.get_or_insert(RecordedQuestion::at(line.time()));
                question.answer = named(data.answer);
                question.waited = data.waited_us.map(Duration::from_micros);
                (question.by, question.comment) = (data.by, data.comment);
            }
            Stage::Started => {
                self.started = true;
                self.went_on_as(&data.tool, input);
            }
            Stage::Finished | Stage::Failed => {
                self.outcome = match stage {
                    Stage::Finished => Outcome::Succeeded,
                    _ => Outcome::Failed(named(data.kind).unwrap_or(ErrorKind::Failed)),
                };
                self.for_replay.error_started = data.started;
                self.for_replay.error_fatal = data.fatal;
                self.duration = data.duration_us.map(Duration::from_micros);
                self.result = data.output.filter(|_| has_content).map(ToOwned::to_owned);
                let trail = data.trail.and_then(|trail| serde_json::from_str(trail.get()).ok());
                self.trail = trail.unwrap_or_default();
            }
        }
    }

    fn went_on_as(&mut self, tool: &str, input: Option<&RawValue>) {
        let sent = self.input.as_deref().map(RawValue::get);
        let input = input.filter(|input| Some(input.get()) != sent);
        let tool = (tool != self.tool).then_some(tool);
        let last = (self.final_tool.as_deref(), self.final_input.as_deref().map(RawValue::get));
        if last == (tool, input.map(RawValue::get)) {
            return;
        }
        let earlier = (self.final_tool.take(), self.final_input.take());
        if earlier.0.is_some() || earlier.1.is_some() {
            self.for_replay.earlier_attempts.push(earlier);
        }
        (self.final_tool, self.final_input) = (tool.map(Into::into), input.map(ToOwned::to_owned));
    }

    /// Of several decisions, the first of the strictest stands.
    fn decide(&mut self, new: RecordedDecision) {
        let strictness = |decision: &RecordedDecision| {
            (decision.enforced && decision.effect != Effect::Allow, decision.effect)
        };
        match &mut self.decision {
            Some(old) if strictness(old) > strictness(&new) => {}
            Some(old) if (old.effect, old.enforced) == (new.effect, new.enforced) => {
                if old.rule.is_none() && new.rule.is_some() {
                    (old.rule, old.source) = (new.rule, new.source);
                }
            }
            slot => *slot = Some(new),
        }
    }
}

pub(super) fn lets_run(answer: Resolution) -> bool {
    use Resolution::{Automatic, Edited, ForSession, Once};
    matches!(answer, Once | ForSession | Edited | Automatic)
}
