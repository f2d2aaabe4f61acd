//! What a word that is only known when it runs is taken for.
//!
//! Any variable could hold `--force`, but a question about each one would teach people to say yes.
//! So a word is taken for what the line itself makes of it: `"$branch"` is a name, and `$FLAGS` is not.
//! That only spares questions under deny rules. It never lets an allow pattern cover more.

use std::cell::OnceCell;

use crate::command::Command;
use crate::effects::{Argument, Kind, Role};
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{Expansion, UNKNOWN, Word};

/// What a variable for a file is called, or how its name ends.
const PATHS: &str = "f d p file filename dir directory folder path root home src source dst dest \
    target out output input log tmp temp script repo pkg package crate module config venv";

/// The same for something that is neither a file nor an option.
const NAMES: &str = "b i j n branch ref rev sha hash commit tag base head remote range version \
    name id pid num number count line start end from to pr issue url uri host port user password \
    token key bucket pod container image service svc app job ns namespace context cluster profile \
    region zone project db database table pattern query term";

/// How far a subcommand is looked for, which keeps the cost of a long command linear.
const MAX_GLOBAL_OPTIONS: usize = 16;

/// They pass on text that the line itself may have chosen, where others list names.
const RELAYS: &str = "cd cat echo printf head tail tr rev base64 xxd";

/// A variable that is assigned more often may be anything, which keeps the cost of a line linear.
const MAX_ASSIGNMENTS: usize = 16;

/// The same for the names from a longer `find`.
const MAX_FIND_WORDS: usize = 128;

/// From the least that it may be to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Guess {
    /// A branch, a number or the like.
    Name,
    /// A file, a folder or a name.
    Path,
    /// Also an option or a subcommand.
    Anything,
}

impl Line {
    /// What the word at index `at` begins with. [`Guess::Anything`] if that is literal text.
    pub(super) fn guess(&self, command: &Command, at: usize) -> Guess {
        let of_each = || (0..command.words.len()).map(|at| self.guess_anew(command, at)).collect();
        command.guesses.get_or_init(of_each)[at]
    }

    /// The command as allow patterns see it: a word that could begin with a dash may be anything.
    /// `None` if it has no such word.
    pub(super) fn without_guesses(&self, command: &Command) -> Option<Command> {
        // Each name that `find` fills in begins with one of its folders.
        let is_found = |word: &Word| {
            word.expansions == [Expansion::ListItem]
                && command.context.wrapper.map(|at| &self.commands[at]).is_some_and(|outer| {
                    outer.name == "find"
                        && outer.words.len() <= MAX_FIND_WORDS
                        && outer
                            .words
                            .iter()
                            .all(|own| own.is_literal() && own.text != "-files0-from")
                })
        };
        let is_open = |word: &Word| word.text.starts_with(UNKNOWN);
        let guess = |(at, word): (usize, &Word)| {
            let whole =
                if word.is_split_tail { &command.words[at.saturating_sub(1)] } else { word };
            let is_script =
                command.invocation().with_value_at(at).is_some_and(|one| one.role == Role::Sed);
            let may_have_dash =
                || self.values(word).iter().any(|value| value.shape.starts_with(['-', UNKNOWN]));
            if !is_open(word) {
                Guess::Anything
            } else if whole.expansions == [Expansion::Scalar]
                // sed takes no digit for an option, so a negative number only makes it fail.
                || (is_script && word.expansions.first() == Some(&Expansion::Number))
            {
                Guess::Name
            } else if is_found(word) {
                Guess::Path
            } else if may_have_dash() {
                Guess::Anything
            } else {
                self.guess(command, at)
            }
        };
        command.words.iter().any(is_open).then(|| Command {
            assignments: command.assignments.clone(),
            words: command.words.clone(),
            name: command.name.clone(),
            input: command.input.clone(),
            folder: command.folder.clone(),
            invocation: OnceCell::new(),
            guesses: Vec::from_iter(command.words.iter().enumerate().map(guess)).into(),
            text: OnceCell::new(),
            expanded_words: command.expanded_words.clone(),
            ..*command
        })
    }

    fn guess_anew(&self, command: &Command, at: usize) -> Guess {
        let word = &command.words[at];
        let whole = if word.is_split_tail { &command.words[at.saturating_sub(1)] } else { word };
        let guess = match word.expansions.first() {
            _ if word.is_split_tail => self.guess_all(whole),
            Some(first) if word.text.starts_with(UNKNOWN) => self.guess_part(word, first),
            _ => Guess::Anything,
        };
        let is_file = command.invocation().with_value_at(at).is_some_and(|one| one.role.is_path());
        match (guess, &*command.name) {
            // A list that git is given holds branches or files, and not the whole of `.`.
            (Guess::Path, "git") if whole.expansions == [Expansion::ListItem] => Guess::Name,
            (_, "git") => guess,
            // Whatever it is called, the `$project` of `rm -r "$project"` is a path.
            _ if is_file || word.text.contains('/') => guess.max(Guess::Path),
            _ => guess,
        }
    }

    /// The most that any unknown part of the word may be.
    pub(super) fn guess_all(&self, word: &Word) -> Guess {
        let parts = word.expansions.iter().map(|part| self.guess_part(word, part));
        parts.max().unwrap_or(Guess::Anything)
    }

