//! A call that one runtime admits and another completes is one call.

use std::io::Cursor;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tower_tool::journal::{CallFilter, JournalReader, Outcome, RecordedCall, Report};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::{Admission, ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput};

use crate::journal::support::{Scratch, call, call_lines, figures, line};

const ID: u64 = (1 << 52) + 7;

fn admitted(runtime: &str, id: u64, asks: bool) -> String {
    let request = json!({ "tool": "deploy", "input": { "to": "prod" } });
    let before_handoff = if asks {
        ("approval.requested", json!({ "tool": "deploy", "reason": "public", "rule": "careful" }))
    } else {
        ("tool.started", request.clone())
    };
    let handoff = ("tool.handed_off", json!({ "tool": "deploy", "ticket": { "any": ["thing"] } }));
    let events = [("tool.requested", request), before_handoff, handoff];
    events.map(|(event, data)| line(runtime, 10, event, id, data)).concat()
}

fn completed(runtime: &str, id: u64, asks: bool) -> String {
    let events = [
        ("approval.resolved", json!({ "answer": "once", "by": "ann", "waited_us": 20_000_000 })),
        ("permission.granted", json!({ "effect": "ask", "reason": "approved" })),
        ("tool.started", json!({ "input": { "to": "prod" } })),
        ("tool.failed", json!({ "kind": "timed_out", "duration_us": 20_000_000, "error": {} })),
    ];
    let later = events.into_iter().skip(if asks { 0 } else { 3 }).map(|(event, mut data)| {
        data["tool"] = "deploy".into();
        line(runtime, 30, event, id, data)
    });
    later.collect()
}

fn read(journals: &[&String], filter: CallFilter) -> (Vec<RecordedCall>, Value) {
    let reader = || {
        let texts = journals.iter().map(|text| Cursor::new(text.to_string()));
        let empty = JournalReader::from_reader(std::io::empty());
        texts.fold(empty, JournalReader::chain).filter(filter.clone())
    };
    let calls = reader().calls().collect::<Result<_, _>>().unwrap();
    (calls, figures(&Report::from_journals(reader()).unwrap()))
}

#[test]
fn until_it_is_completed_its_outcome_is_unknown() {
    for (asks, stage) in [(false, "started"), (true, "awaiting_approval")] {
        let (calls, report) = read(&[&admitted("a", ID, asks)], CallFilter::new());
        assert_eq!(Vec::from_iter(calls.iter().map(RecordedCall::outcome)), [Outcome::Unknown]);
        let unfinished = &report["unfinished"];
        assert_eq!(
            json!([unfinished["unknown"], unfinished["first"][0]["stage"]]),
            json!([1, stage])
        );
    }
}

#[test]
fn an_older_hooks_wait_that_is_the_whole_call_is_not_known() {
    for (duration_us, is_known) in [(20_000_000, false), (21_000_000, true)] {
        let ending = json!({ "tool": "deploy", "duration_us": duration_us });
        let events = [
            ("tool.requested", json!({ "tool": "deploy", "input": {} }), false),
            ("approval.requested", json!({ "tool": "deploy", "reason": "public" }), true),
            (
                "approval.resolved",
                json!({ "tool": "deploy", "answer": "once", "waited_us": 20_000_000 }),
                false,
            ),
            ("tool.finished", ending, true),
        ];
        let lines = events.map(|(event, data, is_marked)| {
            let mut written: Value = serde_json::from_str(&line("a", 1, event, 1, data)).unwrap();
            if is_marked {
                written["handoff"] = "key".into();
            }
            format!("{written}\n")
        });
        let (calls, report) = read(&[&lines.concat()], CallFilter::new());
        let waited = calls[0].question().unwrap().waited();
        assert_eq!(waited, is_known.then_some(Duration::from_secs(20)));
        let expected = if is_known {
            json!({ "questions": 1, "total_us": 20_000_000 })
        } else {
            json!({ "questions": 1, "total_us": 0, "untimed": 1 })
        };
        assert_eq!(report["waiting_for_people"], expected);
    }
}

#[test]
fn any_runtime_completes_it_whichever_journal_is_read_first() {
    for asks in [false, true] {
        let first = admitted("a", ID, asks);
        let (alone, mut expected) = read(&[&first, &completed("a", ID, asks)], CallFilter::new());
        let [call] = &alone[..] else { panic!("{alone:?}") };
        assert_eq!((call.runtime_id().as_str(), call.outcome().as_str()), ("a", "timed_out"));
        assert_eq!(call.question().and_then(|question| question.by()), asks.then_some("ann"));
        assert_eq!(json!([expected["calls"], expected["unfinished"]["count"]]), json!([1, 0]));

        (expected["runtimes"], expected["total_time_us"]) = (2.into(), 0.into());
        let second = completed("b", ID, asks);
        for journals in [[&first, &second], [&second, &first]] {
            let (calls, report) = read(&journals, CallFilter::new());
            assert_eq!((json!(calls), &report), (json!(alone), &expected));
        }
    }
}

