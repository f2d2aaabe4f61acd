//! A tool's result or error as the server sent it, and as it goes on to the client.

use std::ops::Range;

use serde_json::{Value, json};

use super::message::{self, Id};
use super::patch::patch;
use super::raw::{self, Object};
use crate::call::error::output_of;
use crate::mcp::result::{OutputSchema, from_mcp, to_mcp};
use crate::{ToolError, ToolOutput, ToolResult};

/// An object with a `result` or an `error`: a response, or the state of a task.
pub(super) struct Reply {
    pub(super) line: String,
    /// Where the result or the error stands in the line.
    body: Range<usize>,
    /// What the stack sees of it.
    pub(super) result: ToolResult,
    /// Set, to the `requestState` if any, when the server wants input before it has a result.
    pub(super) needs_input: Option<Option<String>>,
    /// The task that the server started in place of giving a result.
    pub(super) task: Option<String>,
    is_protocol_error: bool,
}

impl Reply {
    /// `fields` were parsed from `text`. Fails if the stack could not see the result, which must then go no further.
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
        let start = json.as_ptr().addr() - text.as_ptr().addr();
        Ok(Self {
            line: text.to_owned(),
            body: start..start + json.len(),
            result,
            needs_input,
            task,
            is_protocol_error,
        })
    }

    /// The same reply to another request.
    pub(super) fn with_id(&self, id: &Id) -> Self {
        let line = message::with_id(&self.line, id);
        Object::parse(&line)
            .ok()
            .and_then(|fields| Self::read(&line, &fields).ok())
            .expect("read before")
    }

    /// The line with the stack's changes, if it made any.
    pub(super) fn revise(mut self, result: ToolResult, schema: Option<&OutputSchema>) -> String {
        if self.result.is_ok() == result.is_ok() && output_of(&self.result) == output_of(&result) {
            return self.line;
        }
        let (before, after) = if self.is_protocol_error {
            (to_error(&self.result), to_error(&result))
        } else {
            let result = match schema {
                Some(schema) => schema.keep_acceptable(output_of(&self.result), result),
                None => result,
            };
            (to_mcp(&self.result), to_mcp(&result))
        };
        let body = patch(&self.line[self.body.clone()], &before, &after);
        self.line.replace_range(self.body, &body);
        self.line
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
