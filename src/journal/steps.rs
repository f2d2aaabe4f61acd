//! Recording for a host that runs one process to admit a call, and another to complete it.

use std::io;

use super::error::{Fault, JournalError};
use super::file::Tail;
use super::line::{CallContext, Line, Place};
use super::writer::Journal;
use crate::event::Event;
use crate::event::payload::{Payload, ToolRequested};
use crate::id::RuntimeId;
use crate::{Ticket, ToolCall};

/// How far back a ticket is looked for. It is nearly always in the first span.
const SPANS: [u64; 3] = [32 << 10, 1 << 20, 16 << 20];

impl Journal {
    /// Writes the events of one [`admit`](crate::Runtime::admit) or
    /// [`complete`](crate::Runtime::complete), for a host that ends after each, as an agent's hook
    /// does. They are in the file when this returns.
    ///
    /// All processes of a session write as one runtime, named after the [agent](Self::with_agent)
    /// and the session. `key` holds only letters and digits, and is the same in both steps. Give the
    /// `ticket` of a call that was handed off, so that [`find_ticket`](Self::find_ticket) finds it.
    ///
    /// # Errors
    ///
    /// If the lines cannot be written.
    pub fn record_step(
        &self,
        call: &ToolCall,
        events: &[Event],
        key: &str,
        ticket: Option<&Ticket>,
    ) -> Result<(), JournalError> {
        let session = call.session_id().map_or("", |id| id.as_str());
        let runtime = RuntimeId::from(format!("{}:{session}", self.agent().unwrap_or_default()));
        let is_second_step = events.iter().all(|event| event.name() != ToolRequested::NAME);
        let written = self.append(|tail| {
            // Two equal calls without ids have one key, and may both have found the newer ticket.
            let is_ambiguous = is_second_step && call.model_call_id().is_none();
            let open = if is_ambiguous { newest_open(tail, key)? } else { None };
            let mut lines = Vec::new();
            for (index, (event, seq)) in events.iter().zip(tail.first_seq()..).enumerate() {
                let place = Place { runtime: runtime.clone(), seq, time: event.time() };
                let mut ids = event.ids().clone();
                ids.call_id = open.as_ref().map_or(ids.call_id, |ticket| ticket.call_id);
                let mut line = place.line(event.name(), ids, event.data());
                if event.name() == ToolRequested::NAME {
                    line.context = context_of(call);
                }
                if index + 1 == events.len() && (is_second_step || ticket.is_some()) {
                    (line.handoff, line.ticket) = (Some(key), ticket);
                }
                self.push(&mut lines, event.name(), event.time(), &line)?;
            }
            Ok(lines)
        });
        let written = written.and_then(|file| if self.syncs { file.sync() } else { Ok(()) });
        written.map_err(|error| Fault::from(error).at(Some(self.path())))
    }

    /// The ticket of the newest call with `key` that has not ended, if it is in the last 16 MiB.
    ///
    /// # Errors
    ///
    /// If the journal cannot be read.
    pub fn find_ticket(&self, key: &str) -> Result<Option<Ticket>, JournalError> {
        let found = self.read_tail(|tail| newest_open(tail, key));
        found.map_err(|error| Fault::from(error).at(Some(self.path())))
    }
}

/// The newest, since an older call that never ran must not take the result.
fn newest_open(tail: &Tail<'_>, key: &str) -> io::Result<Option<Ticket>> {
    for span in SPANS {
        let bytes = tail.read(span)?;
        let mut ended = Vec::new();
        for text in String::from_utf8_lossy(&bytes).lines().rev().filter(|text| text.contains(key))
        {
            let Ok(line) = serde_json::from_str::<Line<'_>>(text) else { continue };
            if line.handoff.as_deref() != Some(key) || ended.contains(&line.call_id) {
                continue;
            }
            match line.ticket {
                Some(ticket) => return Ok(serde_json::from_str(ticket.get()).ok()),
                None => ended.push(line.call_id),
            }
        }
        if (bytes.len() as u64) < span {
            break;
        }
    }
    Ok(None)
}

/// What rules see of `call` and events lack, so that another policy can be tried on its record.
#[cfg(feature = "rules")]
fn context_of(call: &ToolCall) -> Option<CallContext> {
    use crate::policy::rules::{Aliases, WorkingFolders};
    let aliases = call.extension::<Aliases>().into_iter();
    let folders = call.extension::<WorkingFolders>().into_iter().flat_map(WorkingFolders::iter);
    Some(CallContext {
        tool_aliases: aliases.clone().flat_map(Aliases::tools).map(Into::into).collect(),
        server_aliases: aliases.flat_map(Aliases::servers).map(Into::into).collect(),
        working_folders: folders.map(|folder| folder.to_string_lossy().into()).collect(),
        read_only: call.spec().is_some_and(crate::ToolSpec::is_read_only),
    })
}

#[cfg(not(feature = "rules"))]
fn context_of(_: &ToolCall) -> Option<CallContext> {
    None
}
