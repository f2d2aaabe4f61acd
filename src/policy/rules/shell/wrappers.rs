//! Programs that start the command in their arguments.

use super::word::{UNKNOWN, Word};
use super::{Line, Origin};

const SHELLS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ksh", "ash", "mksh", "rbash", "fish", "csh"];

/// What stands between a wrapper's name and its command.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The letters of the options that take a value.
    short: &'static str,
    /// The long options that do, separated by spaces.
    long: &'static str,
    operands: usize,
}

/// For programs that do little else than start a command.
fn wrapper_usage(name: &str) -> Option<Usage> {
    let (short, long, operands) = match name {
        "nohup" | "setsid" | "command" | "builtin" | "busybox" | "unbuffer" | "chronic"
        | "noglob" | "fakeroot" => ("", "", 0),
        "exec" => ("a", "", 0),
        "env" => ("uCSaP", "unset chdir split-string argv0", 0),
        "sudo" | "doas" => (
            "ughpCDRTUrtac",
            "user group host prompt close-from chdir chroot command-timeout other-user role type",
            0,
        ),
        "timeout" | "gtimeout" => ("sk", "signal kill-after", 1),
        "time" => ("fo", "format output", 0),
        "nice" => ("n", "adjustment", 0),
        "ionice" => ("cn", "class classdata", 0),
        "stdbuf" => ("ioe", "input output error", 0),
        "xvfb-run" => ("efnpsw", "error-file auth-file server-num server-args wait", 0),
        "caffeinate" => ("tw", "", 0),
        "chrt" | "taskset" => ("TPD", "sched-runtime sched-period sched-deadline", 1),
        "chroot" => ("", "userspec groups", 1),
        "flock" => ("wE", "wait timeout conflict-exit-code", 1),
        "strace" | "ltrace" => ("abeEIoOpPsSuUX", "output trace attach user env", 0),
        "watch" => ("nq", "interval equexit", 0),
        "xargs" => {
            ("aEILnPsdJ", "arg-file delimiter max-args max-procs max-chars process-slot-var", 0)
        }
        _ => return None,
    };
    Some(Usage { short, long, operands })
}

/// For programs that often start one: how many words select that use, and what follows them.
fn launcher_usage(name: &str, first: &str) -> Option<(usize, Usage)> {
    let (skip, short, long, operands) = match (name, first) {
        ("npx" | "bunx" | "uvx", _) => (0, "p", "package from with python", 0),
        ("uv" | "poetry" | "pipenv" | "pdm" | "pipx" | "conda", "run") => {
            (1, "np", "with python project directory extra group name", 0)
        }
        ("npm" | "pnpm" | "yarn" | "bundle", "exec" | "dlx") => (1, "", "package", 0),
        ("python" | "python3", "-m") => (1, "", "", 0),
        ("docker" | "podman", "exec") => (1, "euw", "env user workdir env-file", 1),
        ("direnv", "exec") => (1, "", "", 1),
        ("ssh", _) => (0, "BbcDEeFIiJLlmOopQRSWw", "", 1),
        _ => return None,
    };
    Some((skip, Usage { short, long, operands }))
}

/// An option by its letter or its long name, with its value if it has one.
type Given<'a> = (&'a str, &'a str);

impl Usage {
    /// The options, and the command after them.
    fn split<'a>(self, mut words: &'a [Word], line: &mut Line) -> (Vec<Given<'a>>, &'a [Word]) {
        let all = words;
        let mut options = Vec::new();
        while let Some((word, rest)) =
            words.split_first().filter(|(word, _)| word.text.starts_with('-'))
        {
            words = rest;
            let mut next = || words.split_off_first().map_or("", |word| &*word.text);
            if word.text == "--" {
                break;
            } else if let Some(long) = word.text.strip_prefix("--") {
                let (name, value) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                // A long option may be abbreviated.
                match self.long.split(' ').find(|known| known.starts_with(name)) {
                    Some(known) => options.push((known, value.unwrap_or_else(next))),
                    None => options.push((name, value.unwrap_or_default())),
                }
            } else {
                for (at, letter) in word.text.char_indices().skip(1) {
                    let (name, attached) = word.text[at..].split_at(letter.len_utf8());
                    if self.short.contains(letter) {
                        options.push((name, if attached.is_empty() { next() } else { attached }));
                        break;
                    }
                    options.push((name, attached));
                }
            }
        }
        let command = words.get(self.operands..).unwrap_or_default();
        let unknown_option = options.iter().any(|(name, _)| name.contains(UNKNOWN));
        let operand_may_be_option =
            words.first().is_some_and(|word| self.operands > 0 && word.may_be("-\0"));
        if unknown_option
            || operand_may_be_option
            || all[..all.len() - command.len()].iter().any(|word| word.many)
        {
            line.note_doubt("it is unclear where a wrapped command begins");
        }
        (options, command)
    }
}

impl Line {
    /// Records what the program `name` would start.
    pub(super) fn wrapper(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &mut Option<Word>,
        inside: Origin,
    ) {
        let guessed = Origin { guessed: true, ..inside };
        if let Some(usage) = wrapper_usage(name) {
            let (options, command) = usage.split(arguments, self);
            self.wrapped(name, &options, command, input, inside);
        } else if let Some((skip, usage)) =
            launcher_usage(name, arguments.first().map_or("", |first| &first.text))
        {
            // Its options are too many to know, so what cannot be seen here raises no doubt.
            self.without_doubts(|line| match usage.split(&arguments[skip..], line).1 {
                command if name == "ssh" => line.joined_script(command, guessed),
                command => line.command(Vec::new(), command.to_vec(), input, guessed),
            });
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
                // These take a command after `--`.
                "kubectl" | "mise" | "dotenv" | "doppler" | "op" | "aws-vault" => {
                    let command = arguments.iter().skip_while(|word| word.text != "--").skip(1);
                    let command = command.cloned().collect();
                    self.without_doubts(|line| line.command(Vec::new(), command, input, guessed));
                }
                "git"
                    if let [first, second, command @ ..] = arguments
                        && (&*first.text, &*second.text) == ("submodule", "foreach") =>
                {
                    self.without_doubts(|line| {
                        let command = Usage::default().split(command, line).1;
                        line.joined_script(command, guessed);
                    });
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
                "--rcfile" | "--init-file" => 1,
                long if long.starts_with("--") => 0,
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
    Word { text: word.text.replace(mark, "\0"), ..*word }
}
