//! Reading a line once, however many of the files hold it.
//!
//! A file that was collected twice begins with the same line both times, whether it has grown, been
//! compressed or been joined to another since. So lines are remembered only from where a file that
//! is still to be read begins, and files that do not overlap take no memory.

use foldhash::HashMap;

use crate::journal::line::Line;

#[derive(Default)]
pub(super) struct Copies {
    /// The files that are still to be read, by the fingerprint of their first line.
    waiting: HashMap<u64, Waiting>,
    /// How many of those begin with a line that has been read.
    expected: usize,
    /// For each remembered line, the number of the file that had it first.
    seen: HashMap<u64, usize>,
    file_number: usize,
    is_remembering: bool,
}

#[derive(Default)]
struct Waiting {
    files: usize,
    is_met: bool,
}

impl Copies {
    pub(super) fn among(first_lines: impl IntoIterator<Item = u64>) -> Self {
        let mut copies = Self::default();
        for first_line in first_lines {
            copies.waiting.entry(first_line).or_default().files += 1;
        }
        copies
    }

    pub(super) fn begin_file(&mut self, first_line: Option<u64>) {
        if self.expected == 0 {
            self.seen = HashMap::default();
        }
        (self.file_number, self.is_remembering) = (self.file_number + 1, false);
        let Some(first_line) = first_line else { return };
        let Some(waiting) = self.waiting.get_mut(&first_line) else { return };
        self.expected -= usize::from(waiting.is_met);
        waiting.files -= 1;
        if waiting.files == 0 {
            self.waiting.remove(&first_line);
        }
    }

    /// False if an earlier file had this line.
    pub(super) fn is_new(&mut self, line: &Line<'_>) -> bool {
        if self.waiting.is_empty() && self.seen.is_empty() {
            return true;
        }
        let fingerprint = line.fingerprint();
        if let Some(waiting) = self.waiting.get_mut(&fingerprint) {
            self.expected += if waiting.is_met { 0 } else { waiting.files };
            (waiting.is_met, self.is_remembering) = (true, true);
        }
        if let Some(file_number) = self.seen.get(&fingerprint) {
            // A file that is still to be read may go on where this copy does.
            self.is_remembering |= self.expected > 0;
            return *file_number == self.file_number;
        }
        if self.is_remembering {
            self.seen.insert(fingerprint, self.file_number);
        }
        true
    }
}
