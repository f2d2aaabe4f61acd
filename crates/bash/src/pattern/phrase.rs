//! A quoted argument between stars, as in `psql "*drop table*"`: text that a command is given.

use super::Certainty;
use super::options::is_option;
use super::text::single_spaced;
use super::unknown::Guess;
use crate::command::Command;
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{UNKNOWN, Word, fits};

/// The options after which a client or an interpreter takes something to run.
const CODE_OPTIONS: &str = "-c -e -q -Q --command --execute --eval --query --sql";

/// They run an operand.
const CLIENTS: &str = "sqlite3 duckdb bq ssh";

/// They run their first operand.
const STORE_CLIENTS: &str = "redis-cli valkey-cli";

#[derive(Clone, Debug)]
pub(super) struct Phrase {
    /// In lower case, with single spaces.
    shape: String,
}

impl Phrase {
    /// `None` unless the word is some text between two stars.
    pub(super) fn new(word: &str) -> Option<Self> {
        let inner = word.strip_prefix(UNKNOWN)?.strip_suffix(UNKNOWN)?;
        (!inner.trim().is_empty()).then(|| Self { shape: single_spaced([&*word.to_lowercase()]) })
    }

    pub(super) fn is_given_to(&self, line: &Line, command: &Command, certainty: Certainty) -> bool {
        let is_in = |words: &[Word]| {
            let texts: Vec<_> = words.iter().map(|word| word.whole_text().to_lowercase()).collect();
            fits(&self.shape, &single_spaced(texts.iter().map(|text| &**text)))
        };
        let may_be_given = || {
            command.input.as_ref().is_some_and(|input| is_open(line, input))
                || (1..command.words.len()).any(|at| may_be_code(line, command, at))
        };
        is_in(command.words.get(1..).unwrap_or_default())
            || is_in(command.input.as_slice())
            || (certainty == Certainty::Possibly && may_be_given())
    }
}

/// Whether the word at index `at` is unknown, and stands where its program takes something to run.
pub(super) fn may_be_code(line: &Line, command: &Command, at: usize) -> bool {
    let Some(before) = at.checked_sub(1).map(|before| &*command.words[before].text) else {
        return false;
    };
    let word = &command.words[at];
    let is_code_option = |option: &str| {
        let is_group = is_option(option) && !option.starts_with("--") && option.len() <= 5;
        is_listed(CODE_OPTIONS, option) || (is_group && option.ends_with(['c', 'e']))
    };
    let attached_to = word.text.split(['=', UNKNOWN]).next().unwrap_or_default();
    let is_first = || command.invocation().operands().next().is_some_and(|first| first.at == at);
    let is_operand_to_run = (is_listed(CLIENTS, &command.name) && at > 1 && !is_option(before))
        || (is_listed(STORE_CLIENTS, &command.name) && is_first());
    (is_code_option(before) || is_code_option(attached_to) || is_operand_to_run)
        && is_open(line, word)
}

/// Whether an unknown part of the word may be a statement. That of `where id = $x` is only a value.
fn is_open(line: &Line, word: &Word) -> bool {
    let is_value = |(at, _): (usize, &str)| {
        word.text[..at].trim_end_matches(' ').ends_with(['\'', '=', '<', '>', '(', ','])
            && !word.text.starts_with('-')
    };
    word.text == "\0"
        || (!word.text.match_indices(UNKNOWN).all(is_value)
            && line.guess_all(word) == Guess::Anything)
}
