//! Whether a command has an option that a pattern names, in any of its spellings.

use super::{ANY_WORDS, Certainty, path};
use crate::command::Command;
use crate::effects::{Argument, Kind, KnownOption, Takes};
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{UNKNOWN, fits};

/// Options that stand for two others: the subcommand of git, the option, and the spellings of the two.
const SHORTHANDS: [(&str, &str, [&str; 2]); 3] = [
    ("branch", "-D", ["-d --delete", FORCE]),
    ("branch", "-M", ["-m --move", FORCE]),
    ("branch", "-C", ["-c --copy", FORCE]),
];

/// The options that `git push` reads from the first character of a refspec.
const REFSPEC_MARKS: [(char, &str); 2] = [('+', FORCE), (':', "-d --delete")];

const FORCE: &str = "-f --force";

/// A pattern's word that is no option.
#[derive(Clone, Copy)]
pub(super) struct WantedOperand<'p> {
    pub(super) shape: &'p str,
    /// Whether an option stands right before it, whose value it may be.
    pub(super) follows_option: bool,
}

/// The options of one command.
#[derive(Clone, Copy)]
pub(super) struct Options<'c> {
    pub(super) line: &'c Line,
    pub(super) command: &'c Command,
    pub(super) certainty: Certainty,
}

impl Options<'_> {
    /// If the command has each option among a pattern's `arguments`, the pattern's other words.
    ///
    /// The command's own table entry says which of those words are the values of options.
    pub(super) fn find_all<'p>(&self, arguments: &'p [String]) -> Option<Vec<WantedOperand<'p>>> {
        let (mut operands, mut follows_option, mut has_ended) = (Vec::new(), false, false);
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            if has_ended || !is_option(word) {
                operands.push(WantedOperand { shape: word, follows_option });
                follows_option = false;
                continue;
            }
            follows_option = true;
            has_ended = word == "--";
            let next = words.peek().filter(|next| **next != ANY_WORDS && !is_option(next));
            let is_found = match next {
                _ if has_ended => self.has_end(),
                Some(value) if self.has_value(word, value) => words.next().is_some(),
                // These come before git's subcommand, where no later word can supply them.
                Some(_) if operands.is_empty() && self.is_past_global(word) => false,
                Some(_) if self.takes_value(word) => self.may_hide(word),
                _ => self.has(word),
            };
            if !is_found {
                return None;
            }
        }
        Some(operands)
    }

    /// Whether `wanted` is given: as it is, shortened, by another name, or as letters in any grouping.
    pub(super) fn has(&self, wanted: &str) -> bool {
        let group = letters(wanted);
        let has_letter = |letter: char| {
            let option = format!("-{letter}");
            // A longer one is more likely a word, as in `terraform apply -destroy`.
            if group.len() <= 3 {
                self.has_one(&option)
            } else {
                self.command.invocation().has_option(&option)
            }
        };
        self.has_one(wanted)
            || (group.len() > 1 && group.len() + 1 == wanted.len() && group.chars().all(has_letter))
    }

    fn has_one(&self, wanted: &str) -> bool {
        let attached = match wanted.split_once('=') {
            Some(split) => Some(split),
            None => {
                wanted.split_at_checked(2).filter(|(name, rest)| *name != "--" && !rest.is_empty())
            }
        };
        self.known().any(|(_, option)| option.spellings().any(|name| fits(wanted, name)))
            || attached.is_some_and(|(name, value)| self.has_known_value(name, value))
            || self.unlisted().any(|word| self.is_spelled(wanted, word))
            || self.is_implied(wanted)
            || self.may_hide(wanted)
    }

    fn known(&self) -> impl Iterator<Item = (&Argument, &'static KnownOption)> {
        self.command.invocation().arguments.iter().filter_map(|argument| match argument.kind {
            Kind::Option(option) => Some((argument, option)),
            _ => None,
        })
    }

    /// The words that look like options, of which the table says nothing.
    fn unlisted(&self) -> impl Iterator<Item = &str> {
        let (invocation, words) = (self.command.invocation(), &self.command.words);
        // What an unknown program does with the words after `--` is unknown too.
        let end = self.end().filter(|_| invocation.is_known).unwrap_or(words.len());
        let arguments = invocation.arguments.iter().enumerate();
        let ranges = arguments.map(move |(number, argument)| match argument.kind {
            Kind::UnknownOption | Kind::Operand if argument.at < end => {
                argument.at..argument.at + 1
            }
            Kind::Option(option) if option.takes == Takes::Words => {
                argument.at + 1..invocation.arguments.get(number + 1).map_or(end, |next| next.at)
            }
            _ => 0..0,
        });
        ranges.flatten().map(|at| &*words[at].text).filter(|word| is_option(word))
    }

    fn is_spelled(&self, wanted: &str, word: &str) -> bool {
        let is_same = |wanted: &str| {
            let name = word.split_once('=').map_or(word, |(name, _)| name);
            // Programs in Go take `-destroy` with two dashes too.
            let with_one_dash = name.strip_prefix('-').filter(|name| name.len() > 2);
            self.certainty.matches(wanted, word)
                || self.certainty.matches(wanted, name)
                || with_one_dash == Some(wanted)
                || abbreviates(word, wanted)
                || (wanted.len() == 2 && letters(wanted).chars().any(|c| letters(word).contains(c)))
        };
        is_same(wanted)
            || (self.command.name == "git"
                && is_listed(FORCE, wanted)
                && FORCE.split(' ').any(is_same))
    }

    /// Whether the option is given in another form, as `--force` is by `git push origin +main`.
    fn is_implied(&self, wanted: &str) -> bool {
        let (invocation, words) = (self.command.invocation(), &self.command.words);
        let is_among = |spellings: &str| spellings.split(' ').any(|name| fits(wanted, name));
        let is_given =
            |spellings: &str| spellings.split(' ').any(|name| invocation.has_option(name));
        match self.command.subcommand().filter(|_| self.command.name == "git") {
            Some("push") => REFSPEC_MARKS.iter().any(|(mark, spellings)| {
                let mut refspecs = invocation.operands().map(|operand| &words[operand.at].text);
                is_among(spellings)
                    && refspecs.any(|text| text.len() > 1 && text.starts_with(*mark))
            }),
            Some(subcommand) => SHORTHANDS.iter().any(|(of, short, parts)| {
                *of == subcommand
                    && ((wanted == *short && parts.iter().copied().all(is_given))
                        || (is_given(short) && parts.iter().copied().any(is_among)))
            }),
            None => false,
        }
    }

    /// Whether an unknown word may turn out to be the option.
    fn may_hide(&self, wanted: &str) -> bool {
        let (invocation, words) = (self.command.invocation(), &self.command.words);
        // After an unknown option, `--` may be its value.
        let end = self.end().filter(|_| !invocation.has_unknown_option).unwrap_or(words.len());
        self.certainty == Certainty::Possibly
            && invocation.operands().any(|operand| {
                operand.at < end
                    && words[operand.at].may_be(wanted)
                    && self.line.may_be_option(self.command, operand.at)
            })
    }

    /// The index of the word `--`.
    pub(super) fn end(&self) -> Option<usize> {
        let mut arguments = self.command.invocation().arguments.iter();
        arguments.find(|argument| argument.kind == Kind::EndOfOptions).map(|end| end.at)
    }

    /// Whether the command has `--`, and something after it, or means the same without it.
    fn has_end(&self) -> bool {
        self.end().is_some_and(|at| at + 1 < self.command.words.len())
            || self.command.checks_out_files()
            || (self.command.invocation().operands().nth(1).is_some() && self.may_hide("--"))
    }

    fn is_past_global(&self, name: &str) -> bool {
        self.command.name == "git"
            && is_listed("-c -C", name)
            && self.command.subcommand().is_some()
    }

    fn takes_value(&self, name: &str) -> bool {
        self.known().any(|(_, option)| option.is(name) && option.takes == Takes::Value)
    }

    fn has_value(&self, name: &str, value: &str) -> bool {
        let is_attached = |word: &str| {
            let rest = word.strip_prefix(name).filter(|rest| !rest.is_empty());
            let given =
                rest.and_then(|rest| rest.strip_prefix('=').or((name.len() == 2).then_some(rest)));
            // The `f` of `-rf` is no value of `-r`, but the `POST` of `-XPOST` may be.
            given.is_some_and(|given| given.len() > 2 && fits(value, given))
        };
        (self.takes_value(name) && self.has_known_value(name, value))
            || self.unlisted().any(is_attached)
    }

    fn has_known_value(&self, name: &str, value: &str) -> bool {
        let is_wanted = |given: &str| {
            let (value, given) = (value.to_lowercase(), given.to_lowercase());
            self.certainty.matches(&value, &given)
                || fits(&path::normalize(&value), &path::normalize(&given))
        };
        self.known()
            .filter(|(_, option)| option.is(name))
            .any(|(argument, _)| argument.text(&self.command.words).is_some_and(is_wanted))
    }
}

