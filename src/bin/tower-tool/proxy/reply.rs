//! A result or an error as the server sent it, and as it goes on to the client.

use serde_json::json;
use tower_tool::mcp::{OutputSchema, add_text_fallback, read_error, read_result};
use tower_tool::redact::MARKER;
use tower_tool::service::output_of;
use tower_tool::{Content, ErrorKind, ToolError, ToolOutput, ToolResult};
use tower_tool_mcp_transport::jsonrpc::raw::Object;
use tower_tool_mcp_transport::jsonrpc::{Body, Id, Message};
use tower_tool_mcp_transport::result::{ValueBudget, blocks, unambiguous};
use tower_tool_text::json::{self as json_text, Spelling, Splice, requote, unquote};

use super::session::Session;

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
    fn of(body: &Object<'_>) -> Option<Self> {
        let is_empty =
            |json| json_text::items(json).is_some_and(|mut items| items.next().is_none());
        if !["content", "structuredContent"]
            .iter()
            .all(|key| body.present(key).is_none_or(is_empty))
        {
            None
        } else if body.string("resultType").is_some_and(|kind| kind == "input_required") {
            Some(Self::Input { state: body.string("requestState").map(Id::String) })
        } else {
            let id = body.string("taskId").or_else(|| body.object("task").string("taskId"))?;
            Some(Self::Task { id })
        }
    }
}

impl Session {
    /// Fails if the stack could not see the result, which must then go no further.
    pub(super) fn read_reply(&self, message: Message) -> Result<Reply, String> {
        message.check_body()?;
        let body = unambiguous(message.body())?;
        let interim = Interim::of(&body).filter(|_| message.kind == Body::Result);
        let result = if message.kind == Body::Error {
            Err(read_error(message.body()).map_err(|error| error.to_string())?)
        } else {
            let read = || read_result(message.body()).map_err(|error| error.to_string());
            resources(&body).unwrap_or_else(read)?
        };
        Ok(Reply { message, result, interim })
    }
}

/// Keeps a result that the rules have changed for this user out of caches that others share.
pub(super) fn make_private(response: &mut Message) {
    if response.fields().get("cacheScope").is_some() {
        response.set_field("cacheScope", Some(r#""private""#));
    }
}

/// The result of a `resources/read`, if it is one, as the output of a tool.
fn resources(body: &Object<'_>) -> Option<Result<ToolResult, String>> {
    let is_of_tool =
        ["content", "structuredContent", "isError"].iter().any(|key| body.get(key).is_some());
    let resources = json_text::items(body.get("contents").filter(|_| !is_of_tool)?)?;
    let mut values = ValueBudget::default();
    let embed = |resource| {
        values.build(&format!(r#"{{"type":"resource","resource":{resource}}}"#)).map(Content::Other)
    };
    Some(resources.map(embed).collect::<Result<Vec<_>, _>>().map(ToolOutput::new).map(Ok))
}

impl Reply {
    /// The message with the stack's changes, if it made any.
    pub(super) fn revise(
        mut self,
        mut result: ToolResult,
        schema: Option<&OutputSchema>,
    ) -> Message {
        if self.result.is_ok() == result.is_ok() && output_of(&self.result) == output_of(&result) {
            return self.message;
        }
        // A script's replacement has no text, without which many clients show the model nothing.
        if !output_of(&self.result).content().is_empty() {
            add_text_fallback(&mut result);
        }
        if let Some(schema) = schema.filter(|_| self.message.kind == Body::Result) {
            result = schema.keep_acceptable(output_of(&self.result), result);
        }
        match result {
            _ if self.message.kind == Body::Error => self.revise_error(output_of(&result)),
            // Only `Display` says whether the tool may have had its effect.
            Err(error) if error.kind() != ErrorKind::Failed => self
                .revise_result(&Err(ToolError::from_output(ToolOutput::text(error.to_string())))),
            result => self.revise_result(&result),
        }
        self.message
    }

    fn revise_error(&mut self, output: &ToolOutput) {
        let old = json_text::field(self.message.body(), "message").unwrap_or_default();
        let text = requote(old, &unquote(old), &output.to_text(), MARKER);
        self.message.set_field("message", Some(&text));
        self.message.set_field("data", output.structured_json().as_deref());
    }

    fn revise_result(&mut self, result: &ToolResult) {
        let (own, output) = (output_of(&self.result), output_of(result));
        self.message.set_field("structuredContent", output.structured_json().as_deref());
        if own.content() != output.content() || !output.context().is_empty() {
            self.message.set_field("content", Some(&self.revised_content(output)));
        }
        if self.result.is_ok() != result.is_ok() {
            self.message.set_field("isError", result.is_err().then_some("true"));
        }
    }

    /// The list of blocks. The context follows the content, as text.
    fn revised_content(&self, output: &ToolOutput) -> String {
        let (fields, own) = (self.message.fields(), output_of(&self.result).content());
        let mut sent = blocks(&fields).zip(own);
        let list = fields.get("content").filter(|json| json.starts_with('['));
        if let Some(list) = list
            && blocks(&fields).count() == output.content().len()
            && output.context().is_empty()
        {
            let mut copy = Splice::new(list);
            for ((json, old), new) in sent.zip(output.content()) {
                revise_block(&mut copy, json, old, new);
            }
            return copy.finish().unwrap_or_else(|| list.into());
        }
        let content = output.content().iter().map(|new| match sent.next() {
            Some((json, old)) => {
                let mut copy = Splice::new(json);
                revise_block(&mut copy, json, old, new);
                copy.finish().unwrap_or_else(|| json.into())
            }
            None => json!(new).to_string(),
        });
        let notes = output.context().iter().map(|note| json!(Content::text(note)).to_string());
        format!("[{}]", content.chain(notes).collect::<Vec<_>>().join(","))
    }
}

/// `old` was read from `json`, which is a part of `copy`. A block of the same kind keeps the fields
/// that the stack never saw.
fn revise_block(copy: &mut Splice<'_>, json: &str, old: &Content, new: &Content) {
    match (old, new) {
        _ if old == new => {}
        (Content::Text { text: old, .. }, Content::Text { text: new, .. }) => {
            let text = json_text::field(json, "text").expect("`old` was read from it");
            copy.replace(text, &requote(text, old, new, MARKER));
        }
        (_, Content::Other(block)) => copy.replace(json, &Spelling::new(json).write(block)),
        _ => copy.replace(json, &json!(new).to_string()),
    }
}
