//! What git's arguments mean beyond what the table of programs can say.

use crate::command::Command;
use crate::effects::{Argument, Role};
use crate::programs::is_listed;

/// A word with one of these endings is far more likely a file than a branch.
const FILE_ENDINGS: &str = "c cc cpp cs css go h html java js json jsx kt lock md php py rb rs sh \
    sql swift toml ts tsx txt vue xml yaml yml";

impl Command {
    pub(super) fn has_git_subcommand(&self) -> bool {
        self.name == "git" && self.subcommand().is_some()
    }

    fn is_git(&self, subcommand: &str) -> bool {
        self.name == "git" && self.subcommand() == Some(subcommand)
    }

    /// Whether it is a `git checkout` of files, which means the same with or without `--`.
    pub(super) fn checks_out_files(&self) -> bool {
        let is_path = |operand: &&Argument| {
            operand.role == Role::Write && !self.words[operand.at].is_split_tail
        };
        let is_file = |operand: &Argument| {
            let text = &self.words[operand.at].text;
            text.starts_with("./")
                || text.ends_with('/')
                || text.rsplit_once('.').is_some_and(|(_, ending)| is_listed(FILE_ENDINGS, ending))
        };
        let paths = || self.invocation().operands().filter(is_path);
        self.is_git("checkout")
            && !self.invocation().has_option("--track")
            && (paths().nth(1).is_some() || paths().any(is_file))
    }

    /// Whether it is a `git restore` that git refuses, since it has no path or no place to restore.
    pub(super) fn restores_nothing(&self) -> bool {
        let invocation = self.invocation();
        if !self.is_git("restore")
            || invocation.has_unknown_option
            || !self.words.iter().all(|word| word.is_literal())
        {
            return false;
        }
        let has = |options: &str| options.split(' ').any(|option| invocation.has_option(option));
        let has_path =
            invocation.operands().next().is_some() || has("--patch --pathspec-from-file");
        let turns_place_off = invocation.arguments.iter().any(|argument| {
            argument.value.is_none()
                && is_listed("--no-staged --no-worktree", &self.words[argument.at].text)
        });
        !has_path || (turns_place_off && !has("--staged --worktree"))
    }
}
