//! What a line of bash would run.
//!
//! The grammar is brush-parser's. The line is cut into words here, since that crate's tokenizer
//! and word parser do not suit untrusted text: they backtrack exponentially, move a substitution
//! that follows `<<` out of its word, and copy the words, secrets included, into logs and a cache.

mod builtins;
mod expansion;
mod grammar;
mod heredoc;
mod launchers;
mod mentions;
mod pattern;
mod programs;
mod scanner;
mod text;
mod tokens;
mod usage;
mod values;
mod wide;
mod word;
mod wrappers;
mod writes;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::fmt;

pub(super) use self::mentions::{Mention, Mentions};
pub(super) use self::pattern::{Allowing, CommandPattern, allowed_by, check_allowed};
use self::scanner::Scanner;
use self::values::Value;
use self::word::Word;
pub(super) use self::wrappers::{OTHER_SYNTAX, has_other_syntax};

/// The most text that is read for one call. Linux passes no longer argument to `sh -c`.
pub(super) const MAX_BYTES: usize = 128 * 1024;

/// How many substitutions, groups and wrappers may lie inside each other.
const MAX_DEPTH: usize = 24;

/// How many bytes may be copied in following guesses, and again in working out values. Both
/// multiply with each level, so a short line could otherwise take any time.
const MAX_WORK: usize = 1 << 20;

/// Why a line cannot be read to its end, as a clause.
type Unreadable = &'static str;

const SYNTAX: Unreadable = "the command line does not parse";
const TOO_DEEP: Unreadable = "the command line is nested too deeply";

/// All that one call would run.
#[derive(Debug, Default)]
pub(super) struct Line {
    /// Whether the call has a command line at all, if only an empty one.
    is_given: bool,
    /// A command comes before those that it starts.
    commands: Vec<Command>,
    /// Why the line may run more than `commands`.
    doubt: Option<&'static str>,
    /// What it does that no command pattern vouches for.
    side_effect: Option<&'static str>,
    /// Bash would evaluate a variable's value, which runs any substitution in it.
    evaluates: bool,
    /// Some literal text looks like a substitution.
    has_quoted_code: bool,
    /// A substitution was taken for the here-document that `cat` is given in it.
    trusts_cat: bool,
    defines_function: bool,
    /// Each value that the line gives to a variable, wherever it does so.
    variables: BTreeMap<String, Vec<Word>>,
    /// The files that redirections write.
    written: Vec<Word>,
    /// The targets of all redirections.
    redirected: Vec<Word>,
    /// Here-documents, here-strings and the items of arrays.
    texts: Vec<Word>,
    /// The last three as text patterns read them.
    other_text: OnceCell<Vec<String>>,
    work_on_guesses: usize,
    work_on_values: Cell<usize>,
}

/// A simple command, with its quotes removed.
#[derive(Debug)]
pub(super) struct Command {
    assignments: Vec<Word>,
    words: Vec<Word>,
    /// The program, without its folder and in lower case.
    name: String,
    origin: Origin,
    /// Its here-document has an expansion.
    has_unknown_input: bool,
    /// The whole command as text patterns read it.
    text: OnceCell<String>,
    /// The numbers of the words that have unknown parts, with what each may become.
    open_words: OnceCell<Vec<(usize, Vec<Value>)>>,
}

impl Command {
    pub(super) fn is_guessed(&self) -> bool {
        self.origin.guessed
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.assignments.iter().chain(&self.words).filter(|word| !word.is_rest);
        let spell = |word: &Word| match word.whole_text().replace(word::UNKNOWN, "…") {
            text if text.is_empty() || text.contains(char::is_whitespace) => format!("'{text}'"),
            text => text,
        };
        f.write_str(&words.map(spell).collect::<Vec<_>>().join(" "))
    }
}

/// Where in a line something stands.
#[derive(Clone, Copy, Debug, Default)]
struct Origin {
    depth: usize,
    /// The command that starts it, such as `timeout` or `sh`.
    wrapper: Option<usize>,
    /// It is only likely to be a command, which is enough to deny but not worth a question.
    guessed: bool,
    /// It is given to `sh` or another shell that need not know bash's syntax.
    plain_shell: bool,
}

impl Origin {
    fn deeper(self, levels: usize) -> Result<Self, Unreadable> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH { Err(TOO_DEEP) } else { Ok(Self { depth, ..self }) }
    }
}

impl Line {
    /// Adds a line as a shell would read it.
    pub(super) fn add_script(&mut self, script: &str) {
        self.is_given = true;
        self.script(script, Origin::default());
    }

