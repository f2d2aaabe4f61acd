//! The typed reader.

use std::fs;
use std::io::Cursor;

use serde_json::json;
use tower_tool::event::payload::Resolution;
use tower_tool::journal::{
    AuditLayer, CallFilter, JournalErrorKind, JournalReader, Outcome, PolicyHash, RecordedCall,
    Report,
};
use tower_tool::layer::{Next, PermissionLayer, from_fn};
use tower_tool::policy::{Answer, ApprovalRequest, Decision, Effect};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, Runtime, ToolCall, ToolOutput};

use crate::journal::support::{Scratch, VERSION_1, call, call_lines, line};

fn all(reader: JournalReader) -> Vec<RecordedCall> {
    reader.calls().collect::<Result<_, _>>().unwrap()
}

fn of_text(text: String) -> JournalReader {
    JournalReader::from_reader(Cursor::new(text))
}

#[tokio::test]
async fn a_call_names_its_user_server_agent_rule_approver_and_policy() {
    let file = Scratch::new();
    let policy = |_: &ToolCall| Decision::ask("it is a lot").with_rule("refunds");
    let approver = |_: ApprovalRequest| async { Answer::Once.by("u-2").with_comment("fine") };
    let runtime = Runtime::builder()
        .journal(file.journal().with_agent("clerk").with_policy(PolicyHash::new("abc")))
        .layer(from_fn(|mut call: ToolCall, next: Next| async move {
            call.rewrite("capped", |input| input["amount"] = 100.into());
            next.run(call).await
        }))
        .layer(PermissionLayer::new(policy).approver(approver))
        .fallback(MockTool::answering(|_| Ok(ToolOutput::text("done"))));
    let runtime = runtime.start().await.unwrap();
    let refund = ToolCall::new("refund", json!({ "amount": 500 })).with_server("billing");
    runtime.execute(refund.with_principal(Principal::new("u-1"))).await.unwrap();
    runtime.shutdown().await;

    let [call] = &all(JournalReader::open([&file.path]).unwrap())[..] else { panic!() };
    let names = [call.user(), call.server(), call.agent(), call.policy()];
    assert_eq!(names, ["u-1", "billing", "clerk", "abc"].map(Some));
    assert_eq!((call.tool(), call.input()), ("refund", json!({ "amount": 500 })));
    assert_eq!(call.final_input(), Some(json!({ "amount": 100 })));
    assert_eq!(call.trail()[0].reason(), "capped");
    let (decision, question) = (call.decision().unwrap(), call.question().unwrap());
    assert_eq!((decision.effect(), decision.rule()), (Effect::Ask, Some("refunds")));
    assert_eq!((question.answer(), question.by()), (Some(Resolution::Once), Some("u-2")));
    assert_eq!((call.outcome(), &*call.result().unwrap().to_text()), (Outcome::Succeeded, "done"));
}

#[test]
fn version_1_gives_its_calls_in_order() {
    let calls = all(JournalReader::open([VERSION_1]).unwrap());
    assert_eq!(calls.len(), 9);
    assert!(calls.is_sorted_by_key(RecordedCall::time));
    assert_eq!(calls[1].outcome(), Outcome::Failed(ErrorKind::Denied));
    assert_eq!(calls[1].decision().unwrap().rule(), Some("no-env"));
    assert_eq!((calls[8].outcome(), calls[8].started()), (Outcome::Unfinished, true));
    assert_eq!(calls.iter().filter(|call| call.parent_id().is_some()).count(), 1);
}

#[test]
fn a_call_is_whole_across_rotated_files_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(VERSION_1).unwrap();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (part, number) in lines.chunks(7).rev().zip(1..) {
        fs::write(folder.path().join(format!("run.jsonl.{number}")), part.concat()).unwrap();
    }
    fs::write(folder.path().join("notes.txt"), "no journal").unwrap();
    let (warnings, heard) = std::sync::mpsc::channel();
    let twice = [folder.path().into(), folder.path().join("run.jsonl.2")];
    let reader = JournalReader::open(twice).unwrap();
    let calls = all(reader.on_warning(move |warning| warnings.send(warning.to_owned()).unwrap()));
    assert_eq!(json!(calls), json!(all(JournalReader::open([VERSION_1]).unwrap())));
    let heard: Vec<_> = heard.iter().collect();
    assert!(heard[0].contains("notes.txt") && heard[1].contains("2 events were lost"), "{heard:?}");

    let empty = tempfile::tempdir().unwrap();
    let error = JournalReader::open([empty.path()]).unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::NotAJournal);
}

#[test]
fn a_filter_keeps_all_the_lines_of_a_call_that_began_in_its_range() {
    let calls = all(JournalReader::open([VERSION_1]).unwrap());
    let write = calls.iter().position(|call| call.tool() == "write").unwrap();
    let (since, just_after) = (calls[write].time(), std::time::Duration::from_micros(1));
    let filter = CallFilter::new().since(since).until(since + just_after);
    let reader = || JournalReader::open([VERSION_1]).unwrap().filter(filter.clone());
    assert_eq!(json!(all(reader())), json!([calls[write]]));
    let report = Report::from_journals(reader()).unwrap();
    assert_eq!((report.calls(), report.unfinished_calls()), (1, 0));
}

#[test]
fn a_call_that_takes_long_does_not_hold_all_later_ones_in_memory() {
    let slow = |event| line("a", 0, event, 0, json!({ "tool": "slow", "input": {} }));
    let others = (1..15_000).map(|id| call_lines(id, "2026-01-01T00:00:01Z", "u", "quick", None));
    let calls =
        all(of_text(slow("tool.requested") + &others.collect::<String>() + &slow("tool.finished")));
    let place = calls.iter().position(|call| call.tool() == "slow").unwrap();
    assert!(place > 0 && calls.len() == 15_000, "{place} of {}", calls.len());
    assert_eq!((calls[place].outcome(), calls[place].input()), (Outcome::Succeeded, json!({})));
}

#[tokio::test]
async fn audit_records_alone_are_calls_and_beside_events_are_not_doubled() {
    for with_events in [false, true] {
        let file = Scratch::new();
        let builder = Runtime::builder().journal(with_events.then(|| file.journal()));
        let builder = builder.layer(AuditLayer::new(file.journal())).fallback(MockTool::new());
        let runtime = builder.start().await.unwrap();
        runtime.execute(call("ping")).await.unwrap();
        runtime.shutdown().await;
        let calls = all(JournalReader::open([&file.path]).unwrap());
        let outcomes: Vec<_> = calls.iter().map(RecordedCall::outcome).collect();
        assert_eq!(outcomes, [if with_events { Outcome::Succeeded } else { Outcome::Unknown }]);
    }
}
