//! Joining the events of a stream into the response that would have come without one.

mod anthropic;
mod bedrock;
mod chat;
mod chat_calls;
mod gemini;
mod merge;
mod responses;
mod sse;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::tool_set::RealNames;
use super::{Format, Reply, WireError, refuse_error};

/// Joins the events of one streamed reply. It gives the text as it arrives, and at the end the
/// [`Reply`] that [`Format::read`] would give for the same response unstreamed.
///
/// ```
/// use tower_tool::wire::Format;
///
/// let mut joiner = Format::OpenAiChat.joiner();
/// let body = concat!(
///     "data: {\"choices\": [{\"delta\": {\"content\": \"It is \"}}]}\n\n",
///     "data: {\"choices\": [{\"delta\": {\"content\": \"noon.\"}, \"finish_reason\": \"stop\"}]}\n\n",
/// );
/// for chunk in body.as_bytes().chunks(16) {
///     print!("{}", joiner.push_bytes(chunk)?);
/// }
/// assert_eq!(joiner.finish()?.text(), "It is noon.");
/// # Ok::<(), tower_tool::wire::WireError>(())
/// ```
pub struct Joiner {
    format: Format,
    real_names: Arc<RealNames>,
    response: Box<dyn Join>,
    decoder: sse::Decoder,
    /// What the last push added.
    text: String,
    /// Kept so that a caller who misses it cannot get a reply with a gap.
    error: Option<WireError>,
}

/// A response of one format, as far as it has arrived.
trait Join: Send + Sync {
    /// Takes an event in, and adds to `text` what it says to the user.
    fn push(&mut self, event: Value, text: &mut String) -> Result<(), WireError>;

    /// Notes the `[DONE]` with which some servers end a stream.
    fn done(&mut self) {}

    /// The response body, if the stream reached its end.
    fn into_body(self: Box<Self>) -> Option<Value>;

    fn continuation_token(&self) -> Option<&str> {
        None
    }
}

impl Joiner {
    pub(super) fn new(format: Format, real_names: Arc<RealNames>) -> Self {
        let response: Box<dyn Join> = match format {
            Format::OpenAiChat => Box::<chat::Completion>::default(),
            Format::OpenAiResponses => Box::<responses::Response>::default(),
            Format::Anthropic => Box::<anthropic::Message>::default(),
            Format::Gemini => Box::<gemini::Response>::default(),
            Format::Bedrock => Box::<bedrock::Response>::default(),
        };
        let (decoder, text) = Default::default();
        Self { format, real_names, response, decoder, text, error: None }
    }

    /// Takes the JSON of the next event, as an SDK gives it, and returns the text that it adds.
    ///
    /// It also takes a whole Gemini response. The pieces of parallel calls may be interleaved, and
    /// may lack or repeat their index, id or name. A call that comes again with the same id and
    /// arguments counts once.
    ///
    /// # Errors
    ///
    /// If the event is an error from the server, or cannot be joined. Then all later steps fail too.
    pub fn push(&mut self, event: Value) -> Result<&str, WireError> {
        self.step(|joiner| joiner.take(event))
    }

    /// Takes the next bytes of a body of server-sent events, cut anywhere, and returns the text that
    /// they add. Bedrock's bodies are in a binary format, so give its events to [`push`](Self::push).
    ///
    /// # Errors
    ///
    /// As for [`push`](Self::push), and if an event is not JSON.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<&str, WireError> {
        self.step(|joiner| {
            joiner.decoder.push(bytes).into_iter().try_for_each(|event| joiner.take_sent(&event))
        })
    }

    /// Gemini's token, if it has stopped at its limit for one request. Send the same request again
    /// with this as its `continuationToken`, and push that response too.
    pub fn continuation_token(&self) -> Option<&str> {
        self.response.continuation_token()
    }

    /// The whole reply.
    ///
    /// | Format | The reply ends with |
    /// |---|---|
    /// | Chat Completions | a `finish_reason`, or `[DONE]` once all arguments are complete |
    /// | Responses | `response.completed` or `response.incomplete` |
    /// | Anthropic | `message_stop` |
    /// | Gemini | a `finishReason` |
    /// | Bedrock | `messageStop` |
    ///
    /// # Errors
    ///
    /// If the stream had an error or ended before the reply did. Its calls must not run then.
    pub fn finish(mut self) -> Result<Reply, WireError> {
        let ended_early = || WireError::new("the stream ended before the reply was complete");
        self.step(|_| Ok(()))?;
        match std::mem::take(&mut self.decoder).finish() {
            sse::Leftover::Nothing => {}
            sse::Leftover::Event(event) if !event.is_whole() => return Err(ended_early()),
            sse::Leftover::Event(event) => self.take_sent(&event)?,
            // A server that refuses a request, or does not stream, answers with plain JSON.
            sse::Leftover::NoStream(body) => match serde_json::from_slice(&body) {
                Ok(Value::Array(events)) => {
                    events.into_iter().try_for_each(|event| self.take(event))?
                }
                Ok(body) => return self.format.read_with(body, &self.real_names),
                Err(_) => return Err(WireError::new("the body is neither a stream nor JSON")),
            },
        }
        let body = self.response.into_body().ok_or_else(ended_early)?;
        self.format.read_with(body, &self.real_names)
    }

    fn step(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), WireError>,
    ) -> Result<&str, WireError> {
        self.text.clear();
        if self.error.is_none() {
            self.error = work(self).err();
        }
        self.error.clone().map_or(Ok(&self.text), Err)
    }

    fn take_sent(&mut self, event: &sse::Event) -> Result<(), WireError> {
        if event.is_done() {
            self.response.done();
            return Ok(());
        }
        let parsed = serde_json::from_slice(&event.data);
        if event.is_error {
            parsed.as_ref().map_or(Ok(()), refuse_error)?;
            return Err(WireError::from_server(&String::from_utf8_lossy(&event.data)));
        }
        self.take(parsed.map_err(|error| WireError::new(format!("an event is not JSON: {error}")))?)
    }

    fn take(&mut self, event: Value) -> Result<(), WireError> {
        refuse_error(&event)?;
        if !event.is_object() {
            return Err(WireError::new("an event is not a JSON object"));
        }
        match format_of_event(&event).filter(|found| *found != self.format) {
            Some(other) => Err(WireError::other_format(other, self.format)),
            None => self.response.push(event, &mut self.text),
        }
    }
}

/// Shows no content, which may hold secrets.
impl fmt::Debug for Joiner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Joiner").field("format", &self.format).finish_non_exhaustive()
    }
}

/// The format of a value that can only be an event of a stream.
pub(super) fn format_of_event(event: &Value) -> Option<Format> {
    let (choice, kind) = (&event["choices"][0], event["type"].as_str().unwrap_or_default());
    if choice["delta"].is_object() && !choice["message"].is_object() {
        Some(Format::OpenAiChat)
    } else if kind.starts_with("response.") {
        Some(Format::OpenAiResponses)
    } else if kind.starts_with("message_") || kind.starts_with("content_block_") {
        Some(Format::Anthropic)
    } else {
        bedrock::EVENTS.iter().any(|name| event[name].is_object()).then_some(Format::Bedrock)
    }
}
