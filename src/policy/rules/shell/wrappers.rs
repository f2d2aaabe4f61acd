//! Programs that start the command in their arguments.

use super::launchers::lists;
use super::usage::{Given, Split, Usage};
use super::word::{Gap, UNKNOWN, Word};
use super::{Line, Origin};

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ksh", "ash", "mksh", "rbash", "fish", "csh"];

/// Shells whose lines mean something else than they do in bash.
const OTHER_SHELLS: &str = "powershell pwsh cmd fish csh tcsh nu xonsh elvish";

pub(in super::super) const OTHER_SYNTAX: &str = "the command is for a shell that is not like bash";

/// Whether `program`, perhaps with a folder of either system before it, is such a shell.
pub(in super::super) fn has_other_syntax(program: &str) -> bool {
    lists(OTHER_SHELLS, &Word::literal(&program.replace('\\', "/")).program_name())
}

/// At how many places the command of a wrapper with an unknown option is looked for.
const MAX_GUESSES: usize = 8;

impl Line {
    /// Records what the program `name` would start.
    pub(super) fn wrapper(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &mut Option<Word>,
        inside: Origin,
    ) {
        self.launcher(name, arguments, input, inside);
        let runs_nothing = matches!(arguments, [only] if lists("--version --help", &only.text));
        if lists(OTHER_SHELLS, name) && !runs_nothing && !inside.guessed {
            self.note_doubt(OTHER_SYNTAX);
        }
        if let Some(usage) = Usage::of(name) {
            let Split { options, command, is_unclear } = usage.split(arguments);
            self.wrapped(name, &options, command, input, inside);
            if is_unclear {
                self.note_doubt("it is unclear where a wrapped command begins");
                let guessed = Origin { guessed: true, ..inside };
                for other in (0..arguments.len().min(MAX_GUESSES)).map(|at| &arguments[at..]) {
                    if other.len() < command.len() && self.may_guess(other) {
                        self.command(Vec::new(), other.to_vec(), &mut None, guessed);
                    }
                }
            }
        } else if SHELLS.contains(&name) {
            let plain_shell = !matches!(name, "bash" | "rbash" | "zsh");
            self.shell(arguments, input, Origin { plain_shell, ..inside });
        } else {
            match name {
                "source" | "." => self.script_file(arguments, input, inside),
                "find" => self.find(arguments, &["-exec", "-execdir", "-ok", "-okdir"], inside),
                "fd" | "fdfind" => {
                    self.find(arguments, &["-x", "-X", "--exec", "--exec-batch"], inside)
                }
                "su" | "runuser" | "script" | "sg" | "parallel" => {
                    let is_option = |word: &Word| {
                        word.text == "--command"
                            || (word.text.starts_with('-') && word.text.ends_with('c'))
                    };
                    match arguments.iter().rposition(is_option).and_then(|at| arguments.get(at + 1))
                    {
                        Some(script) => self.script(&script.text, inside),
                        None => self.note_doubt("it is unclear where a wrapped command begins"),
                    }
                }
                _ => {}
            }
        }
    }

