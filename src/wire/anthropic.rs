//! Anthropic Messages.

use serde_json::{Value, json};

use super::outcome::{Outcome, Piece};
use super::reply::{Parts, SentCall};
use super::{WireError, entries, ids, into_entries, text_of};

pub(super) fn recognizes(reply: &Value) -> bool {
    let marked = |entry: &Value| is_call(entry) || entries(&entry["content"]).iter().any(is_call);
    entries(reply).iter().any(marked)
        || (reply["type"] == "message" && reply.get("stop_reason").is_some())
}

/// Not `server_tool_use` or `mcp_tool_use`, which the provider runs itself.
fn is_call(block: &Value) -> bool {
    block["type"] == "tool_use"
}

pub(super) fn read(mut reply: Value) -> Result<Parts, WireError> {
    if reply.is_array() && entries(&reply).iter().any(|entry| entry["role"].is_string()) {
        return Err(WireError::conversation());
    }
    // With this field, the server has moved the block that was cut off out of the content.
    let all_ended = reply["incomplete_content"].get(0).is_some();
    let mut content = if reply.is_array() || is_call(&reply) {
        into_entries(reply).into()
    } else if reply["content"].is_array() || reply["content"].is_string() {
        reply["content"].take()
    } else {
        return Err(WireError::new(
            "expected a message with a list of blocks in its `content`, or that list",
        ));
    };
    let (mut calls, mut invented_ids) = (Vec::new(), Default::default());
    if let Some(blocks) = content.as_array_mut() {
        invented_ids = ids::make_unique(blocks.iter_mut().filter(|block| is_call(block)), "id");
        let last = blocks.len().saturating_sub(1);
        for (place, block) in blocks.iter_mut().enumerate().filter(|(_, block)| is_call(block)) {
            let call = SentCall::new(&block["id"], &block["name"], &block["input"]);
            call.leave_an_object_in(&mut block["input"]);
            calls.push(call.ended(all_ended || place < last));
        }
    }
    let text = text_of(&content);
    // A request may not hold the response's other fields.
    let mut message = json!({"role": "assistant"});
    message["content"] = content;
    Ok(Parts { messages: vec![message], calls, invented_ids, text })
}

/// All results go into one message, ahead of any other block, and an error holds only text.
pub(super) fn answer<'a>(
    messages: &[Value],
    outcomes: impl Iterator<Item = Outcome<'a>>,
) -> Vec<Value> {
    let mut images = Vec::new();
    let tool_result = |(call, outcome): (&Value, Outcome<'a>)| {
        let mut result = json!({"type": "tool_result", "tool_use_id": outcome.id});
        if call["toolset_name"].is_string() {
            result["toolset_name"] = call["toolset_name"].clone();
        }
        if outcome.failed {
            result["is_error"] = true.into();
            result["content"] = outcome.into_text(&mut images).into();
        } else {
            result["content"] = outcome.into_content(block);
        }
        result
    };
    let calls = messages
        .iter()
        .flat_map(|message| entries(&message["content"]))
        .filter(|block| is_call(block));
    let mut blocks: Vec<_> = calls.zip(outcomes).map(tool_result).collect();
    if blocks.is_empty() {
        return Vec::new();
    }
    blocks.extend(images.into_iter().map(block));
    let mut message = json!({"role": "user"});
    message["content"] = blocks.into();
    vec![message]
}

fn block(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Text(text) => json!({"type": "text", "text": text}),
        Piece::Image(image) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.data}})
        }
    }
}

pub(super) fn definition(mut tool: Value, schema: Value) -> Value {
    tool["input_schema"] = schema;
    tool
}
