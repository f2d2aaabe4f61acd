//! What well-known programs do with their arguments. It only ever saves a question or a refusal,
//! so a program that is missing here is treated with more care.

use super::Command;
use super::launchers::lists;
use super::word::{Gap, Word};

/// They print their arguments.
const PRINTERS: &str = "echo printf";

/// They neither run their arguments nor show or change what is in a file.
const INERT: &str = "echo printf ls wc du df stat file test [ [[ cd pushd pwd basename dirname \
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

/// What a substitution with this script prints.
pub(super) fn output_of(script: &str) -> Gap {
    let is_plain =
        |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~^".contains(c));
    let is_format = |format: &str| {
        let mut fields = format.split('%');
        fields.next() == Some("+")
            && fields.all(|field| field.len() <= 2 && !field.contains(['n', 't', '$']))
    };
    match script.splitn(5, ' ').collect::<Vec<_>>()[..] {
        ["pwd"] | ["git", "rev-parse", "--show-toplevel"] => Gap::Variable("PWD".into()),
        ["nproc" | "whoami" | "hostname"]
        | ["id", "-u" | "-g"]
        | ["git", "branch", "--show-current"]
        | ["git", "rev-parse", "HEAD"]
        | ["git", "rev-parse", "--short" | "--abbrev-ref", "HEAD"] => Gap::Token,
        ["git", "merge-base", a, b] if [a, b].iter().all(is_plain) => Gap::Token,
        ["date", format] | ["date", "-u", format] if is_format(format) => Gap::Token,
        _ => Gap::Other,
    }
}

impl Command {
    pub(super) fn first_argument(&self) -> &str {
        self.words.get(1).map_or("", |word| &word.text)
    }

    pub(super) fn only_prints(&self) -> bool {
        lists(PRINTERS, &self.name)
    }

    pub(super) fn is_inert(&self) -> bool {
        lists(INERT, &self.name)
    }

    pub(super) fn opens_its_arguments(&self) -> bool {
        lists(FILE_TOOLS, &self.name) || lists(OTHER_READERS, &self.name)
    }

    /// Whether its arguments are at most names of files or revisions to look at.
    pub(super) fn runs_nothing(&self) -> bool {
        self.is_inert() || lists(FILE_TOOLS, &self.name) || self.is_git_query()
    }

    pub(super) fn is_git_query(&self) -> bool {
        self.name == "git" && lists(GIT_QUERIES, self.first_argument())
    }

    pub(super) fn changes_folder(&self) -> bool {
        matches!(&*self.name, "cd" | "pushd")
    }

    /// Whether word number `at` is a message, and so neither an option nor a file.
    pub(super) fn is_message(&self, at: usize) -> bool {
        const TAKES_NONE: &str =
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
        let is_free = |word: &Word| {
            !word.many
                && (!word.may_be("-\0")
                    || word.text.starts_with("- ")
                    || lists(TAKES_NONE, &word.text))
        };
        let follows_message = !earlier.is_literal()
            && !earlier.many
            && at > 2
            && lists(options, &self.words[at - 3].text);
        !word.many
            && word.cut.is_none()
            && lists(options, &option.text)
            && (is_free(earlier) || follows_message)
    }

    /// The number of the word that is a filter's pattern.
    pub(super) fn pattern_operand(&self) -> Option<usize> {
        let is_plain_flag = |word: &&Word| {
            word.text
                .strip_prefix('-')
                .is_some_and(|it| it.chars().all(|c| "rRniIlLvwEFcoqshH".contains(c)))
        };
        let at = 1 + self.words.iter().skip(1).take_while(is_plain_flag).count();
        let gives_pattern = |word: &Word| {
            word.text.starts_with('-')
                && (word.text.contains(['e', 'f']) && !word.text.starts_with("--")
                    || ["--reg", "--file", "--expr", "--from"]
                        .iter()
                        .any(|it| word.text.starts_with(it)))
        };
        let is_pattern = |word: &Word| !word.many && !word.text.starts_with('-');
        (lists(FILTERS, &self.name)
            && self.words.get(at).is_some_and(is_pattern)
            && !self.words.iter().any(gives_pattern))
        .then_some(at)
    }
}
