//! JSON-RPC messages, read as raw text.
//!
//! Typed messages would merge the ids `7` and `"7"`, round large numbers, drop repeated keys and fail
//! on half of a surrogate pair.

mod message;
mod outline;
pub mod raw;

use std::fmt::Display;

use serde_json::{Value, json};

pub use self::message::{Body, Frame, Message};
pub use self::outline::Outline;

/// The method that cancels a request.
pub const CANCELLED: &str = "notifications/cancelled";

/// What tells one request from another: `7` and `"7"` differ, while `7` and `7.0` do not, since a
/// peer may spell an id anew in its response.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    /// Its digits.
    Number(String),
    /// Its text, without escapes.
    String(String),
}

impl Id {
    /// `None` if `json` is neither a string nor a number.
    pub fn parse(json: &str) -> Option<Self> {
        if json.starts_with('"') {
            serde_json::from_str(json).ok().map(Self::String)
        } else if json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            Some(Self::Number(json.to_owned()))
        } else {
            serde_json::from_str::<f64>(json).ok().map(|number| Self::Number(number.to_string()))
        }
    }

    /// The id as a value, which rounds a large number.
    pub fn to_value(&self) -> Value {
        self.json().parse().unwrap_or_default()
    }

    /// The id as JSON text.
    pub fn json(&self) -> String {
        match self {
            Self::Number(digits) => digits.clone(),
            Self::String(text) => json!(text).to_string(),
        }
    }
}

/// Who waits because of a message that cannot be read.
#[derive(Debug)]
pub enum Envelope {
    /// The sender, for a response.
    Request(Id),
    /// We do, having sent the request.
    Response(Id),
}

/// The error codes that JSON-RPC defines.
#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// The text is not JSON.
    Parse = -32700,
    /// It is not a request.
    InvalidRequest = -32600,
    /// There is no such method.
    MethodNotFound = -32601,
    /// The parameters are wrong.
    InvalidParams = -32602,
    /// The receiver has failed.
    Internal = -32603,
}

/// The text of a notification. `params` is JSON.
pub fn notification(method: &str, params: impl Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

/// The text of a response with a result.
pub fn response(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.json())
}

/// The text of a response with an error.
pub fn error(id: Option<&Id>, code: Code, problem: &str) -> String {
    let error = json!({ "code": code as i32, "message": format!("tower-tool: {problem}") });
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#,
        id.map_or("null".to_owned(), Id::json)
    )
}

/// The text of the notification that cancels the request `id`.
pub fn cancellation(id: &Id, reason: &str) -> String {
    notification(CANCELLED, format!(r#"{{"requestId":{},"reason":{}}}"#, id.json(), json!(reason)))
}
