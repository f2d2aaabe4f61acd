//! The Rust guides, followed as a reader follows them. Their doctests check each block alone, and
//! these tests check the output and the blocks together.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::examples::{BUILT, run};

const AGENT: &str = include_str!("../../docs/guides/rust-agent.md");
const LAYERS: &str = include_str!("../../docs/guides/layers-and-policies.md");

/// The code of each block that opens with this fence.
fn blocks<'a>(guide: &'a str, fence: &str) -> Vec<&'a str> {
    guide.split(fence).skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// Writes the files to a new folder, compiles them with `args`, and returns what the program prints.
fn output_of(files: &[(&str, &str)], args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let program = folder.path().join("program");

    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.current_dir(&folder).args(["--edition=2024", "--deny=warnings"]).args(args);
    rustc.arg("-o").arg(&program).arg("-L").arg(BUILT["tower"].parent().unwrap());
    for library in ["schemars", "serde", "serde_json", "tokio", "tower", "tower_tool"] {
        rustc.arg(format!("--extern={library}={}", BUILT[library].display()));
    }
    run(&mut rustc).success();

    let ran = run(Command::new(program).current_dir(&folder).stdin(Stdio::null())).success();
    assert_eq!(ran.stderr, "", "without a terminal, no question is shown");
    ran.stdout
}

#[test]
fn the_agent_guide_shows_each_line_that_its_programs_print() {
    let programs = blocks(AGENT, "```rust\n");
    for (program, lines) in [(programs[0], 3), (programs[1], 4)] {
        let output = output_of(&[("main.rs", program), ("Cargo.toml", "")], &["main.rs"]);
        assert_eq!(output.lines().count(), lines, "{output}");
        for line in output.lines() {
            assert!(AGENT.lines().any(|shown| shown == line), "the guide lacks: {line}");
        }
    }
}

#[test]
fn the_files_of_the_layers_guide_make_one_crate() {
    let modules = blocks(LAYERS, "```rust,test_harness\n");
    let mut files: Vec<_> =
        ["policy.rs", "currency.rs", "pause.rs"].into_iter().zip(modules).collect();
    // This block names the other files, so it is marked `rs`, which rustdoc does not run.
    files.push(("lib.rs", blocks(LAYERS, "```rs\n")[0]));

    let output = output_of(&files, &["--test", "lib.rs"]);
    assert!(output.contains("test result: ok. 5 passed"), "{output}");
}
