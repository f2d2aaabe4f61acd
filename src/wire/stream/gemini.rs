//! The chunks of Gemini, each of which is a response with the next parts.

use serde_json::{Value, json};

use super::Join;
use super::merge::{append, field, first_choice, take, take_list, update};
use crate::wire::WireError;
use crate::wire::gemini::{refuse_blocked_prompt, spoken};

const SIGNATURE: &str = "thoughtSignature";

#[derive(Default)]
pub(super) struct Response {
    body: Value,
    parts: Vec<Value>,
    finish_reason: Value,
    continuation_token: Value,
    /// The `usageMetadata` of each response that a later one has continued.
    earlier_usage: Vec<Value>,
}

impl Join for Response {
    fn push(&mut self, mut chunk: Value, text: &mut String) -> Result<(), WireError> {
        refuse_blocked_prompt(&chunk)?;
        if self.continuation_token().is_some() && chunk["candidates"][0]["content"].is_object() {
            self.earlier_usage.push(take(&mut self.body, "usageMetadata"));
            (self.finish_reason, self.continuation_token) = Default::default();
        }
        for key in ["modelVersion", "usageMetadata"] {
            update(field(&mut self.body, key), take(&mut chunk, key));
        }
        let Some(mut candidate) = first_choice(&mut chunk, "candidates") else { return Ok(()) };
        update(&mut self.finish_reason, take(&mut candidate, "finishReason"));
        update(&mut self.continuation_token, take(&mut candidate, "continuationToken"));
        for mut part in take_list(&mut take(&mut candidate, "content"), "parts") {
            text.push_str(spoken(&part).unwrap_or_default());
            match self.parts.last_mut() {
                _ if part["text"] == "" && part[SIGNATURE].is_null() => {}
                Some(last) if goes_on(last, &part) => {
                    append(&mut last["text"], take(&mut part, "text"));
                    update(last, part);
                }
                _ => self.parts.push(part),
            }
        }
        Ok(())
    }

    fn continuation_token(&self) -> Option<&str> {
        self.continuation_token.as_str().filter(|_| self.finish_reason == "CONTINUATION")
    }

    fn into_body(self: Box<Self>) -> Option<Value> {
        let reason =
            self.finish_reason.as_str().filter(|reason| *reason != "FINISH_REASON_UNSPECIFIED")?;
        let mut body = self.body;
        for (key, count) in self.earlier_usage.iter().filter_map(Value::as_object).flatten() {
            let Some(count) = count.as_u64() else { continue };
            let total = field(field(&mut body, "usageMetadata"), key);
            *total = count.saturating_add(total.as_u64().unwrap_or(0)).into();
        }
        *field(&mut body, "candidates") = json!([{"finishReason": reason}]);
        body["candidates"][0]["content"]["parts"] = self.parts.into();
        Some(body)
    }
}

/// Whether two parts are pieces of one text. Each signature needs a part of its own.
fn goes_on(last: &Value, next: &Value) -> bool {
    last["text"].is_string()
        && next["text"].is_string()
        && (last["thought"] == true) == (next["thought"] == true)
        && (last[SIGNATURE].is_null() || next[SIGNATURE].is_null())
}
