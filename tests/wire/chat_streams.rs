//! The ways in which servers that are compatible with Chat Completions differ from it.

use std::collections::HashSet;

use serde_json::{Value, json};
use tower_tool::wire::{Format, Reply};

use crate::wire::samples::chunk;
use crate::wire::{call_ids, join};

fn reply_of(deltas: impl IntoIterator<Item = Value>) -> Reply {
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let events: Vec<_> = deltas.into_iter().map(chunk).chain([end]).collect();
    join(Format::OpenAiChat, &events).unwrap().1
}

/// Each piece is `index|id|name|arguments`, and an empty field is left out.
#[track_caller]
fn assert_calls(pieces: &[&str], expected: Value) {
    let reply = reply_of(pieces.iter().map(|piece| {
        let fields: Vec<_> = piece.split('|').map(|field| (!field.is_empty()).then_some(field)).collect();
        let index = fields[0].map(|index| index.parse::<u64>().unwrap());
        json!({"tool_calls": [{"index": index, "id": fields[1], "function": {"name": fields[2], "arguments": fields[3]}}]})
    }));
    let calls = reply.calls().iter().map(|call| json!([call.name(), call.input()]));
    assert_eq!(Value::from_iter(calls), expected, "{pieces:?}");
    assert_eq!(call_ids(&reply).iter().collect::<HashSet<_>>().len(), reply.calls().len());
}

#[test]
fn two_calls_stay_apart_whatever_is_left_out_or_repeated() {
    let cases: [&[&str]; 13] = [
        &[r#"|a|f|{"n""#, "|||:1}", r#"|b|f|{"n""#, "|||:2}"],
        &[r#"|a|f|{"n""#, r#"|b|f|{"n""#, "|a||:1}", "|b||:2}"],
        &[r#"0|a|f|{"n""#, "0|||:1}", "0|b|f|", r#"0|||{"n":2}"#],
        &[r#"0|a|f|{"n""#, r#"0|b|f|{"n""#, "0|a|f|:1}", "0|b|f|:2}"],
        &[r#"0|a|f|{"n""#, r#"1|a|f|{"n""#, "0|a||:1}", "1|a||:2}"],
        &[r#"0||f|{"n""#, r#"1||f|{"n""#, "0|||:1}", "1|||:2}"],
        &[r#"1|b|f|{"n""#, r#"0|a|f|{"n""#, "0|||:1}", "1|||:2}"],
        &[r#"0|a|f|{"n""#, "|||:1}", r#"1|b|f|{"n""#, "|||:2}"],
        &[r#"0|a|f|{"n""#, "0|x||:1}", r#"1|b|f|{"n""#, "1|y||:2}"],
        &[r#"||f|{"n":1}"#, r#"||f|{"n":2}"#],
        &[r#"0|a|f|{"n":1}"#, r#"0|a|f|{"n":2}"#],
        &["0|a|f|", r#"0|||{"n":1}"#, "0|a|f|", r#"0|||{"n":2}"#],
        &[r#"18446744073709551615|a|f|{"n":1}"#, r#"18446744073709551615|b|f|{"n":2}"#],
    ];
    cases.iter().for_each(|case| assert_calls(case, json!([["f", {"n": 1}], ["f", {"n": 2}]])));
    assert_calls(&["||f|", "||g|"], json!([["f", {}], ["g", {}]]));
    assert_calls(&["0||f|{}", "0||g|{}"], json!([["f", {}], ["g", {}]]));
}

#[test]
fn one_call_does_not_become_two() {
    let cases: [&[&str]; 6] = [
        &[r#"0|a|read|{"n":"#, r#"0|a|read|{"m":"}\"}""#, "0|a|read|}}", "0|a|read|"],
        &["0|a|re|", "0||ad|", r#"0|||{"n":{"m":"}\"}"}}"#],
        &["0|a||", "0||read|", r#"0|||{"n":{"m":"}\"}"}}"#],
        &["0|a|read|{}", r#"0|||{"n":{"m":"}\"}"}}"#],
        &[r#"0|a|read|{"n":"#, r#"0|||{"m":"}\"}"}}"#, r#"0|a|read|{"n":{"m":"}\"}"}}"#],
        &[r#"0|a|read|{"n":{"m":"}\"}"}}"#, "1|||"],
    ];
    cases.iter().for_each(|case| assert_calls(case, json!([["read", {"n": {"m": "}\"}"}}]])));
}

#[test]
fn a_call_keeps_its_signature_and_arguments_that_come_as_an_object() {
    let call = json!({"id": "a", "type": "function", "function": {"name": "f", "arguments": {"n": 1}},
        "extra_content": {"google": {"thought_signature": "signed"}}});
    assert_eq!(
        reply_of([json!({"tool_calls": [call]})]).messages()[0]["tool_calls"],
        json!([call])
    );
}

#[test]
fn content_may_change_between_text_and_parts() {
    let thinking = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let pieces =
        [json!(""), json!([thinking("H")]), json!([thinking("m.")]), json!("Ye"), json!("s.")];
    let reply = reply_of(pieces.map(|content| json!({"content": content})));
    assert_eq!(
        reply.messages()[0]["content"],
        json!([thinking("Hm."), {"type": "text", "text": "Yes."}])
    );
    assert_eq!(reply.text(), "Yes.");
}

#[test]
fn done_ends_a_stream_that_gives_no_reason() {
    let mut joiner = Format::OpenAiChat.joiner();
    joiner.push(chunk(json!({"content": "Hi."}))).unwrap();
    joiner.push_bytes(b"data: [DONE]\n\n").unwrap();
    assert_eq!(joiner.finish().unwrap().text(), "Hi.");
}

#[test]
fn done_does_not_end_a_call_whose_arguments_are_open() {
    for (arguments, is_whole) in [("", false), ("{", false), ("{}", true)] {
        let call = json!({"id": "a", "function": {"name": "f", "arguments": arguments}});
        let mut joiner = Format::OpenAiChat.joiner();
        joiner.push(chunk(json!({"tool_calls": [call]}))).unwrap();
        joiner.push_bytes(b"data: [DONE]\n\n").unwrap();
        assert_eq!(joiner.finish().is_ok(), is_whole, "{arguments}");
    }
}
