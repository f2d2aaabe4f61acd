//! Messages that keep the text in which they came.

use std::fmt::Display;
use std::ops::Range;

use serde::de::{Error, IgnoredAny};
use serde_json::{Map, Value};
use tower_tool_text::json::{self as json_text, PastLimit, range_in};
use tower_tool_text::{quoted, strip_bom};

use super::raw::{self, Object};
use super::{CANCELLED, Envelope, Id};

/// The most messages in one batch. Each takes a hundred times the room of the shortest text.
const MAX_BATCH: usize = 10_000;

/// One request, notification or response. A change keeps the bytes of all that it does not touch.
#[derive(Clone)]
pub struct Message {
    text: String,
    /// A notification has none.
    pub id: Option<Id>,
    /// A response has none.
    pub method: Option<String>,
    /// What its body is.
    pub kind: Body,
    /// Where the parameters, the result or the error stand in the text. Empty if there are none.
    body: Range<usize>,
    has_version: bool,
    has_repeats: bool,
    /// As it was read. `check_body` may be asked several times, and this takes a pass over the text.
    depth: Result<(), PastLimit>,
    /// Why another parser might take it for another message.
    pub ambiguity: Option<String>,
}

/// What a message carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    /// The parameters of a request or a notification.
    Params,
    /// The result of a request that succeeded.
    Result,
    /// The error of one that failed.
    Error,
    /// A result and an error, of which a peer might read either.
    Both,
}

impl Message {
    /// Reads one message.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        Ok(Self { text: text.into(), ..Self::without_text(text)? })
    }

    /// As [`parse`](Self::parse), with no copy.
    pub fn of_text(text: String) -> serde_json::Result<Self> {
        Self::without_text(&text).map(|message| Self { text, ..message })
    }

    fn without_text(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(text)?;
        let fields = Object::split(text).ok_or_else(|| Error::custom("expected an object"))?;
        let method = fields.string("method");
        let null = fields.get("result").or(fields.get("error")).filter(|_| method.is_none());
        let (kind, body) = match (fields.present("result"), fields.present("error")) {
            (Some(_), Some(_)) => (Body::Both, None),
            (None, error @ Some(_)) => (Body::Error, error),
            (None, None) if null.is_none() => (Body::Params, fields.get("params")),
            (result, None) => (Body::Result, result.or(null)),
        };
        let ambiguity = match (fields.ambiguous_key(&["id", "method", "params"]), &method) {
            (Some(key), _) => Some(format!(
                "the key {} is repeated, or is a known key in other case",
                quoted(key)
            )),
            (None, None) => fields.get("method").map(|_| "the method is not a string".into()),
            (None, Some(_)) => {
                (kind != Body::Params).then(|| "it is both a request and a response".into())
            }
        };
        Ok(Self {
            text: String::new(),
            id: fields.get("id").and_then(Id::parse),
            method,
            kind,
            body: body.map_or(0..0, |json| range_in(text, json)),
            has_version: fields.get("jsonrpc").is_some(),
            has_repeats: fields.has_repeats(),
            depth: json_text::check_depth(text),
            ambiguity,
        })
    }

    /// A request of our own. `params` is JSON.
    pub fn request(id: Id, method: &str, params: impl Display) -> Self {
        let head = format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":"#, id.json());
        let text = format!("{head}{params}}}");
        Self {
            body: head.len()..text.len() - 1,
            text,
            id: Some(id),
            method: Some(method.into()),
            kind: Body::Params,
            has_version: true,
            has_repeats: false,
            depth: Ok(()),
            ambiguity: None,
        }
    }

    /// The whole message, as JSON.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The parameters, the result or the error, as JSON.
    pub fn body(&self) -> &str {
        &self.text[self.body.clone()]
    }

    /// The fields of the body. There are none if it is no object.
    pub fn fields(&self) -> Object<'_> {
        Object::split(self.body()).unwrap_or_default()
    }

    /// The fields of the body as values.
    pub fn values(&self) -> Result<Map<String, Value>, String> {
        self.check_body()?;
        match raw::approximate(self.body())? {
            Value::Object(fields) => Ok(fields),
            _ => Err("it holds no object".into()),
        }
    }

    /// Fails if the text may carry a second body, which nothing here would look at, or is too deep.
    pub fn check_body(&self) -> Result<(), String> {
        match self.kind {
            Body::Both => Err("it holds both a result and an error".into()),
            _ if self.has_repeats => Err("it repeats a key".into()),
            _ => Ok(self.depth?),
        }
    }

    /// Whether it answers a request.
    pub fn is_response(&self) -> bool {
        self.kind != Body::Params
    }

    /// Whether it is JSON-RPC, and not some other object, such as an entry of a log.
    pub fn is_protocol(&self) -> bool {
        self.has_version && (self.method.is_some() || self.is_response())
    }

    /// `None` for a notification.
    pub fn envelope(&self) -> Option<Envelope> {
        let id = self.id.clone()?;
        Some(if self.is_response() { Envelope::Response(id) } else { Envelope::Request(id) })
    }

    /// The request that it cancels, if it is such a notification.
    pub fn cancelled_id(&self) -> Option<Id> {
        self.method.as_deref().filter(|method| *method == CANCELLED && self.id.is_none())?;
        Id::parse(self.fields().get("requestId")?)
    }

    /// The same message under another id.
    pub fn with_id(&self, id: &Id) -> Self {
        let mut fields = Object::split(&self.text).expect("parsed when it was read");
        fields.set("id", Some(id.json()));
        Self::parse(&fields.to_string()).expect("made of valid JSON")
    }

    /// Replaces a body that is there.
    pub fn set_body(&mut self, json: &str) {
        self.replace_in_body(self.body.clone(), json);
    }

    /// Sets a field of the body, which is an object, to JSON text, or removes it.
    pub fn set_field(&mut self, key: &str, json: Option<&str>) {
        let fields = self.fields();
        if fields.get(key) == json {
            return;
        }
        let old = fields.get(key).filter(|_| !fields.has_repeats());
        let old = old.map(|old| range_in(&self.text, old));
        drop(fields);
        match (old, json) {
            (Some(old), Some(json)) => self.replace_in_body(old, json),
            _ => self.set_body(&raw::with_fields(self.body(), &[(key, json)])),
        }
    }

    fn replace_in_body(&mut self, old: Range<usize>, json: &str) {
        self.body.end = self.body.end - old.len() + json.len();
        // `replace_range` copies one byte at a time.
        self.text.drain(old.clone());
        self.text.insert_str(old.start, json);
    }
}

