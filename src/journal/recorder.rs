//! Writing the events that a runtime publishes, and marking those that are lost.

use std::io;

use super::Journal;
use super::line::{self, Place};
#[cfg(feature = "store")]
use super::stored::{self, Arrivals};
use super::writer::Sink;
use crate::event::Event;
use crate::event::payload::{DropCause, EventsDropped, ObserverFailed, Payload};
use crate::id::Ids;
#[cfg(feature = "store")]
use crate::store::journal::Row;

/// More than nearly any line takes.
const LONG_LINE_BYTES: u64 = 8 << 10;

/// Writes the events of one runtime.
pub(super) struct Recorder {
    journal: Journal,
    gap: Option<Gap>,
    #[cfg(feature = "store")]
    arrivals: Arrivals,
}

/// Events that could not be written. Its marker takes the place of the first of them.
struct Gap {
    place: Place,
    count: u64,
}

impl Recorder {
    pub(super) fn new(journal: Journal) -> Self {
        Self {
            journal,
            gap: None,
            #[cfg(feature = "store")]
            arrivals: Arrivals::default(),
        }
    }

    pub(super) fn observe(&mut self, batch: &[Event]) -> Result<(), ObserverFailed> {
        self.record(batch).map_err(|error| {
            let error = format!("cannot write to {}: {error}", self.journal.sink());
            tracing::error!("the journal is losing events: {error}");
            ObserverFailed::new("journal", error)
        })
    }

    /// Returns the error that opens a gap, but not those that widen it.
    fn record(&mut self, batch: &[Event]) -> io::Result<()> {
        // One write goes to one file, so small files need small writes.
        let size = self.journal.rotation.map_or(u64::MAX, |rotation| rotation.max_bytes);
        let events = usize::try_from(size / LONG_LINE_BYTES).unwrap_or(usize::MAX).max(1);
        let mut outcome = Ok(());
        for chunk in batch.chunks(events) {
            outcome = outcome.and(self.record_at_once(chunk));
        }
        outcome
    }

    fn record_at_once(&mut self, batch: &[Event]) -> io::Result<()> {
        let written = self.write(batch);
        // A marker stands for the events that it counts, whether it is written or lost itself.
        let missing = |event: &Event| match event.payload::<EventsDropped>() {
            Some(marker) => marker.count(),
            None => written.is_err().into(),
        };
        let count = batch.iter().map(missing).sum();
        self.journal.count_lost(count);
        #[cfg(feature = "metrics")]
        metrics::counter!("tower_tool_events_lost_total", "observer" => "journal").increment(count);
        if let Some(gap) = &mut self.gap {
            gap.count += count;
            return Ok(());
        }
        written.inspect_err(|_| {
            self.gap = batch.first().map(|first| Gap { place: Place::of(first), count })
        })
    }

    fn write(&mut self, batch: &[Event]) -> io::Result<()> {
        let journal = &self.journal;
        let marker = self.gap.as_ref().map(|Gap { place, count }| {
            let marker = EventsDropped { count: *count, cause: DropCause::WriteFailed };
            place.line(EventsDropped::NAME, Ids::default(), marker)
        });
        match journal.sink() {
            Sink::File(file, _) => {
                let mut lines = Vec::with_capacity(batch.len() * 256);
                if let Some(marker) = marker {
                    line::push(&mut lines, &marker)?;
                }
                for event in batch {
                    journal.push_event(&mut lines, event)?;
                }
                journal.append(file, false, |_| Ok(lines))?;
            }
            #[cfg(feature = "store")]
            Sink::Store(writer) => {
                let mut rows = Vec::with_capacity(batch.len() + 1);
                if let Some((marker, Gap { place, .. })) = marker.zip(self.gap.as_ref()) {
                    let line = journal.text_of(EventsDropped::NAME, place.time, &marker)?;
                    rows.push(Row::of_gap(line, place.time));
                }
                for (event, came_in) in batch.iter().zip(self.arrivals.of(batch)) {
                    let line = stored::text(|text| journal.push_event(text, event))?;
                    rows.push(Row::of_event(event, line, came_in));
                }
                let age = batch.last().and_then(|newest| newest.time().elapsed().ok());
                let copy = journal.copy_rows(&rows);
                // An open gap shows that our patience has run out already.
                writer.commit_events(rows, age.unwrap_or_default(), self.gap.is_none())?;
                copy.finish(None, false)?;
            }
        }
        self.gap = None;
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(count) = self.gap.as_ref().map(|gap| gap.count)
            && let Err(error) = self.write(&[])
        {
            tracing::error!(
                "the journal lacks its last {count} events, and a marker to say so: {error}"
            );
        }
    }
}
