//! Variables, and the shell's own commands that run text or change what a name means.

use super::{is_listed, zsh};
use crate::line::{Context, Line};
use crate::word::{Expansion, UNKNOWN, Word, is_name};

impl Line {
    /// Notes the values of `assignments`, and returns those that may change what a program does. If
    /// they stand `alone`, with no program, one to a script's own variable does not.
    pub(crate) fn significant_assignments(
        &mut self,
        mut assignments: Vec<Word>,
        alone: bool,
    ) -> Vec<Word> {
        assignments.iter().for_each(|assignment| self.note_assignment(assignment));
        for assignment in &assignments {
            let name = assignment.assigned_name().unwrap_or_default();
            let value = assignment.text.split_once('=').map_or("", |(_, value)| value);
            self.evaluates |= is_evaluated(name) && value.parse::<i64>().is_err();
            self.note_zsh_assignment(name, assignment.is_array);
        }
        assignments.retain(|assignment| {
            !(alone && assignment.assigned_name().is_some_and(is_script_local))
        });
        assignments
    }

    /// Notes that a variable is set by other means than `name=value`.
    pub(crate) fn note_variable(&mut self, name: &str) {
        self.note_zsh_assignment(name, true);
        if !is_name(name) || is_evaluated(name) {
            self.note_evaluation();
        } else if !is_script_local(name) {
            self.note_side_effect("setting a variable that programs may read");
        }
    }

    /// The words with `python` in place of `$PYTHON`, and so on, unless the line sets that variable.
    /// No pattern allows such a command, since the environment may name another program.
    pub(crate) fn with_usual_program(&mut self, mut words: Vec<Word>) -> Vec<Word> {
        const PROGRAMS: &str = "python python3 pip pytest node npm ruby perl php java go cargo rustc \
            make cmake cc cxx git docker kubectl editor pager shell";
        let Some(program) = words.first() else { return words };
        let Some(Expansion::Variable(variable)) = program.expansions.first() else { return words };
        let whole = program.whole_text();
        let name = variable.trim_end_matches("_BIN").to_ascii_lowercase();
        let meant = match whole.strip_prefix(UNKNOWN) {
            _ if !self.scope.inherits(variable) || program.may_repeat => return words,
            Some("") if is_listed(PROGRAMS, &name) && !variable.contains(char::is_lowercase) => {
                Word::literal(if name == "shell" { "bash" } else { &name })
            }
            // A folder from the environment, as in `$VENV/bin/python`, is seldom split.
            Some(path)
                if path.starts_with('/')
                    && program.expansions.len() == 1
                    && program.split_suffix.is_some() =>
            {
                Word { text: whole.to_string(), split_suffix: None, ..program.clone() }
            }
            _ => return words,
        };
        self.note_side_effect("a program that a variable names");
        let has_tail = words.get(1).is_some_and(|word| word.is_split_tail);
        words.splice(..1 + usize::from(has_tail), [meant]);
        words
    }

