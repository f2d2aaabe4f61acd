//! A request that becomes a call: a `tools/call`, or the read of a resource.

use serde_json::{Value, json};
use tower_tool::mcp::write_result;
use tower_tool::{ToolCall, ToolError, ToolResult};
use tower_tool_mcp_transport::jsonrpc::raw::{self, NoRepeats, Object};
use tower_tool_mcp_transport::jsonrpc::{self, Code, Id, Message};
use tower_tool_mcp_transport::{CAPABILITIES_KEY, CLIENT_KEY, STATELESS_VERSION, VERSION_KEY};
use tower_tool_text::json::{MAX_VALUES, Spelling, has_more_values};
use tower_tool_text::quoted;

use super::resources;

pub(super) const CALL: &str = "tools/call";

pub(super) struct Request {
    pub(super) id: Id,
    pub(super) message: Message,
    pub(super) era: Era,
    /// Whether it repeats a call that needed more input.
    pub(super) is_repeat: bool,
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
    let modes = capabilities.get("elicitation").and_then(Object::split);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

fn read_call(params: &Object<'_>, is_resource: bool) -> Result<ToolCall, String> {
    if let Some(key) = params.ambiguous_key(&["name", "arguments", "uri"]) {
        return Err(format!("the key {} is a known key in other case", quoted(key)));
    }
    if is_resource {
        let uri = params.string("uri").ok_or("a read needs a `uri`, as a string")?;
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
        let arguments = arguments.unwrap_or_default();
        Ok(ToolCall::from_json(name, arguments).with_extension(Spelling::new(arguments)))
    }
}

impl Request {
    /// Accepts only a request that every parser reads as the same call.
    pub(super) fn read(message: &Message) -> Result<(Self, ToolCall), (Code, String)> {
        let invalid = |why| (Code::InvalidRequest, why);
        let id = message.id.clone();
        let id =
            id.ok_or_else(|| invalid("the request needs an id, a string or a number".into()))?;
        if has_more_values(message.text(), MAX_VALUES) {
            let why = format!("the call holds more than the limit of {MAX_VALUES} values");
            return Err((Code::InvalidParams, why));
        }
        serde_json::from_str::<NoRepeats>(message.text())
            .map_err(|error| invalid(format!("the call cannot be judged: {error}")))?;
        let (params, is_resource) = (message.fields(), message.method.as_deref() != Some(CALL));
        let call = read_call(&params, is_resource).map_err(|why| (Code::InvalidParams, why))?;
        let meta = params.object("_meta");
        let era = match meta.string(VERSION_KEY) {
            Some(version) if version.as_str() >= STATELESS_VERSION => {
                Era::Stateless { has_forms: has_forms(&meta.object(CAPABILITIES_KEY)) }
            }
            _ => Era::Handshake,
        };
        let is_repeat = params.get("requestState").or(params.get("inputResponses")).is_some();
        Ok((Self { id, message: message.clone(), era, is_repeat }, call))
    }

    pub(super) fn is_resource(&self) -> bool {
        self.message.method.as_deref() != Some(CALL)
    }

    /// What a request of our own must say of the client, where there is no `initialize`.
    pub(super) fn meta(&self) -> Option<Value> {
        let Era::Stateless { .. } = self.era else { return None };
        let mut meta = raw::approximate(self.message.fields().get("_meta")?).ok()?;
        let is_wanted = |key: &str| [VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY].contains(&key);
        meta.as_object_mut()?.retain(|key, _| is_wanted(key));
        Some(meta)
    }

    /// The message for the server, with any change that the stack made to the call.
    pub(super) fn message_for(&self, call: &ToolCall) -> Result<Message, ToolError> {
        let mut message = self.message.clone();
        let is_as_sent =
            call.name() == call.original_name() && call.input() == call.original_input();
        let spelling = call.extension::<Spelling>().cloned().unwrap_or_default();
        if is_as_sent && !spelling.is_revised() {
            return Ok(message);
        } else if self.is_resource() {
            return Err(ToolError::failed("The read of a resource cannot be changed or routed."));
        }
        message.set_field("arguments", Some(&spelling.write(call.input())));
        message.set_field("name", Some(&json!(call.name()).to_string()));
        Ok(message)
    }

    /// The response that carries a result of our own.
    pub(super) fn respond(&self, result: &ToolResult) -> String {
        // The result of a read has no way to say that it failed.
        if let (true, Err(error)) = (self.is_resource(), result) {
            return jsonrpc::error(Some(&self.id), Code::InvalidParams, &error.to_string());
        }
        let mut result = write_result(result);
        if let Era::Stateless { .. } = self.era {
            result["resultType"] = "complete".into();
        }
        jsonrpc::response(&self.id, &result)
    }
}
