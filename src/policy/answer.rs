use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::payload::{ApprovalResolved, Resolution};
use crate::util::json;

/// What a person says to an [`ApprovalRequest`](super::ApprovalRequest).
///
/// As JSON it is one object, such as `{"answer": "once"}`, `{"answer": "edit", "input": {}}` or
/// `{"answer": "decline", "message": "too much", "by": "u-2", "comment": "see the ticket"}`. A web
/// page can claim any `by`, so call [`by`](Self::by) with the user that you authenticated.
///
/// ```
/// use tower_tool::policy::Answer;
///
/// let answer = Answer::Once.by("u-2").with_comment("The customer sent a photo.");
/// assert_eq!((answer.unsigned(), answer.person()), (&Answer::Once, Some("u-2")));
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "FlatAnswer", into = "FlatAnswer")]
#[non_exhaustive]
pub enum Answer {
    /// Run this call.
    Once,
    /// Run this call, and any other of this session and principal with the same tool and input.
    /// Calls with no session count as one session, which is their runtime's.
    ForSession,
    /// Run the call with this input instead, unless the policy denies that. The model is told.
    Edit(Value),
    /// Do not run it. The model reads the message, which may be empty.
    Decline(String),
    /// Nobody can be asked, so the call is denied. The text ends "the call needs approval, but ...".
    Unavailable(String),
    /// The question is kept under this id and has no answer yet. The call ends as
    /// [`Pending`](crate::ErrorKind::Pending), and the model is told to send it again later.
    Pending(String),
    /// The program that runs the tool will ask its own user, who is the call's principal. The call
    /// is [handed off](crate::Runtime::admit) with its [question](crate::HandOff::question) open.
    /// If its tool is not external, or it needs another person, it is denied.
    Deferred,
    /// Another answer, with who gave it. Made by [`by`](Self::by) and
    /// [`with_comment`](Self::with_comment).
    #[non_exhaustive]
    Signed {
        /// The answer itself.
        answer: Box<Answer>,
        /// The id of the person.
        by: Option<String>,
        /// The account that gave that id, if nobody has authenticated it.
        unverified_login: Option<String>,
        /// The person's comment.
        comment: Option<String>,
    },
}

impl Answer {
    /// Names the person who answers, by the kind of id that a [`Principal`](crate::Principal) has.
    /// `approval.resolved` records it.
    #[must_use]
    pub fn by(self, person: impl Into<String>) -> Self {
        let flat = FlatAnswer::from(self);
        FlatAnswer { by: Some(person.into()), unverified_login: None, ..flat }.into()
    }

    /// As [`by`](Self::by), for a name that nobody has authenticated, such as one that was typed at
    /// a terminal. `login` is the account that gave it, and every record shows both. If either is the
    /// caller's id, the answer is not [another person's](super::Decision::ask_another_person).
    #[must_use]
    pub fn by_unverified(self, person: impl Into<String>, login: impl Into<String>) -> Self {
        FlatAnswer { unverified_login: Some(login.into()), ..self.by(person).into() }.into()
    }

    /// Adds a comment for `approval.resolved` to record. The model does not read it.
    #[must_use]
    pub fn with_comment(self, comment: impl Into<String>) -> Self {
        FlatAnswer { comment: Some(comment.into()), ..self.into() }.into()
    }

    /// Gives the answer without its person and comment. Match on this, since an answer that has
    /// either is [`Signed`](Self::Signed).
    pub fn unsigned(&self) -> &Self {
        match self {
            Self::Signed { answer, .. } => answer.unsigned(),
            answer => answer,
        }
    }

    /// The person who answered, if the answer names one.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Signed { by, .. } => by.as_deref(),
            _ => None,
        }
    }

    /// The account that named the [`person`](Self::person), if that name is
    /// [unverified](Self::by_unverified).
    pub fn unverified_login(&self) -> Option<&str> {
        match self {
            Self::Signed { unverified_login, .. } => unverified_login.as_deref(),
            _ => None,
        }
    }

    /// The person's comment.
    pub fn comment(&self) -> Option<&str> {
        match self {
            Self::Signed { comment, .. } => comment.as_deref(),
            _ => None,
        }
    }

    /// Whether it counts as another person's.
    #[cfg(feature = "store")]
    pub(crate) fn is_from_other_than(&self, caller: Option<&str>) -> bool {
        FlatAnswer::from(self.clone()).is_from_other_than(caller)
    }

    /// This answer, with the person and the comment of `other`.
    #[cfg(feature = "store")]
    pub(crate) fn signed_as(self, other: &Self) -> Self {
        FlatAnswer { choice: FlatAnswer::from(self).choice, ..other.clone().into() }.into()
    }
}

