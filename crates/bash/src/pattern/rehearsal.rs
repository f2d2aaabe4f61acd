//! Commands that only print their help, or what they would do. A deny pattern for one use of a
//! program is not meant for them.

use super::options::{Options, names};
use super::{ANY_WORDS, Certainty};
use crate::command::Command;
use crate::effects::{Argument, Effect, Kind, Role};
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::Word;

/// Whether the command changes nothing, for a reason that the pattern's `arguments` do not name.
pub(super) fn does_nothing(line: &Line, command: &Command, arguments: &[String]) -> bool {
    if command.restores_nothing() {
        return arguments.first().is_some_and(|first| first == "restore");
    }
    // A pattern for the whole program is meant for every use of it.
    arguments.iter().any(|word| word != ANY_WORDS)
        // An unknown program may ignore such an option, and so may a script with a known one's name.
        && command.invocation().is_known
        && command.assignments.is_empty()
        && !command.words[0].text.contains('/')
        && (prints_help(command, arguments) || is_dry_run(line, command, arguments))
}

fn prints_help(command: &Command, pattern: &[String]) -> bool {
    let (invocation, words) = (command.invocation(), &command.words);
    let Some((last, before)) = invocation.arguments.split_last() else { return false };
    let help = &*words[last.at].text;
    // git's own subcommands stop at these options wherever they stand.
    let is_git = command.has_git_subcommand() && invocation.plain_effect == Effect::Writes;
    let is_help = match help {
        "--help" => true,
        "--version" => is_git && last.kind == Kind::UnknownOption,
        // To `shutdown` and `psql`, `-h` means something else.
        "-h" => {
            last.is_option("--help") || (last.kind == Kind::UnknownOption && !before.is_empty())
        }
        _ => false,
    };
    // BSD's `rm a --help` takes it for a file.
    let is_own_word = |argument: &Argument| match argument.kind {
        Kind::Subcommand => true,
        Kind::Option(_) => invocation.has_subcommand() && argument.value.is_none(),
        Kind::Operand if is_git => words[argument.at].is_literal(),
        Kind::Operand => {
            !argument.role.is_path() && {
                let word = &words[argument.at];
                !word.text.contains(['.', '/']) && pattern.contains(&word.text)
            }
        }
        _ => false,
    };
    // The option of `docker run a --help` and `node a.js --help` is for what they run.
    let runs_other = words.iter().any(|word| is_listed("run exec", &word.text));
    is_help
        && !runs_other
        && last.at + 1 == words.len()
        && !names(pattern, help)
        && before.iter().all(is_own_word)
}

fn is_dry_run(line: &Line, command: &Command, pattern: &[String]) -> bool {
    let invocation = command.invocation();
    let is_dry = |argument: &Argument| match argument.kind {
        Kind::Option(option) if option.is("--dry-run") || option.is("--dryrun") => {
            let value = argument.text(&command.words);
            value.is_none_or(|value| matches!(value, "true" | "client" | "server"))
                && !option.spellings().any(|spelling| names(pattern, spelling))
        }
        _ => false,
    };
    let is_safe = |argument: &Argument| {
        let is_about_dry_run =
            argument.is_option("--dry-run") || argument.is_option("--no-dry-run");
        argument.role != Role::Command && (!is_about_dry_run || is_dry(argument))
    };
    // An unknown option may take `--dry-run` for its value, or undo it.
    let may_undo = |pair: &[Argument]| {
        pair[0].kind == Kind::UnknownOption && pair[0].value.is_some() && is_dry(&pair[1])
    };
    let is_undoing =
        |word: &Word| word.text.starts_with("--no-d") || is_listed("false null", &word.text);
    let last_dry = invocation.arguments.iter().rfind(|one| is_dry(one)).map_or(0, |one| one.at);
    // npm and kubectl take other spellings, such as `--dry_run=none`, and `--raw` ignores a dry run.
    let is_other_spelling = |argument: &Argument| {
        let name = command.words[argument.at].text.trim_start_matches('-').to_ascii_lowercase();
        argument.kind == Kind::UnknownOption
            && ["dr", "no-n", "raw", "\0"].iter().any(|start| name.starts_with(start))
    };
    // `npm run a --dry-run` runs its script all the same.
    let runs_code = invocation.plain_effect == Effect::Runs
        && command.name != "aws"
        && command.words.get(1).is_none_or(|word| word.text != "publish");
    !runs_code
        && !invocation.arguments.windows(2).any(may_undo)
        && !command.words[last_dry..].iter().any(is_undoing)
        && !invocation.arguments.iter().any(is_other_spelling)
        && invocation.arguments.iter().any(is_dry)
        && invocation.arguments.iter().all(is_safe)
        && !(command.has_unknown_part()
            && Options { line, command, certainty: Certainty::Possibly }.has("--no-dry-run"))
}
