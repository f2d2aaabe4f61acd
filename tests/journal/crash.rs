//! Real processes that write to one file, and are killed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tower_tool::journal::{AuditLayer, Journal};
use tower_tool::{Runtime, Tool, ToolCall, tool_fn};

use crate::journal::support::{
    PATIENCE, Scratch, as_child, call, child_argument, echoing, figures, parse,
};

/// Runs the child until it says that it is ready, and kills it as `kill -9` does.
fn kill_when_ready(file: &Scratch) {
    let mut child = as_child(&file.path).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(said.unwrap().unwrap(), "ready");
}

#[tokio::test]
async fn a_killed_process_leaves_whole_lines_and_a_true_report() {
    if let Some(path) = child_argument() {
        let runtime = echoing(Journal::open(&path).unwrap()).await;
        let _never_awaited = runtime.execute(call("stuck"));
        // No flush: what is in the file got there as it happened.
        let (began, mut ready) = (std::time::Instant::now(), false);
        while began.elapsed() < PATIENCE {
            runtime.execute(ToolCall::new("ping", json!({ "é": "ü".repeat(200) }))).await.unwrap();
            let written = || String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            if !ready && written().matches("tool.finished").count() > 100 {
                eprintln!("ready");
                ready = true;
            }
        }
        return;
    }
    let file = Scratch::new();
    kill_when_ready(&file);

    let left = String::from_utf8_lossy(&fs::read(&file.path).unwrap()).into_owned();
    let (whole, last) = left.rsplit_once('\n').unwrap();
    let mut lines = parse(whole);
    lines.extend(serde_json::from_str::<Value>(last));
    let count = |event: &str| lines.iter().filter(|line| line["event"] == event).count() as u64;
    let report = file.report();
    assert!(count("tool.finished") > 50 && count("runtime.stopped") == 0);
    let calls: BTreeSet<_> = lines.iter().filter_map(|line| line["call_id"].as_u64()).collect();
    assert_eq!(report.calls(), calls.len() as u64);
    assert_eq!(report.unfinished_calls(), report.calls() - count("tool.finished"));
    assert_eq!(figures(&report)["unfinished"]["first"][0]["tool"], "stuck");
    assert!(report.damaged_lines().len() <= 1);

    let next = echoing(file.journal()).await;
    next.execute(call("ping")).await.unwrap();
    next.shutdown().await;
    assert_eq!(file.report().calls(), report.calls() + 1);
    assert_eq!(file.report().damaged_lines(), report.damaged_lines());
}

#[tokio::test]
async fn an_audit_record_outlives_a_kill_at_the_start_of_its_tool() {
    if let Some(path) = child_argument() {
        let deploy = tool_fn(|_| async {
            eprintln!("ready");
            std::future::pending().await
        });
        let audit = AuditLayer::new(Journal::open(path).unwrap());
        let runtime = Runtime::builder().layer(audit).tool(Tool::new("deploy", deploy));
        let deploying = runtime.start().await.unwrap().execute(call("deploy"));
        let _ = tokio::time::timeout(PATIENCE, deploying).await;
        return;
    }
    let file = Scratch::new();
    kill_when_ready(&file);
    assert_eq!(file.named("audit.call")[0]["data"]["tool"], "deploy");
}

#[tokio::test]
async fn two_processes_share_a_file_and_their_calls_stay_apart() {
    const CALLS: u64 = 1000;
    if let Some(path) = child_argument() {
        let runtime = echoing(Journal::open(path).unwrap()).await;
        std::mem::forget(runtime.execute(call("stuck")));
        for n in 0..CALLS {
            runtime.execute(ToolCall::new("ping", json!({ "n": n }))).await.unwrap();
        }
        assert!(runtime.events().flush(PATIENCE).await);
        return;
    }
    let file = Scratch::new();
    for mut child in [(); 2].map(|()| as_child(&file.path).spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }

    let mut call_ids = BTreeMap::<_, Vec<_>>::new();
    for line in file.named("tool.requested") {
        call_ids.entry(line["runtime"].to_string()).or_default().push(line["call_id"].clone());
    }
    let [first, second] = Vec::from_iter(call_ids.values())[..] else { panic!("{call_ids:?}") };
    assert_eq!(first, second, "the test needs ids that collide");
    let report = file.report();
    assert_eq!((report.calls(), report.unfinished_calls()), (2 * (CALLS + 1), 2));
    assert_eq!((report.repeated_calls(), report.lost_events()), (Some(0), 0));
}
