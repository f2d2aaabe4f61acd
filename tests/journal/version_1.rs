//! Journals are stored data. Later releases may add to what is checked here, but change none of it.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tower_tool::event::payload::Usage;
use tower_tool::journal::{ReplayLayer, Report};
use tower_tool::{Content, ErrorKind, Runtime, ToolCall};

use crate::journal::support::{Scratch, VERSION_1, call, echoing, figures, parse};

#[test]
fn it_gives_its_report() {
    let report = Report::read(VERSION_1).unwrap();
    assert_eq!(report.damaged_lines(), []);
    assert_eq!(report.total_time(), Duration::from_micros(33_499_440 - 31_457_435));
    assert_eq!((report.calls(), report.failures(), report.repeated_calls()), (9, 4, Some(2)));
    assert_eq!((report.usage(), report.lost_events()), (Usage::new(4000, 250), 2));
    let got = figures(&report);
    for (figure, expected) in [
        ("/outcomes", json!({ "succeeded": 4, "failed": 2, "denied": 1, "timed_out": 1 })),
        ("/tools/2/tool", json!("read")),
        ("/tools/2/median_us", json!(13_640)),
        ("/tools/2/p95_us", json!(13_646)),
        ("/slowest/1/input_preview", json!(r#"{"command":"make test"}"#)),
        ("/denials/0/rule", json!("no-env")),
        ("/waiting_for_people/total_us", json!(1_403_076)),
        ("/unfinished/first/0/call_id", json!(21_516)),
        ("/unfinished/first/0/stage", json!("started")),
        ("/audit_records", json!(1)),
    ] {
        assert_eq!(got.pointer(figure), Some(&expected), "{figure}");
    }
}

#[test]
fn the_manual_shows_its_real_screen() {
    let screen = Report::read(VERSION_1).unwrap().with_price("small-model", 0.5, 4.0).to_string();
    assert!(std::fs::read_to_string("docs/log.md").unwrap().contains(&screen), "{screen}");
}

/// The first release wrote both files, so never edit them.
#[test]
fn its_whole_report_is_the_one_that_the_first_release_gave() {
    let report = Report::read(VERSION_1).unwrap().with_price("small-model", 0.5, 4.0);
    let released: Value = serde_json::from_str(include_str!("version_1.report.json")).unwrap();
    assert_eq!(figures(&report), released);
    // Since then the screen has taken the words of `log` and the page.
    let reworded = [
        ("1 never ended", "1 unfinished"),
        ("Never ended  Last seen  Input\nbash  ", "Unfinished  Last seen  Input\nbash "),
        (r#"{"path":"todo.md","text":"plumber"}"#, "todo.md"),
        (r#"{"command":"make test"}"#, "make test"),
        (r#"{"path":"notes.md"}"#, "notes.md"),
        (r#"{"command":"make deploy"}"#, "make deploy"),
    ];
    let screen = include_str!("version_1.report.txt").to_owned();
    let screen = reworded.iter().fold(screen, |screen, (old, new)| screen.replace(old, new));
    assert_eq!(report.to_string(), screen);
}

#[tokio::test]
async fn it_can_be_replayed() {
    let runtime = Runtime::builder().layer(ReplayLayer::open(VERSION_1).unwrap());
    let runtime = runtime.start().await.unwrap();
    let output = runtime.execute(ToolCall::new("count", json!({ "path": "notes.md" })));
    let output = output.await.unwrap();
    assert_eq!(output.content(), [Content::text("7 words"), Content::image("aGk=", "image/png")]);
    assert_eq!(output.structured(), Some(&json!({ "words": 7 })));
    assert_eq!(output.context(), ["counted by white space"]);
    let error = runtime.execute(ToolCall::new("bash", json!({ "command": "make test" })));
    assert_eq!(error.await.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn it_can_be_continued_and_new_lines_keep_its_fields() {
    let kept = fs::read_to_string(VERSION_1).unwrap();
    let file = Scratch::holding(&kept);
    let runtime = echoing(file.journal()).await;
    let ping = call("ping")
        .with_model_call_id("m")
        .with_session_id("s")
        .with_run_id("r")
        .with_step_id("t");
    runtime.execute(ping).await.unwrap();
    runtime.shutdown().await;
    assert_eq!(file.report().calls(), 10);

    let fields = |lines: &[Value], event: &str| -> BTreeSet<_> {
        let line = lines.iter().find(|line| line["event"] == event).unwrap();
        let all = [line, &line["data"]].into_iter().flat_map(|object| object.as_object().unwrap());
        all.map(|(name, value)| (name.clone(), value.is_number(), value.is_string())).collect()
    };
    let (old, new) = (parse(&kept), parse(file.text().strip_prefix(&kept).unwrap()));
    for event in ["runtime.started", "tool.requested", "tool.started", "tool.finished"] {
        assert!(fields(&old, event).is_subset(&fields(&new, event)), "{event}");
    }
}

/// The first release's hook and proxy wrote this journal, and its `log` and `report` the two files
/// beside it. Never edit them.
#[cfg(all(unix, feature = "cli"))]
mod commands {
    use super::*;
    use crate::journal::chain::write_calls;
    use crate::journal::command::{json_of, path, run};

    const JOURNAL: &str = include_str!("version_1/commands.jsonl");

    /// Fields may have been added since, but none has gone or changed.
    fn assert_keeps(now: &Value, released: &Value) {
        match released {
            Value::Object(fields) => fields.iter().for_each(|(name, value)| {
                assert_keeps(now.get(name).unwrap_or_else(|| panic!("no {name} in {now}")), value)
            }),
            _ => assert_eq!(now, released),
        }
    }

    #[test]
    fn its_calls_and_figures_are_those_that_the_first_release_gave() {
        let file = Scratch::holding(JOURNAL);
        let (code, log, warnings) = run(&["log", path(&file), "--json"]);
        let (calls, released) = (parse(&log), parse(include_str!("version_1/commands.log.jsonl")));
        assert_eq!((code, &*warnings, calls.len()), (0, "", released.len()));
        calls.iter().zip(&released).for_each(|(now, released)| assert_keeps(now, released));

        let report = serde_json::from_str(include_str!("version_1/commands.report.json")).unwrap();
        assert_keeps(&json_of(&["report", path(&file), "--json"]), &report);
    }

    #[tokio::test]
    async fn a_chain_begins_after_its_lines() {
        let file = Scratch::holding(JOURNAL);
        write_calls(file.journal(), 1).await;
        assert!(file.text().starts_with(JOURNAL));
        assert_eq!(file.report().calls(), 11);
        let (code, said, _) = run(&["verify", path(&file)]);
        let unchained = format!("{} lines from before the chain", JOURNAL.lines().count());
        assert!(code == 0 && said.contains(&unchained) && said.contains("intact"), "{said}");
    }
}
