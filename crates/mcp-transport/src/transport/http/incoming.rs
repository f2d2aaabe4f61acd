//! What the transport takes from the server's messages, and keeps from the reader.

use std::sync::atomic::Ordering;

use super::Http;
use super::exchange::{self, Exchange};
use crate::jsonrpc::{self, Body, Envelope, Id, Message};
use crate::transport::Received;
use crate::{ACKNOWLEDGED, SUBSCRIPTION_KEY};

/// How many open requests of the server are remembered.
const MAX_QUESTIONS: usize = 10_000;

/// The lists of whose changes a server can tell.
pub(super) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

pub(super) fn list_changed(list: &str, params: &str) -> Received {
    Received::of_text(jsonrpc::notification(&format!("notifications/{list}/list_changed"), params))
}

impl Http {
    pub(super) async fn deliver(&self, mut text: String) {
        // First, so that no request counts as answered while this future can still be dropped.
        let Ok(room) = self.incoming.reserve().await else { return };
        // In JSON a line break can only be white space.
        if text.contains('\n') || text.contains('\r') {
            text = text.trim().replace(['\n', '\r'], " ");
        }
        let (mut received, mut more) = (Received::of_text(text), Vec::new());
        match &mut received {
            Received::Frame(frame) => {
                frame.messages.retain_mut(|message| self.take_in(message, &mut more));
            }
            Received::Lost(Some(Envelope::Response(id)), _) => {
                self.awaited.lock().remove(id).inspect(|exchange| exchange.note_answer(id));
            }
            _ => {}
        }
        room.send(received);
        for received in more {
            self.emit(received).await;
        }
    }

    /// Says whether the reader gets `message`. What it gets besides is added to `more`.
    fn take_in(&self, message: &mut Message, more: &mut Vec<Received>) -> bool {
        match message.envelope() {
            Some(Envelope::Response(id)) => {
                let exchange = self.awaited.lock().remove(&id);
                if let Some(exchange) = exchange {
                    self.learn(&exchange, message, more);
                    *exchange.response.lock() = exchange::is_own(&id).then(|| message.clone());
                    exchange.note_answer(&id);
                }
                !exchange::is_own(&id)
            }
            Some(Envelope::Request(id)) => {
                let questions = &mut self.session.lock().questions;
                questions.extend((questions.len() < MAX_QUESTIONS).then_some(id));
                true
            }
            None if message.method.as_deref() == Some(ACKNOWLEDGED) => {
                self.take_acknowledgement(message, more)
            }
            None => {
                if let Some(id) = message.cancelled_id() {
                    self.session.lock().questions.remove(&id);
                    self.mark_subscribed(&id, false);
                }
                true
            }
        }
    }

    fn learn(&self, exchange: &Exchange, response: &mut Message, more: &mut Vec<Received>) {
        let Some(request) = exchange.message.as_ref().filter(|_| response.kind == Body::Result)
        else {
            return;
        };
        let warnings = self.session.lock().headers.learn(exchange.method(), response);
        more.extend(warnings.into_iter().map(|warning| Received::Lost(None, warning)));
        if !request.id.as_ref().is_some_and(exchange::is_own) {
            self.replay.lock().learn(request, response);
        }
    }

    /// A subscription that we have renewed is not acknowledged twice. Its reader learns instead that
    /// the lists may have changed meanwhile.
    fn take_acknowledgement(&self, message: &Message, more: &mut Vec<Received>) -> bool {
        let params = message.fields();
        let Some(id) = params.object("_meta").get(SUBSCRIPTION_KEY).and_then(Id::parse) else {
            return true;
        };
        if !self.mark_subscribed(&id, true) {
            return true;
        }
        let filter = params.object("notifications");
        let meta = format!(r#"{{"_meta":{{"{SUBSCRIPTION_KEY}":{}}}}}"#, id.json());
        let is_wanted = |list: &&str| filter.get(&format!("{list}ListChanged")) == Some("true");
        more.extend(LISTS.into_iter().filter(is_wanted).map(|list| list_changed(list, &meta)));
        false
    }

    /// Gives the earlier mark. Only a subscription takes one, since it leads to a second POST.
    fn mark_subscribed(&self, id: &Id, is_subscribed: bool) -> bool {
        let awaited = self.awaited.lock();
        let listen = awaited.get(id).filter(|exchange| exchange.method() == "subscriptions/listen");
        listen.is_some_and(|listen| listen.is_subscribed.swap(is_subscribed, Ordering::Relaxed))
    }
}
