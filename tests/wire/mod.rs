//! The providers' formats. The expected shapes follow the types of their official Python SDKs.

#![cfg(feature = "wire")]

mod answers;
mod chat_streams;
mod cut_off;
mod definitions;
mod gemini_and_bedrock;
mod generated;
#[cfg(feature = "packs")]
mod local_tools;
mod replies;
mod samples;
#[cfg(feature = "schema")]
mod schemas;
mod streams;
mod turns;

use serde_json::{Value, json};
use tower_tool::wire::{Format, Reply, WireError};

const FORMATS: [Format; 3] = [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic];

const ALL_FORMATS: [Format; 5] = [
    Format::OpenAiChat,
    Format::OpenAiResponses,
    Format::Anthropic,
    Format::Gemini,
    Format::Bedrock,
];

/// A whole response body with one call for each `(id, name, arguments)`.
fn body(format: Format, calls: &[(Value, &str, Value)]) -> Value {
    let list = |call: fn(&Value, &str, &Value) -> Value| {
        calls.iter().map(move |(id, name, input)| call(id, name, input))
    };
    match format {
        Format::OpenAiChat => {
            let calls = list(
                |id, name, input| json!({"id": id, "type": "function", "function": {"name": name, "arguments": input}}),
            );
            let message = json!({"role": "assistant", "content": "On it.", "refusal": null, "tool_calls": Value::from_iter(calls)});
            json!({"id": "chatcmpl-1", "object": "chat.completion", "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]})
        }
        Format::OpenAiResponses => {
            let mut output = vec![
                json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}),
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it."}]}),
                json!({"type": "web_search_call", "id": "ws_1", "status": "completed"}),
            ];
            output.extend(list(|id, name, input| json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": input})));
            json!({"id": "resp_1", "object": "response", "error": null, "output": output})
        }
        Format::Gemini => {
            let mut parts =
                vec![json!({"text": "Hm.", "thought": true}), json!({"text": "On it."})];
            parts.extend(list(
                |id, name, input| json!({"functionCall": {"id": id, "name": name, "args": input}}),
            ));
            json!({"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": parts}}]})
        }
        Format::Bedrock => {
            let mut content = vec![json!({"text": "On it."})];
            content.extend(list(|id, name, input| json!({"toolUse": {"toolUseId": id, "name": name, "input": input}})));
            json!({"stopReason": "tool_use", "output": {"message": {"role": "assistant", "content": content}}})
        }
        _ => {
            let mut content = vec![
                json!({"type": "thinking", "thinking": "Hm.", "signature": "opaque"}),
                json!({"type": "text", "text": "On it."}),
                json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}),
            ];
            content.extend(list(|id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input})));
            json!({"id": "msg_1", "type": "message", "role": "assistant", "stop_reason": "tool_use", "content": content})
        }
    }
}

fn reply_with_ids(format: Format, ids: &[Value]) -> Reply {
    let calls: Vec<_> = ids.iter().map(|id| (id.clone(), "look", json!({}))).collect();
    format.read(body(format, &calls)).unwrap()
}

/// The text as it arrived, and the reply.
fn join(format: Format, events: &[Value]) -> Result<(String, Reply), WireError> {
    let (mut joiner, mut text) = (format.joiner(), String::new());
    for event in events {
        text += joiner.push(event.clone())?;
    }
    Ok((text, joiner.finish()?))
}

fn call_ids(reply: &Reply) -> Vec<&str> {
    reply.calls().iter().map(|call| call.model_call_id().unwrap()).collect()
}

/// The id and the content of each result in an answer.
fn results_in(format: Format, answer: &[Value]) -> Vec<(String, Value)> {
    let (entries, id, content) = match format {
        Format::OpenAiChat => (answer, "tool_call_id", "content"),
        Format::OpenAiResponses => (answer, "call_id", "output"),
        _ => (
            answer.first().map_or(answer, |message| message["content"].as_array().unwrap()),
            "tool_use_id",
            "content",
        ),
    };
    entries
        .iter()
        .filter_map(|entry| Some((entry[id].as_str()?.to_owned(), entry[content].clone())))
        .collect()
}
