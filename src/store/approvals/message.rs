//! What the caller's half of parking and the store's half say to each other.
//!
//! Its JSON passes between releases, so a field that is added needs a default.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Approval;
use super::question::{Question, WHOLE_BYTES};
use crate::call::invocation::MAX_INPUT_DEPTH;
use crate::event::id::SessionId;
use crate::policy::Answer;
use crate::util::json;

/// How often a waiting call says that it is still there, and so keeps hosts from its conversation.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(15);

const NAME_BYTES: usize = 4 << 10;
const RULES: usize = 1024;

/// What a [remote](super::ParkingApprover::remote) approver sends: a question, or how a call has ended.
///
/// It holds a hash of the call and a redacted copy of its input. Past the store's limits of size,
/// it does not deserialize.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct ParkingRequest(pub(super) Message);

opaque_debug!(ParkingRequest);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Message {
    pub(super) fingerprint: String,
    pub(super) claim: String,
    /// A random text in all copies of one remote question, which no other call can know. Only it
    /// can give back the yes that it has claimed.
    pub(super) attempt: Option<String>,
    pub(super) session: Option<SessionId>,
    pub(super) step: Step,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// Parks the question, or claims its answer.
    Ask {
        question: Box<Question>,
        /// The call's idempotency key, which means nothing in another process's store.
        #[serde(skip)]
        key: String,
        /// The question that the caller knows to be pending, and waits for.
        awaited: Option<String>,
        /// For how much longer the caller would wait.
        patience: Duration,
        /// The store may give a new question less.
        lifetime: Duration,
    },
    /// `outcome` is "ok" or a kind of error.
    End { outcome: String },
    /// The call has left its yes unused.
    GiveBack,
    /// The tool would not take the input.
    Reject { question: Box<Question>, problem: String },
}

impl ParkingRequest {
    /// False if it tells how a call has ended.
    pub fn is_question(&self) -> bool {
        matches!(self.0.step, Step::Ask { .. })
    }

    /// How long the server may hold it while it waits for a person. At most 15 seconds.
    pub fn wait(&self) -> Duration {
        self.0.wait()
    }

    /// The request to deliver later, if you give up on this one without a reply. It gives back a yes
    /// that a question has claimed unheard, and repeats an ending.
    #[must_use]
    pub fn follow_up(&self) -> Self {
        let Message { fingerprint, claim, attempt, session, step } = &self.0;
        Self(Message {
            fingerprint: fingerprint.clone(),
            claim: claim.clone(),
            attempt: attempt.clone(),
            session: session.clone(),
            step: if self.is_question() { Step::GiveBack } else { step.clone() },
        })
    }
}

impl<'de> Deserialize<'de> for ParkingRequest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let message = Message::deserialize(from)?;
        message.fault().map_or(Ok(Self(message)), |fault| Err(D::Error::custom(fault)))
    }
}

impl Message {
    pub(super) fn wait(&self) -> Duration {
        match &self.step {
            Step::Ask { awaited: Some(_), patience, .. } => LONGEST_WAIT.min(*patience),
            _ => Duration::ZERO,
        }
    }

    /// Makes a question wait for the answer to `id`, for `time` in all.
    pub(super) fn keep_waiting(&mut self, id: &str, time: Duration) {
        if let Step::Ask { awaited, patience, .. } = &mut self.step {
            (*awaited, *patience) = (Some(id.into()), time);
        }
    }

    fn fault(&self) -> Option<&'static str> {
        let names = [self.attempt.as_deref(), self.session.as_ref().map(SessionId::as_str)];
        if names.into_iter().flatten().any(|name| name.len() > NAME_BYTES) {
            return Some("an id is longer than 4 KiB");
        }
        match &self.step {
            Step::Ask { question, .. } => fault_of(question, ""),
            Step::Reject { question, problem } => fault_of(question, problem),
            Step::End { outcome } => {
                let is_word = outcome.bytes().all(|sign| sign.is_ascii_lowercase() || sign == b'_');
                (!is_word || outcome.len() > 64).then_some("the outcome is no kind of error")
            }
            Step::GiveBack => None,
        }
    }
}

fn fault_of(question: &Question, note: &str) -> Option<&'static str> {
    let shown = &question.shown;
    let attributes = question.ids.attributes().map(|(_, value)| value);
    let mut names = attributes.chain([&*shown.tool]).chain(shown.server.as_deref());
    let parts = shown.rules.iter().flat_map(|each| each.rule.iter().chain([&each.reason]));
    let reasons = parts.chain(&shown.rule).chain([&shown.reason]).map(String::len);
    match json::size_within(&shown.input, MAX_INPUT_DEPTH) {
        None => Some("the input is nested too deeply"),
        Some(size) if size.content > 2 * WHOLE_BYTES => Some("the input is larger than 512 KiB"),
        _ if names.any(|name| name.len() > NAME_BYTES) => Some("a name is longer than 4 KiB"),
        _ if shown.rules.len() > RULES => Some("more than 1,024 rules ask"),
        _ if reasons.sum::<usize>() + note.len() > 2 * WHOLE_BYTES => {
            Some("the reasons are longer than 512 KiB")
        }
        _ => None,
    }
}

/// What [`ParkingApprover::serve`](super::ParkingApprover::serve) sends back.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ParkingReply {
    /// `None` for an ending.
    pub(super) answer: Option<Answer>,
    pub(super) id: Option<String>,
    /// The question that this one replaces.
    pub(super) expired: Option<String>,
    /// The input from which the person made an edit.
    pub(super) shown: Option<Value>,
    /// Whether a yes names nobody but the caller.
    pub(super) is_own: bool,
    /// Whether the caller has time left to wait.
    pub(super) may_wait: bool,
}

opaque_debug!(ParkingReply);

impl ParkingReply {
    pub(super) fn about(id: &str, expired: Option<&str>, answer: Answer) -> Self {
        let (id, expired) = (Some(id.into()), expired.map(Into::into));
        Self { answer: Some(answer), id, expired, ..Self::default() }
    }

    /// No question was parked.
    pub(super) fn refusal(why: String) -> Self {
        Self { answer: Some(Answer::Unavailable(why)), ..Self::default() }
    }

    /// The caller has claimed `approval`.
    pub(super) fn yes_to(approval: &Approval) -> Self {
        let is_edit = matches!(approval.answer().map(Answer::unsigned), Some(Answer::Edit(_)));
        Self {
            answer: approval.answer().cloned(),
            id: Some(approval.id().into()),
            expired: approval.expired_approval_id().map(Into::into),
            shown: is_edit.then(|| approval.input().clone()),
            is_own: !approval.answer().is_some_and(|yes| yes.is_from_other_than(approval.user())),
            may_wait: false,
        }
    }
}
