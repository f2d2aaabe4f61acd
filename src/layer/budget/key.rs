//! Choosing which count a call is charged to.

use std::sync::Arc;

use serde_json::json;

use super::BudgetLayer;
use crate::ToolCall;
use crate::id::SessionId;

#[derive(Clone)]
pub(super) enum Key {
    Session,
    All,
    Principal,
    Attribute(Arc<str>),
    Custom(Arc<dyn Fn(&ToolCall) -> String + Send + Sync>),
}

impl Key {
    /// Whether counts are found by the key's text, and pile up until they are forgotten.
    pub(super) fn has_many_values(&self) -> bool {
        !matches!(self, Self::Session | Self::All)
    }

    /// The call's key. Stores keep hashes of these texts, so their form must not change.
    pub(super) fn of(&self, call: &ToolCall) -> String {
        let principal = call.principal();
        match self {
            Self::All => String::new(),
            Self::Session => of_session(call.session_id()),
            Self::Principal => {
                let fields = principal
                    .map(|principal| (principal.id(), Vec::from_iter(principal.attributes())));
                json!(["principal", fields]).to_string()
            }
            Self::Attribute(name) => {
                let value = principal.and_then(|principal| principal.attribute(name));
                json!(["attribute", &**name, value]).to_string()
            }
            Self::Custom(key) => key(call),
        }
    }
}

pub(super) fn of_session(id: Option<&SessionId>) -> String {
    json!(["session", id]).to_string()
}

impl BudgetLayer {
    /// The name under which the call is counted. It is empty for the tools that share a count.
    pub(super) fn tool_of<'c>(&self, call: &'c ToolCall) -> &'c str {
        // A model can make up names of any length.
        let is_apart = self.per_tool && (call.name().len() <= 256 || call.spec().is_some());
        if is_apart { call.name() } else { "" }
    }
}
