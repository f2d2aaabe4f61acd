//! The events of Bedrock's ConverseStream, each as an object whose one key is the event's type.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Join;
use super::merge::{append, field, parse_arguments, take, update};
use crate::wire::WireError;

pub(super) const EVENTS: [&str; 5] =
    ["messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"];

#[derive(Default)]
pub(super) struct Response {
    blocks: BTreeMap<u64, Value>,
    stop_reason: Option<Value>,
    usage: Value,
}

impl Join for Response {
    fn push(&mut self, event: Value, text: &mut String) -> Result<(), WireError> {
        let Value::Object(event) = event else { return Ok(()) };
        for (kind, mut event) in event {
            let index = event["contentBlockIndex"].as_u64().unwrap_or(0);
            match kind.as_str() {
                "contentBlockStart" => {
                    update(self.blocks.entry(index).or_default(), take(&mut event, "start"));
                }
                "contentBlockDelta" => {
                    add(self.blocks.entry(index).or_default(), take(&mut event, "delta"), text);
                }
                "messageStop" => self.stop_reason = Some(take(&mut event, "stopReason")),
                "metadata" => self.usage = take(&mut event, "usage"),
                _ if kind.ends_with("Exception") => {
                    let message = event["message"].as_str().unwrap_or_default();
                    return Err(WireError::from_server(&format!("{kind}: {message}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let mut body = json!({"stopReason": self.stop_reason?, "usage": self.usage});
        let blocks = self.blocks.into_values().filter(Value::is_object);
        body["output"]["message"]["content"] = blocks.map(finish).collect();
        Some(body)
    }
}

fn add(block: &mut Value, delta: Value, text: &mut String) {
    let Value::Object(fields) = delta else { return };
    for (kind, mut delta) in fields {
        let inner = field(block, &kind);
        match kind.as_str() {
            "text" => {
                text.push_str(delta.as_str().unwrap_or_default());
                append(inner, delta);
            }
            "toolUse" => append(field(inner, "input"), take(&mut delta, "input")),
            "toolResult" => append(field(inner, "content"), delta),
            "citation" => append(inner, json!([delta])),
            "reasoningContent" if delta["redactedContent"].is_null() => {
                let reasoning = field(inner, "reasoningText");
                let more = delta["text"].as_str().unwrap_or_default();
                append(field(reasoning, "text"), more.into());
                if let signature @ Value::String(_) = take(&mut delta, "signature") {
                    append(field(reasoning, "signature"), signature);
                }
            }
            _ => update(inner, delta),
        }
    }
}

/// Gives a block the shape that it has in a response.
fn finish(mut block: Value) -> Value {
    if let Some(citations) = block.get("citation") {
        let content = json!([{"text": block["text"].as_str().unwrap_or_default()}]);
        return json!({"citationsContent": {"content": content, "citations": citations}});
    }
    if let Some(call) = block.get_mut("toolUse") {
        let input = field(call, "input");
        *input = match input.take() {
            Value::String(text) if !text.trim().is_empty() => parse_arguments(text),
            Value::String(_) | Value::Null => json!({}),
            whole => whole,
        };
    }
    block
}
