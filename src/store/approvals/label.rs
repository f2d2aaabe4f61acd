//! The hashes by which a filter finds a principal's questions.
//!
//! Groups and attributes stay out of records, so a row holds only these.

use crate::Principal;
use crate::store::digest::Digest;

pub(super) fn user(id: &str) -> String {
    Digest::new("user").text(id).finish()
}

pub(super) fn principal(principal: &Principal) -> String {
    Digest::new("principal").principal(Some(principal)).finish()
}

pub(super) fn attribute(name: &str, value: &str) -> String {
    Digest::new("attribute").text(name).text(value).finish()
}

/// The `labels` column for a call of `caller`. It is sorted, so that one pattern can match several.
pub(super) fn column(caller: &Principal) -> String {
    let attributes = caller.attributes().map(|(name, value)| attribute(name, value));
    let mut labels: Vec<_> = attributes.chain([user(caller.id()), principal(caller)]).collect();
    labels.sort_unstable();
    labels.join(" ")
}

/// The `LIKE` pattern for the columns that have all of `labels`, which must be sorted.
pub(super) fn pattern<'a>(labels: impl IntoIterator<Item = &'a String>) -> String {
    labels.into_iter().fold("%".to_owned(), |pattern, label| pattern + label + "%")
}
