//! The headers in which Streamable HTTP repeats parts of a message.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tower_tool_text::json::{self as json_text, MAX_VALUES};
use tower_tool_text::quoted;

use super::annotations::{self, Annotated};
use crate::jsonrpc::{Message, raw};
use crate::{STATELESS_VERSION, VERSION_KEY};

pub(super) const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// What earlier responses have settled about the headers of later requests.
#[derive(Default)]
pub(super) struct Headers {
    pub(super) session: Option<HeaderValue>,
    version: Option<String>,
    /// For each tool, the arguments that its schema wants as headers.
    arguments: HashMap<String, Vec<Annotated>>,
}

impl Headers {
    pub(super) fn is_stateless(&self) -> bool {
        self.version.as_deref().is_some_and(|version| version >= STATELESS_VERSION)
    }

    /// Takes note of the result of a request of `method`, and gives any warnings.
    pub(super) fn learn(&mut self, method: &str, response: &mut Message) -> Vec<String> {
        match method {
            "initialize" => self.version = response.fields().string("protocolVersion"),
            "tools/list" if self.is_stateless() => return self.learn_tools(response),
            _ => {}
        }
        Vec::new()
    }

    /// Takes out the tools whose headers cannot be sent. A client that reaches us over pipes
    /// would not, and each call of such a tool would fail.
    fn learn_tools(&mut self, response: &mut Message) -> Vec<String> {
        let (page, mut warnings) = (response.fields(), Vec::new());
        let list = page.get("tools").filter(|json| !json_text::has_more_values(json, MAX_VALUES));
        let mut tools = Vec::from_iter(list.and_then(json_text::items).into_iter().flatten());
        tools.retain(|json| {
            let tool = raw::approximate(json).unwrap_or_default();
            let name = tool["name"].as_str().unwrap_or_default();
            let found = annotations::of(&tool["inputSchema"]).map_err(|why| {
                warnings
                    .push(format!("left out the tool {}: its `x-mcp-header` {why}", quoted(name)));
            });
            found.map(|found| self.arguments.insert(name.into(), found)).is_ok()
        });
        if !warnings.is_empty() {
            response.set_field("tools", Some(&format!("[{}]", tools.join(","))));
        }
        warnings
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
            for Annotated { pointer, header } in wanted {
                let text = match arguments.pointer(pointer) {
                    Some(Value::String(text)) => text.clone(),
                    Some(value @ (Value::Bool(_) | Value::Number(_))) => value.to_string(),
                    _ => continue,
                };
                insert(&mut headers, header.as_str(), &text);
            }
        }
        headers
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
