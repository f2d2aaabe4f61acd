//! The JSON in which model providers describe tools, calls and results.
//!
//! Choose your provider's [`Format`]. In each step of your loop it describes the tools for the
//! request and reads the response as a [`Reply`], which turns the results into messages. A
//! [`Joiner`] does the same for a stream. Nothing here sends anything, so it fits any HTTP client.
//!
//! ```
//! use serde_json::json;
//! use tower_tool::{Runtime, Tool, testing::MockTool, wire::Format};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder().tool(Tool::new("ping", MockTool::new())).start().await?;
//! let response = json!({"choices": [{"message": {"role": "assistant", "tool_calls": [
//!     {"id": "call_1", "type": "function", "function": {"name": "ping", "arguments": "{}"}},
//! ]}}]});
//!
//! let reply = Format::OpenAiChat.read(response)?;
//! let results = runtime.batch(reply.calls().to_vec()).await;
//! let answer = json!({"role": "tool", "tool_call_id": "call_1", "content": "ok"});
//! assert_eq!(reply.answer(&results), [answer]);
//! # Ok(()) }
//! ```
//!
//! `docs/wire.md` says how the providers differ.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod ids;
mod metadata;
mod outcome;
mod reply;
mod responses;
mod schema;
mod stream;
mod tool_set;

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use self::metadata::Metadata;
pub use self::reply::Reply;
pub use self::stream::Joiner;
use self::tool_set::RealNames;
pub use self::tool_set::ToolSet;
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
    /// Google's `generateContent`, of the Gemini API and of Vertex AI.
    Gemini,
    /// Amazon Bedrock's Converse.
    Bedrock,
}

