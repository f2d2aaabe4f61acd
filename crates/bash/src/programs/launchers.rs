//! Programs that often start a command, but have too many options to know them all.
//!
//! An unknown option may or may not take the next word, so both readings are followed. What is found
//! is a guess: enough to deny a call, while an unknown argument in it is no reason to ask.

use std::collections::BTreeSet;

use super::is_listed;
use crate::line::{Context, Line, UNKNOWN_PROGRAM};
use crate::word::Word;

struct Launcher {
    /// Separated by spaces, as are the choices of each subcommand.
    programs: &'static str,
    subcommands: &'static [&'static str],
    /// The letters of the options that take no value.
    flags: &'static str,
    /// How many words, such as a container's name, come before the command.
    operands: usize,
    /// A shell reads the command's words as one script.
    joins: bool,
}

const fn runs(
    programs: &'static str,
    subcommands: &'static [&'static str],
    flags: &'static str,
    operands: usize,
) -> Launcher {
    Launcher { programs, subcommands, flags, operands, joins: false }
}

const fn joined(launcher: Launcher) -> Launcher {
    Launcher { joins: true, ..launcher }
}

const CONTAINERS: &str = "docker podman nerdctl";
const LAUNCHERS: &[Launcher] = &[
    runs("npx pnpx bunx uvx cross-env dotenv entr watchexec", &[], "yq", 0),
    runs("systemd-run nsenter unshare setpriv firejail proxychains torsocks wsl", &[], "", 0),
    runs("valgrind numactl prlimit pkexec run0 dbus-run-session corepack", &[], "", 0),
    runs("gosu su-exec", &[], "", 1),
    runs("uv poetry pipenv pdm pipx hatch rye pixi conda mamba micromamba", &["run"], "qv", 0),
    runs("devbox dotenv doppler op infisical tower-tool", &["run"], "", 0),
    runs("uv", &["tool", "run"], "qv", 0),
    runs("npm pnpm yarn bun bundle composer", &["exec dlx x"], "ry", 0),
    runs("asdf rbenv pyenv nodenv fnm opam cabal stack", &["exec"], "", 0),
    runs("rustup", &["run"], "", 1),
    runs("direnv aws-vault", &["exec"], "", 1),
    runs(CONTAINERS, &["exec run"], "dit", 1),
    runs(CONTAINERS, &["compose container", "exec run"], "ditT", 1),
    runs("docker-compose podman-compose kubectl oc lxc incus", &["exec run"], "ditT", 1),
    runs("git", &["bisect", "run"], "", 0),
    joined(runs("git", &["submodule", "foreach"], "q", 0)),
    joined(runs("ssh autossh mosh", &[], "46AaCfGgKkMNnqsTtVvXxYy", 1)),
    joined(runs("sshpass screen", &[], "", 0)),
    joined(runs("adb", &["shell"], "", 0)),
    joined(runs(
        "tmux",
        &["new new-session new-window split-window send send-keys run-shell"],
        "d",
        0,
    )),
];

/// Long options that take no value in any launcher that has them.
const LONG_FLAGS: &str = "rm detach interactive tty privileged yes quiet verbose frozen locked \
    no-sync offline recursive no-install no-deps no-pager";

/// Programs, a subcommand that must be there, and the options whose value is a script.
const SCRIPT_OPTIONS: &[(&str, &str, &str)] = &[
    ("npx npm pnpm", "", "-c --call --shell-mode"),
    ("git", "rebase", "-x --exec"),
    ("git", "difftool", "-x --extcmd"),
    (
        "git",
        "filter-branch",
        "--tree-filter --index-filter --msg-filter --env-filter --commit-filter",
    ),
    ("git", "", "--upload-pack --receive-pack"),
    ("docker podman nerdctl docker-compose", "", "--entrypoint --health-cmd"),
    ("nix-shell", "", "--run --command"),
    ("vagrant gcloud fly flyctl", "ssh", "-c -C --command"),
    ("mise", "", "-c --command"),
    ("cargo", "watch", "-s --shell"),
    ("nodemon", "", "-x --exec"),
    ("rsync", "", "-e --rsh --rsync-path"),
    ("tar", "", "-I --to-command --use-compress-program"),
    ("rg", "", "--pre"),
    ("fish", "", "-C --command --init-command"),
    ("su runuser script", "", "-c --command --session-command"),
];

