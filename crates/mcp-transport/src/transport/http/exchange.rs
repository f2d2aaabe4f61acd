//! One line on its way to the server, and the responses that it waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::jsonrpc::{Frame, Id, Message};
use crate::transport::text_of;

/// Begins the ids of the transport's own requests, whose responses go no further.
const OWN: &str = "tower-tool-http-";

#[derive(Default)]
pub(super) struct Exchange {
    /// `None` for a batch.
    pub(super) message: Option<Message>,
    batch: String,
    unanswered: Mutex<Vec<Id>>,
    /// Fires when the last of `unanswered` is taken out.
    pub(super) answered: CancellationToken,
    /// The response to a request of our own.
    pub(super) response: Mutex<Option<Message>>,
    /// It has met a lost session before, so it is not carried into yet another.
    pub(super) is_repeat: AtomicBool,
    /// It is a `subscriptions/listen` that the server has acknowledged and not ended.
    pub(super) is_subscribed: AtomicBool,
}

pub(super) fn is_own(id: &Id) -> bool {
    matches!(id, Id::String(id) if id.starts_with(OWN))
}

impl Exchange {
    pub(super) fn of_line(line: Vec<u8>) -> Arc<Self> {
        let mut frame = Frame::parse(text_of(line)).unwrap_or_default();
        let requests = frame.messages.iter().filter(|message| message.method.is_some());
        let unanswered = Mutex::new(requests.filter_map(|request| request.id.clone()).collect());
        let message = frame.single().is_some().then(|| frame.messages.remove(0));
        let batch = frame.into_line().unwrap_or_default();
        Arc::new(Self { message, batch, unanswered, ..Self::default() })
    }

    /// A request of the transport's own. `params` is JSON.
    pub(super) fn own(method: &str, params: &str) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = Id::String(format!("{OWN}{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        Self::of_line(String::from(Message::request(id, method, params)).into())
    }

    pub(super) fn text(&self) -> &str {
        self.message.as_ref().map_or(&self.batch, Message::text)
    }

    /// Empty for a response or a batch.
    pub(super) fn method(&self) -> &str {
        self.message.as_ref().and_then(|message| message.method.as_deref()).unwrap_or_default()
    }

    /// A call is never sent later or again by the transport, since its sender must first check
    /// that the tool is still the same.
    pub(super) fn is_call(&self) -> bool {
        self.method() == "tools/call"
    }

    /// What a `Retry-After` applies to. One tool's quota says nothing of another's.
    pub(super) fn topic(&self) -> String {
        let call = self.message.as_ref().filter(|_| self.is_call());
        let tool = call.and_then(|call| call.fields().string("name"));
        format!("{} {}", self.method(), tool.unwrap_or_default())
    }

    pub(super) fn cancelled_id(&self) -> Option<Id> {
        self.message.as_ref()?.cancelled_id()
    }

    /// The server's request to which it responds.
    pub(super) fn answered_id(&self) -> Option<Id> {
        self.message.as_ref().filter(|message| message.is_response())?.id.clone()
    }

    pub(super) fn unanswered(&self) -> Vec<Id> {
        self.unanswered.lock().clone()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.unanswered.lock().is_empty()
    }

    pub(super) fn note_answer(&self, id: &Id) {
        self.unanswered.lock().retain(|unanswered| unanswered != id);
        if !self.is_waiting() {
            self.answered.cancel();
        }
    }
}
