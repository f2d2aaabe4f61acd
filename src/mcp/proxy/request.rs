//! A `tools/call` request.

use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use super::message::{Code, Id, Message};
use super::patch::patch;
use super::raw::{NoRepeats, Object};
use crate::ToolCall;
use crate::util::text::quoted;

pub(super) struct Request {
    pub(super) id: Id,
    line: String,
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

impl Request {
    /// Accepts only a request that every parser reads as the same call.
    pub(super) fn read(message: &Message<'_>) -> Result<(Self, ToolCall), (Code, String)> {
        let id = message.id.clone().ok_or((
            Code::InvalidRequest,
            "a `tools/call` needs an id, a string or a number".into(),
        ))?;
        serde_json::from_str::<NoRepeats>(message.text).map_err(|error| {
            (Code::InvalidRequest, format!("the call cannot be judged: {error}"))
        })?;
        let params = message.params();
        if let Some(key) = params.ambiguous_key(&["name", "arguments"]) {
            return Err((
                Code::InvalidParams,
                format!("the key {} is a known key in other case", quoted(key)),
            ));
        }
        let name = params.string("name").ok_or((
            Code::InvalidParams,
            "a `tools/call` needs the tool's name, as a string".into(),
        ))?;
        let arguments = params.get("arguments");
        if arguments.is_some_and(|json| json != "null" && !json.starts_with('{')) {
            return Err((Code::InvalidParams, "the arguments must be a JSON object".into()));
        }
        let meta = params.object("_meta");
        let era = match meta.string("io.modelcontextprotocol/protocolVersion") {
            Some(version) if version.as_str() >= "2026-07-28" => Era::Stateless {
                has_forms: has_forms(&meta.object("io.modelcontextprotocol/clientCapabilities")),
            },
            _ => Era::Handshake,
        };
        let call = ToolCall::from_json(name, arguments.unwrap_or_default());
        let kept = |key| params.get(key).map(str::to_owned);
        let request = Self {
            id,
            line: message.text.into(),
            arguments: kept("arguments"),
            era,
            state: kept("requestState"),
            responses: kept("inputResponses"),
            sent: AtomicBool::new(false),
        };
        Ok((request, call))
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
            arguments: self.arguments.clone(),
            era: self.era,
            state: asked.state.clone(),
            responses: asked.responses.clone(),
            sent: AtomicBool::new(false),
        }
    }

    /// The line for the server. Its arguments are those of `first`, which were judged, with any
    /// change that the stack made.
    pub(super) fn line_for(&self, first: &Self, call: &ToolCall) -> std::borrow::Cow<'_, str> {
        let unchanged =
            call.name() == call.original_name() && call.input() == call.original_input();
        if unchanged && self.arguments == first.arguments {
            return self.line.as_str().into();
        }
        let arguments =
            patch(first.arguments.as_deref().unwrap_or("{}"), call.original_input(), call.input());
        self.with_params([
            ("name", Some(&json!(call.name()).to_string())),
            ("arguments", Some(&arguments)),
        ])
        .into()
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
    pub(super) fn respond(&self, mut result: Value) -> String {
        if let Era::Stateless { .. } = self.era {
            result["resultType"] = "complete".into();
        }
        super::message::response(&self.id, &result)
    }
}
