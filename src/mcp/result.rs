//! Between MCP's tool results and ours.

use std::sync::OnceLock;

use serde_json::{Map, Value, json};

use super::jsonrpc::raw::Object;
use crate::event::content::Body;
use crate::event::structured::Structured;
use crate::service::{output_of, output_of_mut};
use crate::tool::validator::Validator;
use crate::util::json_text::{self, FEW_VALUES, MAX_VALUES, unquote};
use crate::{Content, ErrorKind, ToolError, ToolOutput, ToolResult};

const MISFIT: &str = "The tool succeeded, so do not call it again for this. The result is marked as an error only because, \
    once redacted or shortened, it no longer fits the tool's output schema.";

/// The fields of a result or of a block, if every parser reads the same ones.
pub(super) fn unambiguous(json: &str) -> Result<Object<'_>, String> {
    let fields = Object::split(json).ok_or("it holds no object")?;
    if fields.has_repeats() { Err("it repeats a key".into()) } else { Ok(fields) }
}

/// Reads the fields of a `CallToolResult`, which has passed [`json_text::check_depth`].
pub(super) fn from_mcp(fields: &Object<'_>) -> Result<ToolResult, String> {
    let mut values = ValueBudget::new();
    let content = blocks(fields).map(|block| content(block, &mut values));
    let output = ToolOutput::of(Body {
        content: content.collect::<Result<_, _>>()?,
        structured: fields.get("structuredContent").map(Structured::text),
    });
    let is_error = fields.get("isError") == Some("true");
    Ok(if is_error { Err(ToolError::from_output(output)) } else { Ok(output) })
}

/// Reads the fields of a JSON-RPC error, which has passed [`json_text::check_depth`].
pub(super) fn from_error(fields: &Object<'_>) -> ToolError {
    let mut output = ToolOutput::text(unquote(fields.get("message").unwrap_or_default()));
    output.replace_structured(fields.get("data").map(Structured::text));
    ToolError::from_output(output)
}

/// The text of each content block of a result. Some servers send one block with no list.
pub(super) fn blocks<'a>(fields: &'a Object<'_>) -> impl Iterator<Item = &'a str> {
    let content = fields.present("content");
    let list = content.and_then(json_text::items);
    let lone = content.filter(|_| list.is_none());
    list.into_iter().flatten().chain(lone)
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

/// How many more values may be built for the blocks of one result. [`Content::Other`] holds a
/// `Value`, so those cannot stay text.
pub(super) struct ValueBudget(usize);

impl ValueBudget {
    pub(super) fn new() -> Self {
        Self(MAX_VALUES)
    }

    pub(super) fn build(&mut self, json: &str) -> Result<Value, String> {
        let values = json_text::values(json).take(self.0 + 1).count();
        self.0 = self.0.checked_sub(values).ok_or_else(|| {
            format!("its resources and links hold more than the limit of {MAX_VALUES} values")
        })?;
        Ok(json_text::to_value(json))
    }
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

/// Repeats a lone structured value as text, since many clients show the model nothing else.
pub(super) fn spell_out(result: &mut ToolResult) {
    let output = output_of_mut(result);
    if let ([], Some(value)) = (output.content(), &output.body().structured) {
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
        let changed = &output_of(&result).body().structured;
        if *changed == own.body().structured
            || changed.as_ref().is_some_and(|value| self.admits(value))
        {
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

    /// A check needs a `Value`, so a long text is left for the client to check.
    fn admits(&self, value: &Structured) -> bool {
        let Some(value) = value.value_within(FEW_VALUES) else { return true };
        let validator = self.validator.get_or_init(|| Validator::for_output(&self.schema));
        validator.as_ref().is_none_or(|validator| validator.admits(&value))
    }
}