/// An [`Answer`] as it is stored, with `by` and `comment` beside the choice and not around it.
#[derive(Serialize, Deserialize)]
pub(super) struct FlatAnswer {
    #[serde(flatten)]
    pub(super) choice: Choice,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unverified_login: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) comment: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub(super) enum Choice {
    Once,
    ForSession,
    Edit {
        input: Value,
    },
    Decline {
        #[serde(default)]
        message: String,
    },
    Unavailable {
        message: String,
    },
    Pending {
        id: String,
    },
    Deferred,
}

impl FlatAnswer {
    /// Whether it names someone, and neither that name nor the login which gave it is the caller's.
    pub(super) fn is_from_other_than(&self, caller: Option<&str>) -> bool {
        let mut names = self.by.iter().chain(&self.unverified_login);
        self.by.as_ref().is_some_and(|by| !by.is_empty())
            && names.all(|name| Some(&**name) != caller)
    }

    pub(super) fn describe(&self, resolved: &mut ApprovalResolved) {
        (resolved.by, resolved.comment) = (self.by.clone(), self.comment.clone());
        resolved.unverified_login.clone_from(&self.unverified_login);
        resolved.answer = match &self.choice {
            Choice::Once => Resolution::Once,
            Choice::ForSession => Resolution::ForSession,
            Choice::Edit { .. } => Resolution::Edited,
            Choice::Decline { .. } => Resolution::Declined,
            Choice::Unavailable { .. } | Choice::Deferred => Resolution::Failed,
            Choice::Pending { id } => {
                resolved.approval_id = Some(id.clone());
                Resolution::Pending
            }
        };
    }
}

impl From<Answer> for FlatAnswer {
    fn from(answer: Answer) -> Self {
        let choice = match answer {
            Answer::Signed { answer, by, unverified_login, comment } => {
                return Self { by, unverified_login, comment, ..(*answer).into() };
            }
            Answer::Once => Choice::Once,
            Answer::ForSession => Choice::ForSession,
            Answer::Edit(input) => Choice::Edit { input },
            Answer::Decline(message) => Choice::Decline { message },
            Answer::Unavailable(message) => Choice::Unavailable { message },
            Answer::Pending(id) => Choice::Pending { id },
            Answer::Deferred => Choice::Deferred,
        };
        Self { choice, by: None, unverified_login: None, comment: None }
    }
}

impl From<FlatAnswer> for Answer {
    fn from(FlatAnswer { choice, by, unverified_login, comment }: FlatAnswer) -> Self {
        let answer = match choice {
            Choice::Once => Self::Once,
            Choice::ForSession => Self::ForSession,
            Choice::Edit { input } => Self::Edit(input),
            Choice::Decline { message } => Self::Decline(message),
            Choice::Unavailable { message } => Self::Unavailable(message),
            Choice::Pending { id } => Self::Pending(id),
            Choice::Deferred => Self::Deferred,
        };
        if by.is_none() && unverified_login.is_none() && comment.is_none() {
            return answer;
        }
        Self::Signed { answer: Box::new(answer), by, unverified_login, comment }
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Once => f.write_str("Once"),
            Self::ForSession => f.write_str("ForSession"),
            Self::Edit(input) => write!(f, "Edit({} bytes)", json::size(input)),
            Self::Decline(message) => f.debug_tuple("Decline").field(message).finish(),
            Self::Unavailable(why) => f.debug_tuple("Unavailable").field(why).finish(),
            Self::Pending(id) => f.debug_tuple("Pending").field(id).finish(),
            Self::Deferred => f.write_str("Deferred"),
            Self::Signed { answer, by, .. } => write!(f, "{answer:?} by {by:?}"),
        }
    }
}
