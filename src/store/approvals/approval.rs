//! One parked question, as it is read from its row.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::question::{Place, Question, Shown};
use super::terms::Terms;
use crate::ErrorKind;
use crate::event::id::{Ids, SessionId};
use crate::policy::Answer;
use crate::store::database::Fault;
use crate::store::digest;

/// A question that was parked in a [`Store`](crate::store::Store), and what has become of it.
///
/// As JSON it is one object with a field for each method, and times in RFC 3339.
/// `session_id` and `expired_approval_id` are left out if there is none, and `rules` unless the
/// question is a remote one or several rules ask.
#[derive(Clone, Serialize)]
pub struct Approval {
    id: String,
    state: ApprovalState,
    #[serde(flatten)]
    question: Shown,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<SessionId>,
    /// What the events about it carry.
    #[serde(skip)]
    pub(super) ids: Ids,
    /// Whose journal has those events.
    #[serde(skip)]
    pub(super) scope_hash: Option<String>,
    #[serde(skip)]
    place: Option<Place>,
    #[serde(skip)]
    pub(super) terms: Terms,
    pub(super) asked_at: Time,
    expires_at: Time,
    pub(super) answered_at: Option<Time>,
    answer: Option<Answer>,
    error: Option<ErrorKind>,
    /// Also for a declined or claimed one, whose state does not show it.
    #[serde(skip)]
    pub(super) has_expired: bool,
}

/// How far an [`Approval`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalState {
    /// It waits for an answer.
    Pending,
    /// The answer is yes, and the call has not been sent again yet.
    Approved,
    /// The answer is no.
    Declined,
    /// Its time ran out before a call claimed it.
    Expired,
    /// It was taken back before a call claimed it.
    Withdrawn,
    /// A call has claimed it, and the outcome is unknown: that call is still running, was cut
    /// short after its tool had started, was dropped, or its process died.
    Claimed,
    /// The call that claimed it has ended. [`Approval::error`] says how.
    Ended,
}

impl fmt::Display for ApprovalState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Declined => "declined",
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
            Self::Claimed => "claimed, outcome unknown",
            Self::Ended => "ended",
        })
    }
}

/// A statement whose rows are [`Columns`]: the text before the list of columns, and that after it.
macro_rules! approval_sql {
    ([$($before:tt)+] $($after:tt)*) => {
        sql!($($before)+ " id, state, question, asked_at, expires_at, answered_at, answer, outcome, "
            now " " $($after)*)
    };
}
pub(super) use approval_sql;

pub(super) type Columns =
    (String, String, String, i64, i64, Option<i64>, Option<String>, Option<String>, i64);

impl Approval {
    pub(super) fn read(columns: Columns) -> Result<Self, Fault> {
        let (id, state, question, asked_at, expires_at, answered_at, answer, outcome, now) =
            columns;
        let has_expired = expires_at <= now;
        let state = match &*state {
            "pending" | "approved" if has_expired => ApprovalState::Expired,
            "expired" => ApprovalState::Expired,
            "pending" => ApprovalState::Pending,
            "approved" => ApprovalState::Approved,
            "declined" => ApprovalState::Declined,
            "withdrawn" => ApprovalState::Withdrawn,
            "claimed" => ApprovalState::Claimed,
            "ended" => ApprovalState::Ended,
            _ => return Err(Fault::Corrupt),
        };
        // A later release may know more kinds of error.
        let error = outcome
            .filter(|outcome| outcome != "ok")
            .map(|kind| serde_json::from_value(kind.into()).unwrap_or(ErrorKind::Failed));
        let Question { shown: question, terms, mut ids, scope_hash, place } =
            serde_json::from_str(&question)?;
        let scope_hash = scope_hash.or_else(|| question.scope.as_deref().map(digest::scope));
        ids.principal_id = question.user.as_deref().map(Into::into);
        Ok(Self {
            id,
            state,
            question,
            session_id: ids.session_id.clone(),
            ids,
            scope_hash,
            place,
            terms,
            asked_at: Time(asked_at),
            expires_at: Time(expires_at),
            answered_at: answered_at.map(Time),
            answer: answer.as_deref().map(serde_json::from_str).transpose()?,
            error,
            has_expired,
        })
    }

    /// The question as the session in this `session` column sees it.
    pub(super) fn for_session(self, session: &str) -> Result<Self, Fault> {
        Ok(Self { session_id: serde_json::from_str(session)?, ..self })
    }

