//! Splits a command's words into subcommands, options and operands.

use super::entry::{Entry, KnownOption, Takes};
use super::role::{Effect, Role};
use super::scripts::Script;
use super::table;
use crate::word::{UNKNOWN, Word};

/// A command's words as its program reads them.
#[derive(Debug, Default)]
pub(crate) struct Invocation {
    /// In the order of the words. A group such as `-rf` gives one for each letter.
    pub(crate) arguments: Vec<Argument>,
    /// Whether the table has the program.
    pub(crate) is_known: bool,
    /// Whether the program is a wrapper, whose operands are a command.
    pub(crate) wraps: bool,
    /// What the program and its subcommand do with no option.
    pub(crate) plain_effect: Effect,
    /// Whether an option is unknown, so that the operands' roles cannot be trusted.
    pub(crate) has_unknown_option: bool,
    /// The role that operands would have if an unknown word became an option, such as sed's `-i`.
    pub(crate) hidden_role: Option<Role>,
    /// The role of the names that it takes from a list, as with tar's `-T`.
    pub(crate) listed_role: Option<Role>,
    /// Whether any option that the table lists for it writes or runs something.
    pub(crate) has_risky_options: bool,
    has_subcommand: bool,
}

/// A subcommand, an option with its value, or an operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    /// The index of its word. The program is word 0.
    pub(crate) at: usize,
    pub(crate) kind: Kind,
    /// The index of the word with the option's value or the operand, and the byte at which it begins.
    pub(crate) value: Option<(usize, usize)>,
    /// The role of `value`.
    pub(crate) role: Role,
    /// What it makes the program do, as `-i` makes sed write.
    pub(crate) effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Subcommand,
    Option(&'static KnownOption),
    /// Its value is its whole word. The next word counts as an operand.
    UnknownOption,
    /// `--`.
    EndOfOptions,
    Operand,
}

impl Argument {
    pub(crate) fn is_option(&self, spelling: &str) -> bool {
        matches!(self.kind, Kind::Option(option) if option.is(spelling))
    }

    /// The text of the option's value, or of the operand.
    pub(crate) fn text<'w>(&self, words: &'w [Word]) -> Option<&'w str> {
        self.value.map(|(at, start)| &words[at].text[start..])
    }
}

impl Invocation {
    /// `words` begins with the program, whose name is `program`. They may also be a pattern's.
    pub(crate) fn new(program: &str, words: &[Word]) -> Self {
        let root = table::find(program, &[]);
        let mut splitter = Splitter {
            words,
            next: 1,
            entries: Vec::from_iter(root),
            has_ended_own_options: false,
            found: Self { is_known: root.is_some(), ..Self::default() },
        };
        splitter.split(program);
        let has_risky_options = splitter.options().any(|option| option.effect > Effect::Reads);
        let Splitter { entries, mut found, .. } = splitter;
        found.has_risky_options = has_risky_options;
        found.has_subcommand = entries.len() > 1;
        if let Some(entry) = entries.last() {
            found.plain_effect = entry.effect;
            found.wraps = entry.syntax.wraps;
            found.assign_roles(entry, words);
        }
        found
    }

    /// The most that the command does, as far as its words are known.
    pub(crate) fn effect(&self) -> Effect {
        self.arguments.iter().map(|argument| argument.effect).fold(self.plain_effect, Effect::max)
    }

    pub(crate) fn has_option(&self, spelling: &str) -> bool {
        self.arguments.iter().any(|argument| argument.is_option(spelling))
    }

