//! Allowing a line: each of its commands needs a pattern that matches it word for word.

use super::{ANY_WORDS, CommandPattern, Match, narrow, path};
use crate::command::Command;
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{UNKNOWN, Word, fits};

/// They change only how long or how fast the command that they start runs.
const PLAIN_WRAPPERS: &str = "timeout gtimeout nice ionice nohup stdbuf time";

/// A pattern that allows commands, and the terms on which it does.
#[derive(Clone, Copy, Debug)]
pub struct AllowedPattern<'a> {
    /// What a command must match.
    pub pattern: &'a CommandPattern,
    /// A command that may match one of these, in any spelling, is not allowed.
    pub except: &'a [CommandPattern],
    /// The variables that may be assigned in front of the command, to a value with no path and no
    /// expansion in it.
    pub env: &'a [String],
}

/// Why a line is not allowed.
#[derive(Clone, Copy, Debug)]
pub enum Refusal<'a> {
    /// It may run more than can be seen. Holds the line's [doubt](Line::doubt).
    Doubt(&'static str),
    /// No pattern allows this command.
    Command(&'a Command),
    /// It does something that no pattern can allow. Holds a phrase such as "a write by redirection".
    SideEffect(&'static str),
    /// It has no command.
    Empty,
}

/// A pattern that allows a command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// Its index among the allowed patterns.
    index: usize,
    /// How many of its words belong to the wrappers around the command.
    skipped_words: usize,
}

impl Line {
    /// Checks that `patterns` allow all that the line does, and returns the index of one that allows
    /// its first command.
    ///
    /// # Errors
    ///
    /// With the first thing that is not allowed.
    pub fn check_allowed(&self, patterns: &[AllowedPattern<'_>]) -> Result<usize, Refusal<'_>> {
        if let Some(why) = self.doubt() {
            return Err(Refusal::Doubt(why));
        }
        let mut first = None;
        for (command, index) in self.commands.iter().zip(self.allowed_by(patterns)) {
            if !command.is_guessed() && (index.is_some() || !command.enters_subfolder()) {
                first.get_or_insert(index.ok_or(Refusal::Command(command))?);
            }
        }
        match self.side_effect {
            Some(what) => Err(Refusal::SideEffect(what)),
            None => first.ok_or(self.commands.first().map_or(Refusal::Empty, Refusal::Command)),
        }
    }

    /// For each of the [`commands`](Self::commands), the index of the first pattern that allows it.
    pub fn allowed_by(&self, patterns: &[AllowedPattern<'_>]) -> Vec<Option<usize>> {
        let mut by_command: Vec<Vec<Candidate>> = Vec::new();
        for command in &self.commands {
            let distrusted = self.without_guesses(command);
            let command = distrusted.as_ref().unwrap_or(command);
            let of_wrapper = command.context.wrapper.map_or(&[][..], |at| &by_command[at]);
            let mut candidates = candidates(self, command, patterns, of_wrapper);
            let may_match = |exception: &CommandPattern| {
                exception.find_in_command(self, command, &[]) != Match::No
                    || exception.text.as_ref().is_some_and(|text| text.is_outside_commands(self))
            };
            candidates.retain(|candidate| !patterns[candidate.index].except.iter().any(may_match));
            candidates.sort_unstable();
            candidates.dedup();
            by_command.push(candidates);
        }
        let mut allowed: Vec<_> =
            by_command.iter().map(|candidates| Some(candidates.first()?.index)).collect();
        // From the inside out, so that `nice timeout 5 a` passes with `a`.
        for (at, command) in self.commands.iter().enumerate().rev() {
            if let (Some(outer), Some(index)) = (command.context.wrapper, allowed[at])
                && !command.is_guessed()
                && self.commands[outer].only_starts(command, patterns[index].env)
            {
                allowed[outer].get_or_insert(index);
            }
        }
        allowed
    }
}

impl Command {
    /// Whether it is a `cd` that stays below the folder which the line begins in.
    fn enters_subfolder(&self) -> bool {
        self.assignments.is_empty()
            && matches!(&self.words[..], [program, folder] if program.text == "cd"
                && !folder.text.starts_with(['-', '+'])
                && path::stays_inside(&folder.text))
    }

    /// Whether it is a wrapper that adds no effect of its own to that of `inner`.
    fn only_starts(&self, inner: &Self, env: &[String]) -> bool {
        let Some((program, arguments)) = self.words.split_first() else { return false };
        let own = &arguments[..arguments.len().saturating_sub(inner.words.len())];
        is_listed(PLAIN_WRAPPERS, &program.text)
            && self.assignments.iter().all(|assignment| sets_plainly(assignment, env))
            // Other options of `time` write a file.
            && own.iter().all(|word| word.is_literal() && (program.text != "time" || word.text == "-p"))
    }
}

/// The patterns that match `command`, given those that allow the wrapper which starts it.
///
/// `sudo apt update` and `xargs grep *` allow the inner command too. `sudo *` does not.
fn candidates(
    line: &Line,
    command: &Command,
    patterns: &[AllowedPattern<'_>],
    of_wrapper: &[Candidate],
) -> Vec<Candidate> {
    let mut candidates: Vec<_> =
        (0..patterns.len()).map(|index| Candidate { index, skipped_words: 0 }).collect();
    // A pattern with no wildcard has matched the inner command already, as part of the wrapper's.
    let mut exact = Vec::new();
    for &candidate in of_wrapper {
        let words = &patterns[candidate.index].pattern.words;
        if words.iter().any(|word| word.contains(UNKNOWN)) {
            let starts =
                (candidate.skipped_words + 1..words.len()).filter(|at| words[*at] != ANY_WORDS);
            candidates.extend(starts.map(|skipped_words| Candidate { skipped_words, ..candidate }));
        } else {
            exact.push(candidate);
        }
    }
    candidates.retain(|candidate| {
        let AllowedPattern { pattern, env, .. } = patterns[candidate.index];
        pattern.allows(line, command, candidate.skipped_words, env)
    });
    candidates.extend(exact);
    candidates
}

impl CommandPattern {
    /// Whether the pattern, without its first `skipped_words`, matches the command word for word.
    fn allows(&self, line: &Line, command: &Command, skipped_words: usize, env: &[String]) -> bool {
        let words = &self.words[skipped_words..];
        self.is_everything()
            || (narrow::matches_word_for_word(words, command)
                && self.covers_assignments(command, env)
                && !narrow::does_more(line, words, command))
    }

    pub(super) fn is_everything(&self) -> bool {
        self.words == [ANY_WORDS] && self.assignments.is_empty()
    }

    pub(super) fn covers_assignments(&self, command: &Command, env: &[String]) -> bool {
        command.assignments.iter().all(|given| {
            self.assignments.iter().any(|wanted| fits(wanted, &given.text))
                || (!self.words.is_empty() && sets_plainly(given, env))
        })
    }
}

/// Whether the assignment gives one of `names` a value that holds no path and no expansion.
fn sets_plainly(assignment: &Word, names: &[String]) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:=".contains(c);
    assignment.text.split_once('=').is_some_and(|(name, value)| {
        names.iter().any(|listed| listed == name) && value.chars().all(is_plain)
    })
}
