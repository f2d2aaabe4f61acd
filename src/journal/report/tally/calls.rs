//! Following each call from its first line to its last, so that it is counted once.

use std::hash::BuildHasher;

use serde_json::Value;

use super::{Key, Tally, entry};
use crate::id::CallId;
use crate::journal::line::Line;
use crate::journal::report::fields::{Ended, Requested};
use crate::journal::report::figures::{
    CallLabel, SUCCEEDED, SlowCall, Stage, UNKNOWN, Unfinished, UnfinishedCall,
};
use crate::redact::Redactor;

const SLOWEST: usize = 5;
const LISTED_UNFINISHED: usize = 100;
/// A longer input may have been recorded whole, and its preview then leaves out its bulk.
const LONG_INPUT_BYTES: usize = 1024;
/// While the previews of open calls take this much, no more are kept.
const MAX_PREVIEW_BYTES: usize = 16 << 20;

pub(super) struct OpenCall {
    tool: usize,
    time_us: i64,
    preview: Box<str>,
    stage: Stage,
    /// Another program was to run it, and may never have said how it ended.
    handed_off: bool,
    /// An audit record says that it went on to its tool.
    is_audited: bool,
    /// Until its request comes, the hash by which it would count as repeated.
    uncounted: Option<u64>,
}

impl OpenCall {
    fn may_have_run(&self) -> bool {
        self.handed_off || self.is_audited
    }
}

impl Tally {
    pub(super) fn request(&mut self, line: &Line<'_>, call: CallId, mut requested: Requested<'_>) {
        let key = (entry(&mut self.runtimes, &line.runtime).0, call);
        // It has an audit record already, or its id is in use again.
        let earlier = self.close(key);
        if earlier.is_some() {
            let user = self.users.of(line);
            user.calls = user.calls.saturating_sub(1);
        }
        let mut open = self.begin(line, key, &mut requested);
        open.is_audited = earlier.is_some_and(|call| call.is_audited && call.uncounted.is_some());
        if open.uncounted.take().is_some_and(|hash| !self.seen.insert(hash)) {
            self.repeated += 1;
        }
        self.open.insert(key, open);
        #[cfg(feature = "rules")]
        self.questions.request(key, &requested.tool, requested.server, requested.input);
    }

    /// An audit line may be ahead of the request, and may be all that a crash left of its call.
    pub(super) fn audit(&mut self, line: &Line<'_>, call: CallId, mut record: Requested<'_>) {
        let key = (entry(&mut self.runtimes, &line.runtime).0, call);
        self.audit_records += u64::from(!record.unsynced);
        let mut open = self.open.remove(&key).unwrap_or_else(|| self.begin(line, key, &mut record));
        match record.kind {
            None => open.is_audited = true,
            Some(kind) => {
                self.refusals.insert(key, (kind, line.principal_id.as_deref().map(Into::into)));
            }
        }
        self.open.insert(key, open);
    }

    /// Counts a call, which the caller then puts among the open ones.
    fn begin(&mut self, line: &Line<'_>, key: Key, requested: &mut Requested<'_>) -> OpenCall {
        let name = requested.original_tool.as_deref().unwrap_or(&requested.tool);
        let (tool, tally) = entry(&mut self.tools, name);
        tally.open += 1;
        self.users.of(line).calls += 1;
        let hidden = requested.detail.as_deref() == Some("none");
        self.inputs_hidden |= hidden;
        let hash = self.hasher.hash_one((key.0, &line.session_id, tool, &requested.input));
        let preview = if hidden || self.preview_bytes > MAX_PREVIEW_BYTES {
            Box::default()
        } else {
            preview(&mut requested.input)
        };
        self.preview_bytes += preview.len();
        OpenCall {
            tool,
            time_us: line.time_us,
            preview,
            stage: Stage::Requested,
            handed_off: false,
            is_audited: false,
            uncounted: Some(hash),
        }
    }

