//! Requests to a server, and what it sends back.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};

use crate::mcp::jsonrpc::{self, Code, Envelope, Frame, Id, Message, raw};
use crate::mcp::transport::{Outbox, Received, text_of};
use crate::mcp::{OnDrop, TOOLS_CHANGED, too_long};
use crate::{CancellationToken, ToolCall};

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{message}")]
    Refused { message: String, data: Option<Value> },
    #[error("{0}")]
    Unusable(String),
    #[error("it closed the connection")]
    Closed,
}

pub(super) type Outcome = Result<Map<String, Value>, Failure>;

pub(super) struct Peer {
    pub(super) outbox: Arc<Outbox>,
    pub(super) tools_changed: Notify,
    /// Fires once no more responses will come.
    pub(super) closed: CancellationToken,
    requests: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    sent: u64,
    open: HashMap<Id, Open>,
}

struct Open {
    waiting: oneshot::Sender<Outcome>,
    /// The call that hears of the request's progress.
    call: Option<ToolCall>,
}

impl Peer {
    pub(super) fn new(outbox: Arc<Outbox>) -> Self {
        let (tools_changed, closed, requests) = Default::default();
        Self { outbox, tools_changed, closed, requests }
    }

    /// Dropping the future tells the server to stop.
    pub(super) async fn request(
        &self,
        method: &str,
        mut params: Value,
        call: Option<&ToolCall>,
    ) -> Outcome {
        self.outbox.room().await;
        let (waiting, outcome) = oneshot::channel();
        let id = {
            let mut requests = self.requests.lock();
            requests.sent += 1;
            let id = Id::Number(requests.sent.to_string());
            if call.is_some() {
                params["_meta"]["progressToken"] = requests.sent.into();
            }
            requests.open.insert(id.clone(), Open { waiting, call: call.cloned() });
            id
        };
        self.outbox.send(jsonrpc::request(&id, method, params));
        let _abandon = OnDrop(|| {
            let open = self.requests.lock().open.remove(&id);
            if open.is_some() && method != "initialize" {
                self.outbox.send(jsonrpc::cancellation(&id, "the call timed out or was stopped"));
            }
        });
        tokio::select! {
            biased;
            Ok(outcome) = outcome => outcome,
            () = self.closed.cancelled() => Err(Failure::Closed),
        }
    }

    /// Ends when the server closes its output.
    pub(super) async fn read(&self, mut incoming: BoxStream<'static, Received>) {
        while let Some(received) = incoming.next().await {
            match received {
                Received::Line(line) => match Frame::parse(&text_of(line)) {
                    Frame::Broken(envelope) => self.fail(envelope, "it is not valid JSON".into()),
                    frame => frame.into_messages().iter().for_each(|message| self.receive(message)),
                },
                Received::TooLong(outline) => {
                    outline.envelope().into_iter().for_each(|it| self.fail(it, too_long()));
                }
                Received::Failed(id, problem) => self.fail(Envelope::Response(id), problem),
                Received::Problem(problem) => tracing::debug!(problem, "a message was not sent"),
            }
            self.outbox.room().await;
        }
    }

    fn receive(&self, message: &Message<'_>) {
        match (message.method.as_deref(), &message.id) {
            (None, Some(id)) => self.settle(id, outcome_of(message)),
            (Some("ping"), Some(id)) => self.outbox.send(jsonrpc::response(id, &json!({}))),
            (Some("roots/list"), Some(id)) => {
                self.outbox.send(jsonrpc::response(id, &json!({ "roots": [] })));
            }
            (Some(_), Some(id)) => self.outbox.send(jsonrpc::error(
                Some(id),
                Code::MethodNotFound,
                "this client uses tools only",
            )),
            (Some(TOOLS_CHANGED), None) => self.tools_changed.notify_one(),
            (Some("notifications/progress"), None) => self.report_progress(&message.params()),
            (_, None) => {}
        }
    }

    fn report_progress(&self, params: &raw::Object<'_>) {
        let id = params.get("progressToken").and_then(Id::parse);
        let Some(call) = id.and_then(|id| self.requests.lock().open.get(&id)?.call.clone()) else {
            return;
        };
        let field = |key| params.get(key).and_then(|json| raw::approximate(json).ok());
        let number = |key| field(key).as_ref().and_then(Value::as_f64);
        let message = field("message").unwrap_or_default();
        if let Some(done) = number("progress") {
            call.report_progress(done, number("total"), message.as_str().unwrap_or_default());
        }
    }

    fn fail(&self, envelope: Envelope, problem: String) {
        match envelope {
            Envelope::Response(id) => self.settle(&id, Err(Failure::Unusable(problem))),
            Envelope::Request(id) => {
                self.outbox.send(jsonrpc::error(Some(&id), Code::InvalidRequest, &problem));
            }
        }
    }

    fn settle(&self, id: &Id, outcome: Outcome) {
        let open = self.requests.lock().open.remove(id);
        let _ = open.map(|open| open.waiting.send(outcome));
    }
}

fn outcome_of(response: &Message<'_>) -> Outcome {
    let (json, is_error) = response.body().map_err(Failure::Unusable)?;
    let mut body = raw::fields(json).map_err(Failure::Unusable)?;
    if !is_error {
        return Ok(body);
    }
    let message = body.get("message").and_then(Value::as_str).unwrap_or_default().into();
    Err(Failure::Refused { message, data: body.remove("data") })
}
