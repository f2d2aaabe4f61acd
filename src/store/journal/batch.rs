//! Lines with what they are found by, and many of them as the parameters of one statement.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::Serialize;

use crate::event::Event;
use crate::event::link::BEFORE_LINK;
use crate::event::payload::{EventsDropped, Payload};
use crate::id::Ids;
use crate::store::digest::Digest;

/// What lines can be looked up by, within their scope.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Label<'a> {
    All,
    Session(&'a str),
    Attribute(&'a str, &'a str),
    Approval(&'a str),
    Handoff(&'a str),
    /// A marker of lost events. Nobody knows whose they were, so every reader gets it.
    Gap,
}

impl Label<'_> {
    pub(super) fn hash_in(self, scope: Option<&str>) -> i64 {
        let digest = Digest::new("journal").optional(scope);
        let digest = match self {
            Self::All => digest,
            Self::Session(id) => digest.text("session").text(id),
            Self::Attribute(name, value) => digest.text("attribute").text(name).text(value),
            Self::Approval(id) => digest.text("approval").text(id),
            Self::Handoff(key) => digest.text("handoff").text(key),
            Self::Gap => digest.text("gap"),
        };
        digest.finish_as_number()
    }
}

/// A line on its way into the table.
#[derive(Clone)]
pub(crate) struct Row {
    /// JSON, which has no NUL for PostgreSQL to refuse.
    pub(crate) line: String,
    /// When the line's call came in. A query by time then gives all of a call's lines or none.
    came_in: SystemTime,
    ids: Ids,
    approval: Option<String>,
    pub(crate) handoff: Option<String>,
    is_gap: bool,
    /// No two rows of the table can have the same.
    pub(crate) write_id: Option<i64>,
}

impl Row {
    pub(crate) fn new(line: String, ids: Ids, came_in: SystemTime) -> Self {
        Self { line, came_in, ids, approval: None, handoff: None, is_gap: false, write_id: None }
    }

    pub(crate) fn of_gap(line: String, time: SystemTime) -> Self {
        Self { is_gap: true, ..Self::new(line, Ids::default(), time) }
    }

    pub(crate) fn of_event(event: &Event, line: String, came_in: SystemTime) -> Self {
        let approval = event.name().starts_with("approval.").then(|| &event.data()["approval_id"]);
        Self {
            approval: approval.and_then(|id| id.as_str()).map(Into::into),
            is_gap: event.name() == EventsDropped::NAME,
            ..Self::new(line, event.ids().clone(), came_in)
        }
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        let labels = [
            Some(Label::All),
            self.ids.session_id().map(|id| Label::Session(id.as_str())),
            self.approval.as_deref().map(Label::Approval),
            self.handoff.as_deref().map(Label::Handoff),
            self.is_gap.then_some(Label::Gap),
        ];
        let attributes = self.ids.attributes().map(|(name, value)| Label::Attribute(name, value));
        labels.into_iter().flatten().chain(attributes)
    }
}

/// Counted from 1970.
pub(crate) fn minute_of(time: SystemTime) -> i64 {
    (time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 60) as i64
}

/// The rows of one commit. `write_ids` and `entries` are JSON, which both databases can take apart.
pub(super) struct Batch {
    pub(super) count: i64,
    pub(super) scope: i64,
    /// Each up to where its link goes.
    pub(super) unsealed: Vec<String>,
    /// By the index of the line.
    pub(super) write_ids: String,
    pub(super) entries: String,
}

/// A row of `tower_tool_journal_labels`. One for all of a commit's lines with a label costs far
/// less than an index with an entry for each line.
#[derive(Serialize)]
struct Entry {
    label: i64,
    minute: i64,
    first: usize,
    last: usize,
    offsets: String,
    bytes: usize,
}

impl Batch {
    pub(super) fn of(rows: &[Row], scope: Option<&str>) -> Self {
        let mut entries = IndexMap::<_, Entry, foldhash::fast::RandomState>::default();
        for (index, row) in rows.iter().enumerate() {
            let minute = minute_of(row.came_in);
            for label in row.labels() {
                let entry = entries.entry((label, minute)).or_insert_with(|| Entry {
                    label: label.hash_in(scope),
                    minute,
                    first: index,
                    last: index,
                    offsets: "0".into(),
                    bytes: 0,
                });
                if index > entry.first {
                    let _ = write!(entry.offsets, ",{}", index - entry.first);
                }
                (entry.last, entry.bytes) = (index, entry.bytes + row.line.len());
            }
        }
        let write_ids =
            rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.write_id?)));
        Self {
            count: rows.len() as i64,
            scope: Label::All.hash_in(scope),
            unsealed: rows
                .iter()
                .map(|row| [&row.line[..row.line.len() - 1], BEFORE_LINK].concat())
                .collect(),
            write_ids: json(&BTreeMap::from_iter(write_ids)),
            entries: json(&Vec::from_iter(entries.values())),
        }
    }
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("texts and numbers can be written as JSON")
}
