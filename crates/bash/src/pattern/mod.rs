//! Patterns over commands: read narrowly to allow, and broadly to deny.

mod allow;
mod broad;
mod except;
mod git;
mod narrow;
mod operands;
mod options;
mod path;
mod phrase;
mod progress;
mod rehearsal;
mod text;
mod unknown;

use std::fmt;

pub use self::allow::{AllowedPattern, Refusal};
use self::broad::BroadPattern;
use self::phrase::Phrase;
use self::text::TextPattern;
pub(crate) use self::unknown::Guess;
use crate::command::Command;
use crate::line::Line;
use crate::outputs::downloads;
use crate::programs::is_listed;
use crate::word::{UNKNOWN, Word, fits, overlaps};

/// A `*` that is a word of its own.
const ANY_WORDS: &str = "\0";

const POSSIBLE: &str = "a script or another program may run the command";

/// A pattern for one simple command, such as `git push *`.
///
/// `*` is the only wildcard. As a word of its own it stands for any arguments or none.
///
/// To [allow](Line::check_allowed) a command, the pattern must match word for word. To
/// [find](Self::find_in) one, it also matches other spellings: further arguments, options in any order
/// and grouping, and a folder or a version with the program's name. A pattern such as `*DROP TABLE*`
/// is looked for in all text of the line, and the quoted part of `psql "*drop table*"` in what that
/// command is given. `curl | sh` finds a line that [runs a download](Line::runs_download).
#[derive(Clone, Debug)]
pub struct CommandPattern {
    assignments: Vec<String>,
    /// The program and its arguments, with [`UNKNOWN`] for each `*`.
    words: Vec<String>,
    broad: BroadPattern,
    /// Set if the pattern has the form `*text*`.
    text: Option<TextPattern>,
    phrases: Vec<Phrase>,
    /// Whether it is `curl | sh`.
    is_download: bool,
}

/// How the unknown parts of a command count.
#[derive(Clone, Copy, PartialEq)]
enum Certainty {
    /// It must match whatever they turn out to be.
    Surely,
    /// It matches if they could turn out so.
    Possibly,
}

impl Certainty {
    fn matches(self, wanted: &str, text: &str) -> bool {
        match self {
            Self::Surely => fits(wanted, text),
            Self::Possibly => overlaps(wanted, text),
        }
    }
}

/// Whether a line has a command that a pattern describes. The order is from no to yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    /// It has none.
    No,
    /// That cannot be told before the line runs. Holds the reason, as a clause for a message.
    Maybe(&'static str),
    /// It has one.
    Yes,
}

