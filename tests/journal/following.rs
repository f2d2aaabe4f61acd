//! `tower-tool log --follow`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};
use tower_tool::journal::Journal;
use tower_tool::store::Store;
use tower_tool::{Runtime, ToolCall, ToolOutput, tool_fn};

use crate::journal::command::path;
use crate::journal::support::{PATIENCE, Scratch, call_lines, line};

struct Following {
    child: Child,
    rows: Receiver<String>,
}

impl Following {
    fn start(journals: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(["log", "--follow", "--json"]).args(journals);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, rows) = mpsc::channel();
        let printed = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || printed.lines().try_for_each(|row| sender.send(row.unwrap())));
        Self { child, rows }
    }

    fn row(&self) -> Value {
        serde_json::from_str(&self.rows.recv_timeout(PATIENCE).unwrap()).unwrap()
    }

    fn numbers<const COUNT: usize>(&self) -> [u64; COUNT] {
        std::array::from_fn(|_| self.row()["input"]["n"].as_u64().unwrap())
    }

    fn number_and_outcome(&self) -> Value {
        let row = self.row();
        json!([row["input"]["n"], row["outcome"]])
    }

    fn warnings(mut self) -> String {
        self.child.kill().unwrap();
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn at(id: u64) -> String {
    call_lines(id, &format!("2026-01-01T00:00:{id:02}Z"), "ann", "read", None)
}

fn append(file: &Path, text: &str) {
    let mut file = File::options().append(true).create(true).open(file).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[test]
fn it_follows_a_file_that_grows_and_is_rotated() {
    let file = Scratch::holding(at(1));
    let following = Following::start(&[path(&file)]);
    assert_eq!(following.numbers(), [1]);
    let third = at(3);
    append(&file.path, &(at(2) + &third[..50]));
    assert_eq!(following.numbers(), [2]);
    append(&file.path, &third[50..]);
    fs::rename(&file.path, file.path.with_added_extension("1")).unwrap();
    append(&file.path, &(at(4) + &at(5)));
    assert_eq!(following.numbers(), [3, 4, 5]);
    fs::write(&file.path, at(6)).unwrap();
    assert_eq!(following.numbers(), [6]);
    assert_eq!(following.warnings(), "");
}

#[test]
fn several_files_are_merged_by_time_and_none_holds_up_another() {
    let (first, second) = (Scratch::holding(at(2) + &at(3)), Scratch::holding(at(1) + &at(4)));
    let rotated = first.path.with_added_extension("1");
    fs::write(&rotated, at(0)).unwrap();
    let folder = second.path.parent().unwrap().to_str().unwrap();
    let named = [path(&first), rotated.to_str().unwrap(), folder, path(&second)];
    let following = Following::start(&named);
    assert_eq!(following.numbers(), [1, 2, 3, 4]);

    let long = call_lines(6, "2026-01-01T00:00:06Z", &"ann".repeat(100_000), "read", None);
    append(&first.path, &long[..200_000]);
    append(&second.path, &at(5));
    assert_eq!(following.numbers(), [5]);
    append(&first.path, &long[200_000..]);
    fs::rename(&first.path, &rotated).unwrap();
    append(&first.path, &at(7));
    assert_eq!(following.numbers(), [6, 7]);

    append(&second.path, &format!("torn\n{}", at(8)));
    assert_eq!(following.numbers(), [8]);
    let warnings = following.warnings();
    assert!(warnings.starts_with(&format!("warning: {}: line 7 ", path(&second))), "{warnings}");
    assert_eq!(warnings.lines().count(), 1);
}

#[test]
fn a_copy_counts_once_whether_it_lies_beside_a_file_or_takes_its_place() {
    let (early, late) = (Scratch::holding(at(1)), Scratch::holding(at(1) + &at(2)));
    let following = Following::start(&[path(&early), path(&late)]);
    assert_eq!(following.numbers(), [1, 2]);

    // As rsync brings a file up to date.
    let fetched = early.path.with_extension("part");
    fs::write(&fetched, at(1) + &at(2) + &at(3)).unwrap();
    fs::rename(&fetched, &early.path).unwrap();
    assert_eq!(following.numbers(), [3]);
    append(&late.path, &(at(3) + &at(4)));
    assert_eq!(following.numbers(), [4]);
    assert_eq!(following.warnings(), "");
}

#[test]
fn a_call_is_printed_when_it_is_decided_and_again_when_it_ends() {
    let step = |event, id| {
        let data = json!({ "tool": "bash", "input": { "n": id }, "reason": "", "duration_us": 1 });
        line("a", 1, event, id, data)
    };
    let file = Scratch::holding(
        [("tool.requested", 1), ("tool.requested", 2), ("approval.requested", 2)]
            .map(|(event, id)| step(event, id))
            .concat(),
    );
    let following = Following::start(&[path(&file)]);
    assert_eq!(following.number_and_outcome(), json!([2, "unfinished"]));
    append(&file.path, &step("audit.call", 1));
    assert_eq!(following.number_and_outcome(), json!([1, "unknown"]));
    append(&file.path, &(step("tool.finished", 1) + &at(3) + &at(4)));
    for id in [1, 3, 4] {
        assert_eq!(following.number_and_outcome(), json!([id, "succeeded"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_never_ends_is_seen_in_a_file_and_in_the_store() {
    let file = Scratch::new();
    let store = Store::sqlite(file.path.with_file_name("state.db"));
    let journals =
        [(file.journal(), path(&file).into()), (Journal::in_store(&store), store.to_string())];
    for (journal, name) in journals {
        let tool = tool_fn(|call: ToolCall| async move {
            if call.input()["n"] == 2 {
                std::future::pending::<()>().await;
            }
            Ok(ToolOutput::text("done"))
        });
        let runtime = Runtime::builder().journal(journal).fallback(tool).start().await.unwrap();
        runtime.execute(ToolCall::new("bash", json!({ "n": 1 }))).await.unwrap();
        let following = Following::start(&[&name]);
        let hanging =
            tokio::spawn(
                async move { runtime.execute(ToolCall::new("bash", json!({ "n": 2 }))).await },
            );
        let rows = std::iter::repeat_with(|| following.number_and_outcome());
        assert_eq!(rows.into_iter().find(|row| row[0] == 2), Some(json!([2, "unknown"])), "{name}");
        hanging.abort();
    }
}
