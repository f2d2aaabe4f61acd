//! The words of a line that may name a file.

use indexmap::IndexSet;

use crate::command::Command;
use crate::line::Line;
use crate::programs::is_listed;
use crate::values::Value;
use crate::word::{Expansion, UNKNOWN, Word};

/// The files that a line names. Nothing is resolved or looked up.
#[derive(Debug, Default)]
pub struct Mentions {
    files: IndexSet<Mention>,
    /// The folders that the line changes to, in order.
    pub folders: Vec<String>,
    /// Whether a wildcard may match a name that begins with a dot.
    pub globs_hidden_files: bool,
    /// Why the line may use files that it does not name, as a clause for a message.
    pub doubt: Option<&'static str>,
}

/// A word that may name a file.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Mention {
    /// A path, with `*` for each part that is only known when the line runs.
    Path(String),
    /// A path that is moved, copied or removed with all that is in it.
    Moved(String),
    /// A glob that the shell expands, with `\` before a character that is meant as it is.
    Glob(String),
}

/// What a command does with a word.
#[derive(Clone, Copy, Default)]
pub(crate) struct WordRole {
    /// It is surely opened as a file, so an unknown name is a doubt.
    is_opened: bool,
    /// Only its name is looked at, so what a glob matches does not matter.
    is_only_named: bool,
    is_moved: bool,
}

impl WordRole {
    pub(crate) const OPENED: Self = Self { is_opened: true, is_only_named: false, is_moved: false };
}

impl Line {
    /// The words that may name a file. Printed text, search patterns and commit messages name none.
    pub fn mentions(&self) -> Mentions {
        let mut found = Mentions::for_line(self);
        let values = || self.variables.values().flatten();
        // What `echo` prints names no file, unless another command may take it for its arguments.
        let may_be_output = |word: &Word| {
            word.expansions
                .iter()
                .any(|expansion| matches!(expansion, Expansion::ListItem | Expansion::Other))
        };
        let mut others = self
            .commands
            .iter()
            .filter(|command| !command.only_prints())
            .flat_map(|command| &command.words);
        let reuses_output =
            others.any(may_be_output) || values().chain(&self.redirect_targets).any(may_be_output);
        for command in
            self.commands.iter().filter(|command| reuses_output || !command.only_prints())
        {
            found.add_arguments(self, command);
        }
        for word in &self.redirect_targets {
            found.add_word(self, word, WordRole::OPENED);
        }
        for word in values().chain(self.inline_texts.iter().filter(|_| reuses_output)) {
            found.add_word(self, word, WordRole { is_only_named: true, ..WordRole::default() });
        }
        found
    }
}

impl Mentions {
    /// The files, each once, in the order in which they were found.
    pub fn files(&self) -> impl Iterator<Item = &Mention> {
        self.files.iter()
    }

    /// The mentions of `line` before any file is added.
    pub(crate) fn for_line(line: &Line) -> Self {
        let sets_options = |command: &Command| matches!(&*command.name, "shopt" | "setopt");
        Self {
            globs_hidden_files: line.variables.contains_key("GLOBIGNORE")
                || line.commands.iter().any(sets_options),
            doubt: line.doubt(),
            ..Self::default()
        }
    }

    pub(crate) fn add_arguments(&mut self, line: &Line, command: &Command) {
        let changes_folder = command.changes_folder();
        if changes_folder && command.words.len() == 1 {
            self.folders.push("~".into());
        }
        let (pattern, last) = (command.pattern_operand(), command.words.len().saturating_sub(1));
        let opens = command.opens_its_arguments() && !command.context.is_guessed;
        let runs_code = command.name.starts_with("python")
            || is_listed("node ruby perl php deno bun", &command.name);
        for (at, word) in command.words.iter().enumerate() {
            let before = command.words[..at].last().map_or("", |word| &word.text);
            let is_excluded = word.text.starts_with("--exclude=")
                || word.text.starts_with("--exclude-dir=")
                || (before == "--exclude" && is_listed("rsync tar", &command.name));
            let is_program = at == 0 && !word.text.contains('/');
            if is_program
                || word.is_split_tail
                || is_excluded
                || Some(at) == pattern
                || command.is_message(at)
            {
                continue;
            }
            if at > 0 && (changes_folder || is_listed("-C --chdir --cwd --directory", before)) {
                let known =
                    line.values(word).into_iter().filter(|value| !value.shape.contains(UNKNOWN));
                self.folders.extend(
                    known.map(|value| value.shape).filter(|folder| !folder.starts_with('-')),
                );
            }
            let is_moved = at > 0
                && (command.name == "rm"
                    || (at < last && is_listed("mv cp rsync scp", &command.name)));
            self.add_word(
                line,
                word,
                WordRole {
                    is_opened: opens,
                    is_only_named: command.ignores_file_contents(),
                    is_moved,
                },
            );
            if runs_code {
                self.add_quoted_paths(&word.text);
            }
        }
    }

    /// Any string in a script may name a file. Line by line, so that a stray quote hides little.
    pub(crate) fn add_quoted_paths(&mut self, script: &str) {
        for line in script.lines() {
            let quoted = line.split(['"', '\'']).skip(1).step_by(2);
            quoted.for_each(|text| self.add_path(text, WordRole::default()));
        }
    }

    pub(crate) fn add_word(&mut self, line: &Line, word: &Word, role: WordRole) {
        for Value { shape, glob, has_wildcard, has_unknown, .. } in line.values(word) {
            if has_wildcard && !role.is_only_named && !glob.contains(UNKNOWN) {
                self.files.insert(Mention::Glob(glob.clone()));
            }
            let name = glob.rsplit('/').next().unwrap_or_default();
            if role.is_opened && has_unknown && name.contains(UNKNOWN) {
                self.doubt.get_or_insert("a file's name is only known when the command runs");
            }
            // An unknown part is taken for some name, so that `$DIR/.env` and `~/keys/$A` are seen.
            let text = shape.replace(UNKNOWN, "*");
            self.add_path(&text, role);
            // As in `--file=a`, `if=a`, `-fa`, `@a`, `HEAD:a` and `a:/mount`.
            if text.contains(['=', ':', '@', ','])
                && !text.contains(char::is_whitespace)
                && !text.contains("://")
            {
                text.split(['=', ':', '@', ','])
                    .for_each(|part| self.add_path(part, WordRole::default()));
            }
            if let Some(attached) = text.strip_prefix('-').and_then(|group| group.get(1..)) {
                self.add_path(attached, WordRole::default());
            }
        }
    }

    pub(crate) fn add_path(&mut self, text: &str, role: WordRole) {
        let is_address = text.contains("://") && !text.starts_with("file:");
        let is_too_long = text.split('/').any(|name| name.len() > 255);
        if !(text.is_empty()
            || text.starts_with('-')
            || text.contains(UNKNOWN)
            || is_address
            || is_too_long)
        {
            self.files.insert(if role.is_moved {
                Mention::Moved(text.into())
            } else {
                Mention::Path(text.into())
            });
        }
    }
}
