//! Which folder a command runs in, after the `cd` commands before it.
//!
//! The folders are kept among the [`Known`] variables, under names that no script can spell, so that
//! subshells and branches treat them as they treat any value.

use crate::line::Line;
use crate::scope::Known;
use crate::word::{Expansion, UNKNOWN, Word};

const EXPECTED: &str = "expected folder";
const POSSIBLE: &str = "possible folder";
/// What is possible if the `cd` that was just read succeeds.
const ENTERED: &str = "entered folder";

/// Each command gets a copy of its folders, so past this size they count as unknown.
const MAX_BYTES: usize = 512;

/// Where a command may run. Each path is absolute, or counts from `~` or from where the line starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkingFolder {
    /// Where it runs if each `cd` succeeds.
    pub expected: Vec<String>,
    /// Where it runs if any `cd` may fail.
    pub possible: Vec<String>,
}

impl Known {
    /// As a line begins.
    pub(crate) fn at_start() -> Self {
        let mut known = Self::default();
        for name in [EXPECTED, POSSIBLE] {
            known.set(name, vec![Word::literal(".")]);
        }
        known
    }

    pub(crate) fn working_folder(&self) -> Option<WorkingFolder> {
        let texts = |name| {
            Some(self.get(name)?.iter().map(|word| word.text.replace(UNKNOWN, "*")).collect())
        };
        Some(WorkingFolder { expected: texts(EXPECTED)?, possible: texts(POSSIBLE)? })
    }

    pub(crate) fn forget_folder(&mut self) {
        [EXPECTED, POSSIBLE, ENTERED].into_iter().for_each(|name| self.forget(name));
    }

    /// For where the status of a `cd` just before says nothing about what runs next.
    pub(crate) fn forget_last_change(&mut self) {
        self.forget(ENTERED);
    }

    /// For what follows `&&`.
    pub(crate) fn assume_success(&mut self) {
        if let Some(entered) = self.get(ENTERED) {
            self.set(POSSIBLE, entered.to_vec());
        }
    }
}

impl Line {
    /// Follows a command that may change the folder. `known` is what holds before it.
    pub(crate) fn note_folder(&mut self, program: &Word, arguments: &[Word], known: &Known) {
        let destinations = match (&*program.text, arguments) {
            ("cd" | "pushd", [only]) => self.assigned_values(known, only),
            ("cd" | "pushd" | "popd" | "chdir", _) => Vec::new(),
            (name, _) if program.is_literal() || name.contains('/') => return,
            _ => Vec::new(),
        };
        let is_plain = |word: &Word| {
            !word.text.is_empty()
                && !word.text.starts_with(['-', '+', UNKNOWN])
                && !word.text.starts_with("~-")
                && !word.text.contains(char::is_whitespace)
                && word.expansions.iter().all(|part| *part == Expansion::Scalar)
        };
        let after = |name| -> Vec<Word> {
            let starts = known.get(name).unwrap_or_default().iter();
            starts.flat_map(|start| destinations.iter().map(|to| entering(start, to))).collect()
        };
        let (expected, entered) = (after(EXPECTED), after(POSSIBLE));
        let now = &mut self.scope.known;
        let size: usize = entered.iter().map(|folder| folder.text.len() + 16).sum();
        if !(1..=MAX_BYTES).contains(&size) || !destinations.iter().all(is_plain) {
            return now.forget_folder();
        }
        now.set(EXPECTED, expected);
        now.set(POSSIBLE, [known.get(POSSIBLE).unwrap_or_default(), &entered].concat());
        now.set(ENTERED, entered);
    }
}

fn entering(start: &Word, destination: &Word) -> Word {
    if destination.text.starts_with(['/', '~']) {
        Word::literal(&destination.text)
    } else {
        Word::literal(&format!("{}/{}", start.text, destination.text))
    }
}
