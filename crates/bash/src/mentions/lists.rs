//! Names that one command prints and another uses, as in `find . -name a | xargs cat`.

use super::{Access, Mentions, Use};
use crate::command::Command;
use crate::effects::{Argument, Effect, Role};
use crate::line::Line;
use crate::word::{Expansion, UNKNOWN, Word};

/// How many of a variable's values are looked at.
const MAX_VALUES: usize = 64;

fn may_be_output(word: &Word) -> bool {
    word.expansions.iter().any(|one| matches!(one, Expansion::ListItem | Expansion::Other))
}

/// A use of names that an earlier command may have printed.
#[derive(Clone, Copy, PartialEq)]
struct Consumer {
    role: Role,
    channel: Channel,
    distance: Distance,
}

/// How printed names become a word.
#[derive(Clone, Copy, PartialEq)]
enum Channel {
    /// Through `xargs`, `read`, `find -exec` or an option such as tar's `-T`.
    Items,
    Substitution,
}

/// What stands between a command that prints names and one that uses some.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Next,
    /// A filter, which may drop any name.
    Filtered,
    /// A command whose own output may be what is used.
    Far,
}

impl Consumer {
    /// Only what is next to a deletion is taken to be deleted, since a folder goes with all in it.
    fn use_of_names(self) -> Use {
        match (self.distance, self.role.effect()) {
            (Distance::Next, _) => Use::sure(self.role),
            (Distance::Filtered, Effect::Reads) => Use::sure(self.role),
            (Distance::Filtered, _) => Use::sure(Role::Any),
            (Distance::Far, Effect::Reads) => Use::possible(Role::Read),
            (Distance::Far, _) => Use::possible(Role::Any),
        }
    }
}

impl Command {
    fn prints_names(&self) -> bool {
        let is_printed = |argument: &Argument| matches!(argument.role, Role::List | Role::Print);
        self.lists_a_tree() || self.invocation().arguments.iter().any(is_printed)
    }

    /// Whether it passes on no lines but some of those that it reads, as `sort` and `grep a` do.
    fn is_filter(&self) -> bool {
        let invocation = self.invocation();
        let is_text = |operand: &Argument| Use::sure(operand.role).accesses().is_empty();
        invocation.effect() == Effect::Reads
            && !invocation.has_subcommand()
            && invocation.operands().all(is_text)
    }

    /// Whether an operand may turn out to be an option.
    pub(super) fn may_be_given_an_option(&self, line: &Line) -> bool {
        // One option has no room for the `,` or `/` of a script such as `"${from},${to}p"`.
        let is_open = |shape: &str| shape.starts_with('-') || shape.chars().all(|c| c == UNKNOWN);
        let words = self.invocation().operands().map(|operand| &self.words[operand.at]);
        words
            .filter(|word| !word.is_literal() && !word.is_split_tail)
            .flat_map(|word| line.values(word))
            .any(|value| !value.has_wildcard && !value.has_list_item && is_open(&value.shape))
    }

    /// What it does with names that another command has printed.
    fn uses_of_output(&self, line: &Line) -> impl Iterator<Item = Consumer> {
        let of_list = self.invocation().listed_role.map(|role| Consumer {
            role,
            channel: Channel::Items,
            distance: Distance::Next,
        });
        let of_words = self.invocation().arguments.iter().filter_map(move |argument| {
            // The word that `xargs` adds stands for a destination and its sources alike.
            let word = &self.words[argument.value?.0];
            let role = if argument.role == Role::Into && word.may_repeat {
                Role::Any
            } else {
                argument.role
            };
            let is_used = !matches!(Use::sure(role).accesses(), [] | [Access::Name]);
            let channel = line
                .channel(word)
                .filter(|_| is_used && (word.text.starts_with(UNKNOWN) || role == Role::Any))?;
            Some(Consumer { role, channel, distance: Distance::Next })
        });
        of_words.chain(of_list)
    }
}

