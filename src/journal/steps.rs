//! Recording for a host that runs one process to admit a call, and another to complete it.

use std::io;
use std::time::SystemTime;

use serde_json::Value;

use super::error::{Fault, JournalError};
use super::file::{LineFile, Tail};
use super::line::{CallContext, Line, OwnLine, Place};
use super::site::Site;
#[cfg(feature = "store")]
use super::stored::{Arrivals, Writer};
use super::writer::{Journal, Sink};
use crate::event::Event;
use crate::event::payload::{Payload, ToolRequested};
use crate::id::RuntimeId;
use crate::redact::Redactor;
#[cfg(feature = "store")]
use crate::store::journal::{FEW_ROWS, Label, Row, Terms};
use crate::{Ticket, ToolCall};

/// How far back a ticket is looked for. It is nearly always in the first span.
const SPANS: [u64; 3] = [32 << 10, 1 << 20, 16 << 20];

impl Journal {
    /// Writes the events of one [`admit`](crate::Runtime::admit) or
    /// [`complete`](crate::Runtime::complete), for a host that ends after each, as an agent's hook
    /// does. They are in the journal when this returns.
    ///
    /// All processes of a session write as one runtime, named after the [agent](Self::with_agent)
    /// and the session. `key` holds only letters and digits, and is the same in both steps. Give the
    /// `ticket` of a call that was handed off, so that [`find_ticket`](Self::find_ticket) finds it.
    ///
    /// # Errors
    ///
    /// If the lines cannot be written.
    pub async fn record_step(
        &self,
        call: &ToolCall,
        events: &[Event],
        key: &str,
        ticket: Option<&Ticket>,
    ) -> Result<(), JournalError> {
        let step = Step { journal: self, call, events, key, ticket };
        match self.sink() {
            Sink::File(file, path) => {
                step.append_to(file).map_err(|error| Fault::from(error).at(Some(path)))
            }
            #[cfg(feature = "store")]
            Sink::Store(writer) => step.commit_to(writer).await.map_err(store_error),
        }
    }

    /// The ticket of the newest call with `key` that has not ended. In a file, it must be in the
    /// last 16 MiB.
    ///
    /// # Errors
    ///
    /// If the journal cannot be read.
    pub async fn find_ticket(&self, key: &str) -> Result<Option<Ticket>, JournalError> {
        match self.sink() {
            Sink::File(file, path) => {
                let found = file.read_tail(|tail| newest_open_in(tail, key));
                found.map_err(|error| Fault::from(error).at(Some(path)))
            }
            #[cfg(feature = "store")]
            Sink::Store(writer) => {
                let lines = writer.table.newest(Label::Handoff(key)).await;
                let lines = lines.map_err(|error| store_error(io::Error::other(error)))?;
                Ok(newest_open(lines.iter().map(String::as_str), key))
            }
        }
    }

    /// The one runtime as which all processes of `session` write.
    pub(super) fn runtime_of(&self, session: &str) -> RuntimeId {
        RuntimeId::from(format!("{}:{session}", self.agent().unwrap_or_default()))
    }
}

#[cfg(feature = "store")]
fn store_error(error: io::Error) -> JournalError {
    Fault::from(error).at(None)
}

/// What one process has to record.
struct Step<'a> {
    journal: &'a Journal,
    call: &'a ToolCall,
    events: &'a [Event],
    key: &'a str,
    ticket: Option<&'a Ticket>,
}

