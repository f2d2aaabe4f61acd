use std::fmt;

use serde_json::Value;

use super::outcome::Outcome;
use super::{Format, anthropic, chat, responses};
use crate::{ToolCall, ToolResult};

/// What a model said, from [`Format::read`]: its text, its calls, and the way to answer them.
///
/// Each call has an id that no other in the reply has. `Debug` shows ids and sizes only.
#[derive(Clone)]
pub struct Reply {
    pub(super) format: Format,
    pub(super) messages: Vec<Value>,
    pub(super) calls: Vec<ToolCall>,
    pub(super) text: String,
}

impl Reply {
    /// The calls, in the model's order. If there are none, the model is done.
    pub fn calls(&self) -> &[ToolCall] {
        &self.calls
    }

    /// What the model wrote beside the calls, without its reasoning. May be empty.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The reply as it goes into the conversation, with its reasoning and signatures intact.
    ///
    /// Send these back, not the original: where the model left out or repeated an id, they carry
    /// the one that [`answer`](Self::answer) uses.
    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// The messages that follow [`messages`](Self::messages), from the results in the order of
    /// [`calls`](Self::calls).
    ///
    /// Providers refuse a conversation with an unanswered call. So if the results end early, the
    /// remaining calls are answered with an error.
    ///
    /// # Panics
    ///
    /// If there are more results than calls.
    pub fn answer(&self, results: &[ToolResult]) -> Vec<Value> {
        assert!(
            results.len() <= self.calls.len(),
            "{} results for {} calls",
            results.len(),
            self.calls.len()
        );
        let outcomes = self
            .calls
            .iter()
            .enumerate()
            .map(|(index, call)| Outcome::new(call, results.get(index)));
        match self.format {
            Format::OpenAiChat => chat::answer(outcomes),
            Format::OpenAiResponses => responses::answer(&self.messages, outcomes),
            Format::Anthropic => anthropic::answer(outcomes),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("format", &self.format)
            .field("calls", &self.calls)
            .field("text_bytes", &self.text.len())
            .finish_non_exhaustive()
    }
}

/// A call from whatever stands where its name and arguments belong.
pub(super) fn call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let name = name.as_str().unwrap_or_default();
    let call = match arguments {
        Value::String(text) => ToolCall::from_json(name, text),
        other => ToolCall::new(name, other.clone()),
    };
    call.with_model_call_id(id.as_str().unwrap_or_default())
}
