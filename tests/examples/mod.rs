//! The examples, run as a user runs them.

#![cfg(all(unix, feature = "cli", feature = "plugins", feature = "wire"))]

mod agent;
mod backend;
#[cfg(feature = "shell")]
mod coding_agent;
mod guides;
mod mistakes;
mod quickstart;
mod small;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

const EXAMPLES: [&str; 9] = [
    "coding_agent",
    "guarded",
    "quickstart",
    "custom_layer",
    "tower_middleware",
    "test_policy",
    "approval",
    "agent",
    "backend",
];

/// The examples and the libraries beneath them, by name.
///
/// `cargo test` has built them already, but `cargo test --test command` would leave stale ones.
static BUILT: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args([
        "build",
        "--offline",
        "--all-features",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.args(EXAMPLES.map(|name| format!("--example={name}")));
    // Cargo sets these for a test, and some build scripts run again when they change.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    let binary = |line: &str| {
        let built: Value = serde_json::from_str(line).ok()?;
        let file = built["executable"].as_str().or(built["filenames"][0].as_str())?;
        Some((built["target"]["name"].as_str()?.to_owned(), file.into()))
    };
    run(&mut cargo).success().stdout.lines().filter_map(binary).collect()
});

fn example(name: &str) -> Command {
    let mut command = Command::new(&BUILT[name]);
    command.stdin(Stdio::null());
    command
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn failure(self, cause: &str) -> Self {
        assert!(
            self.code == Some(1) && self.stderr.contains(cause),
            "expected {cause:?}: {self:#?}"
        );
        self
    }
}
