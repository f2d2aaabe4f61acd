//! `tower-tool report` and `tower-tool diff`.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tower_tool::journal::{Comparison, Report};

use crate::journal::support::{Scratch, VERSION_1, line};

/// The exit code, standard output and standard error.
pub fn run_on(input: impl Into<Stdio>, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    let output = command.args(arguments).stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn run(arguments: &[&str]) -> (i32, String, String) {
    run_on(Stdio::null(), arguments)
}

pub fn json_of(arguments: &[&str]) -> Value {
    serde_json::from_str(&run(arguments).1).unwrap()
}

pub fn path(file: &Scratch) -> &str {
    file.path.to_str().unwrap()
}

#[test]
fn report_prints_what_the_library_does() {
    let report = Report::read(VERSION_1).unwrap();
    let expected = (0, format!("{report}\n"), String::new());
    assert_eq!(run(&["report", VERSION_1]), expected);
    assert_eq!(run_on(File::open(VERSION_1).unwrap(), &["report", "-"]), expected);
    let as_json = serde_json::to_string_pretty(&report).unwrap();
    assert_eq!(run(&["report", VERSION_1, "--json"]).1.trim_end(), as_json);
}

#[test]
fn prices_give_a_cost_or_a_reason() {
    let priced = json_of(&["report", VERSION_1, "--json", "--price", "small-model=0.5/4"]);
    assert_eq!(priced["cost"], 0.003);
    let (code, _, warning) = run(&["report", VERSION_1, "--price", "smal-model=0.5/4"]);
    assert!(code == 0 && warning.contains("no total cost"), "{warning}");
    for price in ["small-model", "m=0,5/4", "m=$1/2", "m=-1/2", "m=NaN/2"] {
        let (code, _, error) = run(&["report", VERSION_1, "--price", price]);
        assert!(code == 2 && error.contains("my-model=0.25/2"), "{error}");
    }
}

#[test]
fn diff_prints_what_the_library_does() {
    let other = Scratch::holding(line("a", 0, "tool.requested", 1, json!({ "tool": "read" })));
    let comparison = Comparison::new(&Report::read(VERSION_1).unwrap(), &other.report());
    let (code, screen, _) = run(&["diff", VERSION_1, path(&other)]);
    assert!(code == 0 && screen.ends_with(&format!("{comparison}\n")), "{screen}");
    assert_eq!(json_of(&["diff", VERSION_1, path(&other), "--json"]), json!(comparison));
}

#[test]
fn damage_is_a_warning_with_the_number_of_the_line() {
    let file = Scratch::holding(format!("\noops\n{}", fs::read_to_string(VERSION_1).unwrap()));
    let (code, screen, warning) = run(&["report", path(&file)]);
    assert!(code == 0 && screen.contains("1 skipped, first line 2"), "{screen}");
    assert!(warning.contains("line 2 was skipped"), "{warning}");
}

#[test]
fn refusals_name_the_file_and_the_cause() {
    let files = [Scratch::holding("hello"), Scratch::holding(r#"{"v":2}"#), Scratch::new()];
    for (file, cause) in files.iter().zip(["not a journal", "upgrade tower-tool", "os error 2"]) {
        for arguments in [&["report", path(file)][..], &["diff", VERSION_1, path(file)]] {
            let (code, screen, error) = run(arguments);
            assert_eq!((code, &*screen), (2, ""));
            assert!(error.contains("run.jsonl") && error.contains(cause), "{error}");
        }
    }
}

#[test]
fn json_keeps_control_codes_from_the_terminal_and_intact() {
    let tool = "\u{1b}[2J\u{9b}2J\u{7f}\u{202e}é😀";
    let file = Scratch::holding(line("a", 0, "tool.requested", 1, json!({ "tool": tool })));
    let arguments = ["report", path(&file), "--json"];
    assert!(run(&arguments).1.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é' | '😀')));
    assert_eq!(json_of(&arguments)["tools"][0]["tool"], tool);
}
