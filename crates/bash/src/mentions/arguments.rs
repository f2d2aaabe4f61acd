//! The files among a command's arguments.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Form, Mentions, Use};
use crate::command::Command;
use crate::effects::{Argument, Kind, Role, Script};
use crate::folders::WorkingFolder;
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{Expansion, UNKNOWN, Word};

/// With how many folders the sources or the filters of one command are combined.
pub(super) const MAX_FOLDERS: usize = 16;

impl Command {
    /// The operand, or the option's value, as a word of its own.
    pub(super) fn value(&self, argument: &Argument) -> Option<Cow<'_, Word>> {
        let (at, start) = argument.value?;
        let word = &self.words[at];
        Some(match start {
            0 => Cow::Borrowed(word),
            _ => Cow::Owned(Word { text: word.text[start..].into(), ..word.clone() }),
        })
    }

    /// Where its relative paths count from, unless something other than `cd` has a say in that.
    fn own_folder(&self, line: &Line) -> Option<&WorkingFolder> {
        let arguments = &self.invocation().arguments;
        // `$PWD` is read as `.`, but a variable may have got its value in another folder.
        let mut expansions = self.words.iter().flat_map(|word| &word.expansions);
        let is_plain = self.context.wrapper.is_none()
            && !line.variables.contains_key("CDPATH")
            && !expansions.any(|part| matches!(part, Expansion::Variable(_)))
            && !arguments.iter().any(|one| one.role == Role::Folder);
        self.folder.as_ref().filter(|_| is_plain)
    }

    /// What the arguments with one of these roles may be, with `*` for each unknown part.
    pub(super) fn texts(&self, line: &Line, has_role: impl Fn(&Argument) -> bool) -> Vec<String> {
        let arguments = self.invocation().arguments.iter().filter(|argument| has_role(argument));
        let words = arguments.filter_map(|argument| self.value(argument));
        let values = words.filter(|word| !word.is_split_tail).flat_map(|word| line.values(&word));
        values.map(|value| value.shape.replace(UNKNOWN, "*")).collect()
    }
}

impl Mentions {
    pub(super) fn add_commands(&mut self, line: &Line) {
        // A wrapper does nothing to the words that it passes on.
        let mut passed_on = vec![HashSet::new(); line.commands.len()];
        for command in line.commands.iter().filter(|command| !command.is_guessed()) {
            if let Some(wrapper) = command.context.wrapper {
                passed_on[wrapper].extend(command.words.iter().map(|word| &*word.text));
            }
        }
        let packs_away = line.commands.iter().any(Command::packs_away);
        for (at, (command, passed_on)) in line.commands.iter().zip(passed_on).enumerate() {
            self.current_folder = command.own_folder(line).cloned();
            if command.context.is_unlikely && !command.invocation().is_known {
                continue;
            }
            let is_own = |word: &Word| {
                passed_on.is_empty()
                    || (command.invocation().is_known && !command.invocation().wraps)
                    || !(passed_on.contains(&*word.text) || word.text.contains(char::is_whitespace))
            };
            if let Some(program) = command.words.first().filter(|word| word.text.contains('/')) {
                self.add_word(line, program, Use::sure(Role::Read));
            }
            if command.changes_folder() && command.words.len() == 1 {
                self.folders.push("~".into());
            }
            // Before the command itself has written the destination.
            self.add_destinations(line, command);
            for argument in &command.invocation().arguments {
                if let Some(word) = command.value(argument).filter(|word| !word.is_split_tail)
                    && is_own(&word)
                {
                    self.current_setup = command.setup_with(argument);
                    self.add_argument(line, command, argument, &word);
                    self.current_setup = None;
                }
            }
            self.add_hidden_uses(line, command);
            self.add_scripts(line, command);
            self.add_selection(line, command, None);
            self.add_scanned_folders(line, command);
            self.add_packed(line, command, &line.commands[..at], packs_away);
        }
        self.current_folder = None;
    }

