//! A report counts the calls that the log lists, also where lines are lost.

use serde_json::{Value, json};
use tower_tool::journal::{JournalReader, RecordedCall, Report};

use crate::journal::support::{Scratch, figures, line};

/// Fails unless both readers find as many calls.
fn read(text: String) -> (Vec<RecordedCall>, Value) {
    let file = Scratch::holding(text);
    let calls = JournalReader::open([&file.path]).unwrap().calls();
    let (calls, report): (Vec<_>, _) = (calls.map(Result::unwrap).collect(), file.report());
    assert_eq!(calls.len() as u64, report.calls());
    (calls, figures(&report))
}

fn event(name: &str, id: u64) -> String {
    line("a", 0, name, id, json!({ "tool": "t", "input": { "n": id }, "duration_us": 1 }))
}

#[test]
fn a_call_counts_although_only_its_start_is_left() {
    let (_, report) = read(event("tool.started", 1));
    let first = &report["unfinished"]["first"][0];
    assert_eq!(json!([first["stage"], first["input_preview"]]), json!(["started", r#"{"n":1}"#]));
}

#[test]
fn an_id_that_is_used_again_is_another_call() {
    let (_, report) = read(event("tool.requested", 1).repeat(2) + &event("tool.finished", 1));
    assert_eq!(json!([report["calls"], report["unfinished"]["count"]]), json!([2, 1]));
}

#[test]
fn a_call_whose_request_is_lost_keeps_both_of_its_tools() {
    let routed = json!({ "tool": "credit", "original_tool": "refund", "input": {} });
    let audit = line("a", 0, "audit.call", 1, routed);
    let start = line("a", 0, "tool.started", 1, json!({ "tool": "credit", "input": {} }));
    let end = line("a", 0, "tool.finished", 1, json!({ "tool": "refund", "duration_us": 1 }));
    for lines in [&[&*audit, &start][..], &[&audit, &start, &end], &[&start, &end]] {
        let (calls, report) = read(lines.concat());
        assert_eq!((calls[0].tool(), calls[0].final_tool()), ("refund", Some("credit")));
        assert_eq!(report["tools"][0]["tool"], "refund");
    }
}

#[test]
fn many_calls_at_once_are_not_doubled() {
    let all = |name| (0..15_000).map(move |id| event(name, id));
    let (calls, _) = read(all("tool.requested").chain(all("tool.finished")).collect());
    assert_eq!(calls.len(), 15_000);
}

#[test]
fn a_null_input_is_an_input() {
    let request = |id| line("a", 0, "tool.requested", id, json!({ "tool": "t", "input": null }));
    let (calls, report) = read(request(1) + &request(2));
    assert_eq!((calls[0].input_json(), &report["repeated_calls"]), (Some("null"), &json!(1)));
}

#[test]
fn a_call_whose_request_is_lost_can_be_a_repeat() {
    let again = line("a", 0, "tool.started", 2, json!({ "tool": "t", "input": { "n": 1 } }));
    assert_eq!(read(event("tool.requested", 1) + &again).1["repeated_calls"], 1);
}

#[test]
fn calls_that_never_end_are_not_all_held() {
    let first = line("a", 0, "tool.requested", 0, json!({ "tool": "t" }));
    let request = |id| first.replace(r#""call_id":0"#, &format!(r#""call_id":{id}"#));
    // The newer format ends the reading, so a call that was held until the end is never given.
    let file = Scratch::holding(String::from_iter((0..140_000).map(request)) + r#"{"v":2}"#);
    let reader = || JournalReader::open([&file.path]).unwrap();
    assert!(reader().calls().next().unwrap().is_ok());
    let mut given = 0;
    assert!(Report::from_journals_with(reader(), |_| given += 1).is_err() && given > 0);
}
