//! Lines from the server. A tool's result goes through the stack, and all else that is protocol
//! passes as it is.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use tokio::io::AsyncRead;

use super::lines::{Line, Lines, Outline};
use super::message::{self, Code, Id, Message};
use super::raw::{self, Object};
use super::relay::{Expect, Open, Relay};
use super::reply::Reply;
use super::too_long;
use crate::util::text::Printable;
use crate::{ToolCall, ToolError, ToolResult};

/// Ends when the server closes its output.
pub(super) async fn read(relay: Arc<Relay>, output: impl AsyncRead + Unpin) {
    let mut lines = Lines::new(output);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(bytes) => match str::from_utf8(&bytes) {
                Ok(text) => relay.server_line(text).await,
                // Apart, since the lossy way is slow on valid text too.
                Err(_) => relay.server_line(&String::from_utf8_lossy(&bytes)).await,
            },
            Line::TooLong(outline) => {
                if !relay.unreadable_from_server(&outline, &too_long()) {
                    relay.log.note(format_args!("dropped a line from the server: {}", too_long()));
                }
            }
        }
        // Lets a call that has its reply respond, before the next message can overtake it.
        tokio::task::yield_now().await;
        relay.to_client.room().await;
    }
}

/// Tells a message from a log line in JSON.
fn protocol(text: &str) -> Option<Message<'_>> {
    Message::parse(text).ok().filter(|message| {
        message.fields.get("jsonrpc").is_some()
            && (message.method.is_some() || message.is_response())
    })
}

/// The tool of the stack for late results: it returns the result that the call brings.
pub(super) async fn recall(call: ToolCall) -> ToolResult {
    call.extension::<ToolResult>().cloned().unwrap_or_else(|| Err(ToolError::cancelled()))
}

impl Relay {
    async fn server_line(&self, text: &str) {
        if text.trim_start().starts_with('[')
            && let Some(batch) = raw::items(text)
                .ok()
                .and_then(|items| items.into_iter().map(protocol).collect::<Option<Vec<_>>>())
        {
            return self.server_batch(text, &batch).await;
        }
        // A banner that lacks its line feed ends up in front of a message.
        let (banner, rest) = text.split_at(text.find('{').unwrap_or(text.len()));
        let (banner, rest) =
            if banner.trim_ascii().is_empty() { ("", text) } else { (banner, rest) };
        if let Some(message) = protocol(rest) {
            self.stray(banner);
            if let Some(line) = self.server_message(&message).await {
                self.to_client.send(&line);
            }
        } else if !self
            .unreadable_from_server(&Outline::of(rest.as_bytes()), "it is not valid JSON-RPC")
        {
            self.stray(text);
        }
    }

    async fn server_batch(&self, text: &str, batch: &[Message<'_>]) {
        let mut kept = Vec::new();
        for message in batch {
            kept.extend(self.server_message(message).await);
        }
        if kept.is_empty() {
        } else if kept.iter().eq(batch.iter().map(|message| message.text)) {
            self.to_client.send(text);
        } else {
            self.to_client.send(&format!("[{}]", kept.join(",")));
        }
    }

    fn stray(&self, text: &str) {
        match text.trim() {
            "" => {}
            // Left out whole, as it may be a result, and a cut could hide a secret from a scanner.
            text if text.len() > 1000 || text.contains("\"jsonrpc\"") => {
                self.log.note(format_args!(
                    "the server printed {} bytes that are no message",
                    text.len()
                ));
            }
            text => self.log.note(format_args!("the server printed: {}", Printable(text))),
        }
    }

    /// What goes to the client at once, if anything.
    async fn server_message<'a>(&self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        if !message.is_response() {
            return match message.method.as_deref() {
                Some("notifications/tasks") => self.task_state(message, "params").await.ok(),
                _ => Some(message.text.into()),
            };
        }
        let Some(id) = &message.id else {
            return message.fields.get("result").is_none().then(|| message.text.into());
        };
        let passed = match self.claim(id, || Reply::read(message.text, &message.fields))? {
            Expect::Anything => Ok(message.text.into()),
            Expect::Tools => {
                self.learn_tools(&message.fields.object("result"));
                Ok(message.text.into())
            }
            Expect::Task => self.task_state(message, "result").await,
            Expect::TaskResult(task) => {
                self.late_result(&task, message.text, &message.fields).await.map(Cow::from)
            }
        };
        Some(passed.unwrap_or_else(|problem| withheld(id, &problem).into()))
    }

    /// Closes the request that a response answers. A call takes the response for itself.
    fn claim(&self, id: &Id, read: impl FnOnce() -> Result<Reply, String>) -> Option<Expect> {
        let open = self.state.lock().open.remove(id);
        match open {
            Some(Open::Passed(expect)) => return Some(expect),
            Some(Open::Call(waiting)) => drop(waiting.send(read())),
            Some(Open::Abandoned) => {}
            None => self.log.note("dropped a response that no request waits for"),
        }
        None
    }

    /// Gives an error to whoever waits because of this line. False if it is no message at all.
    fn unreadable_from_server(&self, outline: &Outline, problem: &str) -> bool {
        let outline = outline.text();
        let Ok(message) = Message::parse(&outline) else { return false };
        match &message.id {
            Some(id) if message.is_response() => {
                if self.claim(id, || Err(problem.to_owned())).is_some() {
                    self.to_client.send(&withheld(id, problem));
                }
            }
            Some(id) if message.method.is_some() => {
                self.to_server.send(&message::error(Some(id), Code::InvalidRequest, problem))
            }
            _ => return false,
        }
        self.log.note(format_args!("dropped a message from the server: {problem}"));
        true
    }

    /// Passes the result of a task, if the state under `key` has one, through the stack.
    async fn task_state<'a>(
        &self,
        message: &Message<'a>,
        key: &str,
    ) -> Result<Cow<'a, str>, String> {
        let task = message.fields.object(key);
        let has = |key| task.get(key).is_some_and(|json| json != "null");
        let Some(text) = message.fields.get(key).filter(|_| has("result") || has("error")) else {
            return Ok(message.text.into());
        };
        let revised =
            self.late_result(&task.string("taskId").unwrap_or_default(), text, &task).await?;
        if revised == text {
            return Ok(message.text.into());
        }
        let mut fields = message.fields.clone();
        fields.set(key, Some(revised));
        Ok(fields.to_string().into())
    }

    async fn late_result(
        &self,
        task: &str,
        text: &str,
        fields: &Object<'_>,
    ) -> Result<String, String> {
        let reply = Reply::read(text, fields)?;
        let call = ToolCall::new("task", Value::Null).with_extension(reply.result.clone());
        let result = self.late_results.execute(self.parties.stamp(call)).await;
        let schema = self.state.lock().task_schemas.get(task).cloned();
        Ok(reply.revise(result, schema.as_deref()))
    }
}

fn withheld(id: &Id, problem: &str) -> String {
    message::error(
        Some(id),
        Code::Internal,
        &format!("the server's response was withheld: {problem}"),
    )
}
