//! JSON-RPC messages, read as raw text.
//!
//! Typed messages would merge the ids `7` and `"7"`, round large numbers, drop repeated keys and fail
//! on half of a surrogate pair.

mod outline;
mod patch;
pub(crate) mod raw;

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::{Value, json};

pub(crate) use self::outline::Outline;
pub(crate) use self::patch::patch;
use self::raw::Object;

pub(crate) const CANCELLED: &str = "notifications/cancelled";

/// What tells one request from another: `7` and `"7"` differ, while `7` and `7.0` do not, since a
/// peer may spell an id anew in its response.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Id {
    Number(String),
    String(String),
}

impl Id {
    pub(crate) fn parse(json: &str) -> Option<Self> {
        if json.starts_with('"') {
            serde_json::from_str(json).ok().map(Self::String)
        } else if json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            Some(Self::Number(json.to_owned()))
        } else {
            serde_json::from_str::<f64>(json).ok().map(|number| Self::Number(number.to_string()))
        }
    }

    pub(crate) fn json(&self) -> String {
        match self {
            Self::Number(digits) => digits.clone(),
            Self::String(text) => json!(text).to_string(),
        }
    }
}

/// One request, notification or response.
pub(crate) struct Message<'a> {
    pub(crate) text: &'a str,
    pub(crate) fields: Object<'a>,
    pub(crate) id: Option<Id>,
    pub(crate) method: Option<String>,
}

impl<'a> Message<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        let fields = Object::parse(text)?;
        Ok(Self {
            text,
            id: fields.get("id").and_then(Id::parse),
            method: fields.string("method"),
            fields,
        })
    }

    pub(crate) fn is_response(&self) -> bool {
        self.fields.get("result").or(self.fields.get("error")).is_some()
    }

    /// The result or the error of a response, and whether it is the error.
    pub(crate) fn body(&self) -> Result<(&str, bool), String> {
        let present = |key| self.fields.get(key).filter(|json| *json != "null");
        match (present("result"), present("error")) {
            (Some(result), None) => Ok((result, false)),
            (None, Some(error)) => Ok((error, true)),
            _ => Err("it must hold either a result or an error".into()),
        }
    }

    /// `None` for a notification.
    pub(crate) fn envelope(&self) -> Option<Envelope> {
        let id = self.id.clone()?;
        if self.is_response() {
            return Some(Envelope::Response(id));
        }
        self.method.is_some().then_some(Envelope::Request(id))
    }

    pub(crate) fn params(&self) -> Object<'_> {
        self.fields.object("params")
    }

    /// The message with `change` made to the value under `key`. All else keeps its bytes.
    pub(crate) fn edit(
        &self,
        key: &str,
        change: impl FnOnce(&mut Value),
    ) -> serde_json::Result<Cow<'a, str>> {
        let Some(json) = self.fields.get(key) else { return Ok(self.text.into()) };
        let before = raw::approximate(json)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            return Ok(self.text.into());
        }
        Ok(raw::splice(self.text, json, &patch(json, &before, &after)).into())
    }
}

/// What a line of a server's output holds, where it may also print its log.
pub(crate) enum Frame<'a> {
    Single(Message<'a>),
    Batch(Vec<Message<'a>>),
    /// It begins as a message, and cannot be parsed.
    Broken(Envelope),
    Other,
}

impl<'a> Frame<'a> {
    /// Only a whole line counts, since an object after other text may be quoted from a user's data.
    pub(crate) fn parse(line: &'a str) -> Self {
        let protocol = |text| {
            Message::parse(text).ok().filter(|message| {
                message.fields.get("jsonrpc").is_some()
                    && (message.method.is_some() || message.is_response())
            })
        };
        let line = line.trim_start_matches('\u{feff}');
        let frame = if line.trim_start().starts_with('[') {
            let batch = raw::items(line).ok().filter(|items| !items.is_empty());
            batch.and_then(|items| items.into_iter().map(protocol).collect()).map(Self::Batch)
        } else {
            let broken = || Outline::of(line.as_bytes()).envelope().map(Self::Broken);
            protocol(line).map(Self::Single).or_else(broken)
        };
        frame.unwrap_or(Self::Other)
    }

    pub(crate) fn into_messages(self) -> Vec<Message<'a>> {
        match self {
            Self::Single(message) => vec![message],
            Self::Batch(messages) => messages,
            Self::Broken(_) | Self::Other => Vec::new(),
        }
    }
}

/// Who waits because of a message that cannot be read.
pub(crate) enum Envelope {
    Request(Id),
    Response(Id),
}

/// The error codes that JSON-RPC defines.
#[derive(Clone, Copy)]
pub(crate) enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
}

/// The same message under another id.
pub(crate) fn with_id(line: &str, id: &Id) -> String {
    let mut fields = Object::parse(line).expect("parsed when it was read");
    fields.set("id", Some(id.json()));
    fields.to_string()
}

pub(crate) fn request(id: &Id, method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#, id.json())
}

pub(crate) fn notification(method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

pub(crate) fn response(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.json())
}

pub(crate) fn error(id: Option<&Id>, code: Code, problem: &str) -> String {
    let error = json!({ "code": code as i32, "message": format!("tower-tool: {problem}") });
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#,
        id.map_or("null".to_owned(), Id::json)
    )
}

pub(crate) fn cancellation(id: &Id, reason: &str) -> String {
    notification(CANCELLED, format!(r#"{{"requestId":{},"reason":{}}}"#, id.json(), json!(reason)))
}
