//! One call whose beginning and ending are seen by different processes.

use std::io;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::error::{Fault, JournalError};
use super::file::Tail;
use super::line::{CallContext, Line, Place};
use super::writer::Journal;
use crate::event::Event;
use crate::event::payload::{
    ApprovalRequested, ApprovalResolved, Payload, PermissionGranted, ToolFailed, ToolFinished,
    ToolRequested, ToolStarted,
};
use crate::id::{CallId, RuntimeId};

/// How far back the beginning of a call is looked for. It is nearly always in the first span.
const SPANS: [u64; 3] = [32 << 10, 1 << 20, 16 << 20];

/// Records a call that another program runs, such as a coding agent. One process judges the call
/// and a later one hears its result, and the journal shows one call.
///
/// Each process runs the call through a runtime of its own, with a tool that stands in for the
/// real one, and passes on that call's events. They are in the file when the method returns. Until
/// the result is recorded, a report shows the call's outcome as unknown.
#[derive(Clone, Debug)]
pub struct SplitCall {
    journal: Journal,
    runtime: RuntimeId,
    key: String,
    context: Option<CallContext>,
    synced: bool,
}

/// A line of the call, before it has its place in the file.
struct Entry<'a> {
    /// The event that it is, or whose ids it takes.
    event: &'a Event,
    name: &'a str,
    time: SystemTime,
    data: Value,
}

/// The last line of a call that has been handed off and has not ended.
struct Beginning {
    call_id: CallId,
    time: SystemTime,
    awaits_approval: bool,
}

impl SplitCall {
    /// The lines go to `journal` as those of `runtime`. `key` tells the call from all other open
    /// calls, and must be equal in both processes. It is recorded, and holds only letters and digits.
    pub fn new(journal: Journal, runtime: RuntimeId, key: impl Into<String>) -> Self {
        let key = key.into();
        Self { journal, runtime, key, context: None, synced: false }
    }

    /// Whether the lines must be on the disk, and not only in the file, when a method returns.
    #[must_use]
    pub fn synced(mut self, synced: bool) -> Self {
        self.synced = synced;
        self
    }

    /// Also records what rules see of `call` and events lack: its aliases, its working folders and
    /// whether its tool is read-only. Another policy can then be tried on the record.
    #[cfg(feature = "rules")]
    #[must_use]
    pub fn with_context(mut self, call: &crate::ToolCall, read_only: bool) -> Self {
        use crate::policy::rules::{Aliases, WorkingFolders};
        let aliases = call.extension::<Aliases>().into_iter();
        let folders = call.extension::<WorkingFolders>().into_iter().flat_map(WorkingFolders::iter);
        self.context = Some(CallContext {
            tool_aliases: aliases.clone().flat_map(Aliases::tools).map(Into::into).collect(),
            server_aliases: aliases.flat_map(Aliases::servers).map(Into::into).collect(),
            working_folders: folders.map(|folder| folder.to_string_lossy().into()).collect(),
            read_only,
        });
        self
    }

    /// Records how the call was judged. A call that failed is over. One that succeeded was let
    /// through, and stays open.
    ///
    /// With `awaits_approval`, the approval among `events` was only a stand-in, and the other
    /// program has yet to ask.
    ///
    /// # Errors
    ///
    /// If the lines cannot be written.
    pub fn record_decision(
        &self,
        events: &[Event],
        awaits_approval: bool,
    ) -> Result<(), JournalError> {
        let is_open = events.iter().any(|event| event.name() == ToolFinished::NAME);
        let mut entries: Vec<_> = events.iter().map(Entry::of).collect();
        entries.retain(|entry| entry.name != ToolFinished::NAME);
        if is_open && awaits_approval {
            let question = entries.iter().position(|entry| entry.name == ApprovalRequested::NAME);
            if let Some(at) = question {
                entries.truncate(at + 1);
            }
        }
        self.append(|tail| self.lines(&entries, None, tail.first_seq(), is_open))
    }

