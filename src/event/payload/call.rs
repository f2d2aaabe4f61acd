//! The events of one call.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::define::{micros, optional_micros};
use crate::event::content::{self, Content};
use crate::event::outcome::{DecisionSource, Effect, ErrorKind, Revision, ToolStatus};
use crate::redact::{Alterations, Detail};

payloads! {
    /// a call came in.
    ToolRequested = "tool.requested" {
        /// The tool that the model asked for.
        tool: String => &str,
        /// The MCP server that the tool comes from.
        [skip_serializing_if = "Option::is_none"] server: Option<String> => Option<&str>,
        /// The input as the model sent it.
        [default] input: Value => &Value,
        /// Where the input is shortened or redacted. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] altered: Option<Alterations> => Option<&Alterations>,
        /// How much of the input is shown.
        [default] detail: Detail => Detail,
    }

    /// a tool began to run.
    ToolStarted = "tool.started" {
        /// The tool that runs, after any redirect.
        tool: String => &str,
        /// The input that it got, after any rewrite.
        [default] input: Value => &Value,
        /// 1 for the call's first attempt.
        attempt: u32 => u32,
        /// Where the input is shortened or redacted. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] altered: Option<Alterations> => Option<&Alterations>,
        /// How much of the input is shown.
        [default] detail: Detail => Detail,
    }

    /// a call was handed off to the program that runs its tool. Its ending follows when it is completed.
    ToolHandedOff = "tool.handed_off" {
        /// The tool that runs, after any redirect.
        tool: String => &str,
    }

    /// a running tool reported how far it is, or a piece of its output.
    ToolProgress = "tool.progress" content ["message", "output"] {
        /// The tool that runs.
        tool: String => &str,
        /// How many steps are over, unless this is a piece of output.
        [skip_serializing_if = "Option::is_none"] done: Option<f64> => Option<f64>,
        /// How many steps there are, if that is known.
        [skip_serializing_if = "Option::is_none"] total: Option<f64> => Option<f64>,
        /// What the tool is doing.
        [skip_serializing_if = "Option::is_none"] message: Option<String> => Option<&str>,
        /// The next piece of output. It is empty in a report of steps.
        [default, skip_serializing_if = "String::is_empty"] output: String => &str,
        /// How many bytes before this piece were not published, because they came too fast.
        [default] skipped_bytes: u64 => u64,
    }

    /// a call ended with an output.
    ToolFinished = "tool.finished" {
        /// The tool that the model asked for.
        tool: String => &str,
        /// The output after all transforms.
        [default] output: OutputCopy => &OutputCopy,
        /// The time since the call came in.
        [rename = "duration_us", with = "micros"] duration: Duration => Duration,
        /// Whether a tool started. If not, a layer answered.
        started: bool => bool,
        /// How many times a tool started.
        attempts: u32 => u32,
        /// How the tool itself ended.
        tool_status: ToolStatus => ToolStatus,
        /// The changes that layers made.
        [default] trail: Vec<Revision> => &[Revision],
        /// How much of the output is shown.
        [default] detail: Detail => Detail,
    }

    /// a call ended with an error.
    ToolFailed = "tool.failed" {
        /// The tool that the model asked for.
        tool: String => &str,
        /// The kind of error.
        kind: ErrorKind => ErrorKind,
        /// The error's message and other content, after all transforms.
        [default] error: OutputCopy => &OutputCopy,
        /// The message of a panic or of a failed interceptor, which the model does not see.
        [skip_serializing_if = "Option::is_none"] cause: Option<String> => Option<&str>,
        /// Whether the host should stop the run.
        [default, skip_serializing_if = "std::ops::Not::not"] fatal: bool => bool,
        /// How long to wait before the call is sent again, if that is known.
        [default, rename = "retry_after_us", with = "optional_micros", skip_serializing_if = "Option::is_none"]
        retry_after: Option<Duration> => Option<Duration>,
        /// The time since the call came in.
        [rename = "duration_us", with = "micros"] duration: Duration => Duration,
        /// Whether a tool started.
        started: bool => bool,
        /// How many times a tool started.
        attempts: u32 => u32,
        /// How the tool itself ended.
        tool_status: ToolStatus => ToolStatus,
        /// The changes that layers made.
        [default] trail: Vec<Revision> => &[Revision],
        /// How much of the error is shown.
        [default] detail: Detail => Detail,
    }

    /// a permission layer let a call pass.
    PermissionGranted = "permission.granted" {
        /// The tool.
        tool: String => &str,
        /// The rule that decided, if the policy named one.
        [skip_serializing_if = "Option::is_none"] rule: Option<String> => Option<&str>,
        /// How it was approved, if the policy asked, or the reason of a decision that is not enforced.
        [skip_serializing_if = "Option::is_none"] reason: Option<String> => Option<&str>,
        /// The ask or the deny that the policy would have given, if it is not enforced.
        [skip_serializing_if = "Option::is_none"] unenforced: Option<Effect> => Option<Effect>,
        /// What the policy said, enforced or not: an ask, if the call was approved. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] effect: Option<Effect> => Option<Effect>,
        /// Where the decision came from. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] source: Option<DecisionSource> => Option<DecisionSource>,
    }

    /// a permission layer, a guard or a person refused a call.
    PermissionDenied = "permission.denied" {
        /// The tool.
        tool: String => &str,
        /// The rule that decided, if the policy named one.
        [skip_serializing_if = "Option::is_none"] rule: Option<String> => Option<&str>,
        /// Why.
        reason: String => &str,
        /// What the policy said: an ask, if the call was not approved. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] effect: Option<Effect> => Option<Effect>,
        /// Where the decision came from. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] source: Option<DecisionSource> => Option<DecisionSource>,
    }

    /// a call needs someone's approval.
    ApprovalRequested = "approval.requested" {
        /// The tool.
        tool: String => &str,
        /// The rule that asks, if the policy named one.
        [skip_serializing_if = "Option::is_none"] rule: Option<String> => Option<&str>,
        /// Why the policy asks.
        reason: String => &str,
        /// Where the decision came from. Older journals lack it.
        [skip_serializing_if = "Option::is_none"] source: Option<DecisionSource> => Option<DecisionSource>,
    }

    /// the wait for an approval is over.
    ApprovalResolved = "approval.resolved" {
        /// The tool.
        tool: String => &str,
        /// How it ended.
        answer: Resolution => Resolution,
        /// How long it took.
        [rename = "waited_us", with = "micros"] waited: Duration => Duration,
        /// Whether `waited` holds the tool's run too, so that the wait alone is not known. That is so
        /// if another program asked its user, and did not say how long the tool ran.
        [default, skip_serializing_if = "std::ops::Not::not"] includes_run: bool => bool,
        /// The person who answered, if the answer named one.
        [skip_serializing_if = "Option::is_none"] by: Option<String> => Option<&str>,
        /// The account that gave that name, if nobody has authenticated it.
        [skip_serializing_if = "Option::is_none"] unverified_login: Option<String> => Option<&str>,
        /// That person's comment.
        [skip_serializing_if = "Option::is_none"] comment: Option<String> => Option<&str>,
        /// The id of the parked question that the call waits for, or whose answer it has got.
        [skip_serializing_if = "Option::is_none"] approval_id: Option<String> => Option<&str>,
        /// The earlier question about the same call, if that one has expired.
        [skip_serializing_if = "Option::is_none"] expired_approval_id: Option<String> => Option<&str>,
    }

    /// a person answered a parked question. Only the store's journal has this event.
    ApprovalAnswered = "approval.answered" {
        /// The question's id.
        approval_id: String => &str,
        /// The tool.
        tool: String => &str,
        /// A yes, an edit or a no.
        answer: Resolution => Resolution,
        /// The person who answered, if the answer named one.
        [skip_serializing_if = "Option::is_none"] by: Option<String> => Option<&str>,
        /// The account that gave that name, if nobody has authenticated it.
        [skip_serializing_if = "Option::is_none"] unverified_login: Option<String> => Option<&str>,
        /// That person's comment.
        [skip_serializing_if = "Option::is_none"] comment: Option<String> => Option<&str>,
    }

    /// a parked question or its answer was taken back. Only the store's journal has this event.
    ApprovalWithdrawn = "approval.withdrawn" {
        /// The question's id.
        approval_id: String => &str,
        /// The tool.
        tool: String => &str,
        /// The person who took it back, if one was named.
        [skip_serializing_if = "Option::is_none"] by: Option<String> => Option<&str>,
        /// The account that gave that name, if nobody has authenticated it.
        [skip_serializing_if = "Option::is_none"] unverified_login: Option<String> => Option<&str>,
    }

    /// a parked question or its yes ran out of time. Only the store's journal has this event.
    ApprovalExpired = "approval.expired" {
        /// The question's id.
        approval_id: String => &str,
        /// The tool.
        tool: String => &str,
    }

    /// a person said how a call with an unknown outcome had ended. Only the store's journal has this
    /// event.
    OutcomeSettled = "outcome.settled" {
        /// The call's idempotency key.
        key: String => &str,
        /// The tool.
        tool: String => &str,
        /// False if the call may run again.
        took_effect: bool => bool,
        /// The person, if one was named.
        [skip_serializing_if = "Option::is_none"] by: Option<String> => Option<&str>,
        /// The account that gave that name, if nobody has authenticated it.
        [skip_serializing_if = "Option::is_none"] unverified_login: Option<String> => Option<&str>,
    }
}

/// How the wait for an approval ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// A person allowed the call.
    Once,
    /// A person allowed that same call for the rest of the session.
    ForSession,
    /// A person changed the input.
    Edited,
    /// A person said no.
    Declined,
    /// The host chose to approve without asking anyone.
    Automatic,
    /// Nobody answered in time.
    TimedOut,
    /// The call was cancelled or dropped.
    Cancelled,
    /// The approver failed, panicked or had nobody to ask.
    Failed,
    /// The question is kept for later, and the call ended without an answer.
    Pending,
}

/// A redacted copy of an output or of an error's message. A summary has no image or sound data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputCopy {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) content: Vec<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) structured: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) context: Vec<String>,
}

impl OutputCopy {
    /// The pieces that the model reads.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// The structured value.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref()
    }

    /// The notes that layers attached.
    pub fn context(&self) -> &[String] {
        &self.context
    }

    /// All of it as one text, as [`ToolOutput::to_text`](crate::ToolOutput::to_text) gives it.
    pub fn to_text(&self) -> String {
        content::join(self.content(), self.structured(), self.context())
    }
}
