use std::fs;

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_tool::ToolCall;
use tower_tool::event::Events;
use tower_tool::event::payload::{LlmResponse, Usage};
use tower_tool::journal::{Journal, JournalErrorKind};
use tower_tool::layer::ObserveLayer;
use tower_tool::testing::MockTool;

use crate::journal::support::{PATIENCE, Scratch, call, echoing, observed};

fn names(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["event"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn shutdown_leaves_every_event_in_the_file() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    runtime.execute(call("ping")).await.unwrap();
    runtime.shutdown().await;

    let mut lines = file.lines();
    lines.sort_by_key(|line| line["seq"].as_u64());
    let expected = "runtime.starting runtime.started tool.requested audit.call tool.started tool.finished \
                    runtime.stopping runtime.stopped";
    assert_eq!(names(&lines).join(" "), expected);
    for (line, seq) in lines.iter().zip(1..) {
        assert_eq!((&line["v"], &line["seq"]), (&json!(1), &json!(seq)));
        assert_eq!(line["runtime"], runtime.events().runtime_id().as_str());
    }
}

#[tokio::test]
async fn a_burst_is_written_whole_and_in_order() {
    let file = Scratch::new();
    let runtime = observed(&file.journal()).await;
    for n in 0..2000 {
        runtime.execute(ToolCall::new("ping", json!({ "n": n }))).await.unwrap();
    }
    assert!(runtime.events().flush(PATIENCE).await);
    let seqs: Vec<_> = file.lines().iter().map(|line| line["seq"].as_u64().unwrap()).collect();
    assert_eq!(seqs, Vec::from_iter(1..=6002));
}

#[tokio::test]
async fn a_bare_stack_can_record_some_events_for_a_while() {
    let (file, events) = (Scratch::new(), Events::default());
    let registration = file.journal().topic("tool.*").attach(&events);
    let stack = ObserveLayer::new(events.clone()).layer(MockTool::new());
    stack.clone().oneshot(call("ping")).await.unwrap();
    events.publish(LlmResponse::new("1", "model", "stop", Usage::new(1, 1)));
    registration.dispose();
    stack.oneshot(call("late")).await.unwrap();
    assert!(events.flush(PATIENCE).await);
    assert_eq!(names(&file.lines()), ["tool.requested", "tool.finished"]);
}

#[tokio::test]
async fn secrets_stay_out_of_the_file() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    runtime.events().redactor().add_secret("hunter2");
    runtime.execute(ToolCall::new("login", json!({ "say": "it is hunter2" }))).await.unwrap();
    runtime.shutdown().await;
    assert!(!file.text().contains("hunter2"));
    assert_eq!(file.named("tool.requested")[0]["data"]["input"]["say"], "it is [REDACTED]");
}

#[tokio::test]
async fn appending_to_a_torn_file_starts_a_new_line() {
    let whole =
        r#"{"v":1,"runtime":"a","seq":1,"time":"2026-01-01T00:00:00Z","event":"x","data":{}}"#;
    for cut in [1, 9, 30, whole.len() - 1] {
        let file = Scratch::holding(&whole[..cut]);
        let runtime = echoing(file.journal()).await;
        runtime.execute(call("ping")).await.unwrap();
        runtime.shutdown().await;

        assert_eq!(file.text().lines().next(), Some(&whole[..cut]));
        let report = file.report();
        let damaged: Vec<_> = report.damaged_lines().iter().map(|line| line.number()).collect();
        assert_eq!((report.calls(), damaged), (1, vec![1]), "cut at {cut}");
    }
}