/// Programs whose command is all that follows one of some words.
const COMMAND_MARKERS: &[(&str, &str)] = &[
    ("kubectl oc mise dotenv doppler op aws-vault infisical runuser bwrap gcloud vagrant", "--"),
    ("nix", "-c --command"),
    ("gdb", "--args"),
];

impl Launcher {
    /// Each index in `arguments` at which the command may begin.
    fn starts(&self, arguments: &[Word]) -> BTreeSet<usize> {
        let (mut starts, before_command) =
            (BTreeSet::new(), self.subcommands.len() + self.operands);
        // An index into `arguments`, and how many subcommands and operands lie before it.
        let mut pending = BTreeSet::from([(0, 0)]);
        while let Some((at, taken)) = pending.pop_first() {
            let Some(Word { text, .. }) = arguments.get(at) else { continue };
            if text.starts_with('-') {
                pending.insert((at + 1, taken));
                if !self.takes_no_value(text) {
                    pending.insert((at + 2, taken));
                }
            } else if taken == before_command {
                starts.insert(at);
            } else if self.subcommands.get(taken).is_none_or(|choices| is_listed(choices, text)) {
                pending.insert((at + 1, taken + 1));
            }
        }
        starts
    }

    /// Whether the option surely leaves the next word alone.
    fn takes_no_value(&self, option: &str) -> bool {
        match option.strip_prefix("--") {
            Some(long) => long.is_empty() || long.contains('=') || is_listed(LONG_FLAGS, long),
            None => option.chars().skip(1).all(|letter| self.flags.contains(letter)),
        }
    }
}

impl Line {
    /// Adds what the program `name` is likely to start. False if that is nothing.
    pub(super) fn follow_launcher(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &Option<Word>,
        inner: Context,
    ) -> bool {
        let (guessed, count) = (inner.guessed(), self.commands.len());
        let guess_command = |line: &mut Self, words: &[Word]| {
            if line.spend_on_guess(words.iter().chain(input)) {
                let (assignments, words) = words.split_at(
                    words.iter().take_while(|word| word.assigned_name().is_some()).count(),
                );
                line.add_command(assignments.to_vec(), words.to_vec(), &mut input.clone(), guessed);
            }
        };
        let guess_script = |line: &mut Self, words: &[Word]| {
            if line.spend_on_guess(words) {
                line.read_joined_script(words, guessed);
            }
        };
        let mut starts_unknown_program = false;
        self.without_doubts(|line| {
            for launcher in LAUNCHERS.iter().filter(|launcher| is_listed(launcher.programs, name)) {
                let starts = launcher.starts(arguments);
                starts_unknown_program |=
                    starts.len() == 1 && starts.iter().all(|at| arguments[*at].text == "\0");
                for &at in &starts {
                    if !line.spend_on_guess(&arguments[..at]) {
                        break;
                    }
                    let command = &arguments[at..];
                    if let Some(program) = entrypoint(&arguments[..at]) {
                        guess_command(line, &[&[Word::literal(program)], command].concat());
                    }
                    if launcher.joins {
                        guess_script(line, command);
                    }
                    // A shell that is given its script as one word, or on its input, is seen this way.
                    if !launcher.joins || input.is_some() || command.len() > 1 {
                        guess_command(line, command);
                    }
                }
            }
            for (_, markers) in
                COMMAND_MARKERS.iter().filter(|(programs, _)| is_listed(programs, name))
            {
                if let Some(at) = arguments.iter().position(|word| is_listed(markers, &word.text)) {
                    guess_command(line, &arguments[at + 1..]);
                }
            }
            if let Some(module) = python_module(name, arguments) {
                guess_command(line, &module);
            }
            for script in scripts(name, arguments) {
                guess_script(line, &[Word::literal(&script)]);
            }
            match (name, arguments.first()) {
                ("ssh", _) => guess_script(line, input.as_slice()),
                // As Claude Code's shell prefix it takes one line for a shell.
                ("tower-tool", _) if arguments.len() == 1 => guess_script(line, arguments),
                ("uv", Some(first)) if first.text == "pip" => guess_command(line, arguments),
                _ => {}
            }
        });
        if starts_unknown_program {
            self.note_doubt(UNKNOWN_PROGRAM);
        }
        self.commands.len() > count
    }
}

