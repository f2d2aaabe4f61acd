//! Checking JSON against a JSON Schema. No other file names the crate that does it.

use serde_json::Value;

use super::SetupError;
use crate::redact::Detail;
use crate::util::text::quoted;
use crate::{ErrorKind, ToolCall, ToolError};

/// A compiled schema. Its references never leave it, neither for a file nor for the network.
pub(crate) struct Validator(jsonschema::Validator);

impl Validator {
    /// Enough to fix a call in one go, and a bound on the message.
    const PROBLEMS_SHOWN: usize = 5;

    /// Compiles the input schema of `tool`.
    pub(crate) fn compile(tool: &str, schema: &Value) -> Result<Self, SetupError> {
        let bad = |reason: String| SetupError::InvalidSchema { tool: tool.to_owned(), reason };
        let validator =
            jsonschema::options().offline().build(schema).map_err(|error| {
                match error.instance_path().as_str() {
                    "" => bad(error.to_string()),
                    place => bad(format!("at {place}: {error}")),
                }
            })?;
        match schema.get("type").and_then(Value::as_str) {
            Some("object") | None if schema.is_object() => Ok(Self(validator)),
            _ => {
                Err(bad("a tool's input is an object, but the schema does not describe one".into()))
            }
        }
    }

    /// Refuses a call whose input does not fit. The error names the fields and quotes no value.
    pub(crate) fn check(&self, call: &ToolCall) -> Result<(), ToolError> {
        if self.admits(call.input()) {
            return Ok(());
        }
        let short = call.redactor().with_detail(Detail::Summary);
        let problems = self.0.iter_errors(call.input()).take(Self::PROBLEMS_SHOWN).map(|error| {
            let field = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
            describe(&field, &short.view_text(&error.masked_with("the value").to_string()))
        });
        Err(invalid(call, problems))
    }

    /// Compiles an output schema to check what the official MCP client checks, which includes formats.
    #[cfg(feature = "mcp")]
    pub(crate) fn for_output(schema: &Value) -> Option<Self> {
        jsonschema::options().offline().should_validate_formats(true).build(schema).ok().map(Self)
    }

    pub(crate) fn admits(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }
}

/// One problem, with the field that has it. An empty `field` is the whole input.
pub(super) fn describe(field: &str, problem: &str) -> String {
    if field.is_empty() {
        problem.to_owned()
    } else {
        format!("field {}: {problem}", quoted(field))
    }
}

/// The error that tells the model of `problems` in its call.
pub(super) fn invalid(call: &ToolCall, problems: impl IntoIterator<Item = String>) -> ToolError {
    let problems: Vec<_> = problems.into_iter().collect();
    ToolError::new(
        ErrorKind::InvalidInput,
        format!("Invalid arguments for {}: {}.", quoted(call.name()), problems.join("; ")),
    )
}
