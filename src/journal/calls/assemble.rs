//! What each line adds to its call.

use std::borrow::Cow;
use std::mem;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde_json::value::RawValue;

use super::call::{Notes, Outcome, RecordedCall, RecordedDecision, RecordedQuestion, RecordedSite};
use super::part::{Part, Step};
use crate::ErrorKind;
use crate::id::{CallId, RuntimeId};
use crate::journal::line::{Line, as_text};
use crate::journal::untyped;
use crate::policy::{DecisionSource, Effect};
use crate::redact::Detail;
use crate::trail::Changed;

fn named<T: DeserializeOwned>(name: &Option<String>) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(name.as_ref()?)).ok()
}

fn text(field: &Option<Cow<'_, str>>) -> Option<String> {
    field.as_deref().map(Into::into)
}

impl RecordedCall {
    pub(super) fn beginning_with(
        line: &Line<'_>,
        number: u64,
        runtime: RuntimeId,
        call_id: CallId,
    ) -> Self {
        Self {
            time: line.time(),
            user: text(&line.principal_id),
            attributes: line.attributes(),
            agent: None,
            subagent: None,
            site: RecordedSite::default(),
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
            replayed: false,
            result: None,
            session: text(&line.session_id),
            runtime,
            call_id,
            parent_id: line.parent_id,
            context: None,
            started: false,
            notes: Notes { number, ..Notes::default() },
        }
    }

