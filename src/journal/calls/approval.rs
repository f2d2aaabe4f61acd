//! What became of a parked question, as a journal has it.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};

use crate::event::id::Attributes;
use crate::event::payload::Resolution;
use crate::journal::line::{Incomplete, Line, rfc_3339};

/// An answer to a parked question, or its withdrawal or expiry. `Serialize` gives a line of
/// `tower-tool log --json`.
#[derive(Clone, Debug, Serialize)]
pub struct RecordedApproval {
    #[serde(serialize_with = "rfc_3339")]
    time: SystemTime,
    event: String,
    approval_id: String,
    user: Option<String>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    attributes: Attributes,
    tool: String,
    outcome: ApprovalOutcome,
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unverified_login: Option<String>,
    comment: Option<String>,
    session_id: Option<String>,
}

/// What became of a parked question. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ApprovalOutcome {
    /// A person said yes.
    Approved,
    /// A person said yes to another input.
    Edited,
    /// A person said no.
    Declined,
    /// The question or its answer was taken back.
    Withdrawn,
    /// Its time ran out.
    Expired,
}

impl RecordedApproval {
    /// `None` for a line about anything else.
    pub(in crate::journal) fn of(line: &Line<'_>) -> Result<Option<Self>, Incomplete> {
        #[derive(Deserialize)]
        struct Data {
            approval_id: String,
            tool: String,
            by: Option<String>,
            unverified_login: Option<String>,
            comment: Option<String>,
        }
        #[derive(Deserialize)]
        struct Answered {
            answer: Resolution,
        }
        let outcome = match &*line.event {
            "approval.answered" => match line.data::<Answered>()?.answer {
                Resolution::Declined => ApprovalOutcome::Declined,
                Resolution::Edited => ApprovalOutcome::Edited,
                _ => ApprovalOutcome::Approved,
            },
            "approval.withdrawn" => ApprovalOutcome::Withdrawn,
            "approval.expired" => ApprovalOutcome::Expired,
            _ => return Ok(None),
        };
        let Data { approval_id, tool, by, unverified_login, comment } = line.data()?;
        Ok(Some(Self {
            time: line.time(),
            event: line.event.to_string(),
            approval_id,
            user: line.principal_id.as_deref().map(Into::into),
            attributes: line.attributes(),
            tool,
            outcome,
            by,
            unverified_login,
            comment,
            session_id: line.session_id.as_deref().map(Into::into),
        }))
    }

    /// When it happened. For an expiry, that is when a process noticed it.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// The approval's id, which its calls [have too](super::RecordedQuestion::approval_id).
    pub fn id(&self) -> &str {
        &self.approval_id
    }

    /// The user whose call was asked about.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// The tool of that call.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// What happened.
    pub fn outcome(&self) -> ApprovalOutcome {
        self.outcome
    }

    /// The person who answered or withdrew, if one was named.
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
}

impl fmt::Display for ApprovalOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Approved => "approved",
            Self::Edited => "edited",
            Self::Declined => "declined",
            Self::Withdrawn => "withdrawn",
            Self::Expired => "expired",
        })
    }
}

impl Serialize for ApprovalOutcome {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
