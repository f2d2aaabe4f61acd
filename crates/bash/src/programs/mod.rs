//! What is known of particular programs and builtins.
//!
//! The submodules find the commands that a program starts. This file answers questions about its
//! other arguments, from the table that [`crate::effects`] reads.

mod builtins;
mod launchers;
mod parallel;
mod unknown;
mod usage;
mod wrappers;
mod zsh;

pub use self::wrappers::{OTHER_SHELL, is_other_shell};
use crate::command::Command;
use crate::effects::{Effect, Invocation, Kind, Role};
use crate::word::Expansion;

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
        ["git", "rev-parse", "@" | "@~" | "@^" | "HEAD~" | "HEAD~1" | "HEAD^"] => Expansion::Scalar,
        ["git", "merge-base", a, b] if [a, b].iter().all(is_plain) => Expansion::Scalar,
        ["date", format] | ["date", "-u", format] if is_format(format) => Expansion::Scalar,
        _ => Expansion::Other,
    }
}

impl Command {
    /// Its words as its program reads them.
    pub(crate) fn invocation(&self) -> &Invocation {
        self.invocation.get_or_init(|| Invocation::new(&self.name, &self.words))
    }

    fn has_only_roles(&self, is_wanted: impl Fn(Role) -> bool) -> bool {
        let invocation = self.invocation();
        invocation.effect() < Effect::Runs
            && invocation.arguments.iter().all(|one| one.value.is_none() || is_wanted(one.role))
    }

    pub(crate) fn only_prints(&self) -> bool {
        self.invocation().operands().next().is_some()
            && self.has_only_roles(|role| role == Role::Print)
    }

    /// Whether it neither runs its arguments nor shows or changes what is in a file.
    pub(crate) fn ignores_file_contents(&self) -> bool {
        use Role::{Create, Filter, Folder, List, Name, Peek, Print, Text};
        self.runs_nothing()
            && self.has_only_roles(|role| {
                matches!(role, Text | Print | Name | List | Folder | Filter | Create | Peek)
            })
    }

    /// Whether its arguments are at most names of files or revisions, and patterns.
    pub(crate) fn runs_nothing(&self) -> bool {
        let invocation = self.invocation();
        let is_script = |role| matches!(role, Role::Sed | Role::Awk);
        match invocation.plain_effect {
            Effect::Reads => self.has_only_roles(|role| !is_script(role)),
            Effect::Writes => {
                let is_local = |role| !matches!(role, Role::Data | Role::Download | Role::Any);
                !invocation.has_subcommand()
                    && self.has_only_roles(|role| is_local(role) && !is_script(role))
            }
            Effect::Runs => false,
        }
    }

    pub(crate) fn changes_folder(&self) -> bool {
        matches!(&*self.name, "cd" | "pushd")
    }

    /// Whether the word at index `at` is a message, and so neither an option nor a file.
    pub(crate) fn is_message(&self, at: usize) -> bool {
        let Some(message) = self.invocation().with_value_at(at) else { return false };
        if message.role != Role::Message {
            return false;
        }
        // After an option that takes a value, `-m` would be that value.
        let before = message.at - 1;
        let may_take_value = self.invocation().with_value_at(before).is_some_and(|earlier| {
            earlier.kind == Kind::UnknownOption
                || (earlier.kind == Kind::Operand && self.words[before].may_be("-\0"))
        });
        !may_take_value && !self.words[at].may_repeat && self.words[at].split_suffix.is_none()
    }

    /// The index of the word that is a filter's pattern.
    pub(crate) fn pattern_operand(&self) -> Option<usize> {
        let first = self.invocation().operands().next()?;
        matches!(first.role, Role::Pattern | Role::Sed | Role::Awk).then_some(first.at)
    }
}
