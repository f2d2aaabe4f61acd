//! What a server sends to the client.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tower_tool_mcp_transport::TOOLS_CHANGED;
use tower_tool_mcp_transport::jsonrpc::{self, Code, Envelope, Id, Message, raw};
use tower_tool_mcp_transport::peer::{Failure, Peer};
use tower_tool_mcp_transport::transport::{Outbox, Received};

use crate::redact::Redactor;
use crate::{Printable, ToolCall};

pub(super) struct Reader {
    pub(super) server: Peer,
    pub(super) tools_changed: Notify,
    /// The calls that hear of progress, by their tokens.
    pub(super) calls: Mutex<HashMap<Id, ToolCall>>,
    /// The latest request to hear of changes to the tools.
    pub(super) subscription: Mutex<Option<Id>>,
    redactor: Redactor,
}

impl Reader {
    pub(super) fn new(outbox: Arc<Outbox>, redactor: Redactor) -> Self {
        let (tools_changed, calls, subscription) = Default::default();
        Self { server: Peer::new(outbox, None), tools_changed, calls, subscription, redactor }
    }

    /// Ends when the server closes its output.
    pub(super) async fn read(&self, mut incoming: BoxStream<'static, Received>) {
        while let Some(received) = incoming.next().await {
            match received {
                Received::Frame(frame) => {
                    frame.messages.into_iter().for_each(|message| self.receive(message))
                }
                Received::Lost(Some(envelope), why) => drop(self.server.fail(envelope, &why)),
                Received::Lost(None, why) => {
                    tracing::warn!(problem = %Printable(&self.redactor.redact(&why)), "MCP");
                }
                Received::Declined(id, decline) => {
                    self.server.fail_with(id, Failure::Declined(decline));
                }
                Received::Outdated(_noted) => self.tools_changed.notify_one(),
                Received::Text(_) => {}
            }
            self.server.outbox.room().await;
        }
    }

    fn receive(&self, message: Message) {
        let outbox = &self.server.outbox;
        match (message.method.as_deref(), &message.id) {
            (None, _) => drop(self.server.settle(message)),
            (Some("ping"), Some(id)) => outbox.send(jsonrpc::response(id, &json!({}))),
            (Some("roots/list"), Some(id)) => {
                outbox.send(jsonrpc::response(id, &json!({ "roots": [] })));
            }
            (Some(_), id @ Some(_)) => {
                let why = "this client uses tools only";
                outbox.send(jsonrpc::error(id.as_ref(), Code::MethodNotFound, why));
            }
            (Some(TOOLS_CHANGED), None) => self.tools_changed.notify_one(),
            (Some("notifications/progress"), None) => self.report_progress(&message.fields()),
            (Some(_), None) => {
                // A server may end a subscription in this way, and then send no response.
                if let Some(id) = message.cancelled_id()
                    && self.subscription.lock().as_ref() == Some(&id)
                {
                    self.server.fail(Envelope::Response(id), "the server ended the subscription");
                }
            }
        }
    }

    fn report_progress(&self, params: &raw::Object<'_>) {
        let token = params.get("progressToken").and_then(Id::parse);
        let Some(call) = token.and_then(|token| self.calls.lock().get(&token).cloned()) else {
            return;
        };
        let field = |key| params.get(key).and_then(|json| raw::approximate(json).ok());
        let number = |key| field(key).as_ref().and_then(Value::as_f64);
        let message = field("message").unwrap_or_default();
        if let Some(done) = number("progress") {
            call.report_progress(done, number("total"), message.as_str().unwrap_or_default());
        }
    }
}