    /// Adds a program and its arguments, which no shell reads.
    pub(super) fn add_argv<'a>(&mut self, argv: impl IntoIterator<Item = &'a str>) {
        self.is_given = true;
        let words = argv.into_iter().map(Word::literal).collect();
        self.command(Vec::new(), words, &mut None, Origin::default());
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter()
    }

    pub(super) fn is_absent(&self) -> bool {
        !self.is_given && self.doubt.is_none()
    }

    /// Why the line may run something that cannot be seen.
    pub(super) fn doubt(&self) -> Option<&'static str> {
        let hidden = self.evaluates && self.has_quoted_code;
        let is_other_cat =
            self.trusts_cat && (self.defines_function || self.variables.contains_key("PATH"));
        self.doubt
            .or(hidden.then_some("the command line may evaluate quoted text as code"))
            .or(is_other_cat.then_some("the command line may change what `cat` means"))
    }

    pub(super) fn note_doubt(&mut self, why: &'static str) {
        self.doubt.get_or_insert(why);
    }

    pub(super) fn note_side_effect(&mut self, what: &'static str) {
        self.side_effect.get_or_insert(what);
    }

    fn note_evaluation(&mut self) {
        self.evaluates = true;
        self.note_side_effect("evaluating a variable as an expression");
    }

    fn script(&mut self, script: &str, origin: Origin) {
        if script.contains(word::UNKNOWN) {
            self.note_doubt("part of a script is only known when it runs");
        }
        if let Err(why) = Scanner::new(script, self, origin).script(false) {
            self.note_doubt(why);
        }
    }

    /// Whether there is still time to follow a guess that these words are a command.
    fn may_guess<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>) -> bool {
        if self.work_on_guesses <= MAX_WORK {
            self.work_on_guesses +=
                words.into_iter().map(|word| word.text.len() + 16).sum::<usize>();
        }
        if self.work_on_guesses > MAX_WORK {
            self.doubt = Some(TOO_DEEP);
        }
        self.work_on_guesses <= MAX_WORK
    }

    fn may_spend(&self, bytes: usize) -> bool {
        self.work_on_values.update(|spent| spent.saturating_add(bytes));
        self.work_on_values.get() <= MAX_WORK
    }

    /// Records the commands that `inner` finds, and lets pass what it cannot see.
    fn without_doubts(&mut self, inner: impl FnOnce(&mut Self)) {
        let doubt = self.doubt.take();
        inner(self);
        self.doubt = doubt.or(self.doubt.filter(|why| *why == TOO_DEEP));
    }

    /// Dash knows neither `((a))` nor `[[ a || b ]]`, and runs the commands that it sees in `text`.
    fn as_dash_reads(&mut self, text: &str, origin: Origin) -> Result<(), Unreadable> {
        if origin.plain_shell {
            self.note_doubt("a script for `sh` has syntax that only bash knows");
        }
        if text.contains(['|', '&']) {
            self.note_side_effect("a test that `sh` would take for several commands");
        }
        // A substitution was read already, and reading it twice at each level would never end.
        if !["$(", "<(", ">(", "`"].iter().any(|opening| text.contains(opening)) {
            let inside = Origin { guessed: true, ..origin.deeper(1)? };
            self.without_doubts(|line| line.script(text, inside));
        }
        Ok(())
    }

    /// Records a command and those that it starts. `input` is a here-document or here-string.
    fn command(
        &mut self,
        assignments: Vec<Word>,
        words: Vec<Word>,
        input: &mut Option<Word>,
        origin: Origin,
    ) {
        let assignments = self.significant_assignments(assignments, words.is_empty());
        if assignments.is_empty() && words.is_empty() {
            return;
        }
        let inside = Origin { wrapper: Some(self.commands.len()), ..origin }.deeper(1);
        let name = words.first().map(Word::program_name).unwrap_or_default();
        self.commands.push(Command {
            assignments,
            words: words.clone(),
            name: name.clone(),
            origin,
            has_unknown_input: input.as_ref().is_some_and(|input| !input.is_literal()),
            text: OnceCell::new(),
            open_words: OnceCell::new(),
        });
        let Some((program, arguments)) = words.split_first() else { return };
        // An option is left over from a keyword's, and `a[` may open a subscript that spans words.
        if program.many
            || name.contains(word::UNKNOWN)
            || name.starts_with('-')
            || name.trim_start_matches('[').contains('[')
        {
            return self.note_doubt("the name of a command is only known when it runs");
        }
        match inside {
            Ok(inside) => {
                self.builtin(&name, arguments, inside);
                self.wrapper(&name, arguments, input, inside);
            }
            Err(why) => self.note_doubt(why),
        }
    }
}