    fn add_argument(&mut self, line: &Line, command: &Command, argument: &Argument, word: &Word) {
        use Role::{Copy, Delete, Edit, Into, Link, Move, Read, Write};
        let (invocation, role) = (command.invocation(), argument.role);
        let is_operand = argument.kind == Kind::Operand;
        let before = &command.words[argument.at - 1].text;
        if matches!(role, Role::Folder | Role::Unpack)
            || (role == Role::Any && is_listed("-C --chdir --cwd --directory", before))
        {
            let shapes = line.values(word).into_iter().map(|value| value.shape);
            self.folders
                .extend(shapes.filter(|shape| !shape.contains(UNKNOWN) && !shape.starts_with('-')));
        }
        let is_excluded = ["--exclude=", "--exclude-dir="].iter().any(|s| word.text.starts_with(s));
        // What a search deletes is for `add_selection` to tell.
        if is_excluded || (is_operand && command.lists_a_tree() && role == Role::Delete) {
            return;
        }
        let is_opened = is_operand
            && !command.is_guessed()
            && matches!(role, Read | Copy | Write | Edit | Into | Delete | Move | Link)
            && !invocation.has_subcommand();
        // To use a key gives it to nobody, so a person may agree to that.
        self.add_word(line, word, Use { role, is_sure: role != Role::Credential, is_opened });
        // All but the last match of a glob are sources.
        if role == Role::Into && word.may_repeat && is_operand {
            self.add_word(line, word, Use::sure(Role::Read));
        }
        // git expands a quoted glob itself, at any depth.
        if role == Role::Revision
            && word.is_literal()
            && word.text.contains(['*', '?'])
            && !word.text.contains(':')
        {
            self.insert(&word.text, &Form::Filter { folder: ".".into() }, Use::sure(role));
        }
        if is_operand && invocation.has_unknown_option {
            self.add_word(line, word, Use::sure(Role::Any));
        }
    }

    /// What happens to the operands if an unknown word turns out to be an option, such as sed's `-i`.
    fn add_hidden_uses(&mut self, line: &Line, command: &Command) {
        let invocation = command.invocation();
        let Some(role) = invocation.hidden_role.filter(|_| command.may_be_given_an_option(line))
        else {
            return;
        };
        for operand in invocation.operands() {
            let word = &command.words[operand.at];
            if word.is_literal() && !Use::sure(operand.role).accesses().is_empty() {
                self.add_word(line, word, Use::possible(role));
            }
        }
    }

    /// The files that a script for sed or awk opens itself.
    fn add_scripts(&mut self, line: &Line, command: &Command) {
        let (arguments, mut computed) = (&command.invocation().arguments, None);
        for script in arguments.iter().filter_map(|one| Script::of(one, &command.words)) {
            for (file, role) in script.files {
                self.add_path(file, Use::sure(role));
            }
            computed = computed.filter(|role| *role == Role::Any).or(script.computed_files);
        }
        if let Some(role) = computed {
            for text in command.texts(line, |one| matches!(one.role, Role::Text | Role::Read)) {
                self.add_path(
                    text.split_once('=').map_or(&text, |(_, value)| value),
                    Use::sure(role),
                );
            }
        }
    }

    /// What `cp a b` or `mv a b` writes if `b` is a folder.
    fn add_destinations(&mut self, line: &Line, command: &Command) {
        let is_source = |one: &Argument| matches!(one.role, Role::Copy | Role::Move | Role::Link);
        for folder in command.texts(line, |one| one.role == Role::Into).iter().take(MAX_FOLDERS) {
            let last = folder.rsplit('/').next().unwrap_or_default();
            let may_be_new_folder = matches!(last, "" | "." | "..")
                || folder.contains('*')
                || self.written_names.contains(last);
            for source in command.texts(line, is_source) {
                let name =
                    source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
                let gives_contents =
                    name == "." || (command.name == "rsync" && source.ends_with('/'));
                if gives_contents {
                    self.add_path(folder, Use::possible(Role::Replace));
                } else {
                    let role = if name.contains('*') { Role::Write } else { Role::Replace };
                    let path = format!("{}/{name}", folder.trim_end_matches('/'));
                    if may_be_new_folder {
                        self.add_path(&path, Use::sure(role));
                    } else if !folder.contains(':') {
                        self.insert(&path, &Form::InFolder, Use::sure(role));
                    }
                }
            }
        }
    }
}
