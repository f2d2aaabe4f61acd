//! No event is lost when the file is moved, emptied or locked, or when the journal rotates it.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use tower_tool::journal::{AuditLayer, Journal};
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, ToolCall};

use crate::journal::support::{PATIENCE, Scratch, call, echoing, parse};

async fn make_calls(runtime: &Runtime, numbers: Range<u64>) {
    for n in numbers {
        runtime.execute(ToolCall::new("ping", json!({ "n": n }))).await.unwrap();
    }
    assert!(runtime.events().flush(PATIENCE).await);
}

fn numbers_in(path: &Path) -> Vec<u64> {
    let lines = parse(&fs::read_to_string(path).unwrap());
    let requests = lines.iter().filter(|line| line["event"] == "tool.requested");
    requests.map(|line| line["data"]["input"]["n"].as_u64().unwrap()).collect()
}

fn files_beside(file: &Scratch) -> Vec<PathBuf> {
    let entries = fs::read_dir(file.path.parent().unwrap()).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[tokio::test]
async fn writing_continues_at_the_path_whatever_logrotate_does() {
    let ways: [fn(&Path, &Path); 4] = [
        |path, old| fs::rename(path, old).unwrap(),
        |path, old| fs::rename(path, old).and_then(|()| fs::write(path, "")).unwrap(),
        |path, old| fs::copy(path, old).and_then(|_| fs::remove_file(path)).unwrap(),
        |path, old| fs::copy(path, old).and_then(|_| fs::write(path, "")).unwrap(),
    ];
    for rotate in ways {
        let file = Scratch::new();
        let (journal, old) = (file.journal(), file.path.with_extension("old"));
        let runtime = echoing(journal.clone()).await;
        make_calls(&runtime, 0..2).await;
        rotate(&file.path, &old);
        make_calls(&runtime, 2..4).await;
        assert_eq!((numbers_in(&old), numbers_in(&file.path)), (vec![0, 1], vec![2, 3]));
        assert_eq!(journal.lost(), 0);
        assert_eq!(fs::metadata(&file.path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn an_audit_record_follows_the_path_too() {
    let file = Scratch::new();
    let builder = Runtime::builder().layer(AuditLayer::new(file.journal()));
    let runtime = builder.fallback(MockTool::new()).start().await.unwrap();
    fs::remove_file(&file.path).unwrap();
    runtime.execute(call("ping")).await.unwrap();
    assert_eq!(file.named("audit.call").len(), 1);
}

#[tokio::test]
async fn a_lock_that_is_never_released_loses_nothing() {
    let file = Scratch::new();
    let journal = file.journal();
    let holder = File::open(&file.path).unwrap();
    holder.lock().unwrap();
    let runtime = echoing(journal.clone()).await;
    make_calls(&runtime, 0..3).await;
    runtime.shutdown().await;
    assert_eq!((numbers_in(&file.path), journal.lost()), (vec![0, 1, 2], 0));
    assert_eq!(file.named("runtime.stopped").len(), 1);
}

#[tokio::test]
async fn rotation_by_size_keeps_the_newest_files_and_none_is_too_large() {
    let file = Scratch::new();
    let runtime = echoing(file.journal().rotate(8000, 2)).await;
    make_calls(&runtime, 0..100).await;
    let files = files_beside(&file);
    let names: Vec<_> = files.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(names, ["run.jsonl", "run.jsonl.1", "run.jsonl.2"]);
    assert!(files.iter().all(|path| fs::metadata(path).unwrap().len() <= 8000));
    let kept: Vec<_> = files.iter().rev().flat_map(|path| numbers_in(path)).collect();
    assert!(kept.len() > 8);
    assert_eq!(kept, Vec::from_iter(kept[0]..100));
}

#[tokio::test]
async fn writers_that_rotate_one_path_lose_no_line() {
    let file = Scratch::new();
    let open = || Journal::open(&file.path).unwrap().rotate(20_000, 1000);
    let (a, b) = (echoing(open()).await, echoing(open()).await);
    tokio::join!(make_calls(&a, 0..300), make_calls(&b, 300..600));
    let mut all: Vec<_> = files_beside(&file).iter().flat_map(|path| numbers_in(path)).collect();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..600));
}

#[tokio::test]
async fn a_ticket_is_found_in_the_rotated_file_until_its_call_has_ended() {
    let file = Scratch::new();
    let runtime = tower_tool::Runtime::builder().tool(tower_tool::Tool::external("bash"));
    let runtime = runtime.start().await.unwrap();
    let mut heard = runtime.events().subscribe("tool.*");
    let mut record = async |key, ticket| {
        let events: Vec<_> = std::iter::from_fn(|| heard.try_recv()).collect();
        file.journal().record_step(&call("bash"), &events, key, ticket).await.unwrap();
    };
    let admit = async || match runtime.admit(call("bash")).await {
        tower_tool::Admission::HandedOff(admitted) => admitted.ticket().clone(),
        tower_tool::Admission::Ended(result) => panic!("{result:?}"),
    };
    let first = admit().await;
    record("first", Some(&first)).await;
    let first_id = file.lines()[0]["call_id"].clone();
    fs::rename(&file.path, file.path.with_added_extension("1")).unwrap();
    let second = admit().await;
    record("second", Some(&second)).await;

    assert_eq!(file.journal().find_ticket("first").await.unwrap().as_ref(), Some(&first));
    runtime.complete(call("bash"), first.clone(), Ok(Default::default())).await.unwrap();
    record("first", None).await;
    assert_eq!(file.named("tool.finished")[0]["call_id"], first_id);
    assert_eq!(file.journal().find_ticket("first").await.unwrap(), None);
}
