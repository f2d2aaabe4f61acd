//! One call, as a journal has it.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::ErrorKind;
use crate::event::id::Attributes;
use crate::event::payload::{OutputCopy, Resolution};
use crate::id::{CallId, RuntimeId};
use crate::journal::line::{CallContext, rfc_3339};
use crate::policy::{DecisionSource, Effect};
use crate::redact::{Alterations, Detail};
use crate::trail::Revision;

/// A call, put together from its lines. Its texts are the journal's: redacted, and shortened
/// unless it was recorded whole. `Serialize` gives a line of `tower-tool log --json`.
#[derive(Clone, Debug, Serialize)]
pub struct RecordedCall {
    #[serde(serialize_with = "rfc_3339")]
    pub(super) time: SystemTime,
    pub(super) user: Option<String>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub(super) attributes: Attributes,
    pub(super) tool: String,
    pub(super) input: Option<Box<RawValue>>,
    pub(super) outcome: Outcome,
    #[serde(rename = "duration_us", serialize_with = "micros")]
    pub(super) duration: Option<Duration>,
    pub(super) agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subagent: Option<String>,
    #[serde(flatten)]
    pub(super) site: RecordedSite,
    pub(super) server: Option<String>,
    pub(super) decision: Option<RecordedDecision>,
    pub(super) question: Option<RecordedQuestion>,
    pub(super) policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) final_tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) final_input: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) trail: Vec<Revision>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) replayed: bool,
    pub(super) result: Option<Box<RawValue>>,
    #[serde(rename = "session_id")]
    pub(super) session: Option<String>,
    pub(super) runtime: RuntimeId,
    pub(super) call_id: CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent_id: Option<CallId>,
    #[serde(skip)]
    pub(super) context: Option<Box<CallContext>>,
    #[serde(skip)]
    pub(super) started: bool,
    #[serde(skip)]
    pub(in crate::journal) notes: Notes,
}

/// Where a call was made. Older lines say none of it.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct RecordedSite {
    pub host: Option<String>,
    pub cwd: Option<String>,
    pub repository: Option<String>,
    pub version: Option<String>,
}

/// What the readers of this module need of a call, and `tower-tool log` does not show.
#[derive(Clone, Debug, Default)]
pub(in crate::journal) struct Notes {
    /// Counts the calls by their first lines.
    pub number: u64,
    pub is_requested: bool,
    pub is_audited: bool,
    pub is_handed_off: bool,
    /// A coding agent was to run it, and may never say how it ended.
    pub is_from_hook: bool,
    pub has_ending: bool,
    /// The reader stopped waiting for more of its lines.
    pub is_open: bool,
    /// What its answer gave as a wait, and its ending showed to include the run.
    pub false_wait: Option<Duration>,
    /// The same call in the runtime that ran it after the handoff, until the two are joined.
    pub relay: Option<Box<RecordedCall>>,
    /// That of its request, or else of its audit line.
    pub detail: Option<Detail>,
    /// Where `input` is not as it was sent, and where that of the last attempt is not.
    pub altered: Option<Alterations>,
    pub final_altered: Option<Alterations>,
    /// The tools and inputs that `final_tool` and `final_input` held before a later attempt.
    pub earlier_attempts: Vec<(Option<String>, Option<Box<RawValue>>)>,
    /// As it is written, also if this release does not know it.
    pub error_kind: Option<String>,
    pub error_started: bool,
    pub error_fatal: bool,
}

/// How a recorded call ended. It displays as `succeeded`, the error's kind, `unknown` or
/// `unfinished`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It gave an output.
    Succeeded,
    /// It gave an error. A kind that this release does not know is [`ErrorKind::Failed`].
    Failed(ErrorKind),
    /// It may have run: it went on to its tool or to another program, and the journal has no ending
    /// for it.
    Unknown,
    /// The journal has no ending for it, and no audit record.
    Unfinished,
}

/// The strictest thing that a policy or a guard said about a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RecordedDecision {
    pub(super) effect: Effect,
    pub(super) source: DecisionSource,
    pub(super) rule: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) enforced: bool,
}

/// The last question that was put to an approver about a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RecordedQuestion {
    #[serde(serialize_with = "rfc_3339")]
    pub(super) time: SystemTime,
    /// What asked, unless that was the rules' default.
    #[serde(skip)]
    pub(in crate::journal) rule: Option<String>,
    pub(super) answer: Option<Resolution>,
    pub(super) by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unverified_login: Option<String>,
    pub(super) comment: Option<String>,
    #[serde(rename = "waited_us", serialize_with = "micros")]
    pub(super) waited: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approval_id: Option<String>,
}

fn micros<S: Serializer>(duration: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    duration.map(|duration| duration.as_micros() as u64).serialize(to)
}