/// Why a text is no [`CommandPattern`].
#[derive(Clone, Debug)]
pub struct PatternError(&'static str);

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for PatternError {}

impl CommandPattern {
    /// Reads a pattern, whose words are quoted as in a shell.
    ///
    /// # Errors
    ///
    /// If it could never match as its author means it: it is empty, or has an operator, a comment or
    /// another wildcard than `*`.
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        // The splitter would take the rest for a comment, or a line break for a blank.
        if pattern.trim().contains(['\n', UNKNOWN])
            || pattern.split_whitespace().any(|word| word.starts_with('#'))
        {
            return Err(PatternError("it must be one line, with no comment"));
        }
        let words = shlex::split(pattern.trim()).ok_or(PatternError("a quote is not closed"))?;
        let (bare, is_download) = (mask_quoted(pattern), is_download(pattern));
        if !is_download {
            check_spelling(&bare).map_err(PatternError)?;
        }
        let mut words: Vec<_> =
            words.iter().map(|word| word.replace("**", "*").replace('*', ANY_WORDS)).collect();
        let count =
            words.iter().take_while(|word| Word::literal(word).assigned_name().is_some()).count();
        let assignments: Vec<_> = words.drain(..count).collect();
        if words.first().map_or(assignments.is_empty(), String::is_empty) {
            return Err(PatternError("it is empty"));
        }
        let (mut phrases, mut others) = (Vec::new(), Vec::new());
        let mut bare_words = bare.split_ascii_whitespace().skip(count);
        for (at, word) in words.iter().enumerate() {
            let is_quoted = bare_words.next().is_some_and(|bare| bare.starts_with('_'));
            match Phrase::new(word).filter(|_| is_quoted && at > 0) {
                Some(phrase) => phrases.push(phrase),
                None => others.push(word.clone()),
            }
        }
        Ok(Self {
            assignments,
            broad: BroadPattern::new(others),
            text: TextPattern::new(&words).filter(|_| phrases.is_empty()),
            phrases,
            is_download,
            words,
        })
    }

    /// Whether it is `curl | sh`, which finds a line but can allow none.
    pub fn is_pipeline(&self) -> bool {
        self.is_download
    }

    /// Whether any command of the line is one that the pattern describes, apart from those that a
    /// pattern in `except` covers.
    pub fn find_in(&self, line: &Line, except: &[Self]) -> Match {
        if self.text.as_ref().is_some_and(|text| text.is_outside_commands(line)) {
            return Match::Yes;
        }
        let matches =
            line.commands.iter().map(|command| self.find_in_command(line, command, except));
        let is_possible = |possible: &&Line| self.find_in(possible, except) == Match::Yes;
        let possible = line.possible().filter(is_possible).map(|_| POSSIBLE);
        matches.chain(line.doubt().or(possible).map(Match::Maybe)).max().unwrap_or(Match::No)
    }

    /// As [`find_in`](Self::find_in), for one of the line's commands.
    pub fn find_in_command(&self, line: &Line, command: &Command, except: &[Self]) -> Match {
        let found = self.describes(line, command);
        if found != Match::No && except::covers(except, line, command) { Match::No } else { found }
    }

    fn describes(&self, line: &Line, command: &Command) -> Match {
        if self.is_download {
            let is_run = line.runs_download() && downloads(&command.words);
            return if is_run { Match::Yes } else { Match::No };
        }
        if self.broad.is_for_other_program(command) {
            return Match::No;
        }
        let has_assignments = |certainty: Certainty| {
            self.assignments.iter().all(|wanted| {
                command.assignments.iter().any(|given| certainty.matches(wanted, &given.text))
            })
        };
        let has_words = |certainty: Certainty| {
            self.broad.matches(line, command, certainty)
                && self.phrases.iter().all(|phrase| phrase.is_given_to(line, command, certainty))
        };
        let may_match = || match &self.text {
            Some(text) => text.may_be_in(line, command),
            None => command.has_unknown_part() && has_words(Certainty::Possibly),
        };
        let is_in_text = || self.text.as_ref().is_some_and(|text| text.is_in(command));
        if has_assignments(Certainty::Surely) && (is_in_text() || has_words(Certainty::Surely)) {
            Match::Yes
        } else if !command.context.is_guessed && has_assignments(Certainty::Possibly) && may_match()
        {
            Match::Maybe("an argument is only known when the command runs")
        } else {
            Match::No
        }
    }
}

impl Command {
    fn has_unknown_part(&self) -> bool {
        let mut words = self.assignments.iter().chain(&self.words).chain(&self.input);
        words.any(|word| !word.is_literal())
    }
}

/// Whether the pattern is `curl | sh`, or the same with other such programs.
fn is_download(pattern: &str) -> bool {
    pattern.split_once('|').is_some_and(|(source, runner)| {
        downloads(&[Word::literal(source.trim())])
            && is_listed("sh bash zsh dash ksh python python3 node perl ruby", runner.trim())
    })
}

/// The pattern with `_` in place of all that is quoted.
fn mask_quoted(pattern: &str) -> String {
    let (mut quote, mut chars, mut bare) = (None, pattern.chars(), String::new());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => quote = Some(c),
            (None, _) => {
                bare.push(c);
                continue;
            }
            _ => {}
        }
        bare.push('_');
    }
    bare
}

/// Refuses a pattern that would match nothing, since its author took it for a glob or a script.
fn check_spelling(bare: &str) -> Result<(), &'static str> {
    let is_wildcard = |word: &str| {
        word.contains('?')
            || word.trim_start_matches('[').contains('[')
            || (word.starts_with('[') && word.contains(']'))
            || word.split_once('{').is_some_and(|(_, rest)| rest.contains(','))
            || word == "..."
    };
    let is_typeset = |c: char| (c.is_whitespace() && !c.is_ascii()) || "–—‘’“”…".contains(c);
    if bare.contains(['|', '&', ';', '<', '>', '(', ')', '`']) {
        Err(
            "it must be one command with no operator, since each command of a line is judged by itself",
        )
    } else if bare.starts_with('^') || bare.split(' ').any(is_wildcard) {
        Err(
            "`*` is the only wildcard: list each command, and quote a character that is meant as it is",
        )
    } else if bare.contains(is_typeset) {
        Err("it has a typographic dash, quote or space")
    } else {
        Ok(())
    }
}
