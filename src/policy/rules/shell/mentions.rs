//! The words of a line that may name a file or a host.

use indexmap::IndexSet;

use super::launchers::lists;
use super::values::Value;
use super::word::{Gap, UNKNOWN, Word};
use super::{Command, Line};

#[derive(Default)]
pub(in super::super) struct Mentions {
    pub(in super::super) files: IndexSet<Mention>,
    /// The folders that the line changes to, in order.
    pub(in super::super) folders: Vec<String>,
    /// Whether a wildcard may match a name that begins with a dot.
    pub(in super::super) globs_hidden_files: bool,
    /// Why there may be more.
    pub(in super::super) doubt: Option<&'static str>,
}

#[derive(PartialEq, Eq, Hash)]
pub(in super::super) enum Mention {
    Path(String),
    /// It is moved, copied or removed with all that is in it.
    Moved(String),
    /// With `\` before a character that is meant as it is.
    Glob(String),
}

/// How a word is used.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    /// It is surely a file, so it matters if its name is unknown.
    is_opened: bool,
    /// Only its name is looked at, so what a glob matches does not matter.
    is_inert: bool,
    is_moved: bool,
}

impl Use {
    pub(super) const OPENED: Self = Self { is_opened: true, is_inert: false, is_moved: false };
}

impl Line {
    pub(in super::super) fn mentions(&self) -> Mentions {
        let mut found = Mentions::for_line(self);
        let values = || self.variables.values().flatten();
        // What `echo` prints names no file, unless another command may take it for its arguments.
        let is_filled_in =
            |word: &Word| word.gaps.iter().any(|gap| matches!(gap, Gap::Listed | Gap::Other));
        let mut others =
            self.commands.iter().filter(|it| !it.only_prints()).flat_map(|it| &it.words);
        let reuses_output =
            others.any(is_filled_in) || values().chain(&self.redirected).any(is_filled_in);
        for command in self.commands.iter().filter(|it| reuses_output || !it.only_prints()) {
            found.add_command(self, command);
        }
        for word in &self.redirected {
            found.add_word(self, word, Use::OPENED);
        }
        for word in values().chain(self.texts.iter().filter(|_| reuses_output)) {
            found.add_word(self, word, Use { is_inert: true, ..Use::default() });
        }
        found
    }

    /// Each word that may hold an address, and whether its program takes hosts without a scheme.
    /// The flag says whether such a program is given a host that is only known when it runs.
    #[cfg(feature = "hosts")]
    pub(in super::super) fn addresses(&self) -> (Vec<(String, bool)>, bool) {
        const CLIENTS: &str =
            "curl wget http https xh ssh scp sftp rsync nc ncat telnet ftp ping dig";
        let (mut addresses, mut has_unknown) = (Vec::new(), false);
        for command in &self.commands {
            let is_client = lists(CLIENTS, &command.name);
            let words = command.words.iter().enumerate().skip(1);
            for (at, word) in words.filter(|(at, word)| !word.is_rest && !command.is_message(*at)) {
                let is_data = lists(
                    "-H --header -d --data -u --user -o --output",
                    &command.words[at - 1].text,
                );
                for value in self.values(word) {
                    let after_scheme =
                        value.shape.split_once("://").map_or(&*value.shape, |it| it.1);
                    let is_open =
                        after_scheme.split('/').next().is_some_and(|host| host.contains(UNKNOWN));
                    has_unknown |= is_client && is_open && !is_data && !value.has_wildcard;
                    let address =
                        value.shape.split_once('=').filter(|(name, _)| name.starts_with('-'));
                    let address =
                        address.map_or(&*value.shape, |(_, value)| value).replace(UNKNOWN, "?");
                    let is_bare =
                        (is_client && !is_data) || (command.name == "git" && address.contains('@'));
                    addresses.push((address, is_bare));
                }
            }
        }
        addresses.extend(self.variables.values().flatten().map(|word| (word.text.clone(), false)));
        (addresses, has_unknown)
    }
}