    /// Records how the call ended. `ran_for` is the tool's own time, if that is known.
    ///
    /// If the last 16 MiB of the journal hold no open call with the key, a whole call is recorded.
    ///
    /// # Errors
    ///
    /// If the journal cannot be read or the lines cannot be written.
    pub fn record_result(
        &self,
        events: &[Event],
        ran_for: Option<Duration>,
    ) -> Result<(), JournalError> {
        self.append(|tail| {
            let beginning = self.find_beginning(tail)?;
            let now = events.last().map_or_else(SystemTime::now, Event::time);
            let took = match &beginning {
                Some(beginning) => now.duration_since(beginning.time).unwrap_or_default(),
                None => ran_for.unwrap_or_default(),
            };
            let mut entries = Vec::new();
            for mut entry in events.iter().map(Entry::of) {
                match (entry.name, &beginning) {
                    (ToolRequested::NAME, Some(Beginning { awaits_approval: true, .. })) => {
                        let waited = took.saturating_sub(ran_for.unwrap_or_default());
                        entries.extend(entry.approval(waited));
                    }
                    (ToolRequested::NAME, Some(_))
                    | (ToolStarted::NAME, Some(Beginning { awaits_approval: false, .. })) => {}
                    (ToolFinished::NAME | ToolFailed::NAME, _) => {
                        entry.data["duration_us"] = micros(took).into();
                        entries.push(entry);
                    }
                    _ => entries.push(entry),
                }
            }
            let call_id = beginning.as_ref().map(|beginning| beginning.call_id);
            self.lines(&entries, call_id, tail.first_seq(), call_id.is_some())
        })
    }

    fn append(
        &self,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<Vec<u8>>,
    ) -> Result<(), JournalError> {
        let written = self.journal.append(lines);
        let written = written.and_then(|file| if self.synced { file.sync() } else { Ok(()) });
        written.map_err(|error| Fault::from(error).at(Some(self.journal.path())))
    }

    /// The newest open call with the key: an older one that never ran must not take its result.
    fn find_beginning(&self, tail: &Tail<'_>) -> io::Result<Option<Beginning>> {
        for span in SPANS {
            let bytes = tail.read(span)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut ended = Vec::new();
            for text in text.lines().rev().filter(|text| text.contains(&self.key)) {
                let Ok(line) = serde_json::from_str::<Line<'_>>(text) else { continue };
                let is_ours = line.handoff.as_deref() == Some(&self.key);
                let Some(call_id) = line.call_id.filter(|_| is_ours) else { continue };
                if [ToolFinished::NAME, ToolFailed::NAME].contains(&&*line.event) {
                    ended.push(call_id);
                } else if !ended.contains(&call_id) {
                    return Ok(Some(Beginning {
                        call_id,
                        time: line.time(),
                        awaits_approval: line.event == ApprovalRequested::NAME,
                    }));
                }
            }
            if (bytes.len() as u64) < span {
                break;
            }
        }
        Ok(None)
    }

    /// A new call takes its first `seq` as its id. With `marked`, the last line carries the key.
    fn lines(
        &self,
        entries: &[Entry<'_>],
        call_id: Option<CallId>,
        first_seq: u64,
        marked: bool,
    ) -> io::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Written<'a> {
            v: u32,
            #[serde(flatten)]
            place: Place,
            event: &'a str,
            #[serde(flatten)]
            ids: Map<String, Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            handoff: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            context: Option<&'a CallContext>,
            data: &'a Value,
        }
        let mut lines = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let mut ids: Map<_, _> = serde_json::from_value(json!(entry.event.ids()))?;
            ids.insert("call_id".into(), call_id.map_or(json!(first_seq), |id| json!(id)));
            let seq = first_seq + index as u64;
            let written = Written {
                v: Event::FORMAT_VERSION,
                place: Place { runtime: self.runtime.clone(), seq, time: entry.time },
                event: entry.name,
                ids,
                handoff: (marked && index + 1 == entries.len()).then_some(&self.key),
                context: self.context.as_ref().filter(|_| entry.name == ToolRequested::NAME),
                data: &entry.data,
            };
            self.journal.push(&mut lines, entry.name, entry.time, &written)?;
        }
        Ok(lines)
    }
}

impl<'a> Entry<'a> {
    fn of(event: &'a Event) -> Self {
        Self { event, name: event.name(), time: event.time(), data: event.data().clone() }
    }

    /// The lines of a yes. A result shows that the other program got one from its user.
    fn approval(&self, waited: Duration) -> [Self; 2] {
        let tool = &self.data["tool"];
        let mut resolved = json!({ "tool": tool, "answer": "once", "waited_us": micros(waited) });
        if let Some(user) = self.event.ids().principal_id() {
            resolved["by"] = user.into();
        }
        let granted = json!({ "tool": tool, "reason": "approved by a person", "effect": "ask" });
        [(ApprovalResolved::NAME, resolved), (PermissionGranted::NAME, granted)]
            .map(|(name, data)| Self { name, data, ..*self })
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
