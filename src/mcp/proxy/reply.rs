//! A result or an error as the server sent it, and as it goes on to the client.

use serde_json::{Map, Value, json};

use super::session::Session;
use crate::mcp::jsonrpc::{Body, Id, Message};
use crate::mcp::result::{OutputSchema, from_error, from_mcp, patch_texts, to_mcp};
use crate::service::output_of;
use crate::{Content, ToolOutput, ToolResult};

/// An object with a `result` or an `error`: a response, or the state of a task.
pub(super) struct Reply {
    pub(super) message: Message,
    /// What the stack sees of it.
    pub(super) result: ToolResult,
    pub(super) interim: Option<Interim>,
}

/// What a server can answer in place of a result.
pub(super) enum Interim {
    /// It wants the call repeated, with input and this `requestState`.
    Input { state: Option<Id> },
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
            Some(Self::Input { state: string(body.get("requestState")).map(Id::String) })
        } else {
            let id = body.get("taskId").or_else(|| body.get("task")?.get("taskId"));
            Some(Self::Task { id: string(id)? })
        }
    }
}

impl Session {
    /// Fails if the stack could not see the result, which must then go no further.
    pub(super) fn read_reply(&self, message: Message) -> Result<Reply, String> {
        let mut reply = Reply::read(message)?;
        let is_resource = |block: &Content| matches!(block, Content::Other(_));
        if !output_of(&reply.result).content().iter().any(is_resource) {
            return Ok(reply);
        }
        reply.message.edit(|result| self.withhold_resources(result))?;
        Reply::read(reply.message)
    }
}

impl Reply {
    fn read(message: Message) -> Result<Self, String> {
        let mut body = message.values()?;
        let interim = Interim::of(&body).filter(|_| message.kind == Body::Result);
        let result = if message.kind == Body::Error {
            Err(from_error(body))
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
        Ok(Self { message, result, interim })
    }

    /// The message with the stack's changes, if it made any.
    pub(super) fn revise(
        mut self,
        mut result: ToolResult,
        schema: Option<&OutputSchema>,
    ) -> Message {
        if self.result.is_ok() == result.is_ok() && output_of(&self.result) == output_of(&result) {
            return self.message;
        }
        let own = &self.result;
        if let Some(schema) = schema.filter(|_| self.message.kind == Body::Result) {
            result = schema.keep_acceptable(output_of(own), result);
        }
        if self.message.kind == Body::Error {
            self.message.patch(&to_error(own), &to_error(&result));
        } else if let Some(patch) = patch_texts(&self.message, own, &result) {
            self.message.apply(patch);
        } else {
            self.message.patch(&to_mcp(own), &to_mcp(&result));
        }
        self.message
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
