//! Programs that start the command in their arguments.

use super::is_listed;
use super::usage::WrapperArguments;
use crate::line::{Context, Doubt, Line, UNKNOWN_PROGRAM};
use crate::word::{Expansion, UNKNOWN, Word};

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ksh", "ash", "mksh", "rbash", "fish", "csh"];

/// Shells whose lines mean something else than they do in bash.
const OTHER_SHELLS: &str = "powershell pwsh cmd fish csh tcsh nu xonsh elvish";

/// The [doubt](Line::doubt) of a line that starts a shell for which [`is_other_shell`] holds.
pub const OTHER_SHELL: &str = "the command is for a shell that is not like bash";

/// Whether `program` is a shell whose lines cannot be read as bash, such as PowerShell or fish. It
/// may be a Unix or a Windows path.
pub fn is_other_shell(program: &str) -> bool {
    is_listed(OTHER_SHELLS, &Word::literal(&program.replace('\\', "/")).program_name())
}

const UNCLEAR_START: Doubt = "it is unclear where a wrapped command begins";

/// At how many places the command of a wrapper with an unknown option is looked for.
const MAX_GUESSES: usize = 8;

impl Line {
    /// Adds what the program `name` would start. False if nothing is known of that.
    pub(crate) fn follow_wrapper(
        &mut self,
        name: &str,
        words: &[Word],
        input: &mut Option<Word>,
        inner: Context,
    ) -> bool {
        let arguments = &words[1..];
        let is_launcher = self.follow_launcher(name, arguments, input, inner);
        let runs_nothing =
            matches!(arguments, [only] if is_listed("--version -v --help", &only.text));
        if is_listed(OTHER_SHELLS, name) && !runs_nothing && !inner.is_guessed {
            self.note_doubt(OTHER_SHELL);
        }
        let own = inner.wrapper.map(|at| self.commands[at].invocation());
        if let Some(split) = own.and_then(|invocation| WrapperArguments::of(invocation, words)) {
            self.follow_wrapped_command(name, &split, input, inner);
            if split.is_unclear {
                self.note_doubt(UNCLEAR_START);
                let guessed = inner.guessed();
                for other in (0..arguments.len().min(MAX_GUESSES)).map(|at| &arguments[at..]) {
                    if other.len() < split.command.len() && self.spend_on_guess(other) {
                        self.add_command(Vec::new(), other.to_vec(), &mut None, guessed);
                    }
                }
            }
        } else if SHELLS.contains(&name) {
            let is_for_posix_shell = !matches!(name, "bash" | "rbash" | "zsh");
            self.follow_shell(name, arguments, input, Context { is_for_posix_shell, ..inner });
        } else {
            match name {
                "source" | "." => self.follow_script_file(arguments, input, inner),
                "find" => self.follow_find_actions(
                    arguments,
                    &["-exec", "-execdir", "-ok", "-okdir"],
                    inner,
                ),
                "fd" | "fdfind" => self.follow_find_actions(
                    arguments,
                    &["-x", "-X", "--exec", "--exec-batch"],
                    inner,
                ),
                "su" | "runuser" | "script" | "sg" => {
                    let is_option = |word: &Word| {
                        word.text == "--command"
                            || (word.text.starts_with('-') && word.text.ends_with('c'))
                    };
                    match arguments.iter().rposition(is_option).and_then(|at| arguments.get(at + 1))
                    {
                        Some(script) => self.read_script(&script.text, inner),
                        None => self.note_doubt(UNCLEAR_START),
                    }
                }
                "eval" | "trap" | "repeat" | "nocorrect" => {}
                _ => return is_launcher,
            }
        }
        true
    }

    fn follow_wrapped_command(
        &mut self,
        name: &str,
        arguments: &WrapperArguments<'_>,
        input: &mut Option<Word>,
        inner: Context,
    ) {
        let (option, command) = (|names: &[&str]| arguments.option(names), arguments.command);
        match (name, command) {
            ("command", _) if option(&["-v", "-V"]).is_some() => {}
            ("watch", _) if option(&["-x", "--exec"]).is_none() => {
                self.add_unjoined(command.to_vec(), inner);
                self.read_joined_script(command, inner)
            }
            ("flock", [flag, script, ..]) if matches!(&*flag.text, "-c" | "--command") => {
                self.read_script(&script.text, inner)
            }
            ("sudo" | "doas", []) if option(&["-s", "-i", "--shell", "--login"]).is_some() => {
                self.follow_script_file(&[], input, inner)
            }
            ("parallel", _) if option(&["--help", "--version"]).is_none() => {
                self.follow_parallel(arguments, input.as_ref(), inner)
            }
            ("xargs", [_, ..]) => {
                let mark = option(&["-I", "-J", "-i", "--replace"])
                    .map(|mark| if mark.is_empty() { "{}" } else { mark });
                if let Some(items) = input {
                    self.add_possible_items(command, mark, items, inner);
                }
                let words = match mark {
                    Some(mark) => command.iter().map(|word| filled_in(word, mark)).collect(),
                    None => command.iter().cloned().chain([Word::anything()]).collect(),
                };
                self.add_command(Vec::new(), words, &mut None, inner);
            }
            ("env", _) if let Some(first) = option(&["-S", "--split-string"]) => {
                self.note_doubt("`env -S` has a syntax of its own");
                self.read_joined_script(&[&[Word::literal(first)], command].concat(), inner);
            }
            ("env" | "sudo", _) => {
                // A lone dash is short for `-i`.
                let command =
                    &command[usize::from(command.first().is_some_and(|first| first.text == "-"))..];
                let is_assignment = |word: &&Word| {
                    word.text
                        .split(UNKNOWN)
                        .next()
                        .is_some_and(|known| known.contains('=') && !known.starts_with('='))
                };
                let (assignments, command) =
                    command.split_at(command.iter().take_while(is_assignment).count());
                self.add_command(assignments.to_vec(), command.to_vec(), input, inner);
            }
            _ => self.add_command(Vec::new(), command.to_vec(), input, inner),
        }
    }

