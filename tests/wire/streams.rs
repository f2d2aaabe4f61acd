use serde_json::{Value, json};
use tower_tool::event::Events;
use tower_tool::event::payload::{LlmResponse, Usage};
use tower_tool::wire::{Format, Reply, WireError};

use crate::wire::samples::sample;
use crate::wire::{ALL_FORMATS, join};

/// All that a caller can learn from a reply.
fn facts(reply: &Reply) -> Value {
    let calls =
        reply.calls().iter().map(|call| json!([call.model_call_id(), call.name(), call.input()]));
    json!([reply.messages(), reply.text(), Value::from_iter(calls), reply.to_event("r")])
}

fn join_bytes(format: Format, body: &str, size: usize) -> Result<(String, Reply), WireError> {
    let (mut joiner, mut text) = (format.joiner(), String::new());
    for chunk in body.as_bytes().chunks(size) {
        text += joiner.push_bytes(chunk)?;
    }
    Ok((text, joiner.finish()?))
}

fn as_body(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: any\ndata: {event}\n\n: keep alive\n\n")).collect()
}

#[test]
fn a_joined_stream_equals_the_unstreamed_reply() {
    for format in ALL_FORMATS {
        let (body, events) = sample(format);
        let (text, reply) = join(format, &events).unwrap();
        assert_eq!(facts(&reply), facts(&format.read(body).unwrap()), "{format}");
        assert_eq!([text.as_str(), reply.text()], ["Schön, on it."; 2], "{format}");
        let inputs: Vec<_> = reply.calls().iter().map(|call| &call.input()["path"]).collect();
        assert_eq!(inputs, ["a", "b"], "{format}");
        assert!(json!(reply.messages()).to_string().contains("signed"), "{format}");
    }
}

#[test]
fn bytes_may_be_cut_anywhere_and_end_their_lines_in_any_way() {
    for format in ALL_FORMATS {
        let (body, events) = sample(format);
        let (expected, plain) = (facts(&format.read(body.clone()).unwrap()), as_body(&events));
        let bodies = [
            plain.clone() + "data: [DONE]\n\n",
            plain.replace('\n', "\r\n"),
            plain.replace('\n', "\r"),
            plain.replace("data: {", "data:{\ndata: "),
            format!("\u{feff}{}", plain.replace("event: any\n", "")),
            plain.trim_end_matches("\n\n: keep alive\n\n").to_owned(),
            format!("{body:#}"),
            format!("{:#}", json!(events)),
        ];
        for (body, size) in bodies.iter().flat_map(|body| [1, 7, 9999].map(|size| (body, size))) {
            assert_eq!(facts(&join_bytes(format, body, size).unwrap().1), expected, "{body}");
        }
        assert_eq!(join_bytes(format, &plain, 1).unwrap().0, "Schön, on it.");
    }
}

#[test]
fn a_stream_that_ends_early_gives_no_reply() {
    for format in ALL_FORMATS {
        let (_, mut events) = sample(format);
        // In these two, only the usage follows the end.
        if matches!(format, Format::OpenAiChat | Format::Bedrock) {
            events.pop();
        }
        let body = as_body(&events);
        let by_event = (0..events.len()).map(|count| join(format, &events[..count]));
        let cuts = (20..body.len() - 30).step_by(37).map(|at| body.floor_char_boundary(at));
        for outcome in by_event.chain(cuts.map(|at| join_bytes(format, &body[..at], 64))) {
            let error = outcome.unwrap_err().to_string();
            assert_eq!(error, "the stream ended before the reply was complete", "{format}");
        }
    }
}

