use std::collections::HashSet;

use serde_json::{Value, json};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::wire::Format;
use tower_tool::{ErrorKind, Runtime, Tool, ToolError, ToolOutput};

use crate::wire::{ALL_FORMATS, FORMATS, body, call_ids, reply_with_ids, results_in};

fn one_call(format: Format) -> Value {
    let input = json!({"path": "a.txt"});
    let arguments = if format == Format::Anthropic { input } else { input.to_string().into() };
    body(format, &[(json!("c1"), "read", arguments)])
}

#[test]
fn a_reply_is_read_from_the_body_or_from_any_part_that_holds_the_call() {
    let parts: [(Format, &[&str]); 5] = [
        (
            Format::OpenAiChat,
            &[
                "",
                "/choices/0",
                "/choices/0/message",
                "/choices/0/message/tool_calls",
                "/choices/0/message/tool_calls/0",
            ],
        ),
        (Format::OpenAiResponses, &["", "/output", "/output/3"]),
        (Format::Anthropic, &["", "/content", "/content/3"]),
        (
            Format::Gemini,
            &[
                "",
                "/candidates/0",
                "/candidates/0/content",
                "/candidates/0/content/parts",
                "/candidates/0/content/parts/2",
            ],
        ),
        (
            Format::Bedrock,
            &[
                "",
                "/output",
                "/output/message",
                "/output/message/content",
                "/output/message/content/1",
            ],
        ),
    ];
    for (format, places) in parts {
        for place in places {
            let part = one_call(format).pointer(place).unwrap().clone();
            assert_eq!(Format::detect(&part), Some(format), "{place}");
            let reply = format.read(part).unwrap();
            let [call] = reply.calls() else { panic!("{format} {place}: {reply:?}") };
            assert_eq!(
                (call.model_call_id(), call.name(), call.input()),
                (Some("c1"), "read", &json!({"path": "a.txt"}))
            );
        }
    }
}

#[test]
fn the_messages_keep_reasoning_and_leave_out_the_envelope() {
    let expected = [
        json!([one_call(Format::OpenAiChat)["choices"][0]["message"]]),
        one_call(Format::OpenAiResponses)["output"].clone(),
        json!([{"role": "assistant", "content": one_call(Format::Anthropic)["content"]}]),
    ];
    for (format, expected) in FORMATS.into_iter().zip(expected) {
        let reply = format.read(one_call(format)).unwrap();
        assert_eq!(json!(reply.messages()), expected);
        assert_eq!(reply.text(), "On it.");
    }
}

#[test]
fn a_reply_of_text_alone_has_no_calls_and_needs_no_answer() {
    for format in FORMATS {
        let reply = format.read(body(format, &[])).unwrap();
        assert_eq!((reply.calls().len(), reply.text(), reply.answer(&[])), (0, "On it.", vec![]));
        assert_eq!(reply.messages()[0].get("tool_calls"), None);
    }
    let refusal = json!({"role": "assistant", "content": null, "refusal": "No.", "tool_calls": null, "function_call": null});
    assert_eq!(Format::OpenAiChat.read(refusal).unwrap().text(), "No.");
}

