//! A call that one runtime has handed off and another has run, as a hook and a proxy do.
//!
//! Both record all of it under one id. The second record, the relay, is assembled by itself, and
//! joined to the first when both have ended.

use super::call::{Outcome, RecordedCall};
use super::part::{Part, Step};
use crate::journal::line::Line;

impl RecordedCall {
    /// Whether a line with the id of this call, which was handed off, is one of its relay.
    pub(super) fn is_relayed_by(&self, line: &Line<'_>, step: Step) -> bool {
        match &self.notes.relay {
            Some(relay) => relay.runtime.as_str() == line.runtime,
            None if self.runtime.as_str() == line.runtime => false,
            // Any runtime may complete a call with a refusal, but a hook completes it as itself.
            None => step.is_beginning() && (step != Step::Refused || self.notes.is_from_hook),
        }
    }

    pub(super) fn take_relayed(&mut self, line: &Line<'_>, part: Part<'_>) {
        let id = self.call_id;
        let begin = || Box::new(Self::beginning_with(line, 0, (*line.runtime).into(), id));
        self.notes.relay.get_or_insert_with(begin).take(line, part);
    }

    /// Whether `part` of the relay repeats this call's own decision or answer.
    pub(super) fn has_had(&self, Part { step, data, .. }: &Part<'_>) -> bool {
        match step {
            Step::Granted => self.decision.as_ref().is_some_and(|own| own.rule == data.rule),
            // A form's answer names nobody, and a parked one has an id. Any other was passed on.
            Step::Answered => {
                self.question.is_some() && data.by.is_some() && data.approval_id.is_none()
            }
            _ => false,
        }
    }

    /// The relay's events may be written after the hook has heard of the result.
    pub(super) fn is_over(&self) -> bool {
        self.notes.has_ending && self.notes.relay.as_ref().is_none_or(|relay| relay.is_over())
    }

    pub(super) fn join_relay(&mut self) {
        let Some(relay) = self.notes.relay.take() else { return };
        let relay = *relay;
        self.started = relay.started || relay.notes.is_audited;
        if let Some(decision) = relay.decision {
            self.decide(decision);
        }
        // A call has room for one question, and the one that stopped it matters most.
        if let Some(question) = relay.question
            && !(question.is_approved()
                && self.question.as_ref().is_some_and(|own| own.is_approved()))
        {
            self.question = Some(question);
        }
        self.trail.splice(..0, relay.trail);
        // To the agent, a refusal or a timeout of the relay is just a tool that failed.
        if matches!(relay.outcome, Outcome::Failed(_))
            || (relay.notes.has_ending && !self.notes.has_ending)
        {
            (self.outcome, self.duration) = (relay.outcome, self.duration.or(relay.duration));
            self.result = self.result.take().or(relay.result);
            self.notes.has_ending |= relay.notes.has_ending;
            self.notes.error_kind = relay.notes.error_kind;
            self.notes.error_started = relay.notes.error_started;
            self.notes.error_fatal = relay.notes.error_fatal;
        }
    }
}