#[test]
fn replicas_complete_each_others_calls_however_much_lies_between() {
    let between: String =
        (0..13_000).map(|id| call_lines(id, "2026-01-01T00:00:40Z", "u", "quick", None)).collect();
    let a = admitted("a", ID, true) + &completed("a", ID + 1, true) + &between;
    let b = admitted("b", ID + 1, true) + &completed("b", ID, true);
    let (calls, report) = read(&[&a, &b], CallFilter::new());
    let deploys = calls.iter().filter(|call| call.tool() == "deploy");
    let found = deploys.map(|call| json!([call.runtime_id(), call.id(), call.outcome()]));
    assert_eq!(
        Value::from_iter(found),
        json!([["a", ID, "timed_out"], ["b", ID + 1, "timed_out"]])
    );
    assert_eq!(report["calls"], 13_002);
}

#[test]
fn a_filter_goes_by_when_it_came_in() {
    let new_year = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600);
    let between = new_year + Duration::from_secs(20);
    for asks in [false, true] {
        let (first, second) = (admitted("a", ID, asks), completed("b", ID, asks));
        for journals in [[&first, &second], [&second, &first]] {
            let (calls, report) = read(&journals, CallFilter::new().until(between));
            assert_eq!((calls.len(), &report["outcomes"]), (1, &json!({ "timed_out": 1 })));
            let (calls, report) = read(&journals, CallFilter::new().since(between));
            assert_eq!((calls.len(), &report["calls"]), (0, &json!(0)));
        }
    }
}

#[test]
fn only_a_call_that_was_handed_off_takes_lines_of_another_runtime() {
    let request = line("a", 0, "tool.requested", ID, json!({ "tool": "t", "input": {} }));
    let (calls, _) = read(&[&request, &completed("b", ID, false)], CallFilter::new());
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| call.outcome().as_str())),
        ["unfinished", "timed_out"]
    );
}

#[test]
fn a_runtime_that_runs_it_with_its_ticket_adds_to_the_same_call() {
    let request = line("b", 20, "tool.requested", ID, json!({ "tool": "deploy", "input": {} }));
    let relay = request + &completed("b", ID, false);
    let result = line("a", 40, "tool.finished", ID, json!({ "tool": "deploy", "duration_us": 1 }));
    let first = admitted("a", ID, false);
    // The second runtime's ending may be written after the first has heard of the result.
    let (begun, ended) = relay.split_at(relay.find('\n').unwrap() + 1);
    for rest in [relay.clone(), format!("{relay}{result}"), format!("{begun}{result}{ended}")] {
        let (calls, report) = read(&[&format!("{first}{rest}")], CallFilter::new());
        let [call] = &calls[..] else { panic!("{calls:?}") };
        assert_eq!((call.runtime_id().as_str(), call.outcome().as_str()), ("a", "timed_out"));
        assert_eq!(report["calls"], 1);
    }
}

#[tokio::test]
async fn two_real_runtimes_write_one_call() {
    async fn replica(file: &Scratch) -> Runtime {
        let asking = PermissionLayer::new(|_: &ToolCall| Decision::ask("it is public"));
        let deferring = asking.approver(|_: ApprovalRequest| async { Answer::Deferred });
        let builder = Runtime::builder().journal(file.journal()).layer(deferring);
        builder.tool(Tool::external("deploy")).start().await.unwrap()
    }
    let declined = Err(ToolError::new(ErrorKind::Declined, "no"));
    for (result, outcome) in [(Ok(ToolOutput::text("done")), "succeeded"), (declined, "declined")] {
        let files = [Scratch::new(), Scratch::new()];
        let (a, b) = (replica(&files[0]).await, replica(&files[1]).await);
        let Admission::HandedOff(admitted) = a.admit(call("deploy")).await else { panic!() };
        let _ = b.complete(admitted.call().clone(), admitted.ticket().clone(), result).await;
        a.shutdown().await;
        b.shutdown().await;

        let [first, second] = files.each_ref().map(Scratch::text);
        let (calls, report) = read(&[&first, &second], CallFilter::new());
        assert_eq!(
            (calls.len(), &report["outcomes"]),
            (1, &json!({ outcome: 1 })),
            "{first}{second}"
        );
        assert_eq!(json!(calls[0].runtime_id()), files[0].lines()[0]["runtime"]);
        let (reversed, same) = read(&[&second, &first], CallFilter::new());
        assert_eq!((json!(reversed), same), (json!(calls), report));
    }
}
