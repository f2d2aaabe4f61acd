//! What is known of particular programs and builtins.
//!
//! The submodules find the commands that a program starts. This file says what a program does with
//! its other arguments. That only ever rules out a match, so a program that is missing here is
//! treated with more care.

mod builtins;
mod launchers;
mod usage;
mod wrappers;

pub use self::wrappers::{OTHER_SHELL, is_other_shell};
use crate::command::Command;
use crate::word::{Expansion, Word};

/// They print their arguments.
const PRINTERS: &str = "echo printf";

/// They neither run their arguments nor show or change what is in a file.
const IGNORE_FILE_CONTENTS: &str = "echo printf ls wc du df stat file test [ [[ cd pushd pwd basename dirname \
    realpath readlink which type sleep seq date kill ps true false : exit mkdir tree find";

/// They read or write the files that they are given, and run nothing.
const FILE_TOOLS: &str = "cat tac head tail less more nl grep egrep fgrep rg cut sort uniq diff \
    cmp comm paste jq yq base64 xxd od hexdump strings cp mv rm ln tee touch chmod dd md5sum \
    sha256sum";

/// They too are given files, and can do more.
const OTHER_READERS: &str = "source . sed awk tar zip scp rsync vi vim nano bat";

/// Their first operand is a pattern or a program, unless an option gives that.
const FILTERS: &str = "grep egrep fgrep rg ag sed awk jq yq";

const GIT_QUERIES: &str =
    "status diff log show blame rev-parse rev-list merge-base describe ls-files shortlog";

/// Whether `word` is in `list`, whose items are separated by spaces.
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word)
}

/// What a substitution with this script prints.
pub(crate) fn output_of(script: &str) -> Expansion {
    let is_plain =
        |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~^".contains(c));
    let is_format = |format: &str| {
        let mut fields = format.split('%');
        fields.next() == Some("+")
            && fields.all(|field| field.len() <= 2 && !field.contains(['n', 't', '$']))
    };
    match script.splitn(5, ' ').collect::<Vec<_>>()[..] {
        ["pwd"] | ["git", "rev-parse", "--show-toplevel"] => Expansion::Variable("PWD".into()),
        ["nproc" | "whoami" | "hostname"]
        | ["id", "-u" | "-g"]
        | ["git", "branch", "--show-current"]
        | ["git", "rev-parse", "HEAD"]
        | ["git", "rev-parse", "--short" | "--abbrev-ref", "HEAD"] => Expansion::Scalar,
        ["git", "merge-base", a, b] if [a, b].iter().all(is_plain) => Expansion::Scalar,
        ["date", format] | ["date", "-u", format] if is_format(format) => Expansion::Scalar,
        _ => Expansion::Other,
    }
}

impl Command {
    pub(crate) fn first_argument(&self) -> &str {
        self.words.get(1).map_or("", |word| &word.text)
    }

    pub(crate) fn only_prints(&self) -> bool {
        is_listed(PRINTERS, &self.name)
    }

    pub(crate) fn ignores_file_contents(&self) -> bool {
        is_listed(IGNORE_FILE_CONTENTS, &self.name)
    }

    pub(crate) fn opens_its_arguments(&self) -> bool {
        is_listed(FILE_TOOLS, &self.name) || is_listed(OTHER_READERS, &self.name)
    }

    /// Whether its arguments are at most names of files or revisions to look at.
    pub(crate) fn runs_nothing(&self) -> bool {
        self.ignores_file_contents() || is_listed(FILE_TOOLS, &self.name) || self.is_git_query()
    }

    pub(crate) fn is_git_query(&self) -> bool {
        self.name == "git" && is_listed(GIT_QUERIES, self.first_argument())
    }

    pub(crate) fn changes_folder(&self) -> bool {
        matches!(&*self.name, "cd" | "pushd")
    }

    /// Whether the word at index `at` is a message, and so neither an option nor a file.
    pub(crate) fn is_message(&self, at: usize) -> bool {
        const FLAGS: &str =
            "-a -s -q -u --all --amend --signoff --quiet --allow-empty --draft --fill";
        let options = match (&*self.name, self.first_argument()) {
            ("git", "commit" | "tag" | "merge" | "stash") => "-m -am --message",
            ("gh" | "glab", "pr" | "mr" | "issue" | "release") => {
                "--title --body --notes --description"
            }
            _ => return false,
        };
        let Some([earlier, option, word]) = self.words.get(at.saturating_sub(2)..=at) else {
            return false;
        };
        // After an option that takes a value, `-m` would be that value.
        let takes_no_value = |word: &Word| {
            !word.may_repeat
                && (!word.may_be("-\0")
                    || word.text.starts_with("- ")
                    || is_listed(FLAGS, &word.text))
        };
        let follows_message = !earlier.is_literal()
            && !earlier.may_repeat
            && at > 2
            && is_listed(options, &self.words[at - 3].text);
        !word.may_repeat
            && word.split_suffix.is_none()
            && is_listed(options, &option.text)
            && (takes_no_value(earlier) || follows_message)
    }

    /// The index of the word that is a filter's pattern.
    pub(crate) fn pattern_operand(&self) -> Option<usize> {
        let is_plain_flag = |word: &&Word| {
            word.text
                .strip_prefix('-')
                .is_some_and(|flags| flags.chars().all(|c| "rRniIlLvwEFcoqshH".contains(c)))
        };
        let at = 1 + self.words.iter().skip(1).take_while(is_plain_flag).count();
        let gives_pattern = |word: &Word| {
            word.text.starts_with('-')
                && (word.text.contains(['e', 'f']) && !word.text.starts_with("--")
                    || ["--reg", "--file", "--expr", "--from"]
                        .iter()
                        .any(|option| word.text.starts_with(option)))
        };
        let is_pattern = |word: &Word| !word.may_repeat && !word.text.starts_with('-');
        (is_listed(FILTERS, &self.name)
            && self.words.get(at).is_some_and(is_pattern)
            && !self.words.iter().any(gives_pattern))
        .then_some(at)
    }
}
