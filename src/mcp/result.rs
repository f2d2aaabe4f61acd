//! Between MCP's tool results and ours.

use serde::Deserialize;
use serde_json::{Map, Value, json};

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
    let mut output = ToolOutput::new(blocks.into_iter().map(|block| Content::deserialize(&block).unwrap_or(Content::Other(block))));
    output.set_structured(fields.remove("structuredContent"));
    match fields.get("isError") {
        Some(Value::Bool(true)) => Err(ToolError::from_output(output)),
        _ => Ok(output),
    }
}

/// Writes a `CallToolResult`. Context follows the content, as text.
pub(super) fn to_mcp(result: &ToolResult) -> Value {
    let output = match result {
        Ok(output) => output,
        Err(error) if error.kind() == ErrorKind::Failed => error.output(),
        // Only `Display` says whether the tool may have had its effect.
        Err(error) => return json!({ "content": [Content::text(error.to_string())], "isError": true }),
    };
    let notes = output.context().iter().map(|note| json!(Content::text(note)));
    let mut fields = Map::new();
    fields.insert("content".into(), output.content().iter().map(|block| json!(block)).chain(notes).collect());
    fields.extend(output.structured().map(|value| ("structuredContent".into(), value.clone())));
    fields.extend(result.is_err().then(|| ("isError".into(), true.into())));
    fields.into()
}

pub(super) fn output_of(result: &ToolResult) -> &ToolOutput {
    result.as_ref().unwrap_or_else(ToolError::output)
}

/// Repeats a lone structured value as text, since many clients show the model nothing else.
pub(super) fn spell_out(result: &mut ToolResult) {
    let output = result.as_mut().unwrap_or_else(ToolError::output_mut);
    if let ([], Some(value)) = (output.content(), output.structured()) {
        output.set_content([Content::text(value.to_string())]);
    }
}

/// Keeps a result acceptable to a client that checks it against the tool's output schema.
///
/// If the layers' changes to `own` broke the schema, the structured value goes. A client accepts
/// its absence only from an error.
pub(super) fn keep_acceptable(own: &ToolOutput, mut result: ToolResult, schema: &Value) -> ToolResult {
    let changed = output_of(&result).structured();
    if changed == own.structured() {
        return result;
    }
    // The official client checks formats too.
    let Ok(validator) = jsonschema::options().offline().should_validate_formats(true).build(schema) else { return result };
    if changed.is_some_and(|value| validator.is_valid(value)) {
        return result;
    }
    spell_out(&mut result);
    let mut error = result.map_or_else(|error| error, |output| ToolError::from_output(output.with_context(MISFIT)));
    error.output_mut().set_structured(None);
    Err(error)
}