    /// The id that [`ToolError::approval_id`](crate::ToolError::approval_id) gave.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How far it had come when it was read.
    pub fn state(&self) -> ApprovalState {
        self.state
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.question.tool
    }

    /// A copy of the input to show. Tell the person if it is
    /// [not whole](Self::input_is_whole) or [redacted](Self::input_is_redacted).
    pub fn input(&self) -> &Value {
        &self.question.input
    }

    /// False if a part is left out of [`input`](Self::input), which happens only above 256 KiB.
    pub fn input_is_whole(&self) -> bool {
        self.question.input_is_whole
    }

    /// Whether secrets were taken out of [`input`](Self::input). The call runs with them.
    pub fn input_is_redacted(&self) -> bool {
        self.question.input_is_redacted
    }

    /// The id of the call's principal.
    pub fn user(&self) -> Option<&str> {
        self.question.user.as_deref()
    }

    /// An attribute of the call's principal, if the runtime
    /// [records](crate::RuntimeBuilder::record_attributes) it. Of the others only hashes are kept.
    /// A call that names its working folder, as a coding agent's does, also has `folder` and any
    /// `repository`.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.ids.attribute(name).or_else(|| self.place.as_ref()?.get(name))
    }

    /// The conversation to go on with. Several may wait for one question: this is the one that asked
    /// first, except in [`Approvals::answered`](super::Approvals::answered) and in a
    /// [`Resumption`](super::Resumption).
    pub fn session_id(&self) -> Option<&str> {
        self.session_id.as_ref().map(SessionId::as_str)
    }

    /// The earlier question about the same call, if this one is asked because that has expired.
    pub fn expired_approval_id(&self) -> Option<&str> {
        self.question.expired_approval_id.as_deref()
    }

    /// The MCP server that the call goes to.
    pub fn server(&self) -> Option<&str> {
        self.question.server.as_deref()
    }

    /// The [scope](crate::store::Store::with_scope) of the store that parked it.
    pub fn scope(&self) -> Option<&str> {
        self.question.scope.as_deref()
    }

    /// Why the policy asks: the reasons of all rules that do.
    pub fn reason(&self) -> &str {
        &self.question.reason
    }

    /// The rule that asks.
    pub fn rule(&self) -> Option<&str> {
        self.question.rule.as_deref()
    }

    /// Each rule that asks, with its reason, and then what the store has to add. A note may
    /// share an item with a single rule, and a question of schema version 1 has one item.
    pub fn rules(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        let each = self.question.rules.iter().map(|each| (each.rule.as_deref(), &*each.reason));
        each.chain(self.question.rules.is_empty().then(|| (self.rule(), self.reason())))
    }

    /// Whether a yes must name a person other than [`user`](Self::user).
    pub fn needs_another_person(&self) -> bool {
        self.question.needs_another_person
    }

    /// When it was parked, by the database's clock.
    pub fn asked_at(&self) -> SystemTime {
        self.asked_at.into()
    }

    /// When the question and its answer stop counting.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at.into()
    }

    /// When it was answered.
    pub fn answered_at(&self) -> Option<SystemTime> {
        self.answered_at.map(Into::into)
    }

    /// The answer, with its [person](Answer::person) and comment.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref()
    }

    /// How the call that claimed it failed. `None` if it succeeded or has not
    /// [ended](ApprovalState::Ended).
    pub fn error(&self) -> Option<ErrorKind> {
        self.error
    }
}

/// Leaves the input out, as a call's `Debug` does.
impl fmt::Debug for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approval")
            .field("id", &self.id)
            .field("state", &self.state)
            .field("tool", &self.tool())
            .field("user", &self.user())
            .finish_non_exhaustive()
    }
}

/// Milliseconds since 1970, as the database holds a time.
#[derive(Clone, Copy)]
pub(in crate::store) struct Time(pub(in crate::store) i64);

impl From<Time> for SystemTime {
    fn from(Time(millis): Time) -> Self {
        let since = Duration::from_millis(millis.try_into().unwrap_or_default());
        Self::UNIX_EPOCH.checked_add(since).unwrap_or(Self::UNIX_EPOCH)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let time = jiff::Timestamp::try_from(SystemTime::from(*self));
        to.collect_str(&time.map_err(serde::ser::Error::custom)?)
    }
}