impl Command {
    /// The first of the subcommands that the table knows.
    pub(super) fn subcommand(&self) -> Option<&str> {
        let mut arguments = self.invocation().arguments.iter();
        let first = arguments.find(|argument| argument.kind == Kind::Subcommand)?;
        Some(&self.words[first.at].text)
    }
}

pub(super) fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// Whether one of a pattern's `arguments` is the option with this spelling, or a group that holds it.
pub(super) fn names(arguments: &[String], spelling: &str) -> bool {
    arguments.iter().filter(|word| is_option(word)).any(|word| {
        fits(word.split_once('=').map_or(word, |(name, _)| name), spelling)
            || (spelling.len() == 2 && letters(spelling).chars().any(|c| letters(word).contains(c)))
    })
}

/// Whether `word` may be the long option `wanted`, cut short as GNU programs and git take it.
pub(super) fn abbreviates(word: &str, wanted: &str) -> bool {
    let (Some(word), Some(wanted)) = (word.strip_prefix("--"), wanted.strip_prefix("--")) else {
        return false;
    };
    let (given, value) = word.split_once('=').unwrap_or((word, ""));
    let (name, shape) = wanted.split_once('=').unwrap_or((wanted, "\0"));
    // `--force` is an option of its own, and not short for `--force-with-lease`.
    let is_other_option =
        |rest: &str| rest.starts_with('-') && given != "no" && !given.contains('-');
    !given.is_empty()
        && !given.contains(UNKNOWN)
        && name.strip_prefix(given).is_some_and(|rest| !is_other_option(rest))
        && fits(shape, value)
}

/// The `rf` of `-rf`, and the `i` of `-i.bak`.
fn letters(word: &str) -> &str {
    word.strip_prefix('-')
        .and_then(|group| group.split(|c: char| !c.is_ascii_alphabetic()).next())
        .unwrap_or_default()
}
