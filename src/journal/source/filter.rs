//! Choosing calls by their first line, and keeping all the lines of those that are chosen.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::time::SystemTime;

use foldhash::HashMap;
use serde::Deserialize;

use crate::Patterns;
use crate::event::payload::{EventsDropped, Payload, ToolFailed, ToolFinished, ToolRequested};
use crate::journal::line::Line;

/// Past this many calls without an ending, the table of their verdicts starts afresh.
const MAX_OPEN: usize = 200_000;

/// Which calls a [`JournalReader`](super::JournalReader) reads. A call must meet every condition.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallFilter {
    since: Option<SystemTime>,
    until: Option<SystemTime>,
    users: Vec<String>,
    tools: Option<Patterns>,
}

impl CallFilter {
    /// Lets every call through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the calls that came in at `time` or later.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// Keeps only the calls that came in before `time`.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.until = Some(time);
        self
    }

    /// Keeps only the calls of this user. Call it again to keep those of several users.
    pub fn user(mut self, id: impl Into<String>) -> Self {
        self.users.push(id.into());
        self
    }

    /// Keeps only the calls of these tools, by the name that the model asked for.
    pub fn tools(mut self, tools: impl Into<Patterns>) -> Self {
        self.tools = Some(tools.into());
        self
    }

    fn covers_time(&self, line: &Line<'_>) -> bool {
        self.since.is_none_or(|since| since <= line.time())
            && self.until.is_none_or(|until| line.time() < until)
    }

    fn admits(&self, line: &Line<'_>) -> bool {
        #[derive(Deserialize)]
        struct Named<'a> {
            #[serde(borrow)]
            tool: Cow<'a, str>,
            original_tool: Option<String>,
        }
        let is_user = |user: &String| line.principal_id.as_deref() == Some(user);
        let is_tool = |tools: &Patterns| {
            line.data().is_ok_and(|named: Named<'_>| {
                tools.matches(named.original_tool.as_deref().unwrap_or(&named.tool))
            })
        };
        self.covers_time(line)
            && (self.users.is_empty() || self.users.iter().any(is_user))
            && self.tools.as_ref().is_none_or(is_tool)
    }
}

pub(super) struct Selection {
    filter: CallFilter,
    /// Whether each open call was let through, by a hash of its runtime and id.
    open: HashMap<u64, bool>,
    hasher: foldhash::quality::RandomState,
}

impl Selection {
    /// `None` if the filter lets everything through.
    pub(super) fn new(filter: CallFilter) -> Option<Self> {
        let CallFilter { since, until, users, tools } = &filter;
        (since.is_some() || until.is_some() || !users.is_empty() || tools.is_some()).then(|| Self {
            filter,
            open: HashMap::default(),
            hasher: Default::default(),
        })
    }

    pub(super) fn admits(&mut self, line: &Line<'_>) -> bool {
        let Some(call) = line.call_id else {
            // Nobody knows whose events were lost.
            let is_gap = line.event == EventsDropped::NAME;
            return if is_gap { self.filter.covers_time(line) } else { self.filter.admits(line) };
        };
        let key = self.hasher.hash_one((&line.runtime, call));
        if [ToolFinished::NAME, ToolFailed::NAME].contains(&&*line.event) {
            return self.open.remove(&key).unwrap_or_else(|| self.filter.admits(line));
        }
        if self.open.len() >= MAX_OPEN {
            self.open.clear();
        }
        let is_admitted = self.open.entry(key).or_insert_with(|| self.filter.admits(line));
        // An audit record may stand ahead of the request, which came in earlier.
        if !*is_admitted && line.event == ToolRequested::NAME {
            *is_admitted = self.filter.admits(line);
        }
        *is_admitted
    }
}