pub(in crate::journal) fn parse(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

impl RecordedCall {
    /// The time at which the call came in.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The id of its [principal](crate::Principal).
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// One of that principal's attributes, if it was
    /// [recorded](crate::RuntimeBuilder::record_attributes).
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name)
    }

    /// The [agent](crate::journal::Journal::with_agent) that made it.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The [subagent](crate::journal::Journal::with_subagent) that made it: its name, or its id if
    /// the agent gives none.
    pub fn subagent(&self) -> Option<&str> {
        self.subagent.as_deref()
    }

    /// The name of the machine on which it was recorded.
    pub fn host(&self) -> Option<&str> {
        self.site.host.as_deref()
    }

    /// Its working folder.
    pub fn cwd(&self) -> Option<&str> {
        self.site.cwd.as_deref()
    }

    /// The git repository around that folder: its remote, as in `github.com/acme/shop`, or else the
    /// folder of its main work tree.
    pub fn repository(&self) -> Option<&str> {
        self.site.repository.as_deref()
    }

    /// The version of tower-tool that recorded it.
    pub fn version(&self) -> Option<&str> {
        self.site.version.as_deref()
    }

    /// The MCP server that it went to.
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// The tool that the model asked for.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The input as the model sent it, or null if the journal lacks it. It is parsed on each use.
    pub fn input(&self) -> Value {
        self.input.as_deref().map(parse).unwrap_or_default()
    }

    /// The input as JSON text, if the journal has it.
    pub fn input_json(&self) -> Option<&str> {
        self.input.as_deref().map(RawValue::get)
    }

    /// The tool that ran, if it is not the one that the model asked for.
    pub fn final_tool(&self) -> Option<&str> {
        self.final_tool.as_deref()
    }

    /// The input that the tool got, if it is not the one that the model sent.
    pub fn final_input(&self) -> Option<Value> {
        self.final_input.as_deref().map(parse)
    }

    /// The changes that layers made to the call and its result.
    pub fn trail(&self) -> &[Revision] {
        &self.trail
    }

    /// What the policy said, unless there was none or the call ended before it was judged.
    pub fn decision(&self) -> Option<&RecordedDecision> {
        self.decision.as_ref()
    }

    /// The question about it, if there was one.
    pub fn question(&self) -> Option<&RecordedQuestion> {
        self.question.as_ref()
    }

    /// The [hash of the policy](crate::journal::PolicyHash) that was in force at its last decision.
    pub fn policy(&self) -> Option<&str> {
        self.policy.as_deref()
    }

    /// Whether a tool began to run.
    pub fn started(&self) -> bool {
        self.started
    }

    /// Whether it got the stored result of an earlier call with its idempotency key, and so did not run.
    pub fn is_replay(&self) -> bool {
        self.replayed
    }

    /// How it ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether later lines may add to it. A call that was handed off can have an outcome and still
    /// lack the lines of the runtime that ran it.
    pub fn is_open(&self) -> bool {
        self.notes.is_open || !self.notes.has_ending
    }

    /// How long the call took, if it has ended.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// Its output, or its error's message.
    pub fn result(&self) -> Option<OutputCopy> {
        serde_json::from_str(self.result.as_deref()?.get()).ok()
    }

    /// The id of the call's session.
    pub fn session_id(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// The id of the call's runtime. Together with [`id`](Self::id), it identifies the call's lines
    /// in the journal.
    pub fn runtime_id(&self) -> &RuntimeId {
        &self.runtime
    }

    /// The call's id, which is unique within its runtime.
    pub fn id(&self) -> CallId {
        self.call_id
    }

    /// For a nested call, the id of the call whose tool made it.
    pub fn parent_id(&self) -> Option<CallId> {
        self.parent_id
    }

    /// Whether its tool was declared read-only, if the journal says.
    pub fn is_read_only(&self) -> Option<bool> {
        self.context.as_ref().map(|context| context.read_only)
    }

    /// About how much memory it takes. Names and reasons are short, so they count as a constant.
    pub(super) fn size(&self) -> usize {
        let earlier = self.notes.earlier_attempts.iter().map(|(_, input)| input);
        let payloads = [&self.input, &self.final_input, &self.result].into_iter().chain(earlier);
        let places = self.notes.altered.iter().chain(&self.notes.final_altered).flatten();
        1024 + payloads.flatten().map(|raw| raw.get().len()).sum::<usize>()
            + places.map(|(place, _)| place.len()).sum::<usize>()
            + self.notes.relay.as_deref().map_or(0, Self::size)
    }
}

impl Outcome {
    /// Its name in `tower-tool log`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed(kind) => kind.as_str(),
            Self::Unknown => "unknown",
            Self::Unfinished => "unfinished",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

impl RecordedDecision {
    /// Whether the policy allowed, asked or denied. A person's answer does not change this.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// Where it came from. For a line that does not say, it is guessed from the rule's name.
    pub fn source(&self) -> DecisionSource {
        self.source
    }

    /// False if the policy was only tried out, and the call ran whatever it said.
    pub fn is_enforced(&self) -> bool {
        self.enforced
    }

    /// The rule that decided, if the policy named one.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// Why the policy asked or denied.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

impl RecordedQuestion {
    pub(super) fn new(time: SystemTime, rule: Option<String>) -> Self {
        Self {
            time,
            rule,
            answer: None,
            by: None,
            unverified_login: None,
            comment: None,
            waited: None,
            approval_id: None,
        }
    }

    /// When it was asked.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// How the wait ended, if the journal says.
    pub fn answer(&self) -> Option<Resolution> {
        self.answer
    }

    /// Whether the answer let the call go on.
    pub fn is_approved(&self) -> bool {
        use Resolution::{Automatic, Edited, ForSession, Once};
        matches!(self.answer, Some(Once | ForSession | Edited | Automatic))
    }

    /// The person who answered, if the answer named one.
    pub fn by(&self) -> Option<&str> {
        self.by.as_deref()
    }

    /// The account that gave that name, if nobody has authenticated it.
    pub fn unverified_login(&self) -> Option<&str> {
        self.unverified_login.as_deref()
    }

    /// That person's comment.
    pub fn comment(&self) -> Option<&str> {
        self.comment.as_deref()
    }

    /// The id under which the question was parked.
    pub fn approval_id(&self) -> Option<&str> {
        self.approval_id.as_deref()
    }

    /// How long the answer took, if that is known. It is not where a coding agent asked its own user
    /// and did not say how long the tool then ran.
    pub fn waited(&self) -> Option<Duration> {
        self.waited
    }
}
