//! A pattern as it is read to deny a command, which catches other spellings too.

use super::options::{Options, WantedOperand};
use super::{ANY_WORDS, Certainty, operands, rehearsal};
use crate::command::Command;
use crate::effects::Kind;
use crate::line::Line;
use crate::word::{UNKNOWN, Word};

#[derive(Clone, Debug, Default)]
pub(super) struct BroadPattern {
    program: String,
    /// Whether `program` has no wildcard and no folder.
    is_plain_name: bool,
    arguments: Vec<String>,
}

impl BroadPattern {
    pub(super) fn new(mut words: Vec<String>) -> Self {
        // A final `:*` stands for any further arguments, so after a `*` it asks for no colon.
        if let Some(last) = words.last_mut().filter(|last| last.ends_with("\0:\0")) {
            last.truncate(last.len() - 2);
        }
        if words.is_empty() {
            return Self::default();
        }
        let program = words.remove(0);
        let program = match Word::literal(&program).program_name() {
            // The name in `scripts/*` would match any program, so the folder is kept.
            name if name.starts_with(UNKNOWN) => program.trim_start_matches("./").to_lowercase(),
            name => name,
        };
        Self { is_plain_name: !program.contains([UNKNOWN, '/']), program, arguments: words }
    }

    /// Most patterns are for another program, which is much quicker to tell than a match.
    pub(super) fn is_for_other_program(&self, command: &Command) -> bool {
        self.is_plain_name
            && !command.name.starts_with(&self.program)
            && !command.name.contains(UNKNOWN)
    }

    pub(super) fn matches(&self, line: &Line, command: &Command, certainty: Certainty) -> bool {
        if self.program.is_empty() {
            return true;
        }
        if !self.is_for_program(command, certainty) || self.is_for_other_subcommand(command) {
            return false;
        }
        let Some(mut wanted) = Options { line, command, certainty }.find_all(&self.arguments)
        else {
            return false;
        };
        if self.program == ANY_WORDS {
            wanted.insert(0, WantedOperand { shape: ANY_WORDS, follows_option: false });
        }
        operands::have(line, command, &wanted, certainty)
            && (self.program == ANY_WORDS
                || !rehearsal::does_nothing(line, command, &self.arguments))
    }

    fn is_for_program(&self, command: &Command, certainty: Certainty) -> bool {
        let Some(program) = command.words.first() else { return false };
        let with_folder = self
            .program
            .contains('/')
            .then(|| program.text.trim_start_matches("./").to_lowercase());
        let name = with_folder.as_ref().unwrap_or(&command.name);
        certainty.matches(&self.program, name) || self.program == without_version(name)
    }

    /// Of the patterns for git, most are for another subcommand.
    fn is_for_other_subcommand(&self, command: &Command) -> bool {
        let is_plain = |word: &&String| word.bytes().all(|byte| byte.is_ascii_lowercase());
        self.is_plain_name
            && self.arguments.first().filter(is_plain).is_some_and(|wanted| {
                let first = command.invocation().arguments.first();
                first.is_some_and(|one| one.kind == Kind::Subcommand)
                    && command.words[1].text != *wanted
            })
    }
}

/// The `pip` of `pip3.12`, and the `npm` of `npm@latest`.
fn without_version(program: &str) -> &str {
    let name = program.split('@').next().unwrap_or(program);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
