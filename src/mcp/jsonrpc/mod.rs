//! JSON-RPC messages, read as raw text.
//!
//! Typed messages would merge the ids `7` and `"7"`, round large numbers, drop repeated keys and fail
//! on half of a surrogate pair.

mod message;
mod outline;
pub(crate) mod raw;

use std::fmt::Display;

use serde_json::{Value, json};

pub(crate) use self::message::{Body, Frame, Message};
pub(crate) use self::outline::Outline;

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

    pub(crate) fn to_value(&self) -> Value {
        self.json().parse().unwrap_or_default()
    }

    pub(crate) fn json(&self) -> String {
        match self {
            Self::Number(digits) => digits.clone(),
            Self::String(text) => json!(text).to_string(),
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