#[test]
fn an_error_in_a_stream_is_named_and_no_reply_follows_it() {
    let errors = [
        (Format::OpenAiChat, json!({"error": {"message": "Overloaded"}})),
        (Format::OpenAiChat, json!({"error": {"code": "Overloaded"}})),
        (
            Format::OpenAiChat,
            json!({"choices": [{"delta": {}, "error": {"message": "Overloaded"}}]}),
        ),
        (Format::OpenAiResponses, json!({"type": "error", "message": "Overloaded"})),
        (
            Format::OpenAiResponses,
            json!({"type": "response.failed", "response": {"error": {"message": "Overloaded"}}}),
        ),
        (Format::Anthropic, json!({"type": "error", "error": {"message": "Overloaded"}})),
        (Format::Gemini, json!({"error": {"code": 503, "message": "Overloaded"}})),
        (Format::Gemini, json!({"promptFeedback": {"blockReason": "Overloaded"}})),
        (Format::Bedrock, json!({"throttlingException": {"message": "Overloaded"}})),
    ];
    for (format, error) in errors {
        let mut joiner = format.joiner();
        assert!(joiner.push(error).unwrap_err().to_string().contains("Overloaded"));
        assert!(sample(format).1.into_iter().all(|event| joiner.push(event).is_err()));
        assert!(joiner.finish().unwrap_err().to_string().contains("Overloaded"));
    }
}

#[test]
fn a_body_that_is_no_stream_of_this_format_says_what_it_is() {
    for (body, cause) in [
        ("{\n \"error\": {\"message\": \"Bad key\"}\n}", "with an error: Bad key"),
        ("event: error\ndata: Too busy\n\n", "with an error: Too busy"),
        ("<html>Bad gateway</html>", "neither a stream nor JSON"),
        ("data: {oops\n\n", "not JSON"),
        (&as_body(&sample(Format::Anthropic).1), "in the Anthropic Messages format"),
    ] {
        let error = join_bytes(Format::OpenAiChat, body, 5).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_last_event_without_the_output_is_filled_from_the_items() {
    let (body, mut events) = sample(Format::OpenAiResponses);
    events.last_mut().unwrap()["response"]["output"] = json!([]);
    let (_, reply) = join(Format::OpenAiResponses, &events).unwrap();
    assert_eq!(json!(reply.messages()), body["output"]);
}

#[test]
fn a_signature_that_follows_the_text_stays_with_it() {
    let chunk = |part, reason| json!({"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]});
    let last = json!({"text": "", "thoughtSignature": "signed"});
    let events = [chunk(json!({"text": "Hi."}), None), chunk(last, Some("STOP"))];
    let (_, reply) = join(Format::Gemini, &events).unwrap();
    assert_eq!(
        reply.messages()[0]["parts"],
        json!([{"text": "Hi.", "thoughtSignature": "signed"}])
    );
}

#[test]
fn a_reply_names_the_model_that_took_over_from_another() {
    let (_, mut events) = sample(Format::Anthropic);
    let block = json!({"type": "fallback", "from": {"model": "m-1"}, "to": {"model": "m-2"}});
    events.insert(1, json!({"type": "content_block_start", "index": 9, "content_block": block}));
    let (_, reply) = join(Format::Anthropic, &events).unwrap();
    assert_eq!((reply.model(), &reply.messages()[0]["content"][0]), (Some("m-2"), &block));
}

#[test]
fn a_reply_publishes_its_model_its_reason_and_its_usage() {
    let reasons = ["tool_calls", "completed", "tool_use", "STOP", "tool_use"];
    for (format, reason) in ALL_FORMATS.into_iter().zip(reasons) {
        let events = Events::default();
        let mut heard = events.subscribe("llm.response");
        events.publish(format.read(sample(format).0).unwrap().to_event("r-1"));
        let model = if format == Format::Bedrock { "" } else { "m-1" };
        let expected = LlmResponse::new("r-1", model, reason, Usage::new(30, 7));
        assert_eq!(heard.try_recv().unwrap().payload(), Some(expected));
    }
    let bare = Format::OpenAiChat.read(json!({"content": "Hi."})).unwrap();
    assert_eq!((bare.model(), bare.finish_reason(), bare.usage()), (None, None, None));
}