    fn close(&mut self, key: Key) -> Option<OpenCall> {
        let open = self.open.remove(&key)?;
        self.tools[open.tool].open -= 1;
        self.preview_bytes -= open.preview.len();
        Some(open)
    }

    /// Counts what audit lines alone tell of their calls, since no event has followed them.
    pub(super) fn settle_audited(&mut self) {
        for hash in self.open.values_mut().filter_map(|open| open.uncounted.take()) {
            self.repeated += u64::from(!self.seen.insert(hash));
        }
        for (key, (kind, user)) in std::mem::take(&mut self.refusals) {
            if let Some(open) = self.close(key) {
                self.count_ending(open.tool, user.as_deref(), 0, Some(&kind));
            }
        }
    }

    fn count_ending(&mut self, tool: usize, user: Option<&str>, took_us: u64, error: Option<&str>) {
        let user = self.users.named(user);
        user.failures += u64::from(error.is_some());
        user.refused += u64::from(matches!(error, Some("denied" | "declined")));
        user.total_us = user.total_us.saturating_add(took_us);
        self.tools[tool].durations_us.push(took_us);
        self.tools[tool].failures += u64::from(error.is_some());
        *entry(&mut self.outcomes, error.unwrap_or(SUCCEEDED)).1 += 1;
    }

    pub(super) fn advance(&mut self, line: &Line<'_>, stage: Stage) {
        let key = self.runtimes.get_index_of(&*line.runtime).zip(line.call_id);
        if let Some(open) = key.and_then(|key| self.open.get_mut(&key)) {
            open.stage = stage;
            open.handed_off |= line.handoff.is_some();
        }
    }

    /// An ending counts even if its beginning was lost.
    pub(super) fn end(
        &mut self,
        line: &Line<'_>,
        call_id: CallId,
        ended: &Ended<'_>,
        error: Option<&str>,
    ) {
        let runtime = entry(&mut self.runtimes, &line.runtime).0;
        let open = self.close((runtime, call_id));
        self.refusals.swap_remove(&(runtime, call_id));
        let (duration_us, outcome) = (ended.duration_us, error.unwrap_or(SUCCEEDED));
        self.users.of(line).calls += u64::from(open.is_none());
        let tool = entry(&mut self.tools, &ended.tool).0;
        self.count_ending(tool, line.principal_id.as_deref(), duration_us, error);

        let rank = self.slowest.partition_point(|slow| slow.duration_us >= duration_us);
        if rank < SLOWEST {
            let input_preview = open.map(|open| open.preview.into()).unwrap_or_default();
            let call = CallLabel {
                runtime: line.runtime.to_string(),
                call_id,
                tool: ended.tool.to_string(),
                input_preview,
            };
            self.slowest.insert(rank, SlowCall { call, duration_us, outcome: outcome.into() });
            self.slowest.truncate(SLOWEST);
        }
    }

    pub(super) fn unfinished(&self) -> Unfinished {
        let mut open: Vec<_> = self.open.iter().collect();
        open.sort_unstable_by_key(|(key, call)| (call.time_us, **key));
        let listed = open.iter().take(LISTED_UNFINISHED).map(|&(&(runtime, call_id), open)| {
            UnfinishedCall {
                call: CallLabel {
                    runtime: self.runtimes.keys()[runtime].clone(),
                    call_id,
                    tool: self.tools.keys()[open.tool].clone(),
                    input_preview: open.preview.to_string(),
                },
                stage: if open.is_audited { Stage::Started } else { open.stage },
                outcome: open.may_have_run().then_some(UNKNOWN),
            }
        });
        let unknown = open.iter().filter(|(_, call)| call.may_have_run()).count() as u64;
        Unfinished { count: open.len() as u64, unknown, first: listed.collect() }
    }
}

fn preview(input: &mut Value) -> Box<str> {
    // So that it does not depend on whether some other crate makes serde_json keep the order.
    input.sort_all_objects();
    let text = input.to_string();
    if text.len() <= LONG_INPUT_BYTES {
        return text.into();
    }
    Redactor::new().view(input).to_string().into()
}
