//! What a call does with a path, and which of that a rule is about.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a path rule is about, for [`Rule::access`](super::Rule::access).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(all(test, feature = "config"), derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Reading a file, listing a folder, or copying or moving either.
    Read,
    /// Creating, changing, deleting or moving.
    Write,
    /// Only what is known to delete or move away, and so never an unknown tool or program.
    Delete,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Delete => "delete",
        })
    }
}

/// What a call does with one path.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Action {
    Read,
    Write,
    Delete,
    Move,
    /// It may read and write.
    #[default]
    Any,
}

impl Action {
    /// Whether a deny or ask rule with this `access` is about it.
    pub(super) fn is_caught_by(self, access: Option<Access>) -> bool {
        match access {
            None => true,
            // A file that is moved can be read under its new name.
            Some(Access::Read) => matches!(self, Self::Read | Self::Move | Self::Any),
            Some(Access::Write) => self != Self::Read,
            Some(Access::Delete) => self.removes(),
        }
    }

    /// What allow rules must grant.
    pub(super) fn needs(self) -> &'static [Access] {
        match self {
            Self::Read => &[Access::Read],
            Self::Write => &[Access::Write],
            Self::Delete | Self::Move => &[Access::Delete],
            Self::Any => &[Access::Read, Access::Write],
        }
    }

    pub(super) fn removes(self) -> bool {
        matches!(self, Self::Delete | Self::Move)
    }
}

impl Access {
    /// Whether an allow rule with `access` grants this.
    pub(super) fn is_granted_by(self, access: Option<Self>) -> bool {
        access.is_none_or(|given| given == self || (given, self) == (Self::Write, Self::Delete))
    }
}
