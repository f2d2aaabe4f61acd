//! The figures of a run.

#[cfg(feature = "rules")]
mod allow_rule;
mod answers;
mod calls;
mod comparison;
mod figures;
mod live;
#[cfg(feature = "rules")]
mod questions;
mod screen;
mod table;
mod tally;
mod users;
mod words;

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use self::answers::Answers;
pub use self::comparison::Comparison;
use self::figures::{
    AlwaysApproved, Denials, ModelFigures, Outcomes, SlowCall, ToolFigures, Unenforced, Unfinished,
    Waiting,
};
pub use self::live::LiveReport;
use self::tally::Tally;
use self::users::UserFigures;
use super::error::JournalError;
use super::reader::{Damage, DamagedLine};
use super::{JournalReader, RecordedCall};
use crate::event::payload::Usage;

/// What happened in a run, and where its time and tokens went.
///
/// `Display` gives one screen of plain text, and `Serialize` all the figures, as
/// `tower-tool report` and its `--json` do.
///
/// ```no_run
/// use tower_tool::journal::Report;
///
/// let report = Report::read("run.jsonl")?.with_price("small-model", 0.25, 2.0);
/// println!("{report}");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    runtimes: usize,
    total_time_us: u64,
    call_time_us: u64,
    calls: u64,
    failures: u64,
    repeated_calls: Option<u64>,
    #[serde(skip_serializing_if = "figures::is_zero")]
    replayed_calls: u64,
    outcomes: Outcomes,
    tools: Vec<ToolFigures>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    users: Vec<UserFigures>,
    slowest: Vec<SlowCall>,
    denials: Vec<Denials>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unenforced: Vec<Unenforced>,
    waiting_for_people: Waiting,
    #[serde(skip_serializing_if = "Answers::is_empty")]
    parked_questions: Answers,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    always_approved: Vec<AlwaysApproved>,
    models: Vec<ModelFigures>,
    cost: Option<f64>,
    unfinished: Unfinished,
    audit_records: u64,
    lost_events: u64,
    damaged_lines: Damage,
}

impl Report {
    /// Reports on the journal at `path`, in one pass and without keeping its events in memory.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no journal, or is in a newer format. A damaged line is no error:
    /// see [`damaged_lines`](Self::damaged_lines).
    pub fn read(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        Self::from_journals(JournalReader::open([path])?)
    }

    /// Reports on all that `journals` reads.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn from_journals(journals: JournalReader) -> Result<Self, JournalError> {
        Self::from_journals_with(journals, drop)
    }

    /// Like [`from_journals`](Self::from_journals), and gives `visit` each call that it counts. So
    /// one pass serves both, which is all that a pipe allows.
    ///
    /// The calls come as they end, and those without an ending come last.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn from_journals_with(
        mut journals: JournalReader,
        mut visit: impl FnMut(RecordedCall),
    ) -> Result<Self, JournalError> {
        let mut tally = Tally::new(journals.is_following);
        while journals.step(|line| tally.add(line, &mut visit))? {}
        Ok(tally.finish(journals.into_damage(), visit))
    }

    /// Sets what a million input tokens and a million output tokens of `model` cost, in any currency.
    #[must_use]
    pub fn with_price(mut self, model: &str, input: f64, output: f64) -> Self {
        if let Some(used) = self.models.iter_mut().find(|used| used.model == model) {
            used.cost =
                Some((used.input_tokens as f64 * input + used.output_tokens as f64 * output) / 1e6);
            self.cost = self.models.iter().map(|used| used.cost).sum();
        }
        self
    }

    /// The time from a runtime's first event to its last. With several runtimes, overlaps count
    /// once and the pauses between them not at all.
    pub fn total_time(&self) -> Duration {
        Duration::from_micros(self.total_time_us)
    }

    /// How many calls there were, nested and unfinished ones included.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// How many calls ended with an error of any kind.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// How many calls had the same tool and recorded input as an earlier one in their session.
    /// `None` if inputs were not recorded.
    pub fn repeated_calls(&self) -> Option<u64> {
        self.repeated_calls
    }

    /// How many calls began and never ended.
    pub fn unfinished_calls(&self) -> u64 {
        self.unfinished.count
    }

    /// The tokens of all models, from the host's `llm.response` events.
    pub fn usage(&self) -> Usage {
        let of = |tokens: fn(&ModelFigures) -> u64| figures::sum(self.models.iter().map(tokens));
        Usage::new(of(|used| used.input_tokens), of(|used| used.output_tokens))
    }

    /// What the tokens cost. `None` unless every model has a [price](Self::with_price).
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }

    /// How many events are missing, by the markers at the gaps.
    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// The first hundred lines that were skipped.
    pub fn damaged_lines(&self) -> &[DamagedLine] {
        &self.damaged_lines.first
    }
}
