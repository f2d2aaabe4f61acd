//! The patterns that may be suggested for a command.

use std::sync::LazyLock;

const MAX_EXACT_BYTES: usize = 100;

/// The entries of programs.txt under one heading.
fn entries(heading: &str) -> Vec<&'static str> {
    let lines = include_str!("programs.txt").lines().skip_while(|line| *line != heading).skip(1);
    let lines = lines.take_while(|line| !line.starts_with('['));
    let entries = lines.filter(|line| !line.starts_with('#')).flat_map(|line| line.split(','));
    entries.map(str::trim).filter(|entry| !entry.is_empty()).collect()
}

/// The entry with which `command` begins, if it may have any further arguments.
fn routine_start(command: &str) -> Option<&'static str> {
    static ROUTINE: LazyLock<Vec<&str>> = LazyLock::new(|| entries("[routine]"));
    let is_start = |start: &&str| {
        command.strip_prefix(*start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    ROUTINE.iter().copied().find(is_start)
}

/// What to leave out of a rule with this pattern.
pub fn exceptions(pattern: &str) -> Vec<&'static str> {
    static EXCEPT: LazyLock<Vec<&str>> = LazyLock::new(|| entries("[except]"));
    let applies = |exception: &&str| {
        let start = exception.split_once(" -").map_or(*exception, |(start, _)| start);
        routine_start(pattern).is_some() && pattern.starts_with(&format!("{start} "))
    };
    EXCEPT.iter().copied().filter(applies).collect()
}

/// Whether no pattern is ever suggested for it.
pub fn is_forbidden(command: &str) -> bool {
    routine_start(command).is_none() && has_forbidden_word(command)
}

fn has_forbidden_word(command: &str) -> bool {
    static NEVER: LazyLock<Vec<&str>> = LazyLock::new(|| entries("[never]"));
    // So `/usr/bin/python3.12`, `deploy.sh` and `db:drop` are known too.
    let lower_case = command.to_lowercase();
    let mut words = lower_case.split(' ').flat_map(|word| {
        let name = word.rsplit('/').next().unwrap_or(word);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        stem.split(|c: char| !c.is_alphabetic())
    });
    words.any(|word| NEVER.contains(&word))
}

/// Widest first: the program and its subcommand if they are routine, and then this very command.
pub fn patterns(command: &str) -> Vec<String> {
    let is_literal = command.len() <= MAX_EXACT_BYTES
        && command.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:=@+".contains(c))
        && command.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.')
        && !command.split(' ').next().is_some_and(|program| program.contains('='))
        && !command.contains("..")
        // Anybody can put another file under such a name.
        && (!command.contains("/tmp/") || command.starts_with("cd "));
    // A `*` leaves out `find -delete`, but an exact pattern would allow it.
    let exact = (is_literal && !has_forbidden_word(command)).then(|| command.to_owned());
    routine_start(command).map(|start| format!("{start} *")).into_iter().chain(exact).collect()
}
