//! Showing the calls of a followed journal before they end, since some never do.

use std::collections::BTreeSet;

use super::{OpenCalls, Outcome, RecordedCall};

/// Chooses the calls that have been open through two of the reader's pauses. So a quick call, and
/// one that had ended before the reading began, is shown only once.
#[derive(Default)]
pub(super) struct Running {
    pauses: u64,
    /// The newest call that was open at a pause.
    last_met: u64,
    /// Those up to it that have not been shown.
    unshown: BTreeSet<u64>,
}

impl Running {
    /// The calls to show now, if the reader has paused again.
    pub(super) fn due(&mut self, pauses: u64, open: &OpenCalls) -> Vec<RecordedCall> {
        let mut due = Vec::new();
        if std::mem::replace(&mut self.pauses, pauses) == pauses {
            return due;
        }
        self.unshown.retain(|number| match open.get(*number) {
            Some(call) if is_decided(call) => {
                due.push(call.clone());
                false
            }
            call => call.is_some(),
        });
        for number in open.numbers_after(self.last_met) {
            self.unshown.insert(number);
            self.last_met = number;
        }
        due
    }

    pub(super) fn has_shown(&self, call: &RecordedCall) -> bool {
        call.notes.number <= self.last_met && !self.unshown.contains(&call.notes.number)
    }
}

fn is_decided(call: &RecordedCall) -> bool {
    call.decision().is_some() || call.started() || call.outcome() != Outcome::Unfinished
}