/// The program to which a container's command is given as its arguments.
fn entrypoint(options: &[Word]) -> Option<&str> {
    options.windows(2).find_map(|pair| match pair[0].text.strip_prefix("--entrypoint")? {
        "" => Some(&*pair[1].text),
        attached => attached.strip_prefix('='),
    })
}

/// The module of `python -m pip install`, with its arguments.
fn python_module(name: &str, arguments: &[Word]) -> Option<Vec<Word>> {
    if !(name.starts_with("python") || name == "py") {
        return None;
    }
    let (at, attached) = arguments.iter().enumerate().find_map(|(at, word)| {
        let (flags, attached) = word.text.strip_prefix('-')?.split_once('m')?;
        flags.chars().all(|flag| "bBdEiIOPqsSuvx".contains(flag)).then_some((at, attached))
    })?;
    let module = (!attached.is_empty()).then(|| Word::literal(attached));
    Some(module.into_iter().chain(arguments[at + 1..].iter().cloned()).collect())
}

/// The arguments, or parts of them, that the program hands to a shell.
fn scripts(name: &str, arguments: &[Word]) -> Vec<String> {
    let texts = || arguments.iter().map(|word| &*word.text);
    let mut scripts = Vec::new();
    for (programs, subcommand, options) in SCRIPT_OPTIONS {
        if is_listed(programs, name)
            && (subcommand.is_empty() || texts().any(|text| text == *subcommand))
        {
            for (word, next) in texts().zip(texts().skip(1).chain([""])) {
                let values = options.split(' ').filter_map(|option| value_of(option, word, next));
                scripts.extend(values.map(str::to_owned));
            }
        }
    }
    match name {
        "hyperfine" | "concurrently" => scripts.extend(texts().map(str::to_owned)),
        // Settings such as `core.pager=…`, `alias.a=!…` and `ProxyCommand=…`.
        "git" | "ssh" | "scp" => {
            for (key, value) in texts().filter_map(|text| text.split_once('=')) {
                let key = key.to_ascii_lowercase();
                if key.starts_with("alias.") {
                    scripts
                        .push(value.strip_prefix('!').map_or(format!("git {value}"), Into::into));
                } else if ["command", ".pager", ".editor", ".fsmonitor"]
                    .iter()
                    .any(|end| key.ends_with(end))
                {
                    scripts.push(value.into());
                }
            }
        }
        _ => {}
    }
    scripts
}

/// The value of `option`, if `word` spells it: shortened, in a group, or with the value attached.
fn value_of<'a>(option: &str, word: &'a str, next: &'a str) -> Option<&'a str> {
    if word.starts_with("--") {
        let (given, value) = word.split_once('=').unwrap_or((word, next));
        return (given.len() > 2 && option.starts_with(given)).then_some(value);
    }
    let (group, attached) = word.strip_prefix('-')?.split_once(&option[1..])?;
    let is_option = option.len() == 2 && group.chars().all(|c| c.is_ascii_alphabetic());
    is_option.then(|| if attached.is_empty() { next } else { attached.trim_start_matches('=') })
}

pub(super) fn is_launcher(name: &str) -> bool {
    LAUNCHERS.iter().any(|launcher| is_listed(launcher.programs, name))
}
