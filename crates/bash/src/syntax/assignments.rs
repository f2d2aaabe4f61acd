//! What a simple command does to the variables, worked out as soon as it is read, since the next
//! word may use them.

use super::simple::SimpleCommand;
use crate::line::Line;
use crate::programs::is_listed;
use crate::scope::Known;
use crate::word::{Expansion, Word, is_name};

pub(super) const DECLARERS: &str = "export local declare typeset readonly";

/// They may assign to a variable that an argument names.
const ASSIGNERS: &str = "mapfile readarray getopts unset wait let print set vared zparseopts zstyle getln integer float";

/// They run the builtin that follows them in the same shell.
const PREFIXES: &str = "command builtin time noglob nocorrect";

impl Line {
    /// Notes `name=value`, whose variables have the values in `known`. Returns the word with those
    /// filled in, if there is just one way to do so.
    pub(super) fn assign(&mut self, known: &mut Known, word: Word) -> Word {
        let (Some(name), Some((target, value))) = (word.assigned_name(), word.text.split_once('='))
        else {
            return word;
        };
        let mut values = self.assigned_values(known, &Word { text: value.into(), ..word.clone() });
        let filled = match &values[..] {
            [only] if !word.is_array => {
                Word { text: format!("{target}={}", only.text), ..only.clone() }
            }
            _ => word.clone(),
        };
        if target.ends_with('+') {
            values.clear();
        }
        known.set(name, values);
        filled
    }

    /// If the word is `name[subscript]=value`, gives `name+=value`, which tells as much.
    pub(super) fn item_assignment(&mut self, word: &Word) -> Option<Word> {
        let (name, value) = word.text.split_once("\0=").filter(|(name, _)| is_name(name))?;
        let (subscript, expansions) = word.expansions.split_first().filter(|_| word.may_repeat)?;
        let Expansion::Wildcard(subscript) = subscript else { return None };
        if subscript.strip_prefix('[')?.trim_end_matches(']').parse::<u32>().is_err() {
            self.note_evaluation();
        }
        let text = format!("{name}+={value}");
        Some(Word { text, expansions: expansions.to_vec(), is_array: true, ..Word::default() })
    }

    /// Brings the scope up to date. `assigned` is how the command's own assignments leave it.
    pub(super) fn note_assignments(&mut self, command: &SimpleCommand, assigned: &Known) {
        for name in command.assignments.iter().filter_map(Word::assigned_name) {
            if command.words.is_empty() {
                self.scope.assign(name, assigned.get(name).unwrap_or_default().to_vec());
            } else {
                self.scope.assign_for_command(name);
            }
        }
        let prefixes = command.words.iter().take_while(|word| is_listed(PREFIXES, &word.text));
        let Some((program, arguments)) = command.words[prefixes.count()..].split_first() else {
            return;
        };
        self.note_folder(program, arguments, &command.known);
        let operands = || arguments.iter().filter(|word| !word.text.starts_with('-'));
        match &*program.text {
            name if is_listed(DECLARERS, name) => self.declare(name, arguments, &command.known),
            "read" => {
                for word in operands().filter(|word| is_name(&word.text)) {
                    self.scope.assign(&word.text, vec![Word::unknown(Expansion::ListItem)]);
                }
                if arguments.last().is_some_and(|name| !name.is_literal()) {
                    self.scope.forget_all();
                }
            }
            "trap" => self.scope.note_out_of_order(),
            "printf" if !arguments.first().is_some_and(|first| first.may_be("-v\0")) => {}
            name if name == "printf" || is_listed(ASSIGNERS, name) => {
                for word in operands().filter(|word| is_name(&word.text)) {
                    self.scope.assign(&word.text, Vec::new());
                }
                let is_plain = |word: &Word| is_name(&word.text) || word.text.len() <= 2;
                if !is_listed("set wait", name) && !arguments.iter().all(is_plain) {
                    self.scope.forget_all();
                }
            }
            "eval" | "source" | "." | "emulate" | "repeat" | "-p" | "--" => self.scope.forget_all(),
            _ if !program.is_literal() && !program.text.contains('/') => {
                let may_be_builtin = |value: &Word| {
                    !value.is_literal()
                        || value.text.split_whitespace().next().is_none_or(|name| {
                            [DECLARERS, ASSIGNERS, PREFIXES, "read printf trap eval source ."]
                                .iter()
                                .any(|builtins| is_listed(builtins, name))
                        })
                };
                if self.assigned_values(&command.known, program).iter().any(may_be_builtin) {
                    self.scope.forget_all();
                }
            }
            _ => {}
        }
    }

    fn declare(&mut self, builtin: &str, arguments: &[Word], known: &Known) {
        let has_option = |letters: &str| {
            let options = arguments.iter().filter(|word| word.text.starts_with(['-', '+']));
            options.flat_map(|word| word.text.chars()).any(|letter| letters.contains(letter))
        };
        if builtin == "readonly" || has_option("r") {
            self.scope.note_out_of_order();
        }
        // These tie a variable to another, or change each value that it is given.
        if has_option("nlucLRZT") {
            self.scope.note_unseen_assignment();
        }
        // Bash refuses `local` outside a function, and goes on.
        let is_sure = !has_option("aAfFipE") && (builtin != "local" || self.scope.is_in_function);
        for word in arguments.iter().filter(|word| !word.text.starts_with(['-', '+'])) {
            if let Some(name) = word.assigned_name() {
                let mut assigned = known.clone();
                self.assign(&mut assigned, word.clone());
                let values = assigned.get(name).filter(|_| is_sure).unwrap_or_default();
                self.scope.assign(name, values.to_vec());
            } else if !is_name(&word.text) {
                self.scope.forget_all();
            } else if builtin != "export" {
                self.scope.assign(&word.text, Vec::new());
            }
        }
    }
}
