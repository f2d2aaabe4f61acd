//! Messages from the server. Results go to the calls that wait for them, text is redacted, and all
//! else passes as it is.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use serde_json::Value;

use super::reply::Reply;
use super::session::{Expect, Open, Session};
use crate::mcp::jsonrpc::{self, Code, Envelope, Frame, Id, Message};
use crate::mcp::transport::{Received, text_of};
use crate::mcp::{TOOLS_CHANGED, too_long};
use crate::util::text::Printable;

impl Session {
    /// Ends when the server closes its output.
    pub(super) async fn read_server(
        self: Arc<Self>,
        mut incoming: impl Stream<Item = Received> + Unpin,
    ) {
        while let Some(received) = incoming.next().await {
            match received {
                Received::Line(line) => self.server_line(&text_of(line)).await,
                Received::TooLong(outline) => self.drop_message(outline.envelope(), &too_long()),
                Received::Failed(id, problem) => self.request_failed(&id, &problem),
                Received::Problem(problem) => {
                    self.log.note(format_args!("the server did not take a message: {problem}"));
                }
            }
            // Lets a call that has its reply respond, before the next message can overtake it.
            tokio::task::yield_now().await;
            self.to_client.room().await;
        }
    }

    async fn server_line(&self, text: &str) {
        match Frame::parse(text) {
            Frame::Single(message) => {
                self.server_message(&message)
                    .await
                    .into_iter()
                    .for_each(|it| self.to_client.send(it));
            }
            Frame::Batch(batch) => {
                let mut kept = Vec::new();
                for message in &batch {
                    kept.extend(self.server_message(message).await);
                }
                if kept.iter().eq(batch.iter().map(|message| message.text)) {
                    self.to_client.send(text);
                } else if !kept.is_empty() {
                    self.to_client.send(format!("[{}]", kept.join(",")));
                }
            }
            Frame::Broken(envelope) => {
                self.drop_message(Some(envelope), "it is not valid JSON-RPC")
            }
            Frame::Other => self.stray(text.trim()),
        }
    }

    fn stray(&self, text: &str) {
        // Left out whole, as it may be a result, and a cut could hide a secret from a scanner.
        if text.len() > 1000 || text.contains("\"jsonrpc\"") {
            let length = text.len();
            self.log.note(format_args!("the server printed {length} bytes that are no message"));
        } else if !text.is_empty() {
            let text = self.redactor.redact(text);
            self.log.note(format_args!("the server printed: {}", Printable(&text)));
        }
    }

    /// What goes to the client at once, if anything.
    async fn server_message<'a>(&self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let passed = match self.without_credentials(message) {
            Ok(Cow::Borrowed(_)) => self.screen(message).await,
            Ok(Cow::Owned(text)) => {
                let passed = self.screen(&Message::parse(&text).ok()?).await;
                passed.map(|text| text.map(|text| text.into_owned().into()))
            }
            Err(problem) => Err(problem),
        };
        passed.inspect_err(|problem| self.drop_message(message.envelope(), problem)).ok()?
    }

    async fn screen<'a>(&self, message: &Message<'a>) -> Result<Option<Cow<'a, str>>, String> {
        if message.is_response() {
            return Ok(self.response(message).await);
        }
        Ok(Some(match message.method.as_deref().unwrap_or_default() {
            "notifications/tasks" | "notifications/tasks/status" => {
                self.task_state(message, "params").await?
            }
            "notifications/message" | "notifications/progress" | "sampling/createMessage" => {
                self.redacted(message, "params")?
            }
            TOOLS_CHANGED => {
                self.catalog.lock().outdate();
                message.text.into()
            }
            _ => message.text.into(),
        }))
    }

    async fn response<'a>(&self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let has = |key| message.fields.get(key).is_some_and(|json| json != "null");
        let Some(id) = &message.id else {
            return self.redacted(message, "error").ok().filter(|_| !has("result"));
        };
        let read = || self.read_reply(message).map_err(|problem| result_withheld(&problem));
        let passed = match self.claim(id, read)? {
            Expect::TaskResult(task) => self.task_result(&task, message).await.map(Cow::from),
            _ if has("error") => message.body().and_then(|_| self.redacted(message, "error")),
            Expect::Greeting if self.is_watching => {
                message.edit("result", announce_changes).map_err(|error| error.to_string())
            }
            Expect::Tools { is_first } => Ok(self.screen_list(message, is_first).into()),
            Expect::Prose => self.redacted(message, "result"),
            Expect::Task => self.task_state(message, "result").await,
            Expect::Anything | Expect::Greeting | Expect::ToolChanges => Ok(message.text.into()),
        };
        Some(passed.unwrap_or_else(|problem| response_withheld(id, &problem).into()))
    }

    /// Closes the request that a response answers. A call takes the response for itself.
    fn claim(&self, id: &Id, read: impl FnOnce() -> Result<Reply, String>) -> Option<Expect> {
        let open = self.state.lock().open.remove(id);
        match open {
            Some(Open::Passed(expect)) => return Some(expect),
            Some(Open::Awaited(waiting)) => drop(waiting.send(read())),
            Some(Open::Abandoned) => {}
            None => self.log.note("dropped a response that no request waits for"),
        }
        None
    }

    fn request_failed(&self, id: &Id, problem: &str) {
        let problem = self.redactor.redact(problem);
        self.log.note(format_args!("a request to the server failed: {problem}"));
        let unknown = "The MCP server gave no answer, so the call's effect may have happened";
        if self.claim(id, || Err(format!("{unknown}: {problem}."))).is_some() {
            self.to_client.send(jsonrpc::error(Some(id), Code::Internal, &problem));
        }
    }

    /// Gives an error to whoever waits because of a message that cannot go on.
    fn drop_message(&self, envelope: Option<Envelope>, problem: &str) {
        self.log.note(format_args!("dropped a message from the server: {problem}"));
        match envelope {
            Some(Envelope::Response(id)) => {
                let passed = self.claim(&id, || Err(result_withheld(problem)));
                passed.inspect(|_| self.to_client.send(response_withheld(&id, problem)));
            }
            Some(Envelope::Request(id)) => {
                self.to_server.send(jsonrpc::error(Some(&id), Code::InvalidRequest, problem));
            }
            None => {}
        }
    }
}

/// A client heeds a notice that the tools changed only if it was told to expect one.
fn announce_changes(greeting: &mut Value) {
    if let Some(Value::Object(tools)) = greeting.pointer_mut("/capabilities/tools") {
        tools.insert("listChanged".into(), true.into());
    }
}

fn result_withheld(problem: &str) -> String {
    format!("The tool ran, but its result was withheld: {problem}.")
}

fn response_withheld(id: &Id, problem: &str) -> String {
    let problem = format!("the server's response was withheld: {problem}");
    jsonrpc::error(Some(id), Code::Internal, &problem)
}