    /// Adds what the builtin `name` would run or evaluate.
    pub(crate) fn follow_builtin(&mut self, name: &str, arguments: &[Word], inner: Context) {
        let operands = || arguments.iter().filter(|word| !word.text.starts_with('-'));
        let has_option = |letters: &[char]| {
            arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains(letters))
        };
        match name {
            "eval" if matches!(arguments, [only] if only.is_unknown() && only.expansions == [Expansion::Setup]) =>
            {
                self.note_side_effect("running the code that a program prints");
            }
            "eval" => self.read_in_this_shell(without_dashes(arguments), inner),
            "trap" if operands().count() > 1 => {
                self.scope.forget_reassigned();
                self.read_in_this_shell(&without_dashes(arguments)[..1], inner);
            }
            "alias" | "enable" | "fc" | "bind" | "complete" if !arguments.is_empty() => {
                self.note_doubt(REDEFINES_NAME)
            }
            "hash" if has_option(&['p']) => self.note_doubt(REDEFINES_NAME),
            "compgen" | "mapfile" | "readarray" | "jobs" if has_option(&['C', 'W', 'F', 'x']) => {
                self.note_doubt("a builtin runs its argument")
            }
            "let" => self.note_evaluation(),
            "printf" if arguments.first().is_some_and(|first| first.may_be("-v\0")) => {
                self.note_evaluation()
            }
            "wait" if has_option(&['p']) => self.note_evaluation(),
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => {
                let mut words = arguments.iter();
                while let Some(word) = words.next() {
                    if !word.text.starts_with('-') {
                        self.note_variable(&word.text);
                        self.note_value(&word.text, Word::unknown(Expansion::ListItem));
                    } else if word.text.len() > 2
                        && !word.text[1..].chars().all(|c| c.is_ascii_lowercase())
                    {
                        self.note_evaluation();
                    } else if name == "read"
                        && word.text.ends_with(['d', 'n', 'p', 't', 'u'])
                        && word.text.len() == 2
                    {
                        words.next();
                    }
                }
            }
            "declare" | "typeset" | "local" | "export" | "readonly" => {
                for word in operands() {
                    self.note_assignment(word);
                    self.note_zsh_assignment(
                        word.assigned_name().unwrap_or_default(),
                        word.is_array,
                    );
                }
                let plain = |word: &Word| {
                    is_name(&word.text)
                        || word.assigned_name().is_some_and(|name| !is_evaluated(name))
                };
                if has_option(&['i', 'n', 'a', 'A', 'E', 'F'])
                    || !operands().filter(|word| !word.is_anything()).all(plain)
                {
                    self.note_evaluation();
                }
            }
            "test" | "[" | "[[" => self.note_test_evaluation(name == "[[", arguments),
            _ => {}
        }
    }

    /// `-v` evaluates a subscript, and in `[[` so does a comparison of numbers.
    fn note_test_evaluation(&mut self, extended: bool, arguments: &[Word]) {
        let compares =
            |word: &Word| matches!(&*word.text, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge");
        let looks_up = |pair: &[Word]| pair[0].may_be("-v") && pair[1].may_be("\0[\0]");
        if (!extended && arguments.iter().any(Word::is_anything))
            || arguments.windows(2).any(looks_up)
            || (extended
                && arguments.windows(3).any(|three| {
                    compares(&three[1]) && !(three[0].is_number() && three[2].is_number())
                }))
        {
            self.note_evaluation();
        }
    }

    /// Reads words as one script, as `ssh` has another shell do.
    pub(crate) fn read_joined_script(&mut self, words: &[Word], context: Context) {
        self.read_script(&joined(words), context);
    }

    fn read_in_this_shell(&mut self, words: &[Word], context: Context) {
        let context = Context { has_list_items: false, ..context };
        self.read_script_with(self.scope.known.clone(), &joined(words), context);
    }
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" ")
}

const REDEFINES_NAME: &str = "the command line changes what a command's name means";

pub(super) fn without_dashes(arguments: &[Word]) -> &[Word] {
    match arguments {
        [first, rest @ ..] if first.text == "--" => rest,
        all => all,
    }
}

/// Lower-case names are by convention a script's own, but for zsh's settings, proxies and npm's settings.
fn is_script_local(name: &str) -> bool {
    let is_read_by_others =
        zsh::is_setting(name) || name.ends_with("_proxy") || name.starts_with("npm_");
    name.contains(|c: char| c.is_ascii_lowercase())
        && !name.contains(|c: char| c.is_ascii_uppercase())
        && !is_read_by_others
}

/// Whether the shell itself runs or evaluates the variable's value.
fn is_evaluated(name: &str) -> bool {
    matches!(name, "PS4" | "ENV" | "PROMPT_COMMAND" | "RANDOM" | "SRANDOM" | "OPTIND" | "HISTCMD")
        || name.starts_with("BASH")
        || zsh::is_evaluated(name)
}
