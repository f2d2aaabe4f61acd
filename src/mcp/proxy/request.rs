//! A request that becomes a call: a `tools/call` or a `resources/read`.

use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use super::resources;
use crate::mcp::jsonrpc::patch;
use crate::mcp::jsonrpc::raw::{self, NoRepeats, Object};
use crate::mcp::jsonrpc::{self, Code, Id, Message};
use crate::mcp::result::to_mcp;
use crate::mcp::{CAPABILITIES_KEY, CLIENT_KEY, STATELESS_VERSION, VERSION_KEY};
use crate::util::text::quoted;
use crate::{ToolCall, ToolError, ToolResult};

pub(super) const CALL: &str = "tools/call";

pub(super) struct Request {
    pub(super) id: Id,
    line: String,
    pub(super) is_resource: bool,
    pub(super) arguments: Option<String>,
    pub(super) era: Era,
    /// `requestState`, as JSON.
    state: Option<String>,
    /// `inputResponses`, as JSON.
    pub(super) responses: Option<String>,
    /// Whether the server has had a request with this id.
    pub(super) sent: AtomicBool,
}

/// The two families of protocol versions.
#[derive(Clone, Copy)]
pub(super) enum Era {
    /// Up to 2025-11-25: capabilities come in `initialize`, and a server asks by a request.
    Handshake,
    /// From 2026-07-28: capabilities come with each request, and a server asks in its result.
    Stateless { has_forms: bool },
}

/// Whether a client with these capabilities can show a form. Naming no mode means that it can.
pub(super) fn has_forms(capabilities: &Object<'_>) -> bool {
    let modes = capabilities.get("elicitation").and_then(|modes| Object::parse(modes).ok());
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

fn read_call(params: &Object<'_>, is_resource: bool) -> Result<ToolCall, String> {
    if let Some(key) = params.ambiguous_key(&["name", "arguments", "uri"]) {
        return Err(format!("the key {} is a known key in other case", quoted(key)));
    }
    if is_resource {
        let uri = params.string("uri").ok_or("a `resources/read` needs a `uri`, as a string")?;
        return Ok(resources::call(&uri));
    }
    let name = params.string("name").filter(|name| !name.is_empty());
    let name = name.ok_or("a `tools/call` needs the tool's name, as a string")?;
    let arguments = params.get("arguments");
    if name == resources::READ {
        Err(format!("the name {} is kept for reading resources", quoted(&name)))
    } else if arguments.is_some_and(|json| json != "null" && !json.starts_with('{')) {
        Err("the arguments must be a JSON object".into())
    } else {
        Ok(ToolCall::from_json(name, arguments.unwrap_or_default()))
    }
}

impl Request {
    /// Accepts only a request that every parser reads as the same call.
    pub(super) fn read(message: &Message<'_>) -> Result<(Self, ToolCall), (Code, String)> {
        let is_resource = message.method.as_deref() == Some(resources::READ);
        let id = message.id.clone();
        let id = id.ok_or((
            Code::InvalidRequest,
            "the request needs an id, a string or a number".into(),
        ))?;
        serde_json::from_str::<NoRepeats>(message.text).map_err(|error| {
            (Code::InvalidRequest, format!("the call cannot be judged: {error}"))
        })?;
        let params = message.params();
        let call =
            read_call(&params, is_resource).map_err(|problem| (Code::InvalidParams, problem))?;
        let meta = params.object("_meta");
        let era = match meta.string(VERSION_KEY) {
            Some(version) if version.as_str() >= STATELESS_VERSION => {
                Era::Stateless { has_forms: has_forms(&meta.object(CAPABILITIES_KEY)) }
            }
            _ => Era::Handshake,
        };
        let kept = |key| params.get(key).map(str::to_owned);
        let request = Self {
            id,
            line: message.text.into(),
            is_resource,
            arguments: kept("arguments"),
            era,
            state: kept("requestState"),
            responses: kept("inputResponses"),
            sent: AtomicBool::new(false),
        };
        Ok((request, call))
    }

    /// What a request of our own must say of the client, where there is no `initialize`.
    pub(super) fn meta(&self) -> Option<Value> {
        let Era::Stateless { .. } = self.era else { return None };
        let message = Message::parse(&self.line).ok()?;
        let mut meta = raw::fields(message.params().get("_meta")?).ok()?;
        meta.retain(|key, _| [VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY].contains(&key.as_str()));
        Some(meta.into())
    }

    pub(super) fn state(&self) -> Option<String> {
        serde_json::from_str(self.state.as_deref()?).ok()
    }

    /// Whether it repeats a call that needed more input.
    pub(super) fn is_repeat(&self) -> bool {
        self.state.is_some() || self.responses.is_some()
    }

    /// This repeat without our question and its answer, which the server knows nothing of.
    pub(super) fn in_place_of(&self, asked: &Self) -> Self {
        let line = self.with_params([
            ("requestState", asked.state.as_deref()),
            ("inputResponses", asked.responses.as_deref()),
        ]);
        Self {
            id: self.id.clone(),
            line,
            is_resource: self.is_resource,
            arguments: self.arguments.clone(),
            era: self.era,
            state: asked.state.clone(),
            responses: asked.responses.clone(),
            sent: AtomicBool::new(false),
        }
    }

    /// The line for the server. Its arguments are those of `first`, which were judged, with any
    /// change that the stack made.
    pub(super) fn line_for(&self, first: &Self, call: &ToolCall) -> Result<String, ToolError> {
        let unchanged =
            call.name() == call.original_name() && call.input() == call.original_input();
        if unchanged && self.arguments == first.arguments {
            return Ok(self.line.clone());
        } else if self.is_resource {
            return Err(ToolError::failed("The read of a resource cannot be changed or routed."));
        }
        let arguments =
            patch(first.arguments.as_deref().unwrap_or("{}"), call.original_input(), call.input());
        Ok(self.with_params([
            ("name", Some(&json!(call.name()).to_string())),
            ("arguments", Some(&arguments)),
        ]))
    }

    fn with_params(&self, changes: [(&str, Option<&str>); 2]) -> String {
        let mut fields = Object::parse(&self.line).expect("parsed when it was read");
        let mut params = fields.object("params");
        changes.into_iter().for_each(|(key, json)| params.set(key, json));
        let params = params.to_string();
        fields.set("params", Some(params));
        fields.to_string()
    }

    /// The response that carries a result of our own.
    pub(super) fn respond(&self, result: &ToolResult) -> String {
        // The result of a read has no way to say that it failed.
        if let (true, Err(error)) = (self.is_resource, result) {
            return jsonrpc::error(Some(&self.id), Code::InvalidParams, &error.to_string());
        }
        let mut result = to_mcp(result);
        if let Era::Stateless { .. } = self.era {
            result["resultType"] = "complete".into();
        }
        jsonrpc::response(&self.id, &result)
    }
}
