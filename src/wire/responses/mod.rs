//! OpenAI Responses.

pub(super) mod local;

use std::collections::HashSet;

use serde_json::{Value, json};

use self::local::LocalTool;
use super::outcome::{Outcome, Piece};
use super::reply::{Parts, SentCall};
use super::{WireError, entries, ids, into_entries, text_of};

pub(super) fn recognizes(reply: &Value) -> bool {
    let marked = |item: &Value| is_call(item) || item["content"][0]["type"] == "output_text";
    reply["output"].is_array() || entries(reply).iter().any(marked)
}

fn is_call(item: &Value) -> bool {
    item["type"] == "function_call" || is_custom(item) || LocalTool::of(item).is_some()
}

fn is_custom(item: &Value) -> bool {
    item["type"] == "custom_tool_call"
}

/// Tells the calls that wait for a result from those whose output stands among the same items.
fn open_calls(items: &[Value]) -> impl Fn(&Value) -> bool + use<> {
    let is_output =
        |item: &&Value| item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output"));
    let answered: HashSet<_> = items
        .iter()
        .filter(is_output)
        // The output of `local_shell` may have the call's id only as its own.
        .filter_map(|item| item["call_id"].as_str().or(item["id"].as_str()))
        .map(str::to_owned)
        .collect();
    move |item| is_call(item) && !item["call_id"].as_str().is_some_and(|id| answered.contains(id))
}

pub(super) fn read(mut reply: Value) -> Result<Parts, WireError> {
    let mut items = if reply["output"].is_array() {
        into_entries(reply["output"].take())
    } else if reply.is_array() || recognizes(&reply) {
        into_entries(reply)
    } else {
        return Err(WireError::new(
            "expected a response with a list of items in its `output`, or that list",
        ));
    };
    let is_open = open_calls(&items);
    let invented_ids = ids::make_unique(items.iter_mut().filter(|item| is_open(item)), "call_id");
    let is_open = open_calls(&items);
    let calls = items.iter().filter(|item| is_open(item)).map(call).collect();
    let texts: Vec<_> = items
        .iter()
        .filter(|item| item["type"] == "message")
        .map(|item| text_of(&item["content"]))
        .collect();
    Ok(Parts { messages: items, calls, invented_ids, text: texts.join("\n") })
}

fn call(item: &Value) -> SentCall {
    let arguments = &item[if is_custom(item) { "input" } else { "arguments" }];
    let call = match LocalTool::of(item) {
        Some(tool) => tool.call(item),
        None => {
            SentCall::new(&item["call_id"], &item["name"], arguments).within(&item["namespace"])
        }
    };
    if item["status"] == "incomplete" { call.cut_off() } else { call }
}

pub(super) fn answer<'a>(
    items: &[Value],
    outcomes: impl Iterator<Item = Outcome<'a>>,
) -> Vec<Value> {
    let mut images = Vec::new();
    let output = |(item, outcome): (&Value, Outcome<'a>)| {
        let mut output = match LocalTool::of(item) {
            Some(tool) => tool.output(item, outcome, &mut images),
            None => function_output(item, outcome),
        };
        if item["caller"].is_object() {
            output["caller"] = item["caller"].clone();
        }
        output
    };
    let is_open = open_calls(items);
    let mut outputs: Vec<_> =
        items.iter().filter(|item| is_open(item)).zip(outcomes).map(output).collect();
    if !images.is_empty() {
        outputs.push(
            json!({"role": "user", "content": Value::from_iter(images.into_iter().map(part))}),
        );
    }
    outputs
}

fn function_output(item: &Value, outcome: Outcome<'_>) -> Value {
    let kind = if is_custom(item) { "custom_tool_call_output" } else { "function_call_output" };
    let mut output = json!({"type": kind, "call_id": outcome.id});
    output["output"] = outcome.with_failure_in_words().into_content(part);
    output
}

fn part(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Text(text) => json!({"type": "input_text", "text": text}),
        Piece::Image(image) => {
            json!({"type": "input_image", "image_url": image.url(), "detail": "auto"})
        }
    }
}

pub(super) fn definition(mut function: Value, schema: Value) -> Value {
    function["type"] = "function".into();
    function["parameters"] = schema;
    // Strict mode takes only part of JSON Schema, and the toolbox checks the input anyway.
    function["strict"] = false.into();
    function
}
