//! A line of a call. Kinds are read as text, since a later release may add some.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::event::payload::{self, Payload};
use crate::id::CallId;
use crate::journal::line::{AUDIT_RECORD, AUDIT_REFUSAL, Incomplete, Line};
use crate::policy::DecisionSource;
use crate::redact::Alterations;

pub(in crate::journal) struct Part<'a> {
    pub(super) call_id: CallId,
    pub(in crate::journal) step: Step,
    pub(in crate::journal) data: Data<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::journal) enum Step {
    Requested,
    Audited,
    Refused,
    Granted,
    Denied,
    Asked,
    Answered,
    Started,
    HandedOff,
    Finished,
    Failed,
}

/// The fields of all the payloads of a call.
#[derive(Deserialize)]
pub(in crate::journal) struct Data<'a> {
    #[serde(borrow)]
    pub tool: Cow<'a, str>,
    pub original_tool: Option<String>,
    pub server: Option<String>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    pub input: Option<&'a RawValue>,
    pub altered: Option<Alterations>,
    #[serde(borrow, alias = "error")]
    pub output: Option<&'a RawValue>,
    pub detail: Option<String>,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub unenforced: Option<String>,
    pub effect: Option<String>,
    pub source: Option<DecisionSource>,
    pub answer: Option<String>,
    pub by: Option<String>,
    pub unverified_login: Option<String>,
    pub comment: Option<String>,
    pub approval_id: Option<String>,
    pub waited_us: Option<u64>,
    #[serde(default)]
    pub includes_run: bool,
    pub duration_us: Option<u64>,
    pub kind: Option<String>,
    #[serde(default)]
    pub started: bool,
    #[serde(default)]
    pub fatal: bool,
    #[serde(default)]
    pub unsynced: bool,
    #[serde(borrow)]
    pub trail: Option<&'a RawValue>,
}

/// A model can send `null` as an input.
fn even_if_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

impl<'a> Part<'a> {
    /// `None` for a line that adds nothing to a call.
    pub(in crate::journal) fn of(line: &Line<'a>) -> Result<Option<Self>, Incomplete> {
        let Some(step) = Step::of(line) else { return Ok(None) };
        Ok(Some(Self { call_id: line.call()?, step, data: line.data()? }))
    }
}

impl Step {
    pub(in crate::journal) fn of(line: &Line<'_>) -> Option<Self> {
        Some(match &*line.event {
            payload::ToolRequested::NAME => Self::Requested,
            AUDIT_RECORD => Self::Audited,
            AUDIT_REFUSAL => Self::Refused,
            payload::PermissionGranted::NAME => Self::Granted,
            payload::PermissionDenied::NAME => Self::Denied,
            payload::ApprovalRequested::NAME => Self::Asked,
            payload::ApprovalResolved::NAME => Self::Answered,
            payload::ToolStarted::NAME => Self::Started,
            payload::ToolHandedOff::NAME => Self::HandedOff,
            payload::ToolFinished::NAME => Self::Finished,
            payload::ToolFailed::NAME => Self::Failed,
            _ => return None,
        })
    }

    /// An audit line may be ahead of the request, and may be all that a crash left of its call.
    pub(in crate::journal) fn is_beginning(self) -> bool {
        matches!(self, Self::Requested | Self::Audited | Self::Refused)
    }

    /// Whether it may be written when a call that was handed off is completed. That includes a refusal,
    /// if the other program's user said no.
    pub(in crate::journal) fn may_complete(self, id: CallId) -> bool {
        !self.is_beginning() || (self == Self::Refused && id.may_be_random())
    }

    pub(in crate::journal) fn is_ending(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}
