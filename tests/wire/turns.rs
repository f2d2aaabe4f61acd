//! Turns that take several responses, and tools that come in groups.

use tower_tool::event::payload::Usage;
use tower_tool::testing::MockTool;
use tower_tool::{Tool, ToolOutput};

use super::*;

#[test]
fn a_paused_turn_is_not_final() {
    for (reason, is_final) in [("pause_turn", false), ("compaction", false), ("end_turn", true)] {
        let mut response = body(Format::Anthropic, &[]);
        response["stop_reason"] = reason.into();
        let reply = Format::Anthropic.read(response).unwrap();
        assert_eq!((reply.is_final(), reply.is_cut_off()), (is_final, false), "{reason}");
        assert!(reply.messages().len() == 1 && reply.answer(&[]).is_empty());
    }
}

#[test]
fn the_tokens_of_compaction_count() {
    let usage = json!({"input_tokens": 10, "output_tokens": 1, "iterations": [
        {"type": "compaction", "input_tokens": 300, "cache_read_input_tokens": 4000, "output_tokens": 20},
        {"type": "message", "input_tokens": 10, "output_tokens": 1},
    ]});
    let mut response = body(Format::Anthropic, &[]);
    let events = [
        json!({"type": "message_start", "message": response}),
        json!({"type": "message_delta", "delta": {}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    response["usage"] = usage;
    for reply in
        [Format::Anthropic.read(response).unwrap(), join(Format::Anthropic, &events).unwrap().1]
    {
        assert_eq!(reply.usage(), Some(Usage::new(4310, 21)));
    }
}

#[test]
fn a_reply_that_gemini_continues_is_joined_into_one() {
    let response = |parts: Value, reason: Value, token: Value| {
        let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": reason, "continuationToken": token});
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 7}})
    };
    let first = response(json!([{"text": "One, "}]), "CONTINUATION".into(), "dG9r".into());
    let second = response(json!([{"text": "two."}]), Value::Null, Value::Null);
    let last = response(
        json!([{"functionCall": {"name": "look", "args": {}}}]),
        "STOP".into(),
        Value::Null,
    );

    let mut joiner = Format::Gemini.joiner();
    for (chunk, token) in [(&first, Some("dG9r")), (&second, None), (&last, None)] {
        joiner.push_bytes(format!("data: {chunk}\n\n").as_bytes()).unwrap();
        assert_eq!(joiner.continuation_token(), token);
    }
    let reply = joiner.finish().unwrap();
    assert_eq!((reply.text(), reply.usage()), ("One, two.", Some(Usage::new(200, 14))));
    assert!(!reply.is_cut_off() && reply.calls()[0].check_input().is_ok());

    assert!(join(Format::Gemini, std::slice::from_ref(&first)).unwrap().1.is_cut_off());
    assert!(
        join(Format::Gemini, &[first, second]).unwrap_err().to_string().contains("ended before")
    );
}

#[test]
fn a_result_repeats_the_toolset_of_its_call() {
    let blocks = json!([
        {"type": "text", "text": "On it."},
        {"type": "tool_use", "id": "a", "name": "look", "input": {}, "toolset_name": null},
        {"type": "tool_use", "id": "b", "name": "find", "input": {}, "toolset_name": "browser"},
    ]);
    let answer = Format::Anthropic.read(blocks).unwrap().answer(&[Ok(ToolOutput::text("seen"))]);
    let toolsets = [0, 1].map(|place| answer[0]["content"][place].get("toolset_name"));
    assert_eq!(toolsets, [None, Some(&json!("browser"))]);
}

#[test]
fn functions_of_one_name_in_two_namespaces_are_two_tools() {
    let items = [json!("crm"), json!("billing"), json!("delete"), Value::Null].map(|namespace| {
        json!({"type": "function_call", "name": "delete", "namespace": namespace, "arguments": "{}"})
    });
    let reply = Format::OpenAiResponses.read(json!(items)).unwrap();
    let names = Vec::from_iter(reply.calls().iter().map(|call| call.name()));
    assert_eq!(names, ["crm.delete", "billing.delete", "delete", "delete"]);
    assert_eq!(reply.messages()[0]["name"], "delete");
}

#[test]
fn a_tool_of_a_set_is_found_in_any_namespace() {
    let specs = ["look", "crm.look", "crm.delete"]
        .map(|name| Tool::new(name, MockTool::new()).spec().clone());
    let tools = Format::OpenAiResponses.tool_set(&specs);
    for (namespace, name, expected) in [
        ("files", "look", "look"),
        ("crm", "look", "crm.look"),
        ("crm", "delete", "crm.delete"),
        ("crm", tools.offered_name("crm.delete"), "crm.delete"),
        ("billing", "delete", "billing.delete"),
    ] {
        let item = json!({"type": "function_call", "name": name, "namespace": namespace, "arguments": "{}"});
        assert_eq!(tools.read(json!([item])).unwrap().calls()[0].name(), expected);
    }
}