    fn guess_part(&self, word: &Word, part: &Expansion) -> Guess {
        let by_use = match part {
            Expansion::Scalar => return Guess::Name,
            Expansion::Folder => return Guess::Path,
            Expansion::Variable(name) if name == "PWD" => Guess::Path,
            Expansion::Variable(name) if self.fills_with_anything(name) => Guess::Anything,
            Expansion::Variable(name) => guess_by_name(name),
            Expansion::ListItem if !word.is_anything() => Guess::Path,
            _ => Guess::Anything,
        };
        if by_use < Guess::Anything && self.passes_an_option() { Guess::Anything } else { by_use }
    }

    /// Whether the line gives the variable a value that would itself be taken for anything, as in
    /// `branch=$(cat a)`. Its name is then only the line's own claim.
    fn fills_with_anything(&self, variable: &str) -> bool {
        let is_anything = |value: &Word| {
            value.text.starts_with(UNKNOWN)
                && match value.expansions.first() {
                    Some(Expansion::Variable(name)) => {
                        name != "PWD" && guess_by_name(name) == Guess::Anything
                    }
                    Some(Expansion::Other) | None => true,
                    Some(_) => false,
                }
        };
        let values = self.variables.get(variable).map_or(&[][..], Vec::as_slice);
        values.len() > MAX_ASSIGNMENTS || values.iter().any(is_anything)
    }

    /// Whether the line prints, assigns or may read an option, which may then reach any of its variables.
    fn passes_an_option(&self) -> bool {
        let is_option = |text: &str| {
            let name = text.strip_prefix("--").or(text.strip_prefix(['-', '+']));
            name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
        };
        *self.passes_an_option.get_or_init(|| {
            let printers = self.commands.iter().filter(|command| command.only_prints());
            let printed = printers
                .flat_map(|command| &command.words[1..])
                .filter(|word| !is_listed("-n -e -E -ne -en", &word.text));
            let inputs =
                self.commands.iter().filter(|command| is_listed("read xargs", &command.name));
            let assigned = self.variables.values().flatten();
            let parameters = self.commands.iter().flat_map(|command| match &command.words[..] {
                [set, dashes, rest @ ..] if set.text == "set" && dashes.text == "--" => rest,
                [function, rest @ ..] if self.scope.has_function(&function.text) => rest,
                _ => &[],
            });
            let mut texts =
                printed.chain(parameters).chain(inputs.flat_map(|command| &command.input));
            let mut sources = self.commands.iter().filter(|one| !is_listed(RELAYS, &one.name));
            texts.any(|word| is_option(&word.text))
                || assigned.flat_map(|word| word.text.split_whitespace()).any(is_option)
                || sources.next().is_some_and(|first| first.name == "read")
        })
    }

    /// Whether the operand at index `at` may turn out to be an option.
    pub(super) fn may_be_option(&self, command: &Command, at: usize) -> bool {
        let word = &command.words[at];
        word.text.starts_with(UNKNOWN)
            && self.guess(command, at) == Guess::Anything
            && !is_value_of_unknown_option(command, at)
            && !is_only_file(command, at)
    }
}

fn guess_by_name(variable: &str) -> Guess {
    let name = variable.trim_end_matches(|c: char| c.is_ascii_digit()).to_ascii_lowercase();
    let last = name.rsplit('_').next().unwrap_or_default();
    let singular = last.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(last);
    let is_among = |list: &str| {
        list.split_ascii_whitespace().any(|known| {
            known == last || known == singular || (known.len() > 2 && last.ends_with(known))
        })
    };
    if is_among(NAMES) {
        Guess::Name
    } else if is_among(PATHS) {
        Guess::Path
    } else {
        Guess::Anything
    }
}

/// As in `--bucket "$x"`. Where the word is the first operand, it may well be a subcommand.
pub(super) fn is_value_of_unknown_option(command: &Command, at: usize) -> bool {
    let (invocation, before) = (command.invocation(), &command.words[at - 1].text);
    let is_earlier_operand =
        |one: &Argument| one.at < at && matches!(one.kind, Kind::Operand | Kind::Subcommand);
    invocation.with_value_at(at - 1).is_some_and(|option| option.kind == Kind::UnknownOption)
        && before.starts_with("--")
        && !before.starts_with("--no-")
        && !before.contains('=')
        && !command.words[at].may_repeat
        && invocation.arguments.iter().take(MAX_GLOBAL_OPTIONS).any(is_earlier_operand)
}

/// As in `rm "$x"`: if the word were an option, the program would have no file to work on.
fn is_only_file(command: &Command, at: usize) -> bool {
    let invocation = command.invocation();
    let Some(operand) = invocation.with_value_at(at) else { return false };
    let needed = match operand.role {
        Role::Delete => 1,
        Role::Copy | Role::Move | Role::Into => 2,
        _ => return false,
    };
    let is_one_word = |at: usize| !command.words[at].may_repeat;
    invocation.operands().nth(needed).is_none()
        && invocation.operands().all(|operand| is_one_word(operand.at))
        && !invocation.has_subcommand()
}