    fn wrapped(
        &mut self,
        name: &str,
        options: &[Given<'_>],
        command: &[Word],
        input: &mut Option<Word>,
        inside: Origin,
    ) {
        let option = |names: &[&str]| {
            options.iter().rfind(|(name, _)| names.contains(name)).map(|(_, value)| *value)
        };
        match (name, command) {
            ("command", _) if option(&["v", "V"]).is_some() => {}
            ("watch", _) if option(&["x", "exec"]).is_none() => self.joined_script(command, inside),
            ("flock", [flag, script, ..]) if matches!(&*flag.text, "-c" | "--command") => {
                self.script(&script.text, inside)
            }
            ("sudo" | "doas", []) if option(&["s", "i", "shell", "login"]).is_some() => {
                self.script_file(&[], input, inside)
            }
            ("xargs", [_, ..]) => {
                let words = match option(&["I", "J", "i", "replace"]) {
                    Some(mark) => command
                        .iter()
                        .map(|word| filled_in(word, if mark.is_empty() { "{}" } else { mark }))
                        .collect(),
                    None => command.iter().cloned().chain([Word::anything()]).collect(),
                };
                self.command(Vec::new(), words, &mut None, inside);
            }
            ("env", _) if let Some(first) = option(&["S", "split-string"]) => {
                self.note_doubt("`env -S` has a syntax of its own");
                self.joined_script(&[&[Word::literal(first)], command].concat(), inside);
            }
            ("env" | "sudo", _) => {
                let is_assignment = |word: &&Word| {
                    word.text.split(UNKNOWN).next().is_some_and(|known| known.contains('='))
                };
                let (assignments, command) =
                    command.split_at(command.iter().take_while(is_assignment).count());
                self.command(assignments.to_vec(), command.to_vec(), input, inside);
            }
            _ => self.command(Vec::new(), command.to_vec(), input, inside),
        }
    }

    fn shell(&mut self, mut arguments: &[Word], input: &mut Option<Word>, inside: Origin) {
        let mut letters = String::new();
        while let Some((option, rest)) =
            arguments.split_first().filter(|(word, _)| word.text.starts_with(['-', '+']))
        {
            let values = match &*option.text {
                "--version" | "--help" => return,
                "--rcfile" | "--init-file" | "--emulate" => 1,
                // An option that is not known here has a value if another option follows that.
                long if long.len() > 2 && long.starts_with("--") => {
                    let is_flag = lists("--norc --noprofile --login --posix --verbose", long);
                    let is_option =
                        |at: usize| rest.get(at).is_some_and(|word| word.text.starts_with('-'));
                    let has_value = !is_flag && !is_option(0) && is_option(1);
                    if has_value {
                        self.note_doubt("it is unclear where a wrapped command begins");
                    }
                    usize::from(has_value)
                }
                "--" => 0,
                short => {
                    letters.push_str(short);
                    short.matches(['o', 'O']).count()
                }
            };
            if arguments.iter().take(1 + values).any(|word| !word.is_literal()) {
                return self.note_doubt("a shell's options are only known when it runs");
            }
            arguments = rest.get(values..).unwrap_or_default();
            if matches!(&*option.text, "-" | "--") {
                break;
            }
        }
        match arguments.first() {
            Some(script) if letters.contains('c') => self.script(&script.text, inside),
            _ if letters.contains('s') => self.script_file(&[], input, inside),
            _ => self.script_file(arguments, input, inside),
        }
    }

    /// A script in a file is a program like any other. One that comes through a pipe is unseen.
    fn script_file(&mut self, command: &[Word], input: &mut Option<Word>, inside: Origin) {
        let is_file = |file: &Word| {
            !["-", "/dev/", "/proc/"].iter().any(|start| file.text.starts_with(start))
        };
        if command.first().is_some_and(is_file) {
            self.command(
                Vec::new(),
                command.to_vec(),
                &mut None,
                Origin { guessed: true, ..inside },
            );
        } else if let Some(script) =
            input.take().filter(|_| command.first().is_none_or(|file| file.text == "/dev/stdin"))
        {
            self.script(&script.text, inside);
        } else {
            self.note_doubt("a shell reads its commands from another program");
        }
    }

    fn find(&mut self, arguments: &[Word], actions: &[&str], inside: Origin) {
        if arguments.iter().any(Word::is_anything) {
            self.note_side_effect("arguments of `find` that may be actions");
        }
        let mut words = arguments.iter();
        while words.any(|word| actions.contains(&&*word.text)) {
            let mut after_mark = false;
            let in_command = |word: &&Word| {
                word.text != ";"
                    && !(std::mem::replace(&mut after_mark, word.text == "{}") && word.text == "+")
            };
            let command =
                words.by_ref().take_while(in_command).map(|word| filled_in(word, "{}")).collect();
            self.command(Vec::new(), command, &mut None, inside);
        }
    }
}

/// The word with some file's name in place of each `mark`.
fn filled_in(word: &Word, mark: &str) -> Word {
    let mut filled = Word { text: word.text.replace(mark, "\0"), ..word.clone() };
    if word.is_literal() {
        filled.gaps = vec![Gap::Listed; word.text.matches(mark).count()];
    }
    filled
}