#[tokio::test]
async fn a_bad_call_has_its_events_and_its_result_and_the_others_run() {
    for format in FORMATS {
        let tool = MockTool::new();
        let runtime =
            Runtime::builder().tool(Tool::new("read", tool.clone())).start().await.unwrap();
        let recorder = EventRecorder::new(runtime.events());
        let calls = [
            (json!("cut"), "read", json!(r#"{"path": "a.t"#)),
            (json!("list"), "read", json!([1])),
            (json!("typo"), "reed", json!("{}")),
            (json!("nameless"), "", json!("{}")),
            (json!("blank"), "read", json!(" ")),
            (json!("null"), "read", Value::Null),
            (json!("twice"), "read", json!(json!(r#"{"n": "{}"}"#).to_string())),
        ];
        let reply = format.read(body(format, &calls)).unwrap();
        let results = futures::future::join_all(
            reply.calls().iter().map(|call| runtime.execute(call.clone())),
        )
        .await;

        let kinds: Vec<_> = results
            .iter()
            .filter_map(|result| result.as_ref().err().map(ToolError::kind))
            .collect();
        assert_eq!(
            kinds,
            [
                ErrorKind::InvalidInput,
                ErrorKind::InvalidInput,
                ErrorKind::UnknownTool,
                ErrorKind::UnknownTool
            ]
        );
        assert_eq!(tool.inputs(), [json!({}), json!({}), json!({"n": "{}"})]);
        assert_eq!(recorder.names().iter().filter(|name| *name == "tool.requested").count(), 7);
        let (ids, texts): (Vec<_>, Vec<_>) =
            results_in(format, &reply.answer(&results)).into_iter().unzip();
        assert_eq!(ids, ["cut", "list", "typo", "nameless", "blank", "null", "twice"]);
        assert!(
            texts[0].as_str().unwrap().contains("not valid JSON in field `path`"),
            "{}",
            texts[0]
        );
    }
}

#[test]
fn anthropic_gets_only_objects_back_as_input() {
    let calls = [(json!("a"), "read", json!(r#"{"n": 1}"#)), (json!("b"), "read", json!(7))];
    let reply = Format::Anthropic.read(body(Format::Anthropic, &calls)).unwrap();
    let blocks = &reply.messages()[0]["content"];
    assert_eq!((&blocks[3]["input"], &blocks[4]["input"]), (&json!({"n": 1}), &json!({})));
    assert_eq!(reply.calls()[1].input(), 7);
}

#[test]
fn missing_and_repeated_ids_are_replaced_in_the_calls_the_messages_and_the_answer() {
    let long = json!("x".repeat(40));
    let given = [
        json!("a"),
        json!("a"),
        json!("a"),
        json!("a_3"),
        Value::Null,
        json!(""),
        json!(7),
        long.clone(),
        long,
    ];
    for format in FORMATS {
        let reply = reply_with_ids(format, &given);
        let ids = call_ids(&reply);
        assert_eq!([ids[0], ids[1], ids[3], ids[6]], ["a", "a_2", "a_3", "7"]);
        assert_eq!(ids.iter().collect::<HashSet<_>>().len(), given.len());
        assert!(ids.iter().all(|id| (1..=40).contains(&id.len())), "{ids:?}");

        let sent_back = if format == Format::OpenAiResponses {
            json!(reply.messages())
        } else {
            reply.messages()[0].clone()
        };
        assert_eq!(call_ids(&format.read(sent_back).unwrap()), ids);
        let results: Vec<_> = ids.iter().map(|id| Ok(ToolOutput::text(*id))).collect();
        let expected: Vec<_> = ids.iter().map(|id| (id.to_string(), json!(id))).collect();
        assert_eq!(results_in(format, &reply.answer(&results)), expected);
        assert_ne!(
            call_ids(&reply_with_ids(format, &given))[4],
            ids[4],
            "the next reply must not reuse it"
        );
    }
}

#[test]
fn custom_tool_calls_are_answered_in_their_own_form() {
    let chat = json!({"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}]});
    let reply = Format::OpenAiChat.read(chat).unwrap();
    assert_eq!((reply.calls()[0].name(), reply.calls()[0].input()), ("sql", &json!("select 1")));

    let caller = json!({"type": "program", "caller_id": "p"});
    let item = json!({"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "{}", "caller": caller});
    let answer = Format::OpenAiResponses.read(item).unwrap().answer(&[Ok(ToolOutput::text("1"))]);
    assert_eq!(
        answer,
        [
            json!({"type": "custom_tool_call_output", "call_id": "c", "output": "1", "caller": caller})
        ]
    );
}

#[test]
fn a_call_whose_output_is_among_the_items_does_not_run_again() {
    let call =
        |id| json!({"type": "function_call", "call_id": id, "name": "pay", "arguments": "{}"});
    let items = json!([call("done"), {"type": "function_call_output", "call_id": "done", "output": "paid"}, call("open")]);
    let reply = Format::OpenAiResponses.read(items).unwrap();
    assert_eq!(call_ids(&reply), ["open"]);
    assert_eq!(reply.answer(&[Ok(ToolOutput::text("ok"))])[0]["call_id"], "open");
}

#[test]
fn a_reply_in_another_format_is_an_error_and_not_an_empty_reply() {
    for written in ALL_FORMATS {
        for format in ALL_FORMATS.into_iter().filter(|format| *format != written) {
            let error = format.read(one_call(written)).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("the reply is in the {written} format, not {format}")
            );
        }
    }
}

#[test]
fn what_is_no_reply_is_refused_with_its_cause() {
    let cases = [
        (
            json!({"type": "error", "error": {"message": "Over\u{1b}[2Jloaded"}}),
            r"with an error: Over\u{1b}[2Jloaded",
        ),
        (json!({"error": "model not found"}), "with an error: model not found"),
        (json!({"choices": [{"delta": {"tool_calls": []}}]}), "piece of a stream"),
        (json!([{"type": "content_block_start", "content_block": {}}]), "piece of a stream"),
        (json!({"type": "response.output_item.done"}), "piece of a stream"),
        (json!({"model": "m", "messages": []}), "list of messages"),
        (
            json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]),
            "list of messages",
        ),
        (json!({"role": "user", "content": []}), "role is `user`"),
        (json!("text"), "expected a"),
        (json!({}), "expected a"),
    ];
    for format in ALL_FORMATS {
        for (value, cause) in &cases {
            let error = format.read(value.clone()).unwrap_err().to_string();
            assert!(error.contains(cause), "{format} {value}: {error}");
        }
    }
    for (value, cause) in [
        (json!({"role": "assistant", "tool_calls": "[]"}), "`tool_calls` is not a list"),
        (
            json!({"role": "assistant", "function_call": {"name": "f"}}),
            "deprecated `function_call`",
        ),
        (json!({"choices": []}), "expected a completion"),
    ] {
        assert!(Format::OpenAiChat.read(value).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn a_function_call_with_no_name_is_no_call() {
    for empty in [json!({"name": "", "arguments": ""}), json!({"name": null}), json!({})] {
        let message = json!({"role": "assistant", "content": "Hi.", "function_call": empty});
        let reply = Format::OpenAiChat.read(message).unwrap();
        assert_eq!(reply.messages(), [json!({"role": "assistant", "content": "Hi."})]);
        assert!(reply.calls().is_empty());
    }
}

#[test]
fn an_empty_custom_call_beside_a_function_does_not_hide_it() {
    let function = json!({"name": "read", "arguments": r#"{"n": 1}"#});
    let call = json!({"id": "c", "type": "function", "function": function, "custom": {"name": "", "input": ""}});
    let chunk =
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]});
    let (_, joined) = crate::wire::join(Format::OpenAiChat, &[chunk]).unwrap();
    for reply in [Format::OpenAiChat.read(call).unwrap(), joined] {
        assert_eq!((reply.calls()[0].name(), reply.calls()[0].input()), ("read", &json!({"n": 1})));
    }
}

#[test]
fn neither_debug_nor_an_error_shows_a_secret() {
    let secret = ["ghp", &"a1B2".repeat(9)].join("_");
    let reply = Format::OpenAiChat.read(
        json!({"content": secret, "tool_calls": [{"function": {"arguments": {"key": secret}}}]}),
    );
    let error = Format::OpenAiChat
        .read(json!({"error": {"message": format!("Bad key {secret}")}}))
        .unwrap_err();
    assert!(!format!("{:?} {error} {error:?}", reply.unwrap()).contains(&secret));
}
