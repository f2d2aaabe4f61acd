//! The events of Anthropic Messages.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Join;
use super::merge::{append, field, parse_arguments, take, take_list, update};
use crate::wire::{WireError, text_of};

#[derive(Default)]
pub(super) struct Message {
    body: Value,
    blocks: Vec<Block>,
    /// Where the newest block with each index is.
    places: HashMap<u64, usize>,
    has_stopped: bool,
}

struct Block {
    value: Value,
    input: String,
    /// The server says that the block is no part of the content.
    is_incomplete: bool,
}

impl Message {
    fn start(&mut self, index: Option<u64>, value: Value, text: &mut String) {
        text.push_str(&text_of(&value));
        // Another model takes over here, and an unstreamed response names the last one.
        if value["type"] == "fallback" {
            update(field(&mut self.body, "model"), value["to"]["model"].clone());
        }
        self.places.extend(index.map(|index| (index, self.blocks.len())));
        self.blocks.push(Block { value, input: String::new(), is_incomplete: false });
    }

    fn block(&mut self, index: Option<u64>) -> Option<&mut Block> {
        match index {
            Some(index) => self.blocks.get_mut(*self.places.get(&index)?),
            None => self.blocks.last_mut(),
        }
    }
}

impl Join for Message {
    fn push(&mut self, mut event: Value, text: &mut String) -> Result<(), WireError> {
        let index = event["index"].as_u64();
        match take(&mut event, "type").as_str().unwrap_or_default() {
            "message_start" if !self.blocks.is_empty() => {
                return Err(WireError::new("a second message began before the first was read"));
            }
            "message_start" => {
                self.body = take(&mut event, "message");
                for (index, block) in (0..).zip(take_list(&mut self.body, "content")) {
                    self.start(Some(index), block, text);
                }
            }
            "content_block_start" => self.start(index, take(&mut event, "content_block"), text),
            "content_block_delta" => {
                let missing = || WireError::new("a piece came for a block that has not begun");
                self.block(index).ok_or_else(missing)?.add(take(&mut event, "delta"), text);
            }
            "content_block_stop" => {
                if let Some(block) = self.block(index) {
                    block.is_incomplete = event["incomplete"] == true;
                }
            }
            "message_delta" => {
                update(&mut self.body, take(&mut event, "delta"));
                update(field(&mut self.body, "usage"), take(&mut event, "usage"));
            }
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        Ok(())
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let mut body = self.has_stopped.then_some(self.body)?;
        if let Some(last) = self.blocks.last().filter(|block| block.is_incomplete) {
            *field(&mut body, "incomplete_content") = json!([last.value]);
        }
        let complete = self.blocks.into_iter().filter(|block| !block.is_incomplete);
        *field(&mut body, "content") = complete.map(Block::into_value).collect();
        Some(body)
    }
}

impl Block {
    fn add(&mut self, delta: Value, text: &mut String) {
        let Value::Object(mut fields) = delta else { return };
        fields.remove("type");
        for (key, value) in fields {
            match key.as_str() {
                "partial_json" => self.input.push_str(value.as_str().unwrap_or_default()),
                "citation" => append(field(&mut self.value, "citations"), json!([value])),
                "thinking" => append(field(&mut self.value, &key), value),
                "text" => {
                    text.push_str(value.as_str().unwrap_or_default());
                    append(field(&mut self.value, &key), value);
                }
                _ => update(field(&mut self.value, &key), value),
            }
        }
    }

    fn into_value(mut self) -> Value {
        if !self.input.trim().is_empty() {
            *field(&mut self.value, "input") = parse_arguments(self.input);
        }
        self.value
    }
}
