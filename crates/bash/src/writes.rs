//! What a line may write, as opposed to what it only reads or searches for.

use crate::command::Command;
use crate::line::Line;
use crate::mentions::{Mentions, WordRole};
use crate::programs::is_listed;

/// They look for their arguments.
const SEARCHERS: &str = "grep egrep fgrep zgrep rg ag ack findstr select-string";

/// They write to their standard output only.
const READERS: &str = "cat tac head tail less more nl cut tr diff cmp comm paste jq strings";

/// They take a here-document for the content of a file, and not for a script or a patch.
const COPIERS: &str = "tee mkdir chmod touch";

impl Command {
    fn searches(&self) -> bool {
        is_listed(SEARCHERS, &self.name)
            || (self.name == "git" && is_listed("grep log", self.first_argument()))
    }

    /// What `cp a b/` or `mv a b` writes if `b` is a folder.
    fn paths_in_destination(&self) -> impl Iterator<Item = String> {
        let is_transfer = is_listed("cp mv install rsync", &self.name);
        let operands = self.words.split_last().filter(|_| is_transfer);
        operands.into_iter().flat_map(|(folder, sources)| {
            let names = sources.iter().skip(1).filter_map(|word| word.text.rsplit('/').next());
            names.map(|name| format!("{}/{name}", folder.text))
        })
    }

    fn only_reads(&self) -> bool {
        let edits_in_place = |option: &str| match option.strip_prefix("--") {
            Some(long) => long.starts_with('i'),
            None => option.starts_with('-') && option.contains(['i', 'I']),
        };
        self.words.is_empty()
            || self.searches()
            || self.is_git_query()
            || is_listed(READERS, &self.name)
            || (self.ignores_file_contents() && self.name != "mkdir")
            || (self.name == "sed" && !self.words.iter().any(|word| edits_in_place(&word.text)))
    }
}

impl Line {
    /// The commands that may have an effect. A wrapper has none beyond those that it starts.
    fn writers(&self) -> impl Iterator<Item = &Command> {
        let mut is_wrapper = vec![false; self.commands.len()];
        for at in self.commands.iter().filter_map(|command| command.context.wrapper) {
            is_wrapper[at] = true;
        }
        let commands = self.commands.iter().zip(is_wrapper);
        commands
            .filter(|(command, wraps)| !wraps && !command.only_reads())
            .map(|(command, _)| command)
    }

    /// Whether the line surely changes nothing.
    pub fn only_reads(&self) -> bool {
        self.doubt().is_none() && self.write_targets.is_empty() && self.writers().next().is_none()
    }

    /// How often `text` stands in what the line searches for, or in a commit's message.
    pub fn times_only_named(&self, text: &str) -> usize {
        let in_command = |command: &Command| -> usize {
            let words = command.words.iter().enumerate();
            let named = words.filter(|(at, _)| command.searches() || command.is_message(*at));
            named.map(|(_, word)| word.text.matches(text).count()).sum()
        };
        self.commands.iter().filter(|command| !command.is_guessed()).map(in_command).sum()
    }

    /// The files that the line may write.
    ///
    /// A here-document may be a patch. `files_in_patch` is given the text of each that a writing
    /// command could read, and returns the files that it would change.
    pub fn written(&self, files_in_patch: impl Fn(&str) -> Vec<String>) -> Mentions {
        let mut found = Mentions::for_line(self);
        for command in &self.commands {
            if !command.only_reads() || command.changes_folder() {
                found.add_arguments(self, command);
            }
        }
        for word in &self.write_targets {
            found.add_word(self, word, WordRole::OPENED);
        }
        for path in self.writers().flat_map(Command::paths_in_destination) {
            found.add_path(&path, WordRole::default());
        }
        let edits_files =
            |command: &&Command| command.opens_its_arguments() || command.name == "perl";
        let files = self.writers().filter(edits_files).flat_map(|command| &command.words);
        if files
            .chain(&self.write_targets)
            .flat_map(|word| self.values(word))
            .any(|value| value.has_list_item)
        {
            found.doubt.get_or_insert("another command lists the files that it writes");
        }
        if self.writers().any(|command| !is_listed(COPIERS, &command.name)) {
            for text in self.inline_texts.iter().map(|word| &word.text) {
                found.add_quoted_paths(text);
                for file in files_in_patch(text) {
                    found.add_path(&file, WordRole::default());
                }
            }
        }
        found
    }
}
