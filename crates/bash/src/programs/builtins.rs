//! Variables, and the shell's own commands that run text or change what a name means.

use crate::line::{Context, Line};
use crate::word::{Expansion, Word, is_name};

impl Line {
    /// Notes the values of `assignments`, and returns those that may change what a program does. If
    /// they stand `alone`, with no program, one to a script's own variable does not.
    pub(crate) fn significant_assignments(
        &mut self,
        mut assignments: Vec<Word>,
        alone: bool,
    ) -> Vec<Word> {
        assignments.iter().for_each(|assignment| self.note_assignment(assignment));
        for name in assignments.iter().filter_map(Word::assigned_name) {
            self.evaluates |= is_evaluated(name);
        }
        assignments.retain(|assignment| {
            !(alone && assignment.assigned_name().is_some_and(is_script_local))
        });
        assignments
    }

    /// Notes that a variable is set by other means than `name=value`.
    pub(crate) fn note_variable(&mut self, name: &str) {
        if !is_name(name) || is_evaluated(name) {
            self.note_evaluation();
        } else if !is_script_local(name) {
            self.note_side_effect("setting a variable that programs may read");
        }
    }

    /// Adds what the builtin `name` would run or evaluate.
    pub(crate) fn follow_builtin(&mut self, name: &str, arguments: &[Word], inner: Context) {
        let operands = || arguments.iter().filter(|word| !word.text.starts_with('-'));
        let has_option = |letters: &[char]| {
            arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains(letters))
        };
        match name {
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
                operands().for_each(|word| self.note_assignment(word));
                let plain = |word: &Word| {
                    is_name(&word.text)
                        || word.assigned_name().is_some_and(|name| !is_evaluated(name))
                };
                if has_option(&['i', 'n', 'a', 'A'])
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
        let is_number = |word: &Word| word.text.parse::<i64>().is_ok();
        let compares =
            |word: &Word| matches!(&*word.text, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge");
        let looks_up = |pair: &[Word]| pair[0].may_be("-v") && pair[1].may_be("\0[\0]");
        if arguments.iter().any(Word::is_anything)
            || arguments.windows(2).any(looks_up)
            || (extended
                && arguments.windows(3).any(|three| {
                    compares(&three[1]) && !(is_number(&three[0]) && is_number(&three[2]))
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
        self.read_script_with(self.scope.known.clone(), &joined(words), context);
    }
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" ")
}

const REDEFINES_NAME: &str = "the command line changes what a command's name means";

fn without_dashes(arguments: &[Word]) -> &[Word] {
    match arguments {
        [first, rest @ ..] if first.text == "--" => rest,
        all => all,
    }
}

/// Lower-case names are by convention a script's own, but for zsh's paths, proxies and npm's settings.
fn is_script_local(name: &str) -> bool {
    let is_read_by_others = matches!(name, "path" | "cdpath" | "fpath")
        || name.ends_with("_proxy")
        || name.starts_with("npm_");
    name.contains(|c: char| c.is_ascii_lowercase())
        && !name.contains(|c: char| c.is_ascii_uppercase())
        && !is_read_by_others
}

/// Whether bash itself runs or evaluates the variable's value.
fn is_evaluated(name: &str) -> bool {
    matches!(name, "PS4" | "ENV" | "PROMPT_COMMAND" | "RANDOM" | "SRANDOM" | "OPTIND" | "HISTCMD")
        || name.starts_with("BASH")
}
