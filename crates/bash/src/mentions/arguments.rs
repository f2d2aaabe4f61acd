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
const MAX_FOLDERS: usize = 16;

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
    fn texts(&self, line: &Line, has_role: impl Fn(&Argument) -> bool) -> Vec<String> {
        let arguments = self.invocation().arguments.iter().filter(|argument| has_role(argument));
        let words = arguments.filter_map(|argument| self.value(argument));
        let values = words.filter(|word| !word.is_split_tail).flat_map(|word| line.values(&word));
        values.map(|value| value.shape.replace(UNKNOWN, "*")).collect()
    }

    /// The globs that select among the files below its operands. One that excludes selects none.
    pub(super) fn filters(&self, line: &Line) -> Vec<String> {
        let arguments = &self.invocation().arguments;
        let negations = arguments.iter().filter(|one| one.is_option("!")).map(|one| one.at + 1);
        let negated: HashSet<_> = negations.collect();
        let pruning = arguments.iter().filter(|one| one.is_option("-prune")).map(|one| one.at);
        let pruned_before = pruning.min().unwrap_or(0);
        let mut filters = self.texts(line, |one| {
            one.role == Role::Filter && !negated.contains(&one.at) && one.at > pruned_before
        });
        filters.retain(|filter| !filter.starts_with('!'));
        filters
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
        for (command, passed_on) in line.commands.iter().zip(passed_on) {
            self.current_folder = command.own_folder(line).cloned();
            let is_own = |word: &Word| {
                passed_on.is_empty()
                    || command.invocation().is_known
                    || !(passed_on.contains(&*word.text) || word.text.contains(char::is_whitespace))
            };
            if let Some(program) = command.words.first().filter(|word| word.text.contains('/')) {
                self.add_word(line, program, Use::sure(Role::Read));
            }
            if command.changes_folder() && command.words.len() == 1 {
                self.folders.push("~".into());
            }
            for argument in &command.invocation().arguments {
                if let Some(word) = command.value(argument).filter(|word| !word.is_split_tail)
                    && is_own(&word)
                {
                    self.add_argument(line, command, argument, &word);
                }
            }
            self.add_destinations(line, command);
            self.add_selection(line, command, None);
        }
        self.current_folder = None;
    }

    fn add_argument(&mut self, line: &Line, command: &Command, argument: &Argument, word: &Word) {
        let (invocation, role) = (command.invocation(), argument.role);
        let is_operand = argument.kind == Kind::Operand;
        let before = &command.words[argument.at - 1].text;
        if role == Role::Folder
            || (role == Role::Any && is_listed("-C --chdir --cwd --directory", before))
        {
            let shapes = line.values(word).into_iter().map(|value| value.shape);
            self.folders
                .extend(shapes.filter(|shape| !shape.contains(UNKNOWN) && !shape.starts_with('-')));
        }
        if let Some(script) = Script::of(argument, &command.words) {
            for (file, role) in script.files {
                self.add_path(file, Use::sure(role));
            }
        }
        let is_excluded = ["--exclude=", "--exclude-dir="].iter().any(|s| word.text.starts_with(s));
        // What a search deletes is for `add_selection` to tell.
        if is_excluded || (is_operand && command.lists_a_tree() && role == Role::Delete) {
            return;
        }
        let is_opened = is_operand
            && !command.is_guessed()
            && !matches!(role, Role::Any | Role::Command | Role::Create | Role::Data)
            && !invocation.has_subcommand();
        self.add_word(line, word, Use { is_opened, ..Use::sure(role) });
        if is_operand && invocation.has_unknown_option {
            self.add_word(line, word, Use::sure(Role::Any));
        } else if is_operand && let Some(hidden) = invocation.hidden_role {
            let is_path = !Use::sure(role).accesses().is_empty();
            if is_path && word.is_literal() && command.may_be_given_an_option(line) {
                self.add_word(line, word, Use::possible(hidden));
            }
        }
    }

    /// What `cp a b` or `mv a b` writes if `b` is a folder.
    fn add_destinations(&mut self, line: &Line, command: &Command) {
        for folder in command.texts(line, |one| one.role == Role::Into).iter().take(MAX_FOLDERS) {
            for source in command.texts(line, |one| matches!(one.role, Role::Copy | Role::Move)) {
                let name =
                    source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
                let path = format!("{}/{name}", folder.trim_end_matches('/'));
                self.add_path(&path, Use::sure(Role::Write));
            }
        }
    }

    /// The files that a search selects. `passed_on` is what another command does with their names.
    pub(super) fn add_selection(&mut self, line: &Line, command: &Command, passed_on: Option<Use>) {
        let how = match passed_on {
            Some(how) => how,
            None if !command.lists_a_tree() => Use::sure(Role::Read),
            None if command.invocation().has_option("-delete") => Use::sure(Role::Delete),
            None => return,
        };
        let filters = command.filters(line);
        if filters.is_empty() && !command.lists_a_tree() {
            return;
        }
        let mut folders = command.texts(line, |one| {
            one.kind == Kind::Operand && !matches!(one.role, Role::Pattern | Role::Filter)
        });
        if folders.is_empty() {
            folders.push(".".into());
        }
        if folders.len() > MAX_FOLDERS && filters.len() > 1 {
            self.doubt.get_or_insert("a search has too many folders and filters");
            folders.truncate(MAX_FOLDERS);
        }
        for folder in folders {
            if filters.is_empty() {
                self.add_path(&folder, how);
            }
            for filter in &filters {
                self.insert(filter, &Form::Filter { folder: folder.clone() }, how);
                // What it would select at the top stands for all, even if no such file exists.
                let name = filter.trim_start_matches("**/").trim_start_matches("./");
                if name != "*" || how.role == Role::Delete {
                    self.add_path(&format!("{}/{name}", folder.trim_end_matches('/')), how);
                }
            }
        }
    }
}
