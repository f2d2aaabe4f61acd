use serde_json::{Value, json};
use tower_tool::testing::MockTool;
use tower_tool::wire::{Format, Reply};
use tower_tool::{ErrorKind, Runtime, Tool};

use crate::wire::samples::sample;
use crate::wire::{ALL_FORMATS, body, join};

/// Where each format says why it stopped, and its words for a limit and for a filter.
fn stopped_early(format: Format, body: &Value) -> [(&'static str, Value); 2] {
    let reasons = match format {
        Format::OpenAiChat => ["length", "content_filter"],
        Format::OpenAiResponses => ["max_output_tokens", "content_filter"],
        Format::Anthropic => ["max_tokens", "refusal"],
        Format::Gemini => ["MAX_TOKENS", "SAFETY"],
        _ => ["max_tokens", "guardrail_intervened"],
    };
    reasons.map(|reason| {
        let mut body = body.clone();
        *match format {
            Format::OpenAiChat => &mut body["choices"][0]["finish_reason"],
            Format::OpenAiResponses => &mut body["incomplete_details"]["reason"],
            Format::Anthropic => &mut body["stop_reason"],
            Format::Gemini => &mut body["candidates"][0]["finishReason"],
            _ => &mut body["stopReason"],
        } = reason.into();
        (reason, body)
    })
}

/// The inputs that ran, and the errors of the calls that did not.
async fn run(reply: &Reply) -> (Vec<Value>, Vec<String>) {
    let tool = MockTool::new();
    let runtime = Runtime::builder().tool(Tool::new("read", tool.clone())).start().await.unwrap();
    let results = runtime.batch(reply.calls().to_vec()).await;
    let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::InvalidInput && !error.started()));
    (tool.inputs(), errors.iter().map(ToString::to_string).collect())
}

#[tokio::test]
async fn a_call_that_may_be_incomplete_does_not_run_and_the_one_before_it_does() {
    for format in ALL_FORMATS {
        for last in
            [json!(""), Value::Null, json!({}), json!({"path": "b"}), json!(r#"{"path": "b"#)]
        {
            let is_text = matches!(format, Format::OpenAiChat | Format::OpenAiResponses);
            let first = if is_text { json!(r#"{"path": "a"}"#) } else { json!({"path": "a"}) };
            let body = body(format, &[(json!("c1"), "read", first), (json!("c2"), "read", last)]);
            for (reason, body) in stopped_early(format, &body) {
                let reply = format.read(body).unwrap();
                let (inputs, errors) = run(&reply).await;
                assert!(reply.is_cut_off());
                assert_eq!(inputs, [json!({"path": "a"})], "{format}");
                assert!(errors[0].starts_with(&format!("The reply was cut off (`{reason}`)")));
            }
        }
    }
}

#[tokio::test]
async fn text_that_is_whole_json_runs_although_the_reply_was_cut_off() {
    for format in [Format::OpenAiChat, Format::OpenAiResponses] {
        let [(_, body), _] = stopped_early(format, &sample(format).0);
        assert_eq!(run(&format.read(body).unwrap()).await.0.len(), 2);
    }
}

#[tokio::test]
async fn an_item_that_is_marked_incomplete_does_not_run() {
    let item =
        json!({"type": "function_call", "name": "read", "arguments": "", "status": "incomplete"});
    let (inputs, errors) = run(&Format::OpenAiResponses.read(item).unwrap()).await;
    assert_eq!((inputs.len(), errors.len()), (0, 1));
}

#[tokio::test]
async fn the_last_call_of_a_reply_that_the_server_has_not_finished_does_not_run() {
    let unfinished = [
        (Format::Anthropic, "stop_reason", "server_timeout", json!({"path": "b"})),
        (Format::OpenAiResponses, "status", "in_progress", json!("")),
        (Format::OpenAiResponses, "status", "queued", json!("")),
        (Format::OpenAiResponses, "status", "failed", json!("")),
    ];
    for (format, key, state, arguments) in unfinished {
        let mut body = body(format, &[(json!("c1"), "read", arguments)]);
        body[key] = state.into();
        let reply = format.read(body).unwrap();
        let (inputs, errors) = run(&reply).await;
        assert_eq!((reply.is_cut_off(), inputs.len(), errors.len()), (true, 0, 1), "{state}");
    }
}

#[tokio::test]
async fn a_streamed_call_that_was_cut_off_does_not_run_and_can_be_sent_back() {
    for (piece, is_marked) in [("", false), (r#"{"path": "b"#, false), (r#"{"path": "b"#, true)] {
        let (_, mut events) = sample(Format::Anthropic);
        events[14]["delta"]["partial_json"] = piece.into();
        events[17]["incomplete"] = is_marked.into();
        events[18]["delta"]["stop_reason"] = "max_tokens".into();
        let (_, reply) = join(Format::Anthropic, &events).unwrap();
        let (inputs, errors) = run(&reply).await;
        assert_eq!((inputs, errors.len()), (vec![json!({"path": "a"})], usize::from(!is_marked)));
        let sent_back = &reply.messages()[0]["content"][3]["input"];
        assert_eq!(*sent_back, if is_marked { Value::Null } else { json!({}) });
    }
}
