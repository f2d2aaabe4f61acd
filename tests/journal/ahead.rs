//! A runtime with a journal writes each call down before its tool starts, or before it is refused.

use std::fs;

use serde_json::{Value, json};
use tower_tool::journal::{CallFilter, JournalReader, Outcome, RecordedCall, ReplayLayer};
use tower_tool::layer::{Next, from_fn};
use tower_tool::policy::Decision;
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, Runtime, ToolCall, ToolOutput};

use crate::journal::support::{Scratch, call, figures, parse};

#[tokio::test]
async fn the_tool_finds_its_call_in_the_file() {
    let file = Scratch::new();
    let path = file.path.clone();
    let reading = MockTool::answering(move |_| Ok(ToolOutput::text(fs::read_to_string(&path)?)));
    let runtime =
        Runtime::builder().journal(file.journal()).fallback(reading).start().await.unwrap();
    for amount in 0..20 {
        let refund = ToolCall::new("refund", json!({ "amount": amount }));
        let found = runtime.execute(refund).await.unwrap().to_text();
        assert!(found.contains(&format!(r#""input":{{"amount":{amount}}}"#)), "{found}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_call_that_cannot_be_written_does_not_run() {
    let deleted = Scratch::new();
    let journals = [tower_tool::journal::Journal::open("/dev/full").unwrap(), deleted.journal()];
    deleted.remove_folder();
    for journal in journals {
        let tool = MockTool::new();
        let runtime = Runtime::builder().journal(journal).fallback(tool.clone()).start().await;
        let refusal = runtime.unwrap().execute(call("refund")).await.unwrap_err();
        assert_eq!((refusal.kind(), refusal.started()), (ErrorKind::InterceptorFailed, false));
        assert_eq!(tool.call_count(), 0);
    }
}

#[cfg(feature = "config")]
#[tokio::test]
async fn a_required_journal_gets_one_synced_record_however_it_is_set_up() {
    let text = "[permission]\ndefault = 'allow'\n[journal]\nrequired = true";
    for as_layer in [false, true] {
        let (file, config) =
            (Scratch::new(), tower_tool::config::Config::from_toml(text, ".").unwrap());
        let journal = config.open_journal(Some(&file.path)).unwrap();
        let builder = config.audited(journal.as_ref().filter(|_| as_layer)).builder();
        let runtime = builder.journal(journal).fallback(MockTool::new()).start().await.unwrap();
        runtime.execute(call("refund")).await.unwrap();
        runtime.shutdown().await;
        assert_eq!(file.named("audit.call").len(), 1);
        assert_eq!(figures(&file.report())["audit_records"], 1);
    }
}

/// The lines of two equal calls that are rewritten and routed, and of one that is denied: the audit
/// lines, and the events.
async fn recorded() -> (Vec<Value>, Vec<Value>) {
    let file = Scratch::new();
    let runtime = Runtime::builder()
        .redactor(Redactor::new().with_detail(Detail::Whole))
        .journal(file.journal())
        .guard(|call: &ToolCall| match call.name() {
            "wipe" => Decision::deny("never"),
            _ => Decision::allow(),
        })
        .layer(from_fn(|mut call: ToolCall, next: Next| async move {
            if call.name() == "refund" {
                call.redirect("routed", "credit");
                call.rewrite("capped", |input| input["amount"] = 5.into());
            }
            next.run(call).await
        }))
        .fallback(MockTool::new());
    let runtime = runtime.start().await.unwrap();
    for tool in ["refund", "refund", "wipe"] {
        let call = ToolCall::new(tool, json!({ "amount": 9 }));
        let _ = runtime.execute(call.with_principal(Principal::new("ann"))).await;
    }
    runtime.shutdown().await;
    let is_audit = |line: &Value| line["event"].as_str().unwrap().starts_with("audit.");
    parse(&file.text()).into_iter().partition(is_audit)
}

fn journal_of<'a>(lines: impl IntoIterator<Item = &'a Value>) -> Scratch {
    Scratch::holding(String::from_iter(lines.into_iter().map(|line| format!("{line}\n"))))
}

fn calls(file: &Scratch, filter: CallFilter) -> Vec<RecordedCall> {
    let calls = JournalReader::open([&file.path]).unwrap().filter(filter).calls();
    calls.collect::<Result<_, _>>().unwrap()
}

#[tokio::test]
async fn each_call_is_read_once_wherever_a_crash_cuts_its_events() {
    let (audited, events) = recorded().await;
    for kept in 0..=events.len() {
        let file = journal_of(audited.iter().chain(&events[..kept]));
        let ended = file.named("tool.finished").len();
        let outcome = |n| if n < ended { Outcome::Succeeded } else { Outcome::Unknown };
        let found = calls(&file, CallFilter::new());
        let denied = Outcome::Failed(ErrorKind::Denied);
        assert_eq!(
            Vec::from_iter(found.iter().map(|call| (call.tool(), call.outcome()))),
            [("refund", outcome(0)), ("refund", outcome(1)), ("wipe", denied)]
        );
        for refund in &found[..2] {
            let input = refund.final_input().unwrap_or_else(|| refund.input());
            assert_eq!((refund.final_tool(), input), (Some("credit"), json!({ "amount": 5 })));
        }
        assert_eq!(calls(&file, CallFilter::new().tools("refund")).len(), 2);
        assert_eq!(calls(&file, CallFilter::new().tools("credit")).len(), 0);

        let report = figures(&file.report());
        let (user, unknown) = (&report["users"][0], report["unfinished"]["unknown"].as_u64());
        assert_eq!(
            json!([report["calls"], report["outcomes"]["denied"], user["calls"], user["refused"]]),
            json!([3, 1, 3, 1])
        );
        assert_eq!(unknown.unwrap_or(0), 2 - ended as u64, "{kept}: {report}");
    }
}

#[tokio::test]
async fn audit_lines_change_nothing_in_the_report_of_a_whole_run() {
    let (audited, events) = recorded().await;
    let (with, without) = (journal_of(audited.iter().chain(&events)), journal_of(&events));
    assert_eq!(figures(&with.report()), figures(&without.report()));
    let all = |file| json!(calls(file, CallFilter::new()));
    assert_eq!(all(&with), all(&without));
    assert_eq!(journal_of(&audited).report().repeated_calls(), Some(1));
}

#[tokio::test]
async fn a_replay_says_that_an_ending_was_lost() {
    let (audited, _) = recorded().await;
    let replay = ReplayLayer::open(&journal_of(&audited).path).unwrap();
    let runtime = Runtime::builder().layer(replay).start().await.unwrap();
    for (tool, amount, why) in [("credit", 5, "no ending"), ("wipe", 9, "was refused")] {
        let error = runtime.execute(ToolCall::new(tool, json!({ "amount": amount }))).await;
        assert!(error.as_ref().unwrap_err().to_string().contains(why), "{error:?}");
    }
}

#[test]
fn records_that_are_far_ahead_of_their_events_double_no_call() {
    let line = |event, id| {
        crate::journal::support::line(
            "a",
            0,
            event,
            id,
            json!({ "tool": "t", "input": { "n": id } }),
        )
    };
    let audited = (0..15_000).map(|id| line("audit.call", id));
    let events = (0..15_000).map(|id| line("tool.requested", id) + &line("tool.finished", id));
    let found =
        calls(&Scratch::holding(String::from_iter(audited.chain(events))), CallFilter::new());
    assert!(found.len() == 15_000 && found.iter().all(|call| call.outcome() == Outcome::Succeeded));
}
