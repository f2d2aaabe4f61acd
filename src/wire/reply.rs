use std::collections::HashSet;
use std::fmt;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::metadata::Metadata;
use super::outcome::Outcome;
use super::tool_set::RealNames;
use super::{Format, anthropic, bedrock, chat, gemini, responses};
use crate::event::payload::{LlmResponse, Usage};
use crate::util::text::quoted;
use crate::{ToolCall, ToolResult};

/// What a model said, from [`Format::read`]: its text, its calls, and the way to answer them.
///
/// Each call has an id that no other in the reply has. `Debug` shows ids and sizes only.
#[derive(Clone)]
pub struct Reply {
    format: Format,
    messages: Vec<Value>,
    calls: Vec<ToolCall>,
    text: String,
    metadata: Metadata,
}

/// What each format's reader finds in a reply.
pub(super) struct Parts {
    pub(super) messages: Vec<Value>,
    pub(super) calls: Vec<SentCall>,
    pub(super) invented_ids: HashSet<String>,
    pub(super) text: String,
}

impl Reply {
    pub(super) fn new(format: Format, parts: Parts, metadata: Metadata, names: &RealNames) -> Self {
        let Parts { messages, calls, invented_ids, text } = parts;
        let read = |sent: SentCall| {
            let invented = invented_ids.get(&sent.id);
            let call = sent.into_call(&metadata, names);
            match invented {
                Some(id) => call.with_request_id(id),
                None => call,
            }
        };
        let calls = calls.into_iter().map(read).collect();
        Self { format, messages, calls, text, metadata }
    }

    /// The calls, in the model's order.
    pub fn calls(&self) -> &[ToolCall] {
        &self.calls
    }

    /// Whether the loop ends here: the reply has no calls, and the provider has not paused the turn.
    ///
    /// A paused turn goes on when its [`messages`](Self::messages) are sent back.
    pub fn is_final(&self) -> bool {
        self.calls.is_empty() && !matches!(self.finish_reason(), Some("pause_turn" | "compaction"))
    }

    /// What the model wrote beside the calls, without its reasoning. May be empty.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The model that answered, if the response names it. Bedrock's does not.
    pub fn model(&self) -> Option<&str> {
        self.metadata.model.as_deref()
    }

    /// Why the model stopped, in the provider's word, such as `tool_calls` or `MAX_TOKENS`.
    pub fn finish_reason(&self) -> Option<&str> {
        self.metadata.finish_reason.as_deref()
    }

    /// Whether a limit on length, a filter or a fault stopped the model before it was done.
    ///
    /// That includes a Responses body that is `queued`, `in_progress` or `failed`.
    pub fn is_cut_off(&self) -> bool {
        self.metadata.is_cut_off
    }

    /// The tokens that the request took, with cached input, reasoning and compaction.
    pub fn usage(&self) -> Option<Usage> {
        self.metadata.usage
    }

    /// The `llm.response` event for this reply: `events.publish(reply.to_event("request-1"))`.
    /// What the response did not say is empty or zero.
    pub fn to_event(&self, request_id: impl Into<String>) -> LlmResponse {
        let (model, reason) = (self.model().unwrap_or_default(), self.finish_reason());
        LlmResponse::new(
            request_id,
            model,
            reason.unwrap_or_default(),
            self.usage().unwrap_or_default(),
        )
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
            Format::Anthropic => anthropic::answer(&self.messages, outcomes),
            Format::Gemini => gemini::answer(&self.messages, outcomes),
            Format::Bedrock => bedrock::answer(outcomes),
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

/// A call as it stands in a reply.
pub(super) struct SentCall {
    id: String,
    name: String,
    namespace: Option<String>,
    arguments: Value,
    /// The model went on after the call, so its arguments are complete.
    has_ended: bool,
    /// The server says that its arguments are not complete.
    is_cut_off: bool,
}

impl SentCall {
    /// A call from whatever stands where its id, name and arguments belong.
    pub(super) fn new(id: &Value, name: &Value, arguments: &Value) -> Self {
        let [id, name] = [id, name].map(|text| text.as_str().unwrap_or_default().to_owned());
        let arguments = arguments.clone();
        Self { id, name, namespace: None, arguments, has_ended: false, is_cut_off: false }
    }

    /// OpenAI gives a deferred function that is in no namespace its own name as one.
    pub(super) fn within(self, namespace: &Value) -> Self {
        let namespace = namespace.as_str().filter(|given| !given.is_empty() && *given != self.name);
        Self { namespace: namespace.map(Into::into), ..self }
    }

    pub(super) fn ended(self, has_ended: bool) -> Self {
        Self { has_ended, ..self }
    }

    pub(super) fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    /// For providers that take only an object back as a call's input.
    pub(super) fn leave_an_object_in(&self, input: &mut Value) {
        if !input.is_object() {
            let call = to_call("", self.arguments.clone());
            *input = call.input().as_object().cloned().unwrap_or_default().into();
        }
    }

    /// Text shows that it is complete by being JSON. An object does not: servers close it themselves.
    fn is_complete(&self) -> bool {
        match &self.arguments {
            Value::String(text) => serde_json::from_str::<IgnoredAny>(text).is_ok(),
            _ => self.has_ended,
        }
    }

    fn into_call(self, metadata: &Metadata, real_names: &RealNames) -> ToolCall {
        let is_cut_off = self.is_cut_off || (metadata.is_cut_off && !self.is_complete());
        let offered = real_names.get(&self.name);
        // A definition that the set gave stays that tool's, in whatever namespace it was put.
        let qualified = (self.namespace.map(|namespace| format!("{namespace}.{}", self.name)))
            .filter(|whole| offered.is_none() || real_names.values().any(|real| real == whole));
        let name = qualified.as_ref().or(offered).unwrap_or(&self.name);
        let mut call = to_call(name, self.arguments);
        if is_cut_off {
            let reason = metadata.finish_reason.as_deref().filter(|_| metadata.is_cut_off);
            let reason = reason.map(|reason| format!(" ({})", quoted(reason))).unwrap_or_default();
            let why = format!(
                "The reply was cut off{reason}, so the arguments of this call may be incomplete \
                 and it was not run. Send it again, in smaller parts if it was long."
            );
            call = ToolCall::invalid(call.name(), call.input().clone(), why);
        }
        call.with_model_call_id(self.id)
    }
}

fn to_call(name: &str, arguments: Value) -> ToolCall {
    match arguments {
        Value::String(text) => ToolCall::from_json(name, &text),
        other => ToolCall::new(name, other),
    }
}
