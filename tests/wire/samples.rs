//! One reply in each format, as a response and as a stream: it thinks, speaks and makes two calls.

use serde_json::{Value, json};
use tower_tool::wire::Format;

pub fn sample(format: Format) -> (Value, Vec<Value>) {
    match format {
        Format::OpenAiChat => chat(),
        Format::OpenAiResponses => responses(),
        Format::Anthropic => anthropic(),
        Format::Gemini => gemini(),
        _ => bedrock(),
    }
}

pub fn chunk(delta: Value) -> Value {
    json!({"model": "m-1", "usage": null, "choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

fn chat() -> (Value, Vec<Value>) {
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "read", "arguments": arguments}});
    let start = |index, id| {
        chunk(
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": "read", "arguments": ""}}]}),
        )
    };
    let piece = |index, text| {
        chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]}))
    };
    let detail = |text, signature| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 7});
    let message = json!({
        "role": "assistant", "content": "Schön, on it.", "refusal": null,
        "reasoning": "Two files.", "reasoning_details": detail("Two files.", "signed"),
        "tool_calls": [call("c1", r#"{"path":"a"}"#), call("c2", r#"{"path":"b"}"#)],
    });
    let events = vec![
        json!({"choices": [], "model": "", "prompt_filter_results": []}),
        chunk(json!({"role": "assistant", "content": "", "refusal": null})),
        chunk(
            json!({"role": "assistant", "reasoning": "Two ", "reasoning_details": detail("Two ", "")}),
        ),
        chunk(json!({"reasoning": "files.", "reasoning_details": detail("files.", "")})),
        chunk(json!({"reasoning": null, "reasoning_details": detail("", "signed")})),
        chunk(json!({"content": "Schön, "})),
        json!({"choices": [{"index": 1, "delta": {"content": "Another choice."}}]}),
        chunk(json!({"content": "on it."})),
        start(0, "c1"),
        start(1, "c2"),
        piece(1, r#"{"pa"#),
        piece(0, r#"{"path":"#),
        piece(1, r#"th":"b"}"#),
        piece(0, r#""a"}"#),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
        json!({"choices": [], "usage": usage}),
    ];
    (
        json!({"model": "m-1", "usage": usage, "choices": [{"finish_reason": "tool_calls", "message": message}]}),
        events,
    )
}

fn responses() -> (Value, Vec<Value>) {
    let call = |id, arguments, status| json!({"type": "function_call", "call_id": id, "name": "read", "arguments": arguments, "status": status});
    let output = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Schön, on it."}]}),
        call("c1", r#"{"path":"a"}"#, "completed"),
        call("c2", r#"{"path":"b"}"#, "completed"),
    ];
    let added = |index, item| json!({"type": "response.output_item.added", "output_index": index, "item": item});
    let done = |index: usize| json!({"type": "response.output_item.done", "output_index": index, "item": output[index]});
    let delta = |kind, index, delta| json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": delta});
    let body = json!({"model": "m-1", "status": "completed", "error": null, "output": output, "usage": {"input_tokens": 30, "output_tokens": 7}});
    let events = vec![
        json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}),
        added(0, json!({"type": "reasoning", "id": "rs_1", "summary": []})),
        delta("reasoning_text", 0, "Two files."),
        done(0),
        added(1, json!({"type": "message", "role": "assistant", "content": []})),
        delta("output_text", 1, "Schön, "),
        delta("output_text", 1, "on it."),
        done(1),
        added(2, call("c1", "", "in_progress")),
        added(3, call("c2", "", "in_progress")),
        delta("function_call_arguments", 3, r#"{"path":"b"}"#),
        delta("function_call_arguments", 2, r#"{"path":"a"}"#),
        done(3),
        done(2),
        json!({"type": "response.completed", "response": body}),
    ];
    (body, events)
}

fn anthropic() -> (Value, Vec<Value>) {
    let call = |id, input| json!({"type": "tool_use", "id": id, "name": "read", "input": input});
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, kind, key: &str, value| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: value}});
    let stop = |index| json!({"type": "content_block_stop", "index": index});
    let usage = |output| json!({"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": output});
    let content = json!([
        {"type": "thinking", "thinking": "Two files.", "signature": "signed"},
        {"type": "text", "text": "Schön, on it."},
        call("c1", json!({"path": "a"})),
        call("c2", json!({"path": "b"})),
    ]);
    let events = vec![
        json!({"type": "message_start", "message": {"type": "message", "role": "assistant", "model": "m-1", "content": [], "stop_reason": null, "usage": usage(1)}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        json!({"type": "ping"}),
        delta(0, "thinking_delta", "thinking", "Two "),
        delta(0, "thinking_delta", "thinking", "files."),
        delta(0, "signature_delta", "signature", "signed"),
        stop(0),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, "text_delta", "text", "Schön, "),
        delta(1, "text_delta", "text", "on it."),
        stop(1),
        start(2, call("c1", json!({}))),
        start(3, call("c2", json!({}))),
        delta(2, "input_json_delta", "partial_json", r#"{"path":"#),
        delta(3, "input_json_delta", "partial_json", r#"{"path":"b"}"#),
        delta(2, "input_json_delta", "partial_json", r#""a"}"#),
        stop(2),
        stop(3),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": null, "output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ];
    (
        json!({"type": "message", "role": "assistant", "model": "m-1", "stop_reason": "tool_use", "content": content, "usage": usage(7)}),
        events,
    )
}

fn gemini() -> (Value, Vec<Value>) {
    let response = |parts: Value, reason: Option<&str>| {
        let usage =
            json!({"promptTokenCount": 30, "candidatesTokenCount": 4, "thoughtsTokenCount": 3});
        json!({"modelVersion": "m-1", "usageMetadata": usage, "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]})
    };
    let first = json!({"functionCall": {"id": "c1", "name": "read", "args": {"path": "a"}}, "thoughtSignature": "signed"});
    let second = json!({"functionCall": {"id": "c2", "name": "read", "args": {"path": "b"}}});
    let events = vec![
        response(json!([{"text": "Two ", "thought": true}]), None),
        response(json!([{"text": "files.", "thought": true}, {"text": "Schön, "}]), None),
        response(json!([{"text": "on it."}]), None),
        response(json!([first]), None),
        response(json!([second]), None),
        response(json!([{"text": ""}]), Some("STOP")),
    ];
    let parts =
        json!([{"text": "Two files.", "thought": true}, {"text": "Schön, on it."}, first, second]);
    (response(parts, Some("STOP")), events)
}

fn bedrock() -> (Value, Vec<Value>) {
    let call =
        |id, path| json!({"toolUse": {"toolUseId": id, "name": "read", "input": {"path": path}}});
    let start = |index, id| json!({"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": id, "name": "read"}}}});
    let delta =
        |index, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
    let usage = json!({"inputTokens": 10, "cacheReadInputTokens": 20, "outputTokens": 7});
    let content = json!([
        {"reasoningContent": {"reasoningText": {"text": "Two files.", "signature": "signed"}}},
        {"text": "Schön, on it."},
        call("c1", "a"),
        call("c2", "b"),
    ]);
    let events = vec![
        json!({"messageStart": {"role": "assistant"}}),
        delta(0, json!({"reasoningContent": {"text": "Two "}})),
        delta(0, json!({"reasoningContent": {"text": "files."}})),
        delta(0, json!({"reasoningContent": {"signature": "signed"}})),
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        delta(1, json!({"text": "Schön, "})),
        delta(1, json!({"text": "on it."})),
        start(2, "c1"),
        start(3, "c2"),
        delta(2, json!({"toolUse": {"input": r#"{"path":"#}})),
        delta(3, json!({"toolUse": {"input": r#"{"path":"b"}"#}})),
        delta(2, json!({"toolUse": {"input": r#""a"}"#}})),
        json!({"messageStop": {"stopReason": "tool_use"}}),
        json!({"metadata": {"usage": usage}}),
    ];
    (
        json!({"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "tool_use", "usage": usage}),
        events,
    )
}
