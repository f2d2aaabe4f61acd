//! What a line may write, as opposed to what it only reads or searches for.

use crate::command::Command;
use crate::effects::{Effect, Role};
use crate::line::Line;
use crate::mentions::{Access, Mentions, Use};

impl Command {
    fn effect(&self) -> Effect {
        let invocation = self.invocation();
        match invocation.hidden_role {
            _ if self.words.is_empty() => Effect::Reads,
            Some(role) => invocation.effect().max(role.effect()),
            None => invocation.effect(),
        }
    }

    /// Whether it may take a here-document for a script or a patch, and not for a file's content.
    fn may_interpret_input(&self) -> bool {
        self.effect() > Effect::Reads && !self.runs_nothing()
    }
}

impl Line {
    /// For each command, whether it starts another.
    pub(crate) fn wrappers(&self) -> Vec<bool> {
        let mut is_wrapper = vec![false; self.commands.len()];
        for at in self.commands.iter().filter_map(|command| command.context.wrapper) {
            is_wrapper[at] = true;
        }
        is_wrapper
    }

    /// The commands but for wrappers, which have no effect beyond that of those that they start.
    fn own_commands(&self) -> impl Iterator<Item = &Command> {
        let commands = self.commands.iter().zip(self.wrappers());
        commands.filter(|(_, wraps)| !wraps).map(|(command, _)| command)
    }

    /// The most that one of its commands or redirections does.
    pub(crate) fn effect(&self) -> Effect {
        let least = if self.write_targets.is_empty() { Effect::Reads } else { Effect::Writes };
        self.own_commands().map(Command::effect).fold(least, Effect::max)
    }

    /// Whether the line surely changes nothing.
    pub fn only_reads(&self) -> bool {
        self.doubt().is_none() && self.effect() == Effect::Reads
    }

    /// How often `text` stands in what the line searches for, or in a commit's message.
    pub fn times_only_named(&self, text: &str) -> usize {
        let in_command = |command: &Command| -> usize {
            let only_reads = command.effect() == Effect::Reads;
            let is_pattern = |at: usize| {
                only_reads
                    && command
                        .invocation()
                        .with_value_at(at)
                        .is_some_and(|one| one.role == Role::Pattern)
            };
            let words = command.words.iter().enumerate();
            let named = words.filter(|(at, _)| is_pattern(*at) || command.is_message(*at));
            named.map(|(_, word)| word.text.matches(text).count()).sum()
        };
        self.commands.iter().filter(|command| !command.is_guessed()).map(in_command).sum()
    }

    /// The files that the line may write.
    ///
    /// A here-document may be a patch. `files_in_patch` is given the text of each that a writing
    /// command could read, and returns the files that it would change.
    pub fn written(&self, files_in_patch: impl Fn(&str) -> Vec<String>) -> Mentions {
        let mut found = self.mentions();
        found.retain(|mention| mention.access.may_write());
        let written = self.own_commands().flat_map(|command| {
            let operands = command.invocation().operands().filter(|operand| {
                command.name == "perl"
                    || (operand.role != Role::Any && operand.effect > Effect::Reads)
            });
            operands.map(|operand| &command.words[operand.at])
        });
        if written
            .chain(&self.write_targets)
            .flat_map(|word| self.values(word))
            .any(|value| value.has_list_item)
        {
            found.doubt.get_or_insert("another command lists the files that it writes");
        }
        if self.own_commands().any(Command::may_interpret_input) {
            for text in self.inline_texts.iter().map(|word| &word.text) {
                found.add_quoted_paths(text, Use::possible(Role::Any));
                for file in files_in_patch(text) {
                    found.add_possible(&file, Access::Write);
                }
            }
        }
        found
    }
}
