//! Names that one command prints and another uses, as in `find . -name a | xargs cat`.

use super::{Access, Mentions, Use};
use crate::command::Command;
use crate::effects::{Argument, Role};
use crate::line::Line;
use crate::word::{Expansion, UNKNOWN, Word};

fn may_be_output(word: &Word) -> bool {
    word.expansions.iter().any(|one| matches!(one, Expansion::ListItem | Expansion::Other))
}

impl Command {
    /// Whether it prints the names below its operands, and opens none of them.
    pub(super) fn lists_a_tree(&self) -> bool {
        matches!(&*self.name, "find" | "gfind" | "fd" | "fdfind")
    }

    fn prints_names(&self) -> bool {
        let is_printed = |argument: &Argument| matches!(argument.role, Role::List | Role::Print);
        self.lists_a_tree() || self.invocation().arguments.iter().any(is_printed)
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
    fn uses_of_output(&self, line: &Line) -> Vec<Use> {
        let mut uses = Vec::new();
        for argument in &self.invocation().arguments {
            // The word that `xargs` adds stands for a destination and its sources alike.
            let how =
                Use::sure(if argument.role == Role::Into { Role::Any } else { argument.role });
            let is_output = |word: &Word| {
                may_be_output(word) || line.values(word).iter().any(|value| value.has_list_item)
            };
            if !matches!(how.accesses(), [] | [Access::Name])
                && !uses.contains(&how)
                && self.value(argument).is_some_and(|word| is_output(&word))
            {
                uses.push(how);
            }
        }
        uses
    }
}

impl Line {
    /// Whether a command may take what another prints for its arguments.
    pub(super) fn reuses_output(&self) -> bool {
        let commands = self.commands.iter().filter(|command| !command.only_prints());
        let words = commands.flat_map(|command| &command.words);
        words
            .chain(self.variables.values().flatten())
            .chain(&self.redirect_targets)
            .any(may_be_output)
    }
}

impl Mentions {
    pub(super) fn add_lists(&mut self, line: &Line, reuses_output: bool) {
        if !reuses_output {
            return;
        }
        // A command is taken to use the names of the nearest one before it that prints any.
        let (mut source, mut known_uses) = (None, Vec::new());
        for command in &line.commands {
            for how in command.uses_of_output(line) {
                if let Some(source) = source.filter(|_| !known_uses.contains(&how)) {
                    known_uses.push(how);
                    self.add_printed(line, source, how);
                }
            }
            // Text can travel further, through a file or a variable.
            if command.only_prints() {
                self.add_printed(line, command, Use::sure(Role::Any));
            }
            if command.prints_names() && !command.words.iter().any(may_be_output) {
                (source, known_uses) = (Some(command), Vec::new());
            }
        }
        for text in &line.inline_texts {
            for value in line.values(text) {
                self.add_text(&value.shape, Use::sure(Role::Any));
            }
        }
    }

    fn add_printed(&mut self, line: &Line, source: &Command, how: Use) {
        if source.lists_a_tree() {
            return self.add_selection(line, source, Some(how));
        }
        for argument in &source.invocation().arguments {
            if let (Role::List | Role::Print, Some(word)) = (argument.role, source.value(argument))
            {
                for value in line.values(&word) {
                    self.add_text(&value.shape, how);
                }
                if argument.role == Role::List {
                    self.add_word(line, &word, how);
                }
            }
        }
    }
}
