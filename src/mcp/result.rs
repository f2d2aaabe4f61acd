//! Between MCP's tool results and ours.

use std::sync::OnceLock;

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use tower::BoxError;
use tower_tool_mcp_transport::jsonrpc::raw::Object;
use tower_tool_mcp_transport::peer::Failure;
use tower_tool_mcp_transport::result::{ValueBudget, blocks, unambiguous};

use crate::event::content::Body;
use crate::event::structured::Structured;
use crate::service::{output_of, output_of_mut};
use crate::tool::validator::Validator;
use crate::util::json_text::{FEW_VALUES, check_depth, unquote};
use crate::{Content, ErrorKind, ToolError, ToolOutput, ToolResult};

const SCHEMA_MISMATCH: &str = "The tool succeeded, so do not call it again for this. The result is marked as an error only because, \
    once redacted or shortened, it no longer fits the tool's output schema.";

/// Reads the JSON of a `CallToolResult`, for a program that has its own connection to a server. The
/// inner error is the tool's own. The structured value keeps its text, and so all its digits.
///
/// ```
/// let json = r#"{"content": [], "structuredContent": {"id": 123456789012345678901}}"#;
/// let output = tower_tool::mcp::read_result(json).unwrap().unwrap();
///
/// assert_eq!(output.structured_json().unwrap(), r#"{"id": 123456789012345678901}"#);
/// assert!(tower_tool::mcp::read_result(r#"{"isError": true, "isError": false}"#).is_err());
/// ```
///
/// # Errors
///
/// If it is no JSON object, repeats a key, or is past the limits on depth and on values.
pub fn read_result(json: &str) -> Result<ToolResult, BoxError> {
    Ok(from_mcp(&checked_fields(json)?)?)
}

/// As [`read_result`], for the `error` of a JSON-RPC response. Its `data` is the structured value.
///
/// # Errors
///
/// If it is no JSON object, repeats a key, or is past the limit on depth.
pub fn read_error(json: &str) -> Result<ToolError, BoxError> {
    Ok(from_error(&checked_fields(json)?))
}

fn checked_fields(json: &str) -> Result<Object<'_>, BoxError> {
    check_depth(json)?;
    serde_json::from_str::<IgnoredAny>(json)?;
    Ok(unambiguous(json)?)
}

/// Reads the fields of a `CallToolResult`, which has passed [`check_depth`].
pub(super) fn from_mcp(fields: &Object<'_>) -> Result<ToolResult, String> {
    let mut values = ValueBudget::default();
    let content = blocks(fields).map(|block| content(block, &mut values));
    let output = ToolOutput::of(Body {
        content: content.collect::<Result<_, _>>()?,
        structured: fields.get("structuredContent").map(Structured::text),
    });
    let is_error = fields.get("isError") == Some("true");
    Ok(if is_error { Err(ToolError::from_output(output)) } else { Ok(output) })
}

/// Reads the fields of a JSON-RPC error, which has passed [`check_depth`].
pub(super) fn from_error(fields: &Object<'_>) -> ToolError {
    let mut output = ToolOutput::text(unquote(fields.get("message").unwrap_or_default()));
    output.replace_structured(fields.get("data").map(Structured::text));
    ToolError::from_output(output)
}

fn content(block: &str, values: &mut ValueBudget) -> Result<Content, String> {
    let fields = if block.starts_with('{') { unambiguous(block)? } else { Object::default() };
    let string = |key| fields.get(key).filter(|json| json.starts_with('"')).map(unquote);
    let known = || match &*string("type")? {
        "text" => Some(Content::text(string("text")?)),
        "image" => Some(Content::image(string("data")?, string("mimeType")?)),
        "audio" => Some(Content::audio(string("data")?, string("mimeType")?)),
        _ => None,
    };
    known().map_or_else(|| values.build(block).map(Content::Other), Ok)
}

/// As the ending of a call that was sent to a server.
pub(super) fn from_failure(failure: Failure, may_have_run: bool) -> ToolError {
    match failure {
        Failure::Refused(response) => from_error(&response.fields()),
        _ => BoxError::from(failure.consequence(may_have_run)).into(),
    }
}

/// Writes a `CallToolResult`. Context follows the content, as text.
pub fn write_result(result: &ToolResult) -> Value {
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

/// Repeats a lone structured value as text, since many clients show the model nothing else.
pub fn add_text_fallback(result: &mut ToolResult) {
    let output = output_of_mut(result);
    if let ([], Some(value)) = (output.content(), &output.body().structured) {
        output.set_content([Content::text(value.to_string())]);
    }
}

/// A tool's output schema. Most results never need it, so it is compiled on first use.
pub struct OutputSchema {
    schema: Value,
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchema {
    /// A schema that cannot be compiled admits every result.
    pub fn new(schema: Value) -> Self {
        Self { schema, validator: OnceLock::new() }
    }

    /// Keeps a result acceptable to a client that checks it against the schema.
    ///
    /// If the layers' changes to `own` broke the schema, the structured value goes. A client accepts
    /// its absence only from an error.
    pub fn keep_acceptable(&self, own: &ToolOutput, mut result: ToolResult) -> ToolResult {
        let changed = &output_of(&result).body().structured;
        if *changed == own.body().structured
            || changed.as_ref().is_some_and(|value| self.admits(value))
        {
            return result;
        }
        add_text_fallback(&mut result);
        let mut error = match result {
            Ok(output) => ToolError::from_output(output.with_context(SCHEMA_MISMATCH)),
            Err(error) => error,
        };
        error.output_mut().set_structured(None);
        Err(error)
    }

    /// A check needs a `Value`, so a long text is left for the client to check.
    fn admits(&self, value: &Structured) -> bool {
        let Some(value) = value.value_within(FEW_VALUES) else { return true };
        let validator = self.validator.get_or_init(|| Validator::for_output(&self.schema));
        validator.as_ref().is_none_or(|validator| validator.admits(&value))
    }
}

opaque_debug!(OutputSchema);