#[tokio::test]
async fn a_line_that_another_writer_tore_meanwhile_spoils_none_of_ours() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    assert!(runtime.events().flush(PATIENCE).await);
    fs::write(&file.path, file.text() + r#"{"v":1,"run"#).unwrap();
    runtime.execute(call("ping")).await.unwrap();
    runtime.shutdown().await;
    assert_eq!(file.text().lines().nth(2), Some(r#"{"v":1,"run"#));
    assert_eq!(file.report().damaged_lines().len(), 1);
}

#[tokio::test]
async fn a_record_is_one_line_for_every_reader() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    let text = "é\u{2028}b\u{2029}\u{85}c";
    runtime.execute(ToolCall::new(text, json!({ text: text }))).await.unwrap();
    runtime.shutdown().await;
    assert!(!file.text().contains(['\u{2028}', '\u{2029}', '\u{85}']));
    assert_eq!(file.named("tool.requested")[0]["data"]["input"], json!({ text: text }));
}

#[test]
fn a_mistyped_path_is_refused_and_left_as_it_was() {
    let file = Scratch::holding("[package]\nname = \"mine\"\n");
    let permissions = fs::metadata(&file.path).unwrap().permissions();
    let error = Journal::open(&file.path).unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::NotAJournal);
    assert!(error.to_string().contains("run.jsonl: not a journal"), "{error}");
    assert_eq!(file.text(), "[package]\nname = \"mine\"\n");
    assert_eq!(fs::metadata(&file.path).unwrap().permissions(), permissions);

    let error = Journal::open(file.path.with_file_name("missing").join("run.jsonl")).unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::Io(std::io::ErrorKind::NotFound));
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use tower_tool::event::Topic;
    use tower_tool::event::payload::ObserverFailed;
    use tower_tool::redact::{Detail, Redactor};
    use tower_tool::testing::EventRecorder;
    use tower_tool::{Runtime, ToolOutput};

    use super::*;
    use crate::journal::support::{as_child_on_small_disk, child_argument};

    #[test]
    fn only_the_owner_can_read_it() {
        let (new, old) = (Scratch::new(), Scratch::holding(""));
        fs::set_permissions(&old.path, PermissionsExt::from_mode(0o644)).unwrap();
        for file in [new, old] {
            file.journal();
            assert_eq!(fs::metadata(&file.path).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[tokio::test]
    async fn a_full_disk_fails_no_call_and_leaves_a_marked_gap() {
        let Some(path) = child_argument() else {
            let file = Scratch::new();
            assert!(as_child_on_small_disk(&file.path).status().unwrap().success());
            // Each line is whole, and the markers account for all that are not there.
            let (lines, markers) = (file.lines(), file.named("events.dropped"));
            let (report, published) = (file.report(), &lines.last().unwrap()["seq"]);
            assert_eq!((lines.len() - markers.len()) as u64 + report.lost_events(), *published);
            assert_eq!(markers[0]["data"]["cause"], "write_failed");
            assert_eq!(report.calls(), 2);
            return;
        };
        let journal = Journal::open(path).unwrap();
        let whole = Redactor::new().with_detail(Detail::Whole);
        let echo = MockTool::answering(|call| Ok(ToolOutput::json(call.input().clone())));
        let builder = Runtime::builder().redactor(whole).fallback(echo);
        journal.attach(builder.events());
        let runtime = builder.start().await.unwrap();
        let seen = EventRecorder::new(runtime.events());
        for size in [1, 200_000, 1] {
            runtime
                .execute(ToolCall::new("echo", json!({ "a": "a ".repeat(size) })))
                .await
                .unwrap();
            assert!(runtime.events().flush(PATIENCE).await);
        }
        runtime.shutdown().await;
        assert!(journal.lost() >= 3);
        let failures = seen.payloads::<ObserverFailed>();
        assert!(failures[0].error().contains("cannot write to"), "{failures:?}");
    }

    #[tokio::test]
    async fn a_deleted_folder_counts_as_loss_and_is_reported_once() {
        let file = Scratch::new();
        let journal = file.journal().topic("tool.*");
        let runtime = observed(&journal).await;
        let seen = EventRecorder::new(runtime.events());
        file.remove_folder();
        for _ in 0..3 {
            runtime.execute(call("ping")).await.unwrap();
            assert!(runtime.events().flush(PATIENCE).await);
        }
        assert_eq!(journal.lost(), 9);
        let [failure] = &seen.payloads::<ObserverFailed>()[..] else { panic!("{seen:?}") };
        assert_eq!(failure.name(), "journal");
        assert!(failure.error().contains("cannot be opened again"), "{failure:?}");
    }

    #[tokio::test]
    async fn a_stalled_disk_delays_no_call_and_the_gaps_are_marked() {
        const CALLS: u64 = 2000;
        let file = Scratch::new();
        assert!(Command::new("mkfifo").arg(&file.path).status().unwrap().success());
        let journal = file.journal().topic(Topic::new("tool.*").max_events(64));
        let runtime = observed(&journal).await;
        // Nobody reads the pipe until all calls are over.
        for _ in 0..CALLS {
            runtime.execute(call("ping")).await.unwrap();
        }
        let pipe = BufReader::new(fs::File::open(&file.path).unwrap());
        let reader = std::thread::spawn(|| pipe.lines().map(Result::unwrap).collect::<Vec<_>>());
        runtime.shutdown().await;
        let lost = journal.lost();
        drop(journal);

        let lines = reader.join().unwrap();
        let written = lines.iter().filter(|line| line.contains(r#""event":"tool."#)).count() as u64;
        assert!(lost > 0);
        assert_eq!(written + lost, 3 * CALLS);
        assert_eq!(
            crate::journal::support::report_of(lines.join("\n")).unwrap().lost_events(),
            lost
        );
    }
}