    pub(crate) fn has_subcommand(&self) -> bool {
        self.has_subcommand
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.kind == Kind::Operand)
    }

    /// The argument whose value is in the word at index `at`.
    pub(crate) fn with_value_at(&self, at: usize) -> Option<&Argument> {
        let end =
            self.arguments.partition_point(|one| one.value.map_or(one.at, |(at, _)| at) <= at);
        self.arguments[..end].last().filter(|one| one.value.is_some_and(|(word, _)| word == at))
    }

    fn assign_roles(&mut self, entry: &Entry, words: &[Word]) {
        let end =
            self.arguments.iter().find(|one| one.kind == Kind::EndOfOptions).map(|end| end.at);
        let count = self.operands().filter(|operand| !words[operand.at].is_split_tail).count();
        let holds = |condition: &str| {
            condition.split('|').any(|choice| match choice {
                "--" => end.is_some(),
                "''" => self.operands().next().is_some_and(|first| words[first.at].text.is_empty()),
                _ => choice.parse() == Ok(count) || self.has_option(choice),
            })
        };
        let form = entry.forms.iter().find(|form| form.conditions.split(' ').all(holds));
        let operands = form.map_or(&entry.operands, |form| &form.operands);
        let may_be_option = |operand: &Argument| {
            end.is_none_or(|end| operand.at < end) && words[operand.at].text.starts_with(UNKNOWN)
        };
        if self.operands().any(may_be_option) {
            let reach = |role: Role| (role.effect(), role == Role::Revision);
            let mut roles = entry.forms.iter().map(|form| form.operands.repeated);
            self.hidden_role = roles.find(|role| reach(*role) > reach(operands.repeated));
        }
        self.plain_effect = self.plain_effect.max(operands.effect);
        if self.arguments.iter().any(|argument| argument.role == Role::Names) {
            self.listed_role = Some(operands.repeated);
            self.plain_effect = self.plain_effect.max(operands.repeated.effect());
        }
        // After a word that may become several or none, no position is certain.
        let is_loose = |word: &Word| word.may_repeat && !word.text.starts_with("--");
        let first_loose = words.iter().position(is_loose).unwrap_or(usize::MAX);
        let mut position = 0;
        for argument in &mut self.arguments {
            let word = &words[argument.value.map_or(argument.at, |(at, _)| at)];
            if argument.kind == Kind::Operand {
                argument.role = operands.role(position, count);
                position += usize::from(!word.is_split_tail);
                let is_script = matches!(argument.role, Role::Sed | Role::Awk);
                let is_text = matches!(argument.role, Role::Pattern | Role::Text);
                if word.is_split_tail || (is_text && argument.at >= first_loose) {
                    argument.role = operands.repeated;
                } else if word.may_repeat && is_script {
                    argument.role = Role::Command;
                } else if word.may_repeat && count == 1 && operands.last.is_some() {
                    // As in `cp a{,.old}`, it stands for the sources and the destination.
                    argument.role = Role::Any;
                }
                argument.effect = argument.role.effect();
            } else if let Some((_, role)) =
                operands.options.iter().find(|(option, _)| argument.is_option(option))
            {
                (argument.role, argument.effect) = (*role, role.effect());
            } else if word.may_repeat
                && argument.value.is_some_and(|(_, start)| start == 0)
                && argument.role.effect() == Effect::Reads
                && argument.role != Role::Filter
            {
                // The further matches of a glob are operands.
                argument.role = operands.repeated;
            }
            if let Some(script) = Script::of(argument, words) {
                argument.effect = argument.effect.max(script.effect);
            }
        }
    }
}

struct Splitter<'w> {
    words: &'w [Word],
    /// The index of the next word to read.
    next: usize,
    /// The program's entry, and those of the subcommands so far.
    entries: Vec<&'static Entry>,
    /// Whether the options are those of something else, such as a subcommand with no entry.
    has_ended_own_options: bool,
    found: Invocation,
}