impl Mentions {
    /// Has no files yet.
    pub(super) fn for_line(line: &Line) -> Self {
        let sets_options = |command: &Command| matches!(&*command.name, "shopt" | "setopt");
        Self {
            globs_hidden_files: line.variables.contains_key("GLOBIGNORE")
                || line.commands.iter().any(sets_options),
            doubt: line.doubt(),
            ..Self::default()
        }
    }

    pub(super) fn add_command(&mut self, line: &Line, command: &Command) {
        let changes_folder = command.changes_folder();
        if changes_folder && command.words.len() == 1 {
            self.folders.push("~".into());
        }
        let (pattern, last) = (command.pattern_operand(), command.words.len().saturating_sub(1));
        let opens = command.opens_its_arguments() && !command.origin.guessed;
        let runs_code = command.name.starts_with("python")
            || lists("node ruby perl php deno bun", &command.name);
        for (at, word) in command.words.iter().enumerate() {
            let before = command.words[..at].last().map_or("", |word| &word.text);
            let is_left_out = word.text.starts_with("--exclude=")
                || word.text.starts_with("--exclude-dir=")
                || (before == "--exclude" && lists("rsync tar", &command.name));
            let is_program = at == 0 && !word.text.contains('/');
            if is_program
                || word.is_rest
                || is_left_out
                || Some(at) == pattern
                || command.is_message(at)
            {
                continue;
            }
            if at > 0 && (changes_folder || lists("-C --chdir --cwd --directory", before)) {
                let known =
                    line.values(word).into_iter().filter(|value| !value.shape.contains(UNKNOWN));
                self.folders
                    .extend(known.map(|value| value.shape).filter(|it| !it.starts_with('-')));
            }
            let is_moved = at > 0
                && (command.name == "rm" || (at < last && lists("mv cp rsync scp", &command.name)));
            self.add_word(
                line,
                word,
                Use { is_opened: opens, is_inert: command.is_inert(), is_moved },
            );
            if runs_code {
                self.add_quoted_paths(&word.text);
            }
        }
    }

    /// Any string in a script may name a file. Line by line, so that a stray quote hides little.
    pub(super) fn add_quoted_paths(&mut self, script: &str) {
        for line in script.lines() {
            let quoted = line.split(['"', '\'']).skip(1).step_by(2);
            quoted.for_each(|text| self.add_path(text, Use::default()));
        }
    }

    pub(super) fn add_word(&mut self, line: &Line, word: &Word, used: Use) {
        for Value { shape, glob, has_wildcard, has_unknown, .. } in line.values(word) {
            if has_wildcard && !used.is_inert && !glob.contains(UNKNOWN) {
                self.files.insert(Mention::Glob(glob.clone()));
            }
            let name = glob.rsplit('/').next().unwrap_or_default();
            if used.is_opened && has_unknown && name.contains(UNKNOWN) {
                self.doubt.get_or_insert("a file's name is only known when the command runs");
            }
            // An unknown part is taken for some name, so that `$DIR/.env` and `~/keys/$A` are seen.
            let text = shape.replace(UNKNOWN, "*");
            self.add_path(&text, used);
            // As in `--file=a`, `if=a`, `-fa`, `@a`, `HEAD:a` and `a:/mount`.
            if text.contains(['=', ':', '@', ','])
                && !text.contains(char::is_whitespace)
                && !text.contains("://")
            {
                text.split(['=', ':', '@', ','])
                    .for_each(|part| self.add_path(part, Use::default()));
            }
            if let Some(attached) = text.strip_prefix('-').and_then(|group| group.get(1..)) {
                self.add_path(attached, Use::default());
            }
        }
    }

    pub(super) fn add_path(&mut self, text: &str, used: Use) {
        let is_address = text.contains("://") && !text.starts_with("file:");
        let is_too_long = text.split('/').any(|name| name.len() > 255);
        if !(text.is_empty()
            || text.starts_with('-')
            || text.contains(UNKNOWN)
            || is_address
            || is_too_long)
        {
            self.files.insert(if used.is_moved {
                Mention::Moved(text.into())
            } else {
                Mention::Path(text.into())
            });
        }
    }
}
