//! JSON-RPC envelopes.

use serde_json::{Value, json};

use super::raw::Object;

pub(super) const CANCELLED: &str = "notifications/cancelled";

/// What tells one request from another: `7` and `"7"` differ, while `7` and `7.0` do not, since a
/// peer may spell an id anew in its response.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Number(String),
    String(String),
}

impl Id {
    pub(super) fn parse(json: &str) -> Option<Self> {
        if json.starts_with('"') {
            serde_json::from_str(json).ok().map(Self::String)
        } else if json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            Some(Self::Number(json.to_owned()))
        } else {
            serde_json::from_str::<f64>(json).ok().map(|number| Self::Number(number.to_string()))
        }
    }

    pub(super) fn json(&self) -> String {
        match self {
            Self::Number(digits) => digits.clone(),
            Self::String(text) => json!(text).to_string(),
        }
    }
}

/// One request, notification or response.
pub(super) struct Message<'a> {
    pub(super) text: &'a str,
    pub(super) fields: Object<'a>,
    pub(super) id: Option<Id>,
    pub(super) method: Option<String>,
}

impl<'a> Message<'a> {
    pub(super) fn parse(text: &'a str) -> serde_json::Result<Self> {
        let fields = Object::parse(text)?;
        Ok(Self {
            text,
            id: fields.get("id").and_then(Id::parse),
            method: fields.string("method"),
            fields,
        })
    }

    pub(super) fn is_response(&self) -> bool {
        self.fields.get("result").or(self.fields.get("error")).is_some()
    }

    pub(super) fn params(&self) -> Object<'_> {
        self.fields.object("params")
    }
}

/// The error codes that JSON-RPC defines.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    InvalidParams = -32602,
    Internal = -32603,
}

/// The same message under another id.
pub(super) fn with_id(line: &str, id: &Id) -> String {
    let mut fields = Object::parse(line).expect("parsed when it was read");
    fields.set("id", Some(id.json()));
    fields.to_string()
}

pub(super) fn response(id: &Id, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.json())
}

pub(super) fn error(id: Option<&Id>, code: Code, problem: &str) -> String {
    let error = json!({ "code": code as i32, "message": format!("tower-tool: {problem}") });
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#,
        id.map_or("null".to_owned(), Id::json)
    )
}

pub(super) fn cancellation(id: &Id, reason: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","method":"{CANCELLED}","params":{{"requestId":{},"reason":{}}}}}"#,
        id.json(),
        json!(reason)
    )
}
