use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use tempfile::{TempDir, tempdir};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tower_tool::layer::TimeoutLayer;
use tower_tool::{CancellationToken, ErrorKind, Runtime, Shell, ToolCall, ToolResult};

use crate::shell::{joined, reports, token};

const HOUR: Duration = Duration::from_secs(3600);
/// Starts children that hold the pipe `alive` open, and then says so.
const WITH_CHILDREN: &str =
    "exec 3>alive; (trap '' TERM; sleep 600; true) & echo started >&3; echo started; wait";

async fn start(shell: Shell) -> Runtime {
    let builder = Runtime::builder().layer(TimeoutLayer::new(HOUR));
    builder.tool(shell.into_tool("bash")).start().await.unwrap()
}

fn call(command: &str) -> ToolCall {
    ToolCall::new("bash", json!({"command": command}))
}

async fn run(shell: Shell, command: &str) -> ToolResult {
    start(shell).await.execute(call(command)).await
}

/// A folder with a named pipe, whose reading ends only when its last writer is gone.
fn with_pipe() -> (TempDir, pipe::Receiver) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("alive");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    (folder, pipe::OpenOptions::new().open_receiver(path).unwrap())
}

async fn all_writers_end(mut pipe: pipe::Receiver) {
    let mut rest = Vec::new();
    let ended = tokio::time::timeout(Duration::from_secs(60), pipe.read_to_end(&mut rest));
    ended.await.expect("a process is left").unwrap();
}

#[tokio::test]
async fn a_command_runs_in_its_folder_with_no_input_and_only_the_chosen_variables() {
    let folder = tempdir().unwrap();
    let shell = Shell::new(&folder).pass_env(["CARGO_PKG_NAME", "NOT_SET"]).env("MODE", "a b");
    assert!(!format!("{shell:?}").contains("a b"));
    let line = "pwd; cat; echo ${CARGO_MANIFEST_DIR-clean} $CARGO_PKG_NAME ${NOT_SET-unset} >&2; echo $MODE";
    let expected = format!(
        "{}\nclean tower-tool unset\na b\n",
        folder.path().canonicalize().unwrap().display()
    );
    assert_eq!(run(shell, line).await.unwrap().to_text(), expected);
}

#[tokio::test]
async fn a_failure_has_the_output_and_the_exit_code() {
    for (line, note, structured) in [
        ("printf no; exit 3", "Exit code 3", json!({"exit_code": 3})),
        ("printf no; kill -KILL $$", "Ended by signal 9", json!({"signal": 9})),
    ] {
        let error = run(Shell::new("."), line).await.unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Failed, format!("no\n{note}")));
        assert_eq!(error.output().structured(), Some(&structured));
    }
}

#[tokio::test]
async fn what_cannot_start_says_why() {
    let too_long = format!(": {}", "x".repeat(4 << 20));
    for (shell, line, cause) in [
        (Shell::new("no-such-folder"), "true", "no-such-folder does not exist"),
        (Shell::new(".").program("no-such-shell"), "true", "Cannot start `no-such-shell`"),
        (Shell::new("."), "echo \0", "no zero byte"),
        (Shell::new("."), &too_long, "too long"),
    ] {
        let error = run(shell, line).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn characters_survive_the_reads_and_other_bytes_are_replaced() {
    let line = r"yes '€😀' | head -n 50000; printf '\377 \342\202'";
    let output = run(Shell::new(".").max_output(usize::MAX), line).await.unwrap();
    assert!(output.to_text() == "€😀\n".repeat(50_000) + "\u{fffd} \u{fffd}");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_shows_no_half_of_a_secret() {
    let line = format!("echo first {0}; yes | head -c 1000000; echo {0} last", token());
    let output = run(Shell::new(".").max_output(40), &line).await.unwrap();
    let text = output.content()[0].as_text().unwrap();
    assert_eq!(text, "first [REDACTED]\n[… 1000053 bytes left out …]\n[REDACTED] last\n");
    assert!(output.context()[0].starts_with("Only the start and the end"));
}

#[test]
fn memory_does_not_grow_with_the_output() {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let runtime = tokio.block_on(start(Shell::new(".")));
    let work = async { runtime.execute(call("head -c 64000000 /dev/zero")).await.unwrap() };
    let memory = allocation_counter::measure(|| _ = tokio.block_on(work));
    assert!(memory.bytes_max < 1 << 20, "{memory:?}");
}

#[tokio::test]
async fn output_arrives_while_the_command_runs() {
    let (folder, _pipe) = with_pipe();
    let runtime = start(Shell::new(&folder)).await;
    let mut events = runtime.events().subscribe("tool.progress");
    let running =
        tokio::spawn(runtime.execute(call("echo ready; read word <>alive; printf $word")));
    assert_eq!(joined(&[events.recv().await.unwrap().payload().unwrap()]), "ready\n");
    fs::write(folder.path().join("alive"), "go\n").unwrap();
    assert_eq!(running.await.unwrap().unwrap().to_text(), "ready\ngo");
    assert_eq!(joined(&reports(&mut events)), "go");
}

#[tokio::test]
async fn the_whole_group_ends_on_a_timeout_a_cancellation_and_a_drop() {
    for ending in [Some(ErrorKind::TimedOut), Some(ErrorKind::Cancelled), None] {
        let ((folder, pipe), cancel) = (with_pipe(), CancellationToken::new());
        let runtime = start(Shell::new(&folder)).await;
        let mut events = runtime.events().subscribe("tool.progress");
        let running =
            tokio::spawn(runtime.execute(call(WITH_CHILDREN).with_cancellation(cancel.clone())));
        events.recv().await.unwrap();
        match ending {
            Some(ErrorKind::TimedOut) => {
                tokio::time::pause();
                tokio::time::advance(HOUR).await;
                tokio::time::resume();
            }
            Some(_) => cancel.cancel(),
            None => running.abort(),
        }
        let error = running.await.ok().map(Result::unwrap_err);
        assert_eq!(error.as_ref().map(|error| error.kind()), ending);
        assert!(
            error.is_none_or(|error| error.output().context() == ["The output so far:\nstarted"])
        );
        all_writers_end(pipe).await;
    }
}

#[tokio::test]
async fn a_background_job_neither_hangs_the_call_nor_outlives_it() {
    let (folder, pipe) = with_pipe();
    let output = run(Shell::new(&folder), "exec 3>alive; sleep 600 & echo done").await.unwrap();
    assert_eq!(output.to_text(), "done\n");
    all_writers_end(pipe).await;
    // Job control gives this one a group of its own. It ends when its output is closed.
    let output = run(Shell::new(&folder), "set -m; echo done; yes &").await.unwrap();
    assert!(output.to_text().starts_with("done\n"));
}

#[tokio::test]
async fn the_group_ends_when_the_program_is_killed() {
    const FOLDER: &str = "SHELL_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let runtime = start(Shell::new(Path::new(&folder))).await;
        let mut events = runtime.events().subscribe("tool.progress");
        tokio::spawn(runtime.execute(call(WITH_CHILDREN)));
        events.recv().await.unwrap();
        std::process::exit(42);
    }
    let (folder, pipe) = with_pipe();
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    this_test.arg("the_group_ends_when_the_program_is_killed").env(FOLDER, folder.path());
    assert_eq!(this_test.stdout(Stdio::null()).status().unwrap().code(), Some(42));
    all_writers_end(pipe).await;
}
