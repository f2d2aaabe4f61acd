//! Between MCP's tool results and ours.

use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::jsonrpc::raw::{self, Object};
use super::jsonrpc::{Message, Patch};
use crate::service::{output_of, output_of_mut};
use crate::tool::validator::Validator;
use crate::{Content, ErrorKind, ToolError, ToolOutput, ToolResult};

const MISFIT: &str = "The tool succeeded, so do not call it again for this. The result is marked as an error only because, \
    once redacted or shortened, it no longer fits the tool's output schema.";

/// Reads the fields of a `CallToolResult`.
pub(super) fn from_mcp(mut fields: Map<String, Value>) -> ToolResult {
    let blocks = match fields.remove("content") {
        Some(Value::Array(blocks)) => blocks,
        Some(Value::Null) | None => Vec::new(),
        Some(lone) => vec![lone],
    };
    let mut output = ToolOutput::new(blocks.into_iter().map(content));
    output.set_structured(fields.remove("structuredContent"));
    match fields.get("isError") {
        Some(Value::Bool(true)) => Err(ToolError::from_output(output)),
        _ => Ok(output),
    }
}

/// Reads the fields of a JSON-RPC error.
pub(super) fn from_error(mut fields: Map<String, Value>) -> ToolError {
    let message = fields.get("message").and_then(Value::as_str).unwrap_or_default();
    let mut output = ToolOutput::text(message);
    output.set_structured(fields.remove("data"));
    ToolError::from_output(output)
}

fn content(mut block: Value) -> Content {
    // Text, by far the most common, is moved and not copied.
    if block["type"] == "text"
        && let Some(Value::String(text)) = block.get_mut("text")
    {
        return Content::text(std::mem::take(text));
    }
    Content::deserialize(&block).unwrap_or(Content::Other(block))
}

/// Writes a `CallToolResult`. Context follows the content, as text.
pub(super) fn to_mcp(result: &ToolResult) -> Value {
    let output = match result {
        Ok(output) => output,
        Err(error) if error.kind() == ErrorKind::Failed => error.output(),
        // Only `Display` says whether the tool may have had its effect.
        Err(error) => {
            return json!({ "content": [Content::text(error.to_string())], "isError": true });
        }
    };
    let notes = output.context().iter().map(|note| json!(Content::text(note)));
    let mut fields = Map::new();
    fields.insert(
        "content".into(),
        output.content().iter().map(|block| json!(block)).chain(notes).collect(),
    );
    fields.extend(output.structured().map(|value| ("structuredContent".into(), value.clone())));
    fields.extend(result.is_err().then(|| ("isError".into(), true.into())));
    fields.into()
}

/// The patch for the `response` that `before` was read from, if only its texts and its structured
/// value changed. That is what redaction does, and unlike [`to_mcp`] this copies none of them.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(super) fn patch_texts(
    response: &Message,
    before: &ToolResult,
    after: &ToolResult,
) -> Option<Patch> {
    let (before, after) = (before.as_ref().ok()?, after.as_ref().ok()?);
    let (fields, mut patch) = (response.fields(), Patch::of(response.text()));
    let blocks = raw::items(fields.get("content")?)?;
    if fields.has_repeats() || !after.context().is_empty() || after.content().len() != blocks.len()
    {
        return None;
    }
    let pairs = blocks.into_iter().zip(before.content().iter().zip(after.content()));
    for (block, (old, new)) in pairs.filter(|(_, (old, new))| old != new) {
        let block = Object::split(block).filter(|block| !block.has_repeats())?;
        patch.string(block.get("text")?, old.as_text()?, new.as_text()?);
    }
    if before.structured().is_some() || after.structured().is_some() {
        patch.value(fields.get("structuredContent")?, before.structured()?, after.structured()?);
    }
    Some(patch)
}

/// Repeats a lone structured value as text, since many clients show the model nothing else.
pub(super) fn spell_out(result: &mut ToolResult) {
    let output = output_of_mut(result);
    if let ([], Some(value)) = (output.content(), output.structured()) {
        output.set_content([Content::text(value.to_string())]);
    }
}

/// A tool's output schema. Most results never need it, so it is compiled on first use.
pub(super) struct OutputSchema {
    schema: Value,
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchema {
    pub(super) fn new(schema: Value) -> Self {
        Self { schema, validator: OnceLock::new() }
    }

    /// Keeps a result acceptable to a client that checks it against the schema.
    ///
    /// If the layers' changes to `own` broke the schema, the structured value goes. A client accepts
    /// its absence only from an error.
    pub(super) fn keep_acceptable(&self, own: &ToolOutput, mut result: ToolResult) -> ToolResult {
        let changed = output_of(&result).structured();
        if changed == own.structured() || changed.is_some_and(|value| self.admits(value)) {
            return result;
        }
        spell_out(&mut result);
        let mut error = result.map_or_else(
            |error| error,
            |output| ToolError::from_output(output.with_context(MISFIT)),
        );
        error.output_mut().set_structured(None);
        Err(error)
    }

    fn admits(&self, value: &Value) -> bool {
        let validator = self.validator.get_or_init(|| Validator::for_output(&self.schema));
        validator.as_ref().is_none_or(|validator| validator.admits(value))
    }
}
