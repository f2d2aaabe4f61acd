//! `tower-tool --help`.

use std::process::Command;

use super::{PROGRAM, printed};

#[test]
fn each_subcommand_is_listed_once_under_its_job() {
    let help = printed(Command::new(PROGRAM).arg("--help"));
    let (groups, _) = help.split_once("\nOptions:\n").unwrap();
    let rows = groups.lines().filter_map(|line| line.strip_prefix("  "));
    let mut listed: Vec<_> = rows.map(|row| row.split(' ').next().unwrap()).collect();

    // The completions know every subcommand, whether or not it was given a group.
    let script = printed(Command::new(PROGRAM).args(["completions", "fish"]));
    let offers = script.lines().filter(|line| line.contains("needs_command\" -f -a \""));
    let names = offers.map(|line| line.split('"').nth(3).unwrap());
    let mut all: Vec<_> = names.filter(|name| *name != "help").collect();

    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
    assert!(help.contains("\nRead the record:\n  log "), "{help}");
}

#[test]
fn no_argument_gives_the_same_list_as_an_error() {
    let output = Command::new(PROGRAM).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(output.stderr, printed(Command::new(PROGRAM).arg("help")).as_bytes());
}
