//! A result or an error as the server sent it, and as it goes on to the client.

use std::ops::Range;

use serde_json::{Map, Value, json};

use super::session::Session;
use crate::mcp::jsonrpc::{self, Id, Message, patch, raw};
use crate::mcp::result::{OutputSchema, from_error, from_mcp, to_mcp};
use crate::service::output_of;
use crate::{Content, ToolOutput, ToolResult};

/// An object with a `result` or an `error`: a response, or the state of a task.
pub(super) struct Reply {
    pub(super) line: String,
    /// Where the result or the error stands in the line.
    body: Range<usize>,
    /// What the stack sees of it.
    pub(super) result: ToolResult,
    pub(super) interim: Option<Interim>,
    is_protocol_error: bool,
}

/// What a server can answer in place of a result.
pub(super) enum Interim {
    /// It wants the call repeated, with input and this `requestState`.
    Input { state: Option<String> },
    /// It has started a task.
    Task { id: String },
}

impl Interim {
    fn of(body: &Map<String, Value>) -> Option<Self> {
        let string = |value: Option<&Value>| value?.as_str().map(str::to_owned);
        let is_empty =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        if !["content", "structuredContent"].iter().all(|key| body.get(*key).is_none_or(is_empty)) {
            None
        } else if body.get("resultType").is_some_and(|kind| kind == "input_required") {
            Some(Self::Input { state: string(body.get("requestState")) })
        } else {
            let id = body.get("taskId").or_else(|| body.get("task")?.get("taskId"));
            Some(Self::Task { id: string(id)? })
        }
    }
}

impl Session {
    /// Fails if the stack could not see the result, which must then go no further.
    pub(super) fn read_reply(&self, message: &Message<'_>) -> Result<Reply, String> {
        let reply = Reply::read(message)?;
        let is_resource = |block: &Content| matches!(block, Content::Other(_));
        if !output_of(&reply.result).content().iter().any(is_resource) {
            return Ok(reply);
        }
        let line = message.edit("result", |result| self.withhold_resources(result));
        let line = line.map_err(|error| error.to_string())?;
        Reply::read(&Message::parse(&line).map_err(|error| error.to_string())?)
    }
}

impl Reply {
    fn read(message: &Message<'_>) -> Result<Self, String> {
        let (json, is_protocol_error) = message.body()?;
        let mut body = raw::fields(json)?;
        let interim = Interim::of(&body).filter(|_| !is_protocol_error);
        let result = if is_protocol_error {
            let text = body.get("message").and_then(Value::as_str).unwrap_or_default().into();
            from_error(text, body.remove("data"))
        } else if !["content", "structuredContent", "isError"]
            .iter()
            .any(|key| body.contains_key(*key))
            && let Some(Value::Array(resources)) = body.get_mut("contents")
        {
            let embed = |it: &mut Value| json!({ "type": "resource", "resource": it.take() });
            Ok(ToolOutput::new(resources.iter_mut().map(embed).map(Content::Other)))
        } else {
            from_mcp(body)
        };
        let start = json.as_ptr().addr() - message.text.as_ptr().addr();
        let (line, body) = (message.text.to_owned(), start..start + json.len());
        Ok(Self { line, body, result, interim, is_protocol_error })
    }

    /// The same reply to another request.
    pub(super) fn with_id(&self, id: &Id) -> Self {
        let line = jsonrpc::with_id(&self.line, id);
        Message::parse(&line).ok().and_then(|it| Self::read(&it).ok()).expect("read before")
    }

    pub(super) fn is_protocol_error(&self) -> bool {
        self.is_protocol_error
    }

    /// The line with the stack's changes, if it made any.
    pub(super) fn revise(self, result: ToolResult, schema: Option<&OutputSchema>) -> String {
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
        let body = &self.line[self.body];
        raw::splice(&self.line, body, &patch(body, &before, &after))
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
