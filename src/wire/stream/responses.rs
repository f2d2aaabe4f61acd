//! The events of OpenAI Responses. The last one holds the whole response.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Join;
use super::merge::{append, field, take};
use crate::wire::responses::local::LocalTool;
use crate::wire::{WireError, refuse_error};

#[derive(Default)]
pub(super) struct Response {
    /// For servers that leave the output out of the last event.
    items: BTreeMap<u64, Value>,
    messages: usize,
    body: Option<Value>,
}

impl Join for Response {
    fn push(&mut self, mut event: Value, text: &mut String) -> Result<(), WireError> {
        let kind = take(&mut event, "type");
        let kind = kind.as_str().unwrap_or_default().trim_start_matches("response.");
        let last = self.items.last_key_value().map_or(0, |(index, _)| *index);
        let index = event["output_index"].as_u64();
        match kind {
            "output_text.delta" => text.push_str(event["delta"].as_str().unwrap_or_default()),
            "output_item.added" => {
                if event["item"]["type"] == "message" {
                    self.messages += 1;
                    text.extend((self.messages > 1).then_some('\n'));
                }
                let mut item = take(&mut event, "item");
                // Its input is an object, which does not show that a part is missing.
                if LocalTool::of(&item).is_some() && item["status"] != "completed" {
                    item["status"] = "incomplete".into();
                }
                self.items.insert(index.unwrap_or(last.saturating_add(1)), item);
            }
            "output_item.done" => {
                self.items.insert(index.unwrap_or(last), take(&mut event, "item"));
            }
            "function_call_arguments.delta" => {
                if let Some(item) = self.items.get_mut(&index.unwrap_or(last)) {
                    append(field(item, "arguments"), take(&mut event, "delta"));
                }
            }
            "completed" | "incomplete" | "done" => self.body = Some(take(&mut event, "response")),
            "failed" => {
                refuse_error(&event["response"])?;
                return Err(WireError::from_server("the response failed"));
            }
            _ => {}
        }
        Ok(())
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let mut body = self.body?;
        if body["output"].as_array().is_none_or(Vec::is_empty) {
            *field(&mut body, "output") = self.items.into_values().collect();
        }
        Some(body)
    }
}
