//! A tool's result or error as the server sent it, and as it goes on to the client.

use serde_json::{Map, Value, json};

use super::raw::{self, Object};
use crate::error::output_of;
use crate::mcp::result::{OutputSchema, from_mcp, to_mcp};
use crate::{ToolError, ToolOutput, ToolResult};

/// An object with a `result` or an `error`: a response, or the state of a task.
pub(super) struct Reply {
    pub(super) line: String,
    /// What the stack sees of it.
    pub(super) result: ToolResult,
    /// Set, to the `requestState` if any, when the server wants input before it has a result.
    pub(super) needs_input: Option<Option<String>>,
    /// The task that the server started in place of giving a result.
    pub(super) task: Option<String>,
    is_protocol_error: bool,
}

impl Reply {
    /// Fails if the stack could not see the result, which must then go no further.
    pub(super) fn read(text: &str, fields: &Object<'_>) -> Result<Self, String> {
        let present = |key| fields.get(key).filter(|json| *json != "null");
        let (json, is_protocol_error) = match (present("result"), present("error")) {
            (Some(result), None) => (result, false),
            (None, Some(error)) => (error, true),
            _ => return Err("it must hold either a result or an error".into()),
        };
        let Value::Object(mut body) = raw::approximate(json).map_err(|error| error.to_string())?
        else {
            return Err("it is not an object".into());
        };
        let string = |value: Option<&Value>| value?.as_str().map(str::to_owned);
        let interim = body.get("resultType").is_some_and(|kind| kind == "input_required")
            && !body.contains_key("structuredContent")
            && !body.contains_key("content");
        let needs_input = interim.then(|| string(body.get("requestState")));
        let task = string(body.get("taskId").or_else(|| body.get("task")?.get("taskId")));
        let result = if is_protocol_error {
            let mut output = ToolOutput::text(string(body.get("message")).unwrap_or_default());
            output.set_structured(body.remove("data"));
            Err(ToolError::from_output(output))
        } else {
            from_mcp(body)
        };
        Ok(Self { line: text.to_owned(), result, needs_input, task, is_protocol_error })
    }

    /// The line with the stack's changes, if it made any.
    pub(super) fn revise(self, result: ToolResult, schema: Option<&OutputSchema>) -> String {
        if self.result.is_ok() == result.is_ok() && output_of(&self.result) == output_of(&result) {
            return self.line;
        }
        let (key, before, after) = if self.is_protocol_error {
            ("error", to_error(&self.result), to_error(&result))
        } else {
            let result = match schema {
                Some(schema) => schema.keep_acceptable(output_of(&self.result), result),
                None => result,
            };
            ("result", to_mcp(&self.result), to_mcp(&result))
        };
        let field = |value| Value::Object(Map::from_iter([(key.to_owned(), value)]));
        raw::patch(&self.line, &field(before), &field(after)).into_owned()
    }
}

fn to_error(result: &ToolResult) -> Value {
    let output = output_of(result);
    let mut error = json!({ "message": output.to_text() });
    if let Some(data) = output.structured() {
        error["data"] = data.clone();
    }
    error
}
