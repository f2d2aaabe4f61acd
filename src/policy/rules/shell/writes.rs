//! What a line may write, as opposed to what it only reads or searches for.

use super::launchers::lists;
use super::mentions::{Mentions, Use};
use super::{Command, Line};
use crate::policy::rules::patch;

/// They look for their arguments.
const SEARCHERS: &str = "grep egrep fgrep zgrep rg ag ack findstr select-string";

/// They write to their standard output only.
const READERS: &str = "cat tac head tail less more nl cut tr diff cmp comm paste jq strings";

/// They take a here-document for the content of a file, and not for a script or a patch.
const COPIERS: &str = "tee mkdir chmod touch";

impl Command {
    fn searches(&self) -> bool {
        lists(SEARCHERS, &self.name)
            || (self.name == "git" && lists("grep log", self.first_argument()))
    }

    fn only_reads(&self) -> bool {
        let edits_in_place = |option: &str| match option.strip_prefix("--") {
            Some(long) => long.starts_with('i'),
            None => option.starts_with('-') && option.contains(['i', 'I']),
        };
        self.words.is_empty()
            || self.searches()
            || self.is_git_query()
            || lists(READERS, &self.name)
            || (self.is_inert() && self.name != "mkdir")
            || (self.name == "sed" && !self.words.iter().any(|word| edits_in_place(&word.text)))
    }
}

impl Line {
    /// The commands that may have an effect. A wrapper has none beyond those that it starts.
    fn writers(&self) -> impl Iterator<Item = &Command> {
        let mut is_wrapper = vec![false; self.commands.len()];
        for at in self.commands.iter().filter_map(|command| command.origin.wrapper) {
            is_wrapper[at] = true;
        }
        let commands = self.commands.iter().zip(is_wrapper);
        commands.filter(|(command, wraps)| !wraps && !command.only_reads()).map(|(one, _)| one)
    }

    /// Whether the line surely changes nothing.
    pub(in super::super) fn only_reads(&self) -> bool {
        self.doubt().is_none() && self.written.is_empty() && self.writers().next().is_none()
    }

    /// How often `text` stands in what the line searches for, or in a commit's message.
    pub(in super::super) fn times_only_named(&self, text: &str) -> usize {
        let in_command = |command: &Command| -> usize {
            let words = command.words.iter().enumerate();
            let named = words.filter(|(at, _)| command.searches() || command.is_message(*at));
            named.map(|(_, word)| word.text.matches(text).count()).sum()
        };
        self.commands.iter().filter(|command| !command.is_guessed()).map(in_command).sum()
    }

    /// The files that the line may write.
    pub(in super::super) fn written(&self) -> Mentions {
        let mut found = Mentions::for_line(self);
        for command in &self.commands {
            if !command.only_reads() || command.changes_folder() {
                found.add_command(self, command);
            }
        }
        for word in &self.written {
            found.add_word(self, word, Use::OPENED);
        }
        if self.writers().any(|command| !lists(COPIERS, &command.name)) {
            for text in self.texts.iter().map(|word| &word.text) {
                found.add_quoted_paths(text);
                for file in patch::files(text) {
                    found.add_path(&file.path, Use::default());
                }
            }
        }
        found
    }
}
