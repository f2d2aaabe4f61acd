//! A pattern as it is read to let a command pass, which covers no more than it says.

use std::collections::BTreeSet;

use super::options::{Options, names};
use super::progress::Progress;
use super::{ANY_WORDS, Certainty, path};
use crate::command::Command;
use crate::effects::{Argument, Effect, Kind, Role, Takes};
use crate::line::Line;
use crate::word::{Expansion, UNKNOWN, Word};

/// Pairs of options of which the second takes back what made the first harmless.
const OVERRIDES: [(&str, [&str; 2], [&str; 2]); 3] = [
    ("restore", ["-S", "--staged"], ["-W", "--worktree"]),
    ("branch", ["-d", "--delete"], ["-f", "--force"]),
    ("branch", ["-m", "--move"], ["-f", "--force"]),
];

/// Whether `pattern` matches all of the command's words, or all but its harmless global options.
pub(super) fn matches_word_for_word(pattern: &[String], command: &Command) -> bool {
    // Most patterns are for another program, which is much quicker to tell.
    if let (Some(wanted), Some(program)) = (pattern.first(), command.words.first())
        && *wanted != program.text
        && !wanted.contains([UNKNOWN, '/'])
    {
        return false;
    }
    let shapes: Vec<_> = pattern.iter().map(|word| &**word).collect();
    let (count, start) = (command.words.len(), after_harmless_options(command));
    matches(&shapes, command, 0..count)
        || (start > 1 && matches(&shapes, command, [0].into_iter().chain(start..count)))
}

/// Whether `shapes` match the command's words at these indexes.
pub(super) fn matches(
    shapes: &[&str],
    command: &Command,
    words: impl Iterator<Item = usize>,
) -> bool {
    let mut progress = Progress::new(shapes);
    for at in words {
        let is_path = command
            .invocation()
            .with_value_at(at)
            .is_some_and(|argument| argument.role.is_path() && argument.value == Some((at, 0)));
        let word = &command.words[at];
        progress.advance(|wanted| path::surely_fits(shapes[wanted], word, is_path), false);
    }
    progress.at_end()
}

/// The index of the word after those such as `-C app --no-pager`.
fn after_harmless_options(command: &Command) -> usize {
    let mut arguments = command.invocation().arguments.iter();
    let first_other = arguments.find(|argument| !is_harmless(command, argument));
    first_other.filter(|other| other.kind == Kind::Subcommand).map_or(1, |subcommand| subcommand.at)
}

/// Another folder may hold a repository whose settings run something, so only one below will do.
pub(super) fn is_harmless(command: &Command, argument: &Argument) -> bool {
    matches!(argument.kind, Kind::Option(option) if option.is_harmless)
        && argument.text(&command.words).is_none_or(|value| {
            !value.contains(UNKNOWN) && (argument.role != Role::Folder || path::stays_inside(value))
        })
}

