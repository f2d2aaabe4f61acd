//! Patterns such as `*DROP TABLE*`, which are looked for in all that a line spells out.

use std::cell::LazyCell;

use super::options::abbreviates;
use super::phrase::may_be_code;
use super::unknown::Guess;
use crate::command::Command;
use crate::effects::{Invocation, Kind as ArgumentKind};
use crate::line::Line;
use crate::values::Value;
use crate::word::{UNKNOWN, Word, fits, overlaps};

#[derive(Clone, Debug)]
pub(super) struct TextPattern {
    shape: String,
    kind: Kind,
}

/// What the text seems to be, which tells where it could do harm.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// `--force`, `HUSKY=0`: it has to be a whole argument.
    Argument,
    /// `DROP TABLE`: it has to reach a program that runs it.
    Phrase,
    /// `.pgpass`: it may be a file's name.
    Name,
}

impl TextPattern {
    /// `None` unless the pattern's words begin and end with a star that touches the text.
    pub(super) fn new(words: &[String]) -> Option<Self> {
        let whole = words.join(" ");
        let inner = whole.strip_prefix(UNKNOWN)?.strip_suffix(UNKNOWN)?;
        let kind = match inner {
            _ if inner.contains(' ') => Kind::Phrase,
            _ if inner.starts_with('-') || inner.contains('=') => Kind::Argument,
            _ => Kind::Name,
        };
        (inner.trim() == inner).then(|| Self { shape: single_spaced([&*whole]), kind })
    }

    fn without_stars(&self) -> &str {
        self.shape.trim_matches(UNKNOWN)
    }

    pub(super) fn is_in(&self, command: &Command) -> bool {
        let text = command.text.get_or_init(|| {
            let words: Vec<_> =
                command.assignments.iter().chain(&command.words).map(Word::whole_text).collect();
            single_spaced(words.iter().map(|word| &**word))
        });
        fits(&self.shape, text)
            || command.words.iter().any(|word| abbreviates(&word.text, self.without_stars()))
            || (self.shape.starts_with("\0--")
                && command.invocation().has_option(self.without_stars()))
    }

    /// Whether it is in a here-document, the target of a redirection or the value of a variable.
    pub(super) fn is_outside_commands(&self, line: &Line) -> bool {
        let texts = line.text_outside_commands.get_or_init(|| {
            let words = line
                .inline_texts
                .iter()
                .chain(&line.redirect_targets)
                .map(|word| single_spaced([&*word.whole_text()]));
            let assignments = line.variables.iter().flat_map(|(name, values)| {
                values
                    .iter()
                    .map(move |value| single_spaced([&*format!("{name}={}", value.whole_text())]))
            });
            words.chain(assignments).collect()
        });
        texts.iter().any(|text| fits(&self.shape, text))
    }

    /// Whether an expansion may put the text where it would matter. Any `$X` could hold any text,
    /// but `echo $X` does nothing with it, and `*.rs` never becomes an option.
    pub(super) fn may_be_in(&self, line: &Line, command: &Command) -> bool {
        let (inner, kind) = (self.without_stars(), self.kind);
        let places = LazyCell::new(|| Places::new(command, inner));
        let could_take_effect = |at, value: &Value| match kind {
            // As with `grep -r`, a file that a search comes upon is not named by the line.
            Kind::Name if command.runs_nothing() => {
                value.has_unknown
                    && !command.ignores_file_contents()
                    && command.pattern_operand() != Some(at)
            }
            _ => !command.runs_nothing(),
        };
        let may_match = |at: usize, value: &Value| {
            let name = value.shape.rsplit('/').next().unwrap_or_default();
            let is_unknown = value.has_unknown || value.has_list_item;
            let could_hold_text = || match kind {
                Kind::Argument => {
                    is_unknown
                        && (overlaps(&value.shape, inner)
                            || command.words[at].split_suffix.is_some())
                        && places.may_hold(line, command, at, inner)
                }
                Kind::Phrase => {
                    let names_program = inner.split(' ').next() == Some(&command.name);
                    let is_open = line.guess_all(&command.words[at]) == Guess::Anything;
                    (is_unknown && (may_be_code(line, command, at) || (names_program && is_open)))
                        || inner.split(' ').any(|word| value.shape.contains(word))
                }
                Kind::Name => is_unknown,
            };
            fits(&self.shape, &value.shape)
                || (name.contains(UNKNOWN)
                    && name.contains(|c| c != UNKNOWN)
                    && overlaps(name, inner.rsplit('/').next().unwrap_or(inner)))
                || (could_hold_text() && could_take_effect(at, value))
        };
        let expanded = command.expanded_words.get_or_init(|| {
            let is_expanded = |(at, word): &(usize, &Word)| {
                !word.is_literal() && !word.is_split_tail && !command.is_message(*at)
            };
            command
                .words
                .iter()
                .enumerate()
                .filter(is_expanded)
                .map(|(at, word)| (at, line.values(word)))
                .collect()
        });
        let may_assign = |word: &Word| !word.is_literal() && overlaps(&word.text, inner);
        (command.has_unknown_input && kind == Kind::Phrase && !command.runs_nothing())
            || command.assignments.iter().any(may_assign)
            || expanded.iter().any(|(at, values)| values.iter().any(|value| may_match(*at, value)))
    }
}

/// Where among a command's words an option or a setting may stand.
struct Places {
    /// The index of `--`, or past the last word.
    end: usize,
    /// The index of the last operand that may be it. After a subcommand that is not known to have the
    /// option, one word is what that works on.
    last_operand: usize,
}

impl Places {
    fn new(command: &Command, wanted: &str) -> Self {
        let (invocation, words) = (command.invocation(), &command.words);
        let of_kind = |kind| invocation.arguments.iter().filter(move |one| one.kind == kind);
        let subcommands = of_kind(ArgumentKind::Subcommand).map(|one| &words[one.at]);
        let mut with_option: Vec<_> = words.iter().take(1).chain(subcommands).cloned().collect();
        with_option.push(Word::literal(wanted));
        let has_option = command.name == "git"
            || Invocation::new(&command.name, &with_option).has_option(wanted);
        let first = of_kind(ArgumentKind::Subcommand).chain(invocation.operands()).next();
        let end =
            of_kind(ArgumentKind::EndOfOptions).next().filter(|_| !invocation.has_unknown_option);
        Self {
            end: end.filter(|_| invocation.is_known).map_or(words.len(), |end| end.at),
            last_operand: first.filter(|_| !has_option).map_or(words.len(), |first| first.at),
        }
    }

    /// Whether the unknown word at index `at` may be `wanted`.
    fn may_hold(&self, line: &Line, command: &Command, at: usize, wanted: &str) -> bool {
        let word = &command.words[at];
        let kind = command.invocation().with_value_at(at).map(|argument| argument.kind);
        if !word.text.starts_with(UNKNOWN) && overlaps(&word.text, wanted) {
            true
        } else if word.split_suffix.is_some() || word.may_repeat {
            at < self.end && line.guess_all(word) == Guess::Anything
        } else {
            at < self.end
                && at <= self.last_operand
                && kind == Some(ArgumentKind::Operand)
                && line.may_be_option(command, at)
        }
    }
}

/// The amount of white space between words is of no account.
pub(super) fn single_spaced<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
