//! One simple command of a line.

use std::cell::OnceCell;
use std::fmt;

use crate::effects::Invocation;
use crate::folders::WorkingFolder;
use crate::line::Context;
use crate::pattern::Guess;
use crate::values::Value;
use crate::word::{UNKNOWN, Word};

/// A simple command, with its quotes removed.
///
/// It is displayed with `…` for each part that is only known when it runs.
#[derive(Debug)]
pub struct Command {
    pub(crate) assignments: Vec<Word>,
    /// The program and its arguments. Empty if the command only assigns.
    pub(crate) words: Vec<Word>,
    /// The program, without its folder and in lower case.
    pub(crate) name: String,
    pub(crate) context: Context,
    /// Whether its here-document or here-string has an expansion.
    pub(crate) has_unknown_input: bool,
    /// Its here-document or here-string, or the text that `echo`, `printf` or `cat` pipes into it.
    pub(crate) input: Option<Word>,
    /// Where it runs, if that can be told.
    pub(crate) folder: Option<WorkingFolder>,
    /// Cached by [`Self::invocation`].
    pub(crate) invocation: OnceCell<Invocation>,
    /// Cached by patterns: what each word is taken for.
    pub(crate) guesses: OnceCell<Vec<Guess>>,
    /// Cached by `TextPattern`: `assignments` and `words` as one text.
    pub(crate) text: OnceCell<String>,
    /// Cached by `TextPattern`: the index of each word with an expansion, and what it may become.
    pub(crate) expanded_words: OnceCell<Vec<(usize, Vec<Value>)>>,
}

impl Command {
    /// The program as the line names it, with `*` for each part that is only known when it runs.
    /// `None` if the command only assigns variables.
    pub fn program(&self) -> Option<String> {
        self.words.first().map(|program| program.text.replace(UNKNOWN, "*"))
    }

    /// The names of the variables that are assigned in front of the program.
    pub fn assigned_names(&self) -> impl Iterator<Item = &str> {
        self.assignments.iter().filter_map(Word::assigned_name)
    }

    /// Whether these words are only likely to be a command, as those after `ssh host` are.
    ///
    /// That is enough to deny a line. To allow one, a guessed command needs no pattern.
    pub fn is_guessed(&self) -> bool {
        self.context.is_guessed
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.assignments.iter().chain(&self.words).filter(|word| !word.is_split_tail);
        let spell = |word: &Word| match word.whole_text().replace(UNKNOWN, "…") {
            text if text.is_empty() || text.contains(char::is_whitespace) => format!("'{text}'"),
            text => text,
        };
        f.write_str(&words.map(spell).collect::<Vec<_>>().join(" "))
    }
}
