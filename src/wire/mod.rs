//! The JSON that model providers speak.
//!
#![doc = include_str!("../../docs/wire.md")]

mod anthropic;
mod chat;
mod ids;
mod outcome;
mod reply;
mod responses;

use std::fmt;

use serde_json::{Map, Value, json};

pub use self::reply::Reply;
use crate::ToolSpec;
use crate::util::text::{Printable, quoted};

/// A provider's way of writing tool calls, results and definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// OpenAI's Chat Completions, which most other servers speak too.
    OpenAiChat,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
}

impl Format {
    /// The format of a reply from an unknown source. A message of text alone may show none.
    pub fn detect(reply: &Value) -> Option<Self> {
        if chat::recognizes(reply) {
            Some(Self::OpenAiChat)
        } else if responses::recognizes(reply) {
            Some(Self::OpenAiResponses)
        } else {
            anthropic::recognizes(reply).then_some(Self::Anthropic)
        }
    }

    /// Reads a response body, the assistant's message in it, or that message's list of calls.
    ///
    /// A bad call is no error here. It stays a call, and a runtime refuses it with a text that the
    /// model can act on.
    ///
    /// # Errors
    ///
    /// If `reply` is something else: an error from the server, a piece of a stream, a whole
    /// conversation, or a reply in another format.
    pub fn read(self, reply: Value) -> Result<Reply, WireError> {
        refuse_what_is_no_reply(&reply)?;
        let other = Self::detect(&reply).filter(|found| *found != self);
        let read = match self {
            Self::OpenAiChat => chat::read(reply),
            Self::OpenAiResponses => responses::read(reply),
            Self::Anthropic => anthropic::read(reply),
        };
        match (read, other) {
            // Some gateways write each call in two formats at once.
            (Ok(reply), _) if !reply.calls().is_empty() => Ok(reply),
            (_, Some(other)) => {
                Err(WireError::new(format!("the reply is in the {other} format, not {self}")))
            }
            (read, None) => read,
        }
    }

    /// The `tools` of a request, from [`Runtime::offered_tools`](crate::Runtime::offered_tools).
    ///
    /// # Errors
    ///
    /// If a tool has a name for which the provider would refuse the whole request.
    pub fn definitions(self, tools: &[ToolSpec]) -> Result<Vec<Value>, WireError> {
        tools.iter().map(|tool| self.definition(tool)).collect()
    }

    fn definition(self, tool: &ToolSpec) -> Result<Value, WireError> {
        let name = tool.name();
        let longest = if self == Self::Anthropic { 128 } else { 64 };
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=longest).contains(&name.len()) || !name.chars().all(allowed) {
            let rule = format!("1 to {longest} ASCII letters, digits, `_` and `-`");
            return Err(WireError::new(format!(
                "rename the tool {}: {self} takes names of {rule}",
                quoted(name)
            )));
        }
        let mut fields = json!({"name": name});
        if !tool.description().is_empty() {
            fields["description"] = tool.description().into();
        }
        Ok(match self {
            Self::OpenAiChat => chat::definition(fields, object_schema(tool)),
            Self::OpenAiResponses => responses::definition(fields, object_schema(tool)),
            Self::Anthropic => anthropic::definition(fields, object_schema(tool)),
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenAiChat => "OpenAI Chat Completions",
            Self::OpenAiResponses => "OpenAI Responses",
            Self::Anthropic => "Anthropic Messages",
        })
    }
}

/// Why a reply could not be read, or a tool could not be defined.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct WireError(String);

impl WireError {
    fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    fn conversation() -> Self {
        Self::new(
            "this is a list of messages, not one reply: take the last assistant message out of it",
        )
    }
}

/// Providers insist on two keys that JSON Schema lets a schema leave out.
fn object_schema(tool: &ToolSpec) -> Value {
    let mut schema = tool.input_schema().and_then(Value::as_object).cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(Map::new().into());
    schema.into()
}

/// Each of these would otherwise read as a reply with no calls, or with calls that have run already.
fn refuse_what_is_no_reply(reply: &Value) -> Result<(), WireError> {
    let error = &reply["error"];
    if let Some(message) =
        error["message"].as_str().or(error.as_str()).filter(|message| !message.is_empty())
    {
        // Servers quote the key that they refuse.
        let message = crate::redact::Redactor::new().redact(message);
        return Err(WireError::new(format!(
            "the server answered with an error: {}",
            Printable(&message)
        )));
    }
    if entries(reply).iter().any(is_piece_of_a_stream) {
        return Err(WireError::new(
            "this is a piece of a stream: join the pieces into one reply first",
        ));
    }
    let from_others =
        |entry: &Value| entry["role"].as_str().is_some_and(|role| role != "assistant");
    if reply["messages"].is_array() || (reply.is_array() && entries(reply).iter().any(from_others))
    {
        return Err(WireError::conversation());
    }
    match reply["role"].as_str() {
        Some("assistant") | None => Ok(()),
        Some(role) => {
            Err(WireError::new(format!("the message's role is {}, not `assistant`", quoted(role))))
        }
    }
}

fn is_piece_of_a_stream(entry: &Value) -> bool {
    let choice = &entry["choices"][0];
    let kind = entry["type"].as_str().unwrap_or_default();
    (choice["delta"].is_object() && !choice["message"].is_object())
        || ["response.", "message_", "content_block_"].iter().any(|prefix| kind.starts_with(prefix))
}

/// The items of a list, or any other value as a list of one.
fn entries(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn into_entries(value: Value) -> Vec<Value> {
    match value {
        Value::Array(entries) => entries,
        other => vec![other],
    }
}

/// The text of a `content`: a string, or the text parts of a list.
fn text_of(content: &Value) -> String {
    let is_text = |part: &&Value| part["type"] == "text" || part["type"] == "output_text";
    match content {
        Value::String(text) => text.clone(),
        parts => {
            entries(parts).iter().filter(is_text).filter_map(|part| part["text"].as_str()).collect()
        }
    }
}