impl Format {
    /// The format of a reply from an unknown source. A message of text alone may show none.
    pub fn detect(reply: &Value) -> Option<Self> {
        if chat::recognizes(reply) {
            Some(Self::OpenAiChat)
        } else if responses::recognizes(reply) {
            Some(Self::OpenAiResponses)
        } else if anthropic::recognizes(reply) {
            Some(Self::Anthropic)
        } else if gemini::recognizes(reply) {
            Some(Self::Gemini)
        } else {
            bedrock::recognizes(reply).then_some(Self::Bedrock)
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
        self.read_with(reply, &RealNames::new())
    }

    fn read_with(self, reply: Value, real_names: &RealNames) -> Result<Reply, WireError> {
        refuse_what_is_no_reply(&reply)?;
        let other = Self::detect(&reply).filter(|found| *found != self);
        let metadata = Metadata::of(self, &reply);
        let read = match self {
            Self::OpenAiChat => chat::read(reply),
            Self::OpenAiResponses => responses::read(reply),
            Self::Anthropic => anthropic::read(reply),
            Self::Gemini => gemini::read(reply),
            Self::Bedrock => bedrock::read(reply),
        };
        let parts = match (read, other) {
            // Some gateways write each call in two formats at once.
            (Ok(parts), _) if !parts.calls.is_empty() => parts,
            (_, Some(other)) => return Err(WireError::other_format(other, self)),
            (read, None) => read?,
        };
        Ok(Reply::new(self, parts, metadata, real_names))
    }

    /// Begins to read one streamed reply.
    pub fn joiner(self) -> Joiner {
        Joiner::new(self, Arc::default())
    }

    /// The `tools` of a request, from [`Runtime::offered_tools`](crate::Runtime::offered_tools).
    ///
    /// # Errors
    ///
    /// If a tool has a name for which the provider would refuse the whole request.
    /// [`tool_set`](Self::tool_set) gives such a tool an alias instead.
    pub fn definitions(self, tools: &[ToolSpec]) -> Result<Vec<Value>, WireError> {
        let Some(tool) = tools.iter().find(|tool| !self.takes_name(tool.name())) else {
            return Ok(self.define(tools.iter().map(|tool| (tool.name(), tool))));
        };
        let signs = match self {
            Self::Gemini => "`_`, `-`, `.` and `:`, with a letter or `_` first",
            _ => "`_` and `-`",
        };
        Err(WireError::new(format!(
            "rename the tool {}, or let `Format::tool_set` give it an alias: {self} takes names of \
             1 to {} ASCII letters, digits, {signs}",
            quoted(tool.name()),
            self.longest_name(),
        )))
    }

    /// The tools of a request, whatever their names, and the way to read replies to it.
    ///
    /// An alias is the readable part of the name and a hash of the whole. It depends on no other
    /// tool, unless one has that very name. The set also reads its calls inside an OpenAI
    /// namespace.
    pub fn tool_set(self, tools: &[ToolSpec]) -> ToolSet {
        ToolSet::new(self, tools)
    }

    fn longest_name(self) -> usize {
        if matches!(self, Self::Anthropic | Self::Gemini) { 128 } else { 64 }
    }

    fn takes_name(self, name: &str) -> bool {
        let signs = if self == Self::Gemini { "_-.:" } else { "_-" };
        (1..=self.longest_name()).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
            && (self != Self::Gemini || name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    }

    fn define<'a>(self, tools: impl Iterator<Item = (&'a str, &'a ToolSpec)>) -> Vec<Value> {
        let definition = match self {
            Self::OpenAiChat => chat::definition,
            Self::OpenAiResponses => responses::definition,
            Self::Anthropic => anthropic::definition,
            Self::Gemini => gemini::definition,
            Self::Bedrock => bedrock::definition,
        };
        let define = |(name, tool): (&str, &ToolSpec)| {
            let mut fields = json!({"name": name});
            if !tool.description().is_empty() {
                fields["description"] = tool.description().into();
            }
            definition(fields, schema::for_format(self, tool))
        };
        let definitions: Vec<_> = tools.map(define).collect();
        if self == Self::Gemini && !definitions.is_empty() {
            return vec![json!({"functionDeclarations": definitions})];
        }
        definitions
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OpenAiChat => "OpenAI Chat Completions",
            Self::OpenAiResponses => "OpenAI Responses",
            Self::Anthropic => "Anthropic Messages",
            Self::Gemini => "Gemini",
            Self::Bedrock => "Bedrock Converse",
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

    fn from_server(message: &str) -> Self {
        // Servers quote the key that they refuse.
        let message = crate::redact::Redactor::new().redact(message.trim());
        Self::new(format!("the server answered with an error: {}", Printable(&message)))
    }

    fn other_format(found: Format, expected: Format) -> Self {
        Self::new(format!("the reply is in the {found} format, not {expected}"))
    }

    fn conversation() -> Self {
        Self::new(
            "this is a list of messages, not one reply: take the last assistant message out of it",
        )
    }
}

/// Fails if a response or an event is the server's report of an error.
fn refuse_error(body: &Value) -> Result<(), WireError> {
    for error in [&body["error"], &body["choices"][0]["error"]] {
        match error["message"].as_str().or(error.as_str()) {
            Some(message) if !message.is_empty() => return Err(WireError::from_server(message)),
            None if error
                .as_object()
                .is_some_and(|fields| fields.values().any(Value::is_string)) =>
            {
                return Err(WireError::from_server(&error.to_string()));
            }
            _ => {}
        }
    }
    if body["type"] == "error" || body["object"] == "error" {
        return Err(WireError::from_server(body["message"].as_str().unwrap_or("no message")));
    }
    Ok(())
}

/// Each of these would otherwise read as a reply with no calls, or with calls that have run already.
fn refuse_what_is_no_reply(reply: &Value) -> Result<(), WireError> {
    refuse_error(reply)?;
    // Only a list tells Gemini's chunks from its responses.
    let is_piece = |entry: &Value| {
        stream::format_of_event(entry).is_some()
            || (reply.is_array() && entry["candidates"].is_array())
    };
    if entries(reply).iter().any(is_piece) {
        return Err(WireError::new("this is a piece of a stream: give the pieces to a `Joiner`"));
    }
    let is_other_role = |role: &&str| !matches!(*role, "assistant" | "model");
    let from_others = |entry: &Value| entry["role"].as_str().filter(is_other_role).is_some();
    if reply["messages"].is_array()
        || reply["contents"].is_array()
        || (reply.is_array() && entries(reply).iter().any(from_others))
    {
        return Err(WireError::conversation());
    }
    reply["role"].as_str().filter(is_other_role).map_or(Ok(()), |role| {
        Err(WireError::new(format!("the message's role is {}, not `assistant`", quoted(role))))
    })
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