    /// For a program that joins its words into a script. That breaks up `sh -c 'a b'`, which is not
    /// what the line's author means, nor what every version does.
    pub(super) fn add_unjoined(&mut self, words: Vec<Word>, inner: Context) {
        if words.first().is_some_and(|program| SHELLS.contains(&&*program.program_name())) {
            self.add_possible_command(words, inner);
        }
    }

    fn follow_shell(
        &mut self,
        shell: &str,
        mut arguments: &[Word],
        input: &mut Option<Word>,
        inner: Context,
    ) {
        let mut letters = String::new();
        while let Some((option, rest)) =
            arguments.split_first().filter(|(word, _)| word.text.starts_with(['-', '+']))
        {
            let values = match &*option.text {
                "--version" | "--help" => return,
                "--rcfile" | "--init-file" | "--emulate" => 1,
                // An option that is not known here has a value if another option follows that.
                long if long.len() > 2 && long.starts_with("--") => {
                    let is_flag = is_listed("--norc --noprofile --login --posix --verbose", long);
                    if !is_flag && shell == "zsh" && long != "--no-rcs" {
                        self.note_shell_option(option);
                    }
                    let is_option =
                        |at: usize| rest.get(at).is_some_and(|word| word.text.starts_with('-'));
                    let has_value = !is_flag && !is_option(0) && is_option(1);
                    if has_value {
                        self.note_doubt(UNCLEAR_START);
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
            if option.text.ends_with('o')
                && let Some(name) = rest.first()
            {
                self.note_shell_option(name);
            }
            arguments = rest.get(values..).unwrap_or_default();
            if matches!(&*option.text, "-" | "--") {
                break;
            }
        }
        // `bash -n` only checks the syntax, unless the shell is interactive or `+n` undoes it.
        let only_checks = matches!(shell, "bash" | "sh" | "dash")
            && letters.contains('n')
            && !letters.contains(['+', 'i']);
        match arguments.first() {
            _ if only_checks => {}
            None if letters.contains('c') => {}
            Some(script) if letters.contains('c') => self.read_script_in(script, inner),
            _ if letters.contains('s') => self.follow_script_file(&[], input, inner),
            _ => self.follow_script_file(arguments, input, inner),
        }
    }

    /// A script file counts as a program. A script on the standard input is read if it is `input`, and
    /// cannot be seen if it comes through a pipe.
    fn follow_script_file(&mut self, command: &[Word], input: &mut Option<Word>, inner: Context) {
        let is_file = |file: &Word| {
            !["-", "/dev/", "/proc/"].iter().any(|start| file.text.starts_with(start))
        };
        if command.first().is_some_and(is_file) {
            let (file, guessed) = (&command[0], inner.guessed());
            if let Some(script) = self.written_text(file) {
                self.add_possible_script(&script, inner);
            }
            // One script file is as unknown as another, but this word may be an option.
            if file.is_unknown() && (file.may_repeat || file.expansions != [Expansion::ListItem]) {
                self.note_doubt(UNKNOWN_PROGRAM);
            }
            self.runs_download |= file.is_download;
            self.without_doubts(|line| {
                line.add_command(Vec::new(), command.to_vec(), &mut None, guessed)
            });
        } else if let Some(script) = input.take().filter(|_| {
            !inner.has_printed_input && command.first().is_none_or(|file| file.text == "/dev/stdin")
        }) {
            self.read_script_in(&script, inner);
        } else {
            self.runs_download |= inner.is_given_download;
            self.note_doubt("a shell reads its commands from another program");
        }
    }

    fn follow_find_actions(&mut self, arguments: &[Word], actions: &[&str], inner: Context) {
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
            self.add_command(Vec::new(), command, &mut None, inner);
        }
    }
}

/// The word with some file's name in place of each `mark`.
fn filled_in(word: &Word, mark: &str) -> Word {
    let mut filled = Word { text: word.text.replace(mark, "\0"), ..word.clone() };
    let mut earlier = word.expansions.iter().cloned();
    filled.expansions.clear();
    for (at, piece) in word.text.split(UNKNOWN).enumerate() {
        filled.expansions.extend((at > 0).then(|| earlier.next().unwrap_or(Expansion::Other)));
        filled.expansions.extend(piece.matches(mark).map(|_| Expansion::ListItem));
    }
    filled
}
