//! What the rules say about a line, beside what real bash and zsh do with it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::json;
use tempfile::TempDir;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool_bash::Line;

use crate::rules::generate;
use crate::rules::project::{answer, everyday_commands};

/// A shell with nothing on its `PATH` but shells and stand-ins that log how they were called.
struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let search = std::env::var_os("PATH").unwrap();
        let find = |name| -> PathBuf {
            std::env::split_paths(&search)
                .map(|bin| bin.join(name))
                .find(|file| file.exists())
                .expect(name)
        };
        for name in ["bash", "zsh", "sh", "env", "cat"] {
            symlink(find(name), folder.path().join(name)).unwrap();
        }
        for name in ["ok", "tool", "bad"] {
            let file = folder.path().join(name);
            fs::write(&file, format!("#!/bin/sh\nprintf '%s\\0' \"{name} $1\" >> \"$LOG\"\n"))
                .unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self(folder)
    }

    /// Each command that either shell ran with its first argument, and how many files they made.
    fn run(&self, line: &str) -> (Vec<String>, usize) {
        let (bash, zsh) = (self.run_in("bash", line), self.run_in("zsh", line));
        ([bash.0, zsh.0].concat(), bash.1 + zsh.1)
    }

    fn run_in(&self, shell: &str, line: &str) -> (Vec<String>, usize) {
        let (work, logs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let log = logs.path().join("log");
        Command::new(self.0.path().join(shell))
            .args([if shell == "zsh" { "-f" } else { "--norc" }, "-c", "--", line])
            .env_clear()
            .envs([("PATH", self.0.path()), ("LOG", &log), ("HOME", work.path())])
            .env("FUNCNEST", "4")
            .current_dir(&work)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
        (
            log.split_terminator('\0').map(Into::into).collect(),
            work.path().read_dir().unwrap().count(),
        )
    }
}

/// `DIFFERENTIAL_LINES` asks for a longer search.
fn line_count() -> usize {
    std::env::var("DIFFERENTIAL_LINES").map_or(400, |count| count.parse().unwrap())
}

fn allowed_lines(seed: u64, rules: Rules) -> impl Iterator<Item = String> {
    let (count, mut rng) = (line_count(), Rng::with_seed(seed));
    let generate = move || {
        if rng.bool() { generate::line(&mut rng) } else { generate::further_line(&mut rng) }
    };
    let lines = std::iter::repeat_with(generate).take(count * 50);
    lines
        .filter(move |line| answer(&rules, "bash", json!({"command": line})) == "allow")
        .take(count)
}

#[test]
fn an_allowed_line_runs_only_allowed_commands_and_writes_nothing() {
    let builtins = [
        "env *",
        "eval *",
        "sh -c *",
        "bash -c *",
        "command *",
        "test *",
        "printf *",
        "read *",
        "declare *",
        "print *",
        "exit *",
        "zsh -c *",
    ];
    let rule = Rule::allow().commands(["ok *", "tool read *"]).commands(builtins);
    let (bench, mut commands) = (Bench::new(), 0);
    for line in allowed_lines(1, Rules::builder(Effect::Ask).rule(rule).build().unwrap()) {
        let (ran, files) = bench.run(&line);
        assert!(
            ran.iter().all(|one| one.starts_with("ok ") || one == "tool read"),
            "{line:?} ran {ran:?}"
        );
        assert_eq!(files, 0, "{line:?} wrote a file");
        commands += ran.len();
    }
    assert!(commands > 200, "only {commands} commands ran");
}

#[test]
fn a_line_that_passes_the_deny_rules_runs_nothing_denied() {
    let rule = Rule::deny().commands(["bad *", "tool write *"]);
    let (bench, mut commands) = (Bench::new(), 0);
    assert_eq!(bench.run("bad a; tool write b").0, ["bad a", "tool write"].repeat(2));
    assert_eq!(bench.run("repeat 1 bad a").0, ["bad a"]);
    for line in allowed_lines(2, Rules::builder(Effect::Allow).rule(rule).build().unwrap()) {
        let (ran, _) = bench.run(&line);
        assert!(
            !ran.iter().any(|one| one.starts_with("bad ") || one == "tool write"),
            "{line:?} ran {ran:?}"
        );
        commands += ran.len();
    }
    assert!(commands > 200, "only {commands} commands ran");
}

/// With `-n`, bash reads the line and runs nothing.
fn bash_parses(line: &str) -> bool {
    let output = Command::new("bash").args(["--norc", "-n", "-c", "--", line]).output().unwrap();
    output.status.success() && output.stderr.is_empty()
}

#[test]
fn a_line_that_bash_cannot_parse_is_in_doubt() {
    // Bash is stricter about the operands of `[[` and about where an array may stand.
    let is_checked = |line: &String| !line.contains("[[") && !line.contains("=(");
    let mut rng = Rng::with_seed(3);
    let lines = std::iter::repeat_with(|| generate::line(&mut rng)).filter(is_checked);
    let (sure, doubted): (Vec<_>, Vec<_>) =
        lines.take(line_count() * 2).partition(|line| Line::parse(line).doubt().is_none());
    assert!(sure.len() > 200 && doubted.len() > 200, "{} and {}", sure.len(), doubted.len());
    let invalid: Vec<_> = sure.iter().filter(|line| !bash_parses(line)).collect();
    assert!(invalid.is_empty(), "{invalid:?}");
}

#[test]
fn an_everyday_line_is_a_syntax_error_only_if_it_is_one_to_bash() {
    let syntax_error = Line::parse(")").doubt();
    for line in ["routine", "needs a question", "forbidden"].map(everyday_commands).concat() {
        assert_eq!(Line::parse(&line).doubt() != syntax_error, bash_parses(&line), "{line:?}");
    }
}