impl From<Message> for String {
    fn from(message: Message) -> Self {
        message.text
    }
}

/// The messages of one line.
#[derive(Default)]
pub struct Frame {
    /// In the order of the line.
    pub messages: Vec<Message>,
    /// The line, if it is a batch.
    batch: Option<String>,
}

impl Frame {
    /// Takes the line and does not copy it, so an error gives it back.
    pub fn parse(mut line: String) -> Result<Self, (String, serde_json::Error)> {
        line.drain(..line.len() - strip_bom(&line).len());
        if !line.trim_start().starts_with('[') {
            return match Message::without_text(&line) {
                Ok(message) => {
                    Ok(Self { messages: vec![Message { text: line, ..message }], batch: None })
                }
                Err(error) => Err((line, error)),
            };
        }
        let items = || json_text::items(&line).into_iter().flatten();
        let messages =
            serde_json::from_str::<IgnoredAny>(&line).and_then(|_| match items().nth(MAX_BATCH) {
                Some(_) => Err(Error::custom(format!(
                    "it has more than the limit of {MAX_BATCH} messages"
                ))),
                None => items().map(Message::parse).collect(),
            });
        match messages {
            Ok(messages) => Ok(Self { messages, batch: Some(line) }),
            Err(error) => Err((line, error)),
        }
    }

    /// Its one message, unless it is a batch.
    pub fn single(&self) -> Option<&Message> {
        self.messages.first().filter(|_| self.batch.is_none())
    }

    /// Whether it has messages, and each is JSON-RPC.
    pub fn is_protocol(&self) -> bool {
        !self.messages.is_empty() && self.messages.iter().all(Message::is_protocol)
    }

    /// The line for the messages as they are now, unless all were taken out.
    pub fn into_line(mut self) -> Option<String> {
        let Some(batch) = self.batch else { return self.messages.pop().map(Into::into) };
        let texts: Vec<_> = self.messages.iter().map(Message::text).collect();
        if json_text::items(&batch).is_some_and(|items| items.eq(texts.iter().copied())) {
            return Some(batch);
        }
        (!texts.is_empty()).then(|| format!("[{}]", texts.join(",")))
    }
}

opaque_debug!(Message, Frame);