/// Whether a `*` of `pattern` stands for something that makes the command do more than the pattern's
/// own words say, as `-delete` does in `find *`.
pub(super) fn does_more(line: &Line, pattern: &[String], command: &Command) -> bool {
    let (invocation, words) = (command.invocation(), &command.words);
    if !pattern.iter().any(|word| word.contains(UNKNOWN)) {
        return false;
    }
    // Whoever allows `git *` has allowed more than any option could add.
    let has_word = |at: usize| words[at].is_literal() && pattern.contains(&words[at].text);
    let is_named = |argument: &Argument| has_word(argument.at);
    let mut subcommands = invocation.arguments.iter().filter(|one| one.kind == Kind::Subcommand);
    if pattern[0] == ANY_WORDS || !subcommands.all(is_named) {
        return false;
    }
    let is_named_option = |argument: &Argument| match argument.kind {
        Kind::Option(option) => option.spellings().any(|spelling| names(pattern, spelling)),
        Kind::UnknownOption => names(pattern, &words[argument.at].text) || is_named(argument),
        _ => false,
    };
    let named = invocation.arguments.iter().filter(|argument| is_named_option(argument));
    let effects = named.filter_map(|argument| match argument.kind {
        Kind::Option(option) => Some(option.effect),
        _ => None,
    });
    let granted = effects.fold(invocation.plain_effect, Effect::max);
    let may_hide_more = granted == Effect::Reads && invocation.has_risky_options;
    let end = Options { line, command, certainty: Certainty::Surely }.end().unwrap_or(words.len());
    let adds_effect = |argument: &Argument| match argument.kind {
        // The command of `find -exec` needs a pattern of its own.
        Kind::Option(option) if option.takes == Takes::Words => false,
        Kind::Option(option) if is_named_option(argument) => {
            let has_own_value = argument.value.is_some_and(|(at, _)| has_word(at));
            argument.effect > granted.max(option.effect) && !has_own_value
        }
        // `cargo test` runs the project's code, but with `--config` it runs any.
        Kind::Option(_) if argument.role == Role::Command && invocation.has_subcommand() => true,
        Kind::Option(_) => argument.effect > invocation.plain_effect,
        Kind::UnknownOption => {
            may_hide_more && argument.effect > Effect::Reads && !is_named_option(argument)
        }
        Kind::Operand if argument.effect > granted && argument.role != Role::Any => {
            !is_named(argument)
        }
        _ => false,
    };
    let may_add_option = |argument: &Argument| {
        // An option takes only the first match of a glob for its value.
        argument.value.is_some_and(|(at, start)| {
            (argument.kind == Kind::Operand || (start == 0 && words[at].may_repeat))
                && at < end
                && line.may_be_option(command, at)
        })
    };
    invocation.arguments.iter().any(adds_effect)
        || (may_hide_more && invocation.arguments.iter().any(may_add_option))
        || (granted < Effect::Runs && has_unknown_code(command))
        || is_overridden(line, pattern, command)
}

/// Whether an unknown word is part of a script for sed or awk, or may end the command of `find -exec`.
fn has_unknown_code(command: &Command) -> bool {
    let (arguments, words) = (&command.invocation().arguments, &command.words);
    let is_open = |word: &Word| {
        word.text.matches(UNKNOWN).count()
            > word.expansions.iter().filter(|part| **part == Expansion::Number).count()
    };
    arguments.iter().enumerate().any(|(number, argument)| match argument.kind {
        Kind::Option(option) if option.takes == Takes::Words => {
            let end = arguments.get(number + 1).map_or(words.len(), |next| next.at);
            let may_end = |word: &Word| [";", "+", "{}"].iter().any(|mark| word.may_be(mark));
            words[argument.at + 1..end].iter().any(|word| is_open(word) && may_end(word))
        }
        _ => {
            matches!(argument.role, Role::Sed | Role::Awk)
                && argument.value.is_some_and(|(at, _)| is_open(&words[at]))
        }
    })
}

/// Whether the command may take back an option that the pattern names.
fn is_overridden(line: &Line, pattern: &[String], command: &Command) -> bool {
    let is_named = |spellings: &[&str]| spellings.iter().any(|spelling| names(pattern, spelling));
    let possibly = Options { line, command, certainty: Certainty::Possibly };
    let known = command.invocation().arguments.iter().filter_map(|argument| match argument.kind {
        Kind::Option(option) => Some(option.spellings()),
        _ => None,
    });
    let mut named: BTreeSet<&str> = known
        .filter(|spellings| spellings.clone().any(|spelling| names(pattern, spelling)))
        .flatten()
        .collect();
    named.extend(pattern.iter().map(|word| &**word));
    let is_negation = |text: &str| {
        let name = text.strip_prefix("--no-").filter(|_| !named.contains(text));
        name.is_some_and(|name| {
            named
                .iter()
                .any(|option| option.strip_prefix("--").is_some_and(|own| own.starts_with(name)))
        })
    };
    // Of an option and its negation, the later one counts.
    let is_given_again = |at: usize, text: &str| {
        let option = text.replacen("--no-", "--", 1);
        command.invocation().arguments.iter().any(|one| one.at > at && one.is_option(&option))
    };
    let mut words = command.words.iter().enumerate();
    words.any(|(at, word)| is_negation(&word.text) && !is_given_again(at, &word.text))
        || OVERRIDES.iter().any(|(subcommand, harmless, other)| {
            command.name == "git"
                && command.subcommand() == Some(subcommand)
                && is_named(harmless)
                && !is_named(other)
                && possibly.has(other[1])
        })
}