impl Line {
    /// How the word, or a variable in it, may hold what a command has printed.
    fn channel(&self, word: &Word) -> Option<Channel> {
        let direct = |expansion: &Expansion| match expansion {
            Expansion::ListItem => Some(Channel::Items),
            Expansion::Other => Some(Channel::Substitution),
            _ => None,
        };
        word.expansions.iter().find_map(|expansion| match expansion {
            Expansion::Variable(name) => {
                let values = self.variables.get(name)?.iter().take(MAX_VALUES);
                values.flat_map(|value| &value.expansions).find_map(direct)
            }
            _ => direct(expansion),
        })
    }

    /// Whether a command may take what another prints for its arguments.
    pub(super) fn reuses_output(&self) -> bool {
        let commands = self.commands.iter().filter(|command| !command.only_prints());
        let words = commands.flat_map(|command| &command.words);
        words
            .chain(self.variables.values().flatten())
            .chain(&self.redirect_targets)
            .any(may_be_output)
            || self.commands.iter().any(|command| command.invocation().listed_role.is_some())
    }
}

impl Mentions {
    pub(super) fn add_lists(&mut self, line: &Line, reuses_output: bool) {
        let is_wrapper = line.wrappers();
        self.add_piped_to_code(line, &is_wrapper);
        if !reuses_output {
            return;
        }
        let mut consumers: Vec<Consumer> = Vec::new();
        for (command, is_wrapper) in line.commands.iter().zip(is_wrapper).rev() {
            if command.prints_names() {
                for consumer in &consumers {
                    if consumer.channel == Channel::Items || command.context.depth > 0 {
                        self.add_printed(line, command, consumer.use_of_names());
                    }
                }
            }
            // Text can travel further, through a file or a variable.
            if command.only_prints() {
                self.add_printed(line, command, Use::sure(Role::Any));
            }
            if let (Some(role), Some(input)) = (command.invocation().listed_role, &command.input) {
                input.text.lines().for_each(|name| self.add_text(name, Use::sure(role)));
            }
            let own: Vec<_> = command.uses_of_output(line).collect();
            let takes_names =
                !own.is_empty() || command.words.iter().any(|word| line.channel(word).is_some());
            let distance = match &*command.name {
                _ if command.lists_a_tree() => Distance::Far,
                _ if is_wrapper || takes_names || command.words.is_empty() => Distance::Next,
                "read" | "echo" | "printf" => Distance::Next,
                _ if command.is_filter() => Distance::Filtered,
                _ => Distance::Far,
            };
            let later = std::mem::take(&mut consumers).into_iter();
            let later = later.map(|one| Consumer { distance: one.distance.max(distance), ..one });
            for consumer in later.chain(own.into_iter().filter(|_| !is_wrapper)) {
                if !consumers.contains(&consumer) {
                    consumers.push(consumer);
                }
            }
        }
        for text in &line.inline_texts {
            for value in line.values(text) {
                self.add_text(&value.shape, Use::sure(Role::Any));
            }
        }
    }

    /// A script or an unknown program may open the files whose names are piped into it.
    fn add_piped_to_code(&mut self, line: &Line, is_wrapper: &[bool]) {
        let mut reaches_code = false;
        for (command, is_wrapper) in line.commands.iter().zip(is_wrapper).rev() {
            if reaches_code && command.prints_names() && !command.only_prints() {
                self.add_printed(line, command, Use::possible(Role::Any));
            }
            let is_code = !is_wrapper
                && !command.is_guessed()
                && !command.words.is_empty()
                && command.invocation().effect() == Effect::Runs;
            reaches_code = command.context.is_piped && (reaches_code || is_code);
        }
    }

    fn add_printed(&mut self, line: &Line, source: &Command, how: Use) {
        if source.lists_a_tree() {
            return self.add_selection(line, source, Some(how));
        }
        // git prints only some of the files below a path.
        let is_partial = source.invocation().has_subcommand() && how.role.effect() > Effect::Reads;
        let how = if is_partial { Use { role: Role::Any, ..how } } else { how };
        for argument in &source.invocation().arguments {
            if let (Role::List | Role::Print, Some(word)) = (argument.role, source.value(argument))
                && !word.is_split_tail
            {
                self.add_word(line, &word, how);
            }
        }
    }
}
