//! What the proxy learns from the lists of tools that go by.

use std::mem;
use std::sync::Arc;

use serde_json::Value;

use super::raw::{self, Object};
use super::relay::Relay;
use crate::ToolSpec;
use crate::mcp::result::OutputSchema;

impl Relay {
    /// Keeps the output schemas, and warns once of the rules that fit none of the tools.
    pub(super) fn learn_tools(&self, page: &Object<'_>) {
        let Some(Ok(tools)) = page.get("tools").map(raw::items) else { return };
        let mut state = self.state.lock();
        for tool in tools.into_iter().filter_map(|tool| Object::parse(tool).ok()) {
            let Some(name) = tool.string("name") else { continue };
            let schema = |key| raw::approximate(tool.get(key)?).ok().filter(Value::is_object);
            if !state.rules_checked {
                let mut spec = ToolSpec::new(name.clone());
                spec.edit().input_schema = schema("inputSchema");
                state.listed.push(spec);
            }
            match schema("outputSchema") {
                Some(schema) => {
                    state.output_schemas.insert(name, Arc::new(OutputSchema::new(schema)))
                }
                None => state.output_schemas.remove(&name),
            };
        }
        if page.string("nextCursor").is_none() && !mem::replace(&mut state.rules_checked, true) {
            for warning in (self.warnings)(&mem::take(&mut state.listed)) {
                self.log.note(format_args!("warning: {warning}"));
            }
        }
    }
}
