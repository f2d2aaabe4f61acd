//! The hashes by which a filter finds a principal's questions.
//!
//! Groups and attributes stay out of records, so a row holds only these.

use crate::Principal;
use crate::store::digest::{self, Digest};

pub(in crate::store) fn user(id: &str) -> String {
    Digest::new("user").text(id).finish()
}

pub(in crate::store) fn principal(principal: &Principal) -> String {
    Digest::new("principal").principal(Some(principal)).finish()
}

pub(in crate::store) fn attribute(name: &str, value: &str) -> String {
    Digest::new("attribute").text(name).text(value).finish()
}

/// The `labels` column for a call of `caller` in `scope`. It is sorted, so that one pattern can match
/// several. The questions that count towards one limit are those with the same column.
pub(in crate::store) fn column(caller: Option<&Principal>, scope: Option<&str>) -> String {
    let mut labels = Vec::new();
    if let Some(caller) = caller {
        labels.extend(caller.attributes().map(|(name, value)| attribute(name, value)));
        labels.extend([user(caller.id()), principal(caller)]);
    }
    labels.extend(scope.map(digest::scope));
    labels.sort_unstable();
    labels.join(" ")
}

/// The `LIKE` pattern for the columns that have all of `labels`, which must be sorted.
pub(in crate::store) fn pattern<'a>(labels: impl IntoIterator<Item = &'a String>) -> String {
    labels.into_iter().fold("%".to_owned(), |pattern, label| pattern + label + "%")
}
