//! How the command describes itself: its help, its completions, and the schema of its configuration file.

#![cfg(all(unix, feature = "cli"))]

mod completions;
mod help;
mod schema;

use std::process::Command;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tower-tool");

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
