use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use tower_tool::journal::{Journal, JournalError, JournalReader, Report};
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, ToolCall, ToolOutput, tool_fn};

/// Written by the first release. It must never change, and every later release must read it.
pub const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/journal/version_1.jsonl");

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The path of a journal in a folder of its own.
pub struct Scratch {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("run.jsonl"), _folder: folder }
    }

    pub fn holding(content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        fs::write(&scratch.path, content).unwrap();
        scratch
    }

    pub fn journal(&self) -> Journal {
        Journal::open(&self.path).unwrap()
    }

    /// Takes the folder away too, so that the file cannot be made again.
    pub fn remove_folder(&self) {
        fs::remove_dir_all(self.path.parent().unwrap()).unwrap();
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    /// Panics unless every line is whole.
    pub fn lines(&self) -> Vec<Value> {
        parse(&self.text())
    }

    pub fn named(&self, event: &str) -> Vec<Value> {
        self.lines().into_iter().filter(|line| line["event"] == event).collect()
    }

    pub fn report(&self) -> Report {
        Report::read(&self.path).unwrap()
    }
}

pub fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn report_of(journal: impl AsRef<[u8]>) -> Result<Report, JournalError> {
    Report::from_journals(JournalReader::from_reader(Cursor::new(journal.as_ref().to_vec())))
}

pub fn figures(report: &Report) -> Value {
    serde_json::to_value(report).unwrap()
}

pub fn call(tool: &str) -> ToolCall {
    ToolCall::new(tool, json!({}))
}

/// A runtime in which every tool answers with its input.
pub async fn echoing(journal: impl Into<Option<Journal>>) -> Runtime {
    let echo = tool_fn(|call: ToolCall| async move { Ok(ToolOutput::json(call.input().clone())) });
    Runtime::builder().journal(journal).fallback(echo).start().await.unwrap()
}

/// A runtime whose events go to `journal`, which has no say in its calls.
pub async fn observed(journal: &Journal) -> Runtime {
    let builder = Runtime::builder().fallback(MockTool::new());
    journal.attach(builder.events());
    builder.start().await.unwrap()
}

/// A journal's line, `second` seconds into a run.
pub fn line(runtime: &str, second: u32, event: &str, call_id: u64, data: Value) -> String {
    let time = format!("2026-01-01T00:00:{second:02}Z");
    let line = json!({
        "v": 1, "runtime": runtime, "seq": 1, "time": time, "event": event, "call_id": call_id, "data": data
    });
    format!("{line}\n")
}

/// The two lines of a call that `user` made at `time`, with the input `{"n": id}`.
pub fn call_lines(id: u64, time: &str, user: &str, tool: &str, error: Option<&str>) -> String {
    let ending = if error.is_some() { "tool.failed" } else { "tool.finished" };
    let data = json!({ "tool": tool, "input": { "n": id }, "kind": error, "duration_us": 5 });
    let line = |event| {
        json!({
            "v": 1, "runtime": "a", "seq": id, "time": time, "event": event, "call_id": id,
            "principal_id": user, "data": data
        })
    };
    format!("{}\n{}\n", line("tool.requested"), line(ending))
}

const CHILD_ARGUMENT: &str = "JOURNAL_TEST_CHILD";

/// What the parent gave [`as_child`], if this process is such a child.
pub fn child_argument() -> Option<String> {
    env::var(CHILD_ARGUMENT).ok()
}

/// Runs the current test again in a process of its own, with none of our environment.
pub fn as_child(argument: impl AsRef<Path>) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    enlist(&mut command, argument.as_ref());
    command
}

/// Like [`as_child`], on a disk that is full once a file has some tens of kilobytes.
#[cfg(unix)]
pub fn as_child_on_small_disk(path: &Path) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 64; exec "$0" "$@""#]);
    enlist(command.arg(env::current_exe().unwrap()), path);
    command
}

fn enlist(command: &mut Command, argument: &Path) {
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env_clear().env(CHILD_ARGUMENT, argument).stdout(Stdio::null());
}
