//! Messages from the server. Results go to the calls that wait for them, and all else is redacted
//! and passed on.

use std::mem;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use tower_tool_mcp_transport::jsonrpc::raw::Object;
use tower_tool_mcp_transport::jsonrpc::{Body, Envelope, Id, Message};
use tower_tool_mcp_transport::peer::{Cause, Decline, Failure};
use tower_tool_mcp_transport::transport::Received;
use tower_tool_mcp_transport::{ACKNOWLEDGED, TOOLS_CHANGED, withheld};
use tower_tool_text::Printable;

use super::changes;
use super::session::Session;
use crate::login::LoginSecrets;

/// What the response to a passed request holds.
pub(super) enum Expect {
    Anything,
    /// The server's capabilities.
    Greeting,
    /// A page of tools, asked for when the catalog had seen so many `changes`.
    Tools {
        is_first: bool,
        changes: u64,
    },
    /// A page of skills.
    Skills,
    /// Nothing until the client's subscription to changes of the tools ends.
    ToolChanges,
    /// A task's state, with its result inside once it has one.
    Task,
    /// The result of this task.
    TaskResult(String),
}

impl Expect {
    pub(super) fn of(method: &str, params: &Object<'_>, changes: u64) -> Self {
        let wants_tools = || params.object("notifications").get("toolsListChanged") == Some("true");
        match method {
            "initialize" | "server/discover" => Self::Greeting,
            "tools/list" => Self::Tools { is_first: params.string("cursor").is_none(), changes },
            "skills/list" => Self::Skills,
            "subscriptions/listen" if wants_tools() => Self::ToolChanges,
            "tasks/get" | "tasks/cancel" => Self::Task,
            "tasks/result" => Self::TaskResult(params.string("taskId").unwrap_or_default()),
            _ => Self::Anything,
        }
    }
}

impl Session {
    /// Ends when the server closes its output.
    pub(super) async fn read_server(
        self: Arc<Self>,
        mut incoming: impl Stream<Item = Received> + Unpin,
    ) {
        let mut logins = LoginSecrets::new();
        while let Some(received) = incoming.next().await {
            logins.add_to(&self.redactor);
            match received {
                Received::Frame(mut frame) => {
                    for message in mem::take(&mut frame.messages) {
                        let message = self.server_message(message).await;
                        frame.messages.extend(message.map(|message| self.screen(message)));
                    }
                    frame.into_line().into_iter().for_each(|line| self.client.outbox.send(line));
                }
                Received::Lost(waiting, why) => self.lost(waiting, &why),
                Received::Declined(id, decline) => self.declined(id, decline),
                Received::Outdated(_noted) => self.catalog.lock().outdate(),
                Received::Text(text) => self.stray(text.trim()),
            }
            // Lets a call that has its reply respond, before the next message can overtake it.
            tokio::task::yield_now().await;
            self.client.outbox.room().await;
        }
    }

    fn stray(&self, text: &str) {
        // Left out whole, as it may be a result, and a cut could hide a secret from a scanner.
        if text.len() > 1000 || text.contains("\"jsonrpc\"") {
            self.note(format_args!("the server printed {} bytes that are no message", text.len()));
        } else if !text.is_empty() {
            self.note(format_args!(
                "the server printed: {}",
                Printable(&self.redactor.redact(text))
            ));
        }
    }

    /// Gives an error to whoever waits for a message that cannot go on.
    fn lost(&self, waiting: Option<Envelope>, why: &str) {
        let why = self.redactor.redact(why);
        self.note(&why);
        waiting.and_then(|id| self.server.fail(id, &why)).inspect(|id| self.fail_passed(id, &why));
    }

    fn declined(&self, id: Id, mut decline: Decline) {
        decline.why = self.redactor.redact(&decline.why).into();
        let why = decline.to_string();
        match decline.cause {
            // Its sender tries again.
            Cause::Outdated => {}
            // A server that has no sessions shows its restart in no other way.
            Cause::Undeliverable => {
                self.catalog.lock().outdate();
                self.note(&why);
            }
            _ => self.note(&why),
        }
        let passed = self.server.fail_with(id, Failure::Declined(decline));
        passed.inspect(|id| self.fail_passed(id, &why));
    }

    /// What goes to the client at once, if anything.
    async fn server_message(&self, mut message: Message) -> Option<Message> {
        let mut outcome = message.check_body().map(|()| self.remove_credentials(&mut message));
        if outcome.is_ok() && !message.is_response() {
            outcome = self.note_request(&mut message).await;
        }
        outcome.map_err(|why| self.lost(message.envelope(), &withheld(&why))).ok()?;
        if message.is_response() { self.response(message).await } else { Some(message) }
    }

    async fn note_request(&self, message: &mut Message) -> Result<(), String> {
        match message.method.as_deref().unwrap_or_default() {
            "notifications/tasks" | "notifications/tasks/status" => {
                self.task_state(message).await?
            }
            ACKNOWLEDGED if self.settings.is_watching => self.acknowledge_tools(message),
            TOOLS_CHANGED => self.catalog.lock().outdate(),
            _ => {}
        }
        Ok(())
    }

    /// A call takes its response for itself, and one that no request waits for is dropped.
    async fn response(&self, message: Message) -> Option<Message> {
        let Some(id) = message.id.clone() else {
            return (message.kind == Body::Error).then_some(message);
        };
        if !self.server.is_taken(&id) && !self.server.is_own(&id) {
            self.note("dropped a response that no request waits for");
        }
        let (expect, mut message) = self.server.settle(message)?;
        let screened = match expect {
            Expect::TaskResult(task) => self.task_result(&task, message).await,
            Expect::ToolChanges
                if self.settings.is_watching && self.keep_subscription(&id, &message) =>
            {
                return None;
            }
            _ if message.kind == Body::Error => Ok(message),
            Expect::Greeting if self.settings.is_watching => Ok(changes::announce(message)),
            Expect::Tools { is_first, changes } => self.screen_list(message, is_first, changes),
            Expect::Skills => self.screen_skills(message),
            Expect::Task => self.task_state(&mut message).await.map(|()| message),
            Expect::Anything | Expect::Greeting | Expect::ToolChanges => Ok(message),
        };
        screened.map_err(|why| self.fail_passed(&id, &withheld(&why))).ok()
    }
}