impl Step<'_> {
    fn is_second(&self) -> bool {
        self.events.iter().all(|event| event.name() != ToolRequested::NAME)
    }

    /// Two equal calls without ids have one key, and may both have found the newer ticket.
    fn is_ambiguous(&self) -> bool {
        self.is_second() && self.call.model_call_id().is_none()
    }

    /// Only the step that begins a call names it.
    fn site(&self) -> Option<Site<'_>> {
        let requested = self.events.iter().find(|event| event.name() == ToolRequested::NAME)?;
        Some(self.journal.sites().of_call(self.call, &requested.redactor()))
    }

    /// Gives `write` each event with its line. They belong to the call of `open`, if there is one.
    fn lines(
        &self,
        open: Option<Ticket>,
        mut site: Option<Site<'_>>,
        mut write: impl FnMut(&Event, &OwnLine<'_, &Value>) -> io::Result<()>,
    ) -> io::Result<()> {
        let runtime = self.journal.runtime_of(self.call.session_id().map_or("", |id| id.as_str()));
        for (index, (event, seq)) in self.events.iter().zip(first_seq()..).enumerate() {
            let place = Place { runtime: runtime.clone(), seq, time: event.time() };
            let mut ids = event.ids().clone();
            ids.call_id = open.as_ref().map_or(ids.call_id, |ticket| ticket.call_id);
            let mut line = place.line(event.name(), ids, event.data());
            if event.name() == ToolRequested::NAME {
                line.context = context_of(self.call, &event.redactor());
                line.site = site.take();
            }
            if index + 1 == self.events.len() && (self.is_second() || self.ticket.is_some()) {
                (line.handoff, line.ticket) = (Some(self.key), self.ticket);
            }
            write(event, &line)?;
        }
        Ok(())
    }

    fn append_to(&self, file: &LineFile) -> io::Result<()> {
        // The lines get their numbers under the lock. What is slow comes before it: naming the
        // repository reads the disk, and an event redacts its data when that is first read.
        let site = self.site();
        for event in self.events {
            event.data();
        }
        self.journal.append(file, self.journal.syncs, |tail| {
            let open = if self.is_ambiguous() { newest_open_in(tail, self.key)? } else { None };
            let mut lines = Vec::new();
            self.lines(open, site, |event, line| {
                self.journal.push(&mut lines, event.name(), event.time(), line)
            })?;
            Ok(lines)
        })
    }

    /// Goes past the writer's thread, which a process for one step has no use for.
    #[cfg(feature = "store")]
    async fn commit_to(&self, writer: &Writer) -> io::Result<()> {
        let (table, label) = (&writer.table, Label::Handoff(self.key));
        let terms = Terms { keep_for: writer.keep_for, syncs: self.journal.syncs };
        let mut copy = super::outbox::Copied::default();
        let mut rows = |open| self.rows(open).inspect(|rows| copy = self.journal.copy_rows(rows));
        let committed = if self.is_ambiguous() {
            let open = |lines: &[String]| newest_open(lines.iter().map(String::as_str), self.key);
            table.append_after(label, terms, |lines| rows(open(lines))).await
        } else {
            table.append(&rows(None)?, terms).await
        };
        committed.map_err(io::Error::other)?;
        copy.finish(None, false)?;
        table.clean_up(FEW_ROWS).await;
        Ok(())
    }

    #[cfg(feature = "store")]
    fn rows(&self, open: Option<Ticket>) -> io::Result<Vec<Row>> {
        let admitted_at = open.as_ref().and_then(|ticket| ticket.admitted_at);
        let (mut rows, arrivals) = (Vec::new(), Arrivals::default().of(self.events));
        self.lines(open, self.site(), |event, line| {
            let text = self.journal.text_of(event.name(), event.time(), line)?;
            let mut row = Row::of_event(event, text, admitted_at.unwrap_or(arrivals[rows.len()]));
            row.handoff = line.handoff.map(Into::into);
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }
}

/// The first of some numbers, one for each new line, that no other writer takes. A file's writers
/// take turns and a line takes over a microsecond, so the time serves.
pub(super) fn first_seq() -> u64 {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    now.unwrap_or_default().as_micros() as u64
}

fn newest_open_in(tail: &Tail<'_>, key: &str) -> io::Result<Option<Ticket>> {
    for span in SPANS {
        let bytes = tail.read(span)?;
        let found = newest_open(String::from_utf8_lossy(&bytes).lines(), key);
        if found.is_some() || (bytes.len() as u64) < span {
            return Ok(found);
        }
    }
    Ok(None)
}

/// The newest, since an older call that never ran must not take the result.
fn newest_open<'a>(lines: impl DoubleEndedIterator<Item = &'a str>, key: &str) -> Option<Ticket> {
    let mut ended = Vec::new();
    for text in lines.rev().filter(|text| text.contains(key)) {
        let Ok(line) = serde_json::from_str::<Line<'_>>(text) else { continue };
        if line.handoff.as_deref() != Some(key) || ended.contains(&line.call_id) {
            continue;
        }
        match line.ticket {
            Some(ticket) => return serde_json::from_str(ticket.get()).ok(),
            None => ended.push(line.call_id),
        }
    }
    None
}

/// What rules see of `call` and events lack, so that another policy can be tried on its record.
#[cfg(feature = "rules")]
fn context_of(call: &ToolCall, redactor: &Redactor) -> Option<CallContext> {
    use crate::policy::rules::{Aliases, WorkingFolders};
    let aliases = call.extension::<Aliases>().into_iter();
    let folders = call.extension::<WorkingFolders>().into_iter().flat_map(WorkingFolders::iter);
    Some(CallContext {
        tool_aliases: aliases.clone().flat_map(Aliases::tools).map(Into::into).collect(),
        server_aliases: aliases.flat_map(Aliases::servers).map(Into::into).collect(),
        working_folders: folders
            .map(|folder| redactor.redact(&folder.to_string_lossy()).into())
            .collect(),
        read_only: call.spec().is_some_and(crate::ToolSpec::is_read_only),
    })
}

#[cfg(not(feature = "rules"))]
fn context_of(_: &ToolCall, _: &Redactor) -> Option<CallContext> {
    None
}
