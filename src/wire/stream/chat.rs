//! The chunks of OpenAI Chat Completions.

use serde_json::{Value, json};

use super::Join;
use super::chat_calls::Calls;
use super::merge::{append, field, first_choice, take, take_list, update};
use crate::wire::{WireError, text_of};

#[derive(Default)]
pub(super) struct Completion {
    body: Value,
    message: Value,
    calls: Calls,
    finish_reason: Value,
    /// Some servers end with `[DONE]` and give no reason.
    is_done: bool,
}

impl Join for Completion {
    fn push(&mut self, mut chunk: Value, text: &mut String) -> Result<(), WireError> {
        for key in ["model", "usage"] {
            update(field(&mut self.body, key), take(&mut chunk, key));
        }
        let Some(mut choice) = first_choice(&mut chunk, "choices") else { return Ok(()) };
        update(&mut self.finish_reason, take(&mut choice, "finish_reason"));
        // A server that does not stream sends the whole message as its one chunk.
        let is_whole = self.message.is_null() && !choice["delta"].is_object();
        let mut delta = take(&mut choice, if is_whole { "message" } else { "delta" });
        text.push_str(&text_of(&delta["content"]));
        text.push_str(delta["refusal"].as_str().unwrap_or_default());
        take_list(&mut delta, "tool_calls").into_iter().for_each(|call| self.calls.push(call));
        if let Value::Object(mut fields) = delta {
            // These describe the chunk, and servers do not take them back in a message.
            fields.retain(|key, _| !matches!(&**key, "tool_calls" | "index" | "channel"));
            merge(&mut self.message, "", fields.into());
            *field(&mut self.message, "role") = "assistant".into();
        }
        Ok(())
    }

    fn done(&mut self) {
        // Gateways also send it when they have lost their server, perhaps in the middle of a call.
        self.is_done = !self.message.is_null() && self.calls.are_closed();
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let Self { mut body, mut message, calls, finish_reason, is_done } = *self;
        if !is_done && finish_reason.as_str().is_none_or(str::is_empty) {
            return None;
        }
        let calls = calls.into_list();
        let content = field(&mut message, "content");
        if content == "" && !calls.is_empty() {
            content.take();
        }
        message["tool_calls"] = calls.into();
        *field(&mut body, "choices") = json!([{"finish_reason": finish_reason}]);
        body["choices"][0]["message"] = message;
        Some(body)
    }
}

/// Whether a field comes in pieces. Others, such as a type or a signature, come whole and may repeat.
fn is_text(key: &str) -> bool {
    matches!(key, "content" | "refusal" | "text" | "summary" | "thinking" | "transcript" | "data")
        || key.starts_with("reasoning")
}

fn merge(all: &mut Value, key: &str, more: Value) {
    match (all, more) {
        (all, Value::Object(fields)) => {
            fields.into_iter().for_each(|(key, value)| merge(field(all, &key), &key, value));
        }
        (Value::Array(parts), Value::Array(more)) => {
            more.into_iter().for_each(|part| add(parts, part))
        }
        // Mistral's `content` changes between text and a list of parts.
        (Value::Array(parts), Value::String(text)) => add(parts, text_part(text)),
        (all @ Value::String(_), more @ Value::Array(_)) => {
            let text = all.as_str().unwrap_or_default().to_owned();
            *all = json!([]);
            merge(all, key, text.into());
            merge(all, key, more);
        }
        (all, more) if is_text(key) => append(all, more),
        (all, more) => update(all, more),
    }
}

fn text_part(text: String) -> Value {
    json!({"type": "text", "text": text})
}

/// Adds a part to a list, or to the list's last part if it goes on with that one's text.
fn add(parts: &mut Vec<Value>, part: Value) {
    let has = |part: &Value, key: &str| !part[key].is_null() && part[key] != "";
    let has_text = |part: &Value| ["text", "summary", "thinking"].iter().any(|key| has(part, key));
    match parts.last_mut() {
        _ if part["type"] == "text" && !has_text(&part) => {}
        Some(last)
            if ["type", "index"].iter().all(|key| last[key] == part[key])
                && (has_text(last) || last["text"] == "")
                && !(has(last, "signature") && has_text(&part)) =>
        {
            merge(last, "", part);
        }
        _ => parts.push(part),
    }
}