impl Splitter<'_> {
    fn split(&mut self, program: &str) {
        let (mut subcommands, mut has_operand, mut has_ended) = (Vec::new(), false, false);
        while let Some(word) = self.words.get(self.next) {
            let (at, text) = (self.next, &*word.text);
            self.next += 1;
            let syntax = self.entries.last().map(|entry| entry.syntax).unwrap_or_default();
            let may_be_option = !has_ended && !syntax.no_options;
            if may_be_option && text == "--" {
                has_ended = true;
                self.push(at, Kind::EndOfOptions, None);
            } else if may_be_option && text.len() > 1 && text.starts_with('-') {
                let is_exact =
                    syntax.words || self.entries_in_force().any(|entry| entry.syntax.exact);
                if !(self.read_whole(at, is_exact) || (program == "git" && self.read_negation(at)))
                {
                    if syntax.words || text.starts_with("--") {
                        self.push_unknown(at);
                    } else {
                        self.read_letters(at, 1);
                    }
                }
            } else if at == 1 && syntax.bare_letters && word.is_literal() {
                self.read_letters(at, 0);
            } else if !(may_be_option && text != "-" && self.read_whole(at, true)) {
                subcommands.push(text);
                let may_descend = self.found.is_known && !has_operand && !has_ended;
                if may_descend && let Some(entry) = table::find(program, &subcommands) {
                    self.entries.push(entry);
                    self.push(at, Kind::Subcommand, None);
                } else {
                    has_operand = true;
                    self.has_ended_own_options |= syntax.options_first;
                    self.push(at, Kind::Operand, Some((at, 0)));
                }
            }
        }
    }

    /// The entries whose options may be given here, the subcommand's own first.
    fn entries_in_force(&self) -> impl Iterator<Item = &'static Entry> {
        let levels = self.entries.iter().rev().enumerate();
        levels
            .filter(|(up, entry)| {
                !entry.syntax.options_first || (*up == 0 && !self.has_ended_own_options)
            })
            .map(|(_, entry)| *entry)
    }

    fn options(&self) -> impl Iterator<Item = &'static KnownOption> {
        self.entries_in_force().flat_map(|entry| &entry.options)
    }

    fn option(&self, spelling: &str) -> Option<&'static KnownOption> {
        self.options().find(|option| option.is(spelling))
    }

    /// The one option that `start` is short for.
    fn abbreviated(&self, start: &str) -> Option<&'static KnownOption> {
        let mut fitting =
            self.options().filter(|option| option.spellings().any(|name| name.starts_with(start)));
        fitting.next().filter(|_| fitting.next().is_none())
    }

    /// Reads `--name`, `--name=value`, `-name` or dd's `name=value`. False if it is none of them.
    fn read_whole(&mut self, at: usize, is_exact: bool) -> bool {
        let text = &self.words[at].text;
        let (name, attached) = match text.split_once('=') {
            Some((name, _)) => (name, Some(name.len() + 1)),
            None => (&**text, None),
        };
        let is_long = name.len() > 2 && name.starts_with("--");
        let has_words = self.entries.last().is_some_and(|entry| entry.syntax.words);
        if name.len() == 2 && name.starts_with('-') && !has_words {
            return false;
        }
        let option = self
            .option(name)
            .or_else(|| self.option(name.get(1..).filter(|_| is_long && has_words)?))
            .or_else(|| (is_long && !is_exact).then(|| self.abbreviated(name))?);
        match option {
            Some(option) => self.push_option(at, option, attached),
            // Any program that has these options takes them in the same way.
            None if self.found.is_known && matches!(&**text, "--help" | "--version") => {
                self.push(at, Kind::UnknownOption, None);
            }
            None => return false,
        }
        true
    }

    /// Reads git's `--no-name`, which takes back an earlier `--name`. False if it is none.
    fn read_negation(&mut self, at: usize) -> bool {
        let name = self.words[at].text.strip_prefix("--no-");
        let Some(option) = name.and_then(|name| self.option(&format!("--{name}"))) else {
            return false;
        };
        // A file or a command that was given is judged all the same.
        self.found.arguments.retain(|one| one.kind != Kind::Option(option) || one.value.is_some());
        self.push(at, Kind::UnknownOption, None);
        true
    }

    /// Reads a group of short options, which begins at the byte `start`.
    fn read_letters(&mut self, at: usize, start: usize) {
        let text = &self.words[at].text;
        for (offset, letter) in text.char_indices().skip(start) {
            let Some(option) = self.option(&format!("-{letter}")) else {
                return self.push_unknown(at);
            };
            let rest = offset + letter.len_utf8();
            // In tar's `cfz a`, each value is a word of its own.
            let is_attached = option.takes != Takes::Nothing && rest < text.len() && start > 0;
            self.push_option(at, option, is_attached.then_some(rest));
            if is_attached {
                return;
            }
        }
    }

    fn push_option(&mut self, at: usize, option: &'static KnownOption, attached: Option<usize>) {
        let value = match (attached, option.takes) {
            (Some(start), _) => Some((at, start)),
            (None, Takes::Nothing | Takes::Attached) => None,
            (None, Takes::Value) => self.take_word(),
            (None, Takes::Pair) => self.take_word().and_then(|_| self.take_word()),
            (None, Takes::Words) => {
                while let Some((at, _)) = self.take_word() {
                    let (before, word) = (&self.words[at - 1].text, &self.words[at].text);
                    if word == ";" || (before == "{}" && word == "+") {
                        break;
                    }
                }
                None
            }
        };
        let (kind, role, effect) = (Kind::Option(option), option.role, option.effect);
        self.found.arguments.push(Argument { at, kind, value, role, effect });
    }

    fn take_word(&mut self) -> Option<(usize, usize)> {
        self.words.get(self.next)?;
        self.next += 1;
        Some((self.next - 1, 0))
    }

    fn push_unknown(&mut self, at: usize) {
        // The options of a script say nothing of what its interpreter does with the script.
        self.found.has_unknown_option |= !self.has_ended_own_options;
        self.push(at, Kind::UnknownOption, Some((at, 0)));
    }

    fn push(&mut self, at: usize, kind: Kind, value: Option<(usize, usize)>) {
        let (role, effect) = match value {
            Some(_) => (Role::Any, Effect::Runs),
            None => (Role::Text, Effect::Reads),
        };
        self.found.arguments.push(Argument { at, kind, value, role, effect });
    }
}
