//! The exceptions of a deny or ask rule.

use super::options::{Options, names};
use super::{ANY_WORDS, Certainty, CommandPattern, narrow};
use crate::command::Command;
use crate::effects::{Argument, Kind, KnownOption, Takes};
use crate::line::Line;

/// Whether the exceptions take the command out of their rule.
pub(super) fn covers(except: &[CommandPattern], line: &Line, command: &Command) -> bool {
    let mut fitting = Vec::new();
    for exception in except {
        if exception.is_everything() {
            return true;
        }
        if !exception.covers_assignments(command, &[]) {
            continue;
        }
        let (pattern, options) =
            (&exception.words, Options { line, command, certainty: Certainty::Surely });
        let Some(operands) = options.find_all(pattern.get(1..).unwrap_or_default()) else {
            continue;
        };
        if narrow::does_more(line, pattern, command) {
            continue;
        }
        if narrow::matches_word_for_word(pattern, command) {
            return true;
        }
        if let Some(program) = pattern.first().filter(|_| has_no_other_option(pattern, command)) {
            let shapes =
                [&**program].into_iter().chain(operands.iter().map(|operand| operand.shape));
            fitting.push(shapes.collect::<Vec<_>>());
        }
    }
    !fitting.is_empty() && covers_operands(&fitting, command)
}

/// Whether the table tells the command's options from its operands, and `pattern` covers each option.
fn has_no_other_option(pattern: &[String], command: &Command) -> bool {
    let invocation = command.invocation();
    let has_star = pattern.iter().any(|word| word == ANY_WORDS);
    let subcommand = invocation.arguments.iter().find(|one| one.kind == Kind::Subcommand);
    // `--dry-run` is not `--dry-run=none`.
    let names_value = |option: &KnownOption| {
        option.takes != Takes::Attached || !pattern.iter().any(|word| option.is(word))
    };
    let is_covered = |argument: &Argument| match argument.kind {
        Kind::Option(option) => {
            let is_global = subcommand.is_some_and(|subcommand| argument.at < subcommand.at);
            let is_repeated = || {
                let mut all = invocation.arguments.iter();
                all.any(|other| other.kind == argument.kind && other.at != argument.at)
            };
            if option.spellings().any(|spelling| names(pattern, spelling)) {
                // The value that the pattern names must be the only one.
                argument.value.is_none() || (!is_repeated() && names_value(option))
            } else {
                narrow::is_harmless(command, argument)
                    || (!is_global && (has_star || option.is("--verbose") || option.is("--quiet")))
            }
        }
        // `git checkout -- main` is not `git checkout main`.
        Kind::EndOfOptions => {
            has_star || subcommand.is_none() || pattern.iter().any(|word| word == "--")
        }
        _ => true,
    };
    invocation.is_known
        && !invocation.has_unknown_option
        && invocation.arguments.iter().all(is_covered)
}

/// Whether one of `exceptions` matches the program with all its operands. Where it does the same to
/// each, as `rm` does, each may have an exception of its own.
fn covers_operands(exceptions: &[Vec<&str>], command: &Command) -> bool {
    let invocation = command.invocation();
    let subcommands = invocation.arguments.iter().filter(|one| one.kind == Kind::Subcommand);
    let start: Vec<_> = [0].into_iter().chain(subcommands.map(|one| one.at)).collect();
    let operands: Vec<_> = invocation.operands().map(|operand| operand.at).collect();
    let is_covered = |operands: &[usize]| {
        let words = || start.iter().chain(operands).copied();
        exceptions.iter().any(|shapes| narrow::matches(shapes, command, words()))
    };
    let are_alike = invocation.operands().next().is_some_and(|first| {
        first.role.is_path() && invocation.operands().all(|operand| operand.role == first.role)
    });
    is_covered(&operands) || (are_alike && operands.chunks(1).all(is_covered))
}