    pub(super) fn take(&mut self, line: &Line<'_>, Part { step, data, .. }: Part<'_>) {
        self.policy = text(&line.policy).or(self.policy.take());
        if line.handoff.is_some() {
            (self.outcome, self.notes.is_from_hook) = (Outcome::Unknown, true);
        }
        if let Some(context) = line.context {
            self.context = serde_json::from_str(context.get()).ok();
        }
        // An audit line knows the call's own folder, and a request perhaps only that of its process.
        if step.is_beginning() && (self.site.version.is_none() || step != Step::Requested) {
            self.site = RecordedSite {
                host: as_text(line.host),
                cwd: as_text(line.cwd),
                repository: as_text(line.repository),
                version: as_text(line.version),
            };
            self.subagent = as_text(line.subagent);
        }
        let detail = named(&data.detail);
        let has_content = detail != Some(Detail::None);
        let input = data.input.filter(|_| has_content);
        let (effect, reason) = (named(&data.effect), data.reason.as_deref());
        let source = || data.source.unwrap_or_else(|| untyped::source(data.rule.as_deref()));
        let decision = |effect, enforced| RecordedDecision {
            effect,
            source: source(),
            rule: data.rule.clone(),
            reason: data.reason.clone(),
            enforced,
        };
        let asking_rule = || data.rule.clone().filter(|_| source() != DecisionSource::Default);
        // An audit record that is ahead of the request shows the call as it went on to its tool.
        let audited = (step == Step::Requested && self.notes.is_audited).then(|| {
            (self.final_tool.take().unwrap_or_else(|| self.tool.clone()), self.input.clone())
        });
        // The request may also be lost, or in a deleted file.
        if step == Step::Requested || !self.notes.is_requested {
            // The lines in between name the tool after any redirect.
            if step.is_beginning() || step.is_ending() || !self.notes.is_audited {
                let asked_for = data.original_tool.unwrap_or_else(|| data.tool.to_string());
                let ran = mem::replace(&mut self.tool, asked_for);
                if self.started && self.final_tool.is_none() && ran != self.tool {
                    self.final_tool = Some(ran);
                }
            }
            if let Some(input) = input {
                (self.input, self.notes.altered) = (Some(input.to_owned()), data.altered.clone());
            }
            if step.is_beginning() {
                self.notes.detail = detail;
            }
            self.server = data.server.or(self.server.take());
            self.agent = text(&line.agent).or(self.agent.take());
        }
        match step {
            Step::Requested => {
                (self.time, self.notes.is_requested) = (line.time(), true);
                if let Some((tool, input)) = audited {
                    self.went_on_as(&tool, input.as_deref());
                }
            }
            // These three outcomes stand unless the call's ending follows.
            Step::Audited => {
                (self.outcome, self.notes.is_audited) = (Outcome::Unknown, true);
                self.went_on_as(&data.tool, input);
                self.notes.final_altered = data.altered.filter(|_| has_content);
            }
            Step::Refused => self.fail(data.kind),
            Step::HandedOff => (self.outcome, self.notes.is_handed_off) = (Outcome::Unknown, true),
            Step::Granted => {
                let unenforced = named(&data.unenforced);
                let effect =
                    effect.or(unenforced).unwrap_or_else(|| untyped::effect_of_grant(reason));
                self.decide(decision(effect, unenforced.is_none()));
                // In older lines only the grant names the rule that asked.
                if let Some(question) = &mut self.question {
                    question.rule = question.rule.take().or_else(asking_rule);
                }
            }
            Step::Denied => {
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
            Step::Asked => {
                self.question = Some(RecordedQuestion::new(line.time(), asking_rule()));
                self.decide(decision(Effect::Ask, true));
            }
            Step::Answered => {
                let question =
                    self.question.get_or_insert(RecordedQuestion::new(line.time(), None));
                question.answer = named(&data.answer);
                question.waited =
                    data.waited_us.filter(|_| !data.includes_run).map(Duration::from_micros);
                (question.by, question.comment) = (data.by, data.comment);
                question.unverified_login = data.unverified_login;
                question.approval_id = data.approval_id;
            }
            Step::Started => {
                self.started = true;
                self.went_on_as(&data.tool, input);
                self.notes.final_altered = data.altered.filter(|_| has_content);
            }
            Step::Finished | Step::Failed => {
                if step == Step::Finished {
                    (self.outcome, self.notes.error_kind) = (Outcome::Succeeded, None);
                } else {
                    self.fail(data.kind);
                }
                self.notes.has_ending = true;
                (self.notes.error_started, self.notes.error_fatal) = (data.started, data.fatal);
                self.duration = data.duration_us.map(Duration::from_micros);
                // A hook that wrote no `includes_run` gave the whole time for both.
                if let Some(question) = self.question.as_mut().filter(|_| line.handoff.is_some())
                    && question.is_approved()
                {
                    self.notes.false_wait =
                        question.waited.take_if(|waited| Some(*waited) == self.duration);
                }
                self.result = data.output.filter(|_| has_content).map(ToOwned::to_owned);
                let trail = data.trail.and_then(|trail| serde_json::from_str(trail.get()).ok());
                self.trail = trail.unwrap_or_default();
                self.replayed = self.trail.iter().any(|step| step.changed() == Changed::Replayed);
            }
        }
    }

    /// Takes what the lines after the handoff said, which were read ahead of this call's own.
    pub(super) fn complete_with(&mut self, later: Self) {
        if later.started {
            self.started = true;
            self.went_on_as(later.final_tool().unwrap_or(later.tool()), later.input.as_deref());
            self.notes.final_altered = later.notes.final_altered;
        }
        if let Some(decision) = later.decision {
            self.decide(decision);
        }
        if let Some(mut answered) = later.question {
            if let Some(asked) = self.question.take() {
                (answered.time, answered.rule) = (asked.time, asked.rule);
            }
            self.question = Some(answered);
        }
        self.policy = later.policy.or(self.policy.take());
        if matches!(later.outcome, Outcome::Succeeded | Outcome::Failed(_)) {
            (self.outcome, self.duration) = (later.outcome, later.duration);
            (self.result, self.trail) = (later.result, later.trail);
            self.notes.has_ending = later.notes.has_ending;
            self.notes.error_kind = later.notes.error_kind;
            self.notes.error_started = later.notes.error_started;
            self.notes.error_fatal = later.notes.error_fatal;
        }
    }

    fn fail(&mut self, kind: Option<String>) {
        self.outcome = Outcome::Failed(named(&kind).unwrap_or(ErrorKind::Failed));
        self.notes.error_kind = kind;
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
            self.notes.earlier_attempts.push(earlier);
        }
        (self.final_tool, self.final_input) = (tool.map(Into::into), input.map(ToOwned::to_owned));
    }

    /// Of several decisions, the first of the strictest stands.
    pub(super) fn decide(&mut self, new: RecordedDecision) {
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
