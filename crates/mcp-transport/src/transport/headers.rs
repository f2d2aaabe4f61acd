//! The headers in which Streamable HTTP repeats parts of a message.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::jsonrpc::{Message, raw};
use crate::{STATELESS_VERSION, VERSION_KEY};

pub(super) const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// What earlier responses have settled about the headers of later requests.
#[derive(Default)]
pub(super) struct Headers {
    pub(super) session: Option<HeaderValue>,
    version: Option<String>,
    /// For each tool, the arguments that its schema wants as headers: a JSON pointer and a name.
    arguments: HashMap<String, Vec<(String, String)>>,
}

impl Headers {
    pub(super) fn is_stateless(&self) -> bool {
        self.version.as_deref().is_some_and(|version| version >= STATELESS_VERSION)
    }

    /// Takes note of the response to a request of `method`.
    pub(super) fn learn(&mut self, method: &str, response: &Message) {
        match method {
            "initialize" => {
                self.version = response.fields().string("protocolVersion");
            }
            "tools/list" if let Ok(result) = raw::approximate(response.body()) => {
                for tool in result["tools"].as_array().into_iter().flatten() {
                    let mut found = Vec::new();
                    find_annotated(&tool["inputSchema"], "", &mut found);
                    self.arguments.insert(tool["name"].as_str().unwrap_or_default().into(), found);
                }
            }
            _ => {}
        }
    }

    /// For a request with no message.
    pub(super) fn of_session(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.extend(self.session.clone().map(|id| (HeaderName::from_static(SESSION), id)));
        self.version.iter().for_each(|version| insert(&mut headers, VERSION, version));
        headers
    }

    pub(super) fn of(&mut self, message: &Message) -> HeaderMap {
        let (params, method) = (message.fields(), message.method.as_deref().unwrap_or_default());
        if method == "initialize" {
            *self = Self::default();
        } else if let Some(version) = params.object("_meta").string(VERSION_KEY) {
            self.version = Some(version);
        }
        let mut headers = self.of_session();
        if !self.is_stateless() || method.is_empty() {
            return headers;
        }
        insert(&mut headers, "mcp-method", method);
        let name = match method.split('/').next() {
            Some("tools" | "prompts") => params.string("name"),
            Some("resources") => params.string("uri"),
            Some("tasks") => params.string("taskId"),
            _ => None,
        };
        name.iter().for_each(|name| insert(&mut headers, "mcp-name", name));
        let wanted =
            name.filter(|_| method == "tools/call").and_then(|tool| self.arguments.get(&tool));
        if let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty())
            && let Some(Ok(arguments)) = params.get("arguments").map(raw::approximate)
        {
            for (pointer, name) in wanted {
                let text = match arguments.pointer(pointer) {
                    Some(Value::String(text)) => text.clone(),
                    Some(value @ (Value::Bool(_) | Value::Number(_))) => value.to_string(),
                    _ => continue,
                };
                insert(&mut headers, &format!("mcp-param-{name}"), &text);
            }
        }
        headers
    }
}

fn find_annotated(schema: &Value, pointer: &str, found: &mut Vec<(String, String)>) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        found.extend(property["x-mcp-header"].as_str().map(|name| (pointer.clone(), name.into())));
        find_annotated(property, &pointer, found);
    }
}

/// Text that a header cannot hold as it is goes in the protocol's base64 form.
fn insert(headers: &mut HeaderMap, name: &str, text: &str) {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text == text.trim()
        && !text.starts_with("=?base64?");
    let encoded = || format!("=?base64?{}?=", BASE64_STANDARD.encode(text));
    let value = HeaderValue::try_from(if is_plain { text.to_owned() } else { encoded() });
    headers.extend(HeaderName::try_from(name).ok().zip(value.ok()));
}
