//! Lines from the client. Only what is certain to be no tool call passes as it is.

use std::borrow::Cow;
use std::sync::Arc;

use tokio::io::AsyncRead;

use super::exchange::Exchange;
use super::lines::{Line, Lines, Outline};
use super::message::{self, CANCELLED, Code, Id, Message};
use super::relay::{Expect, Open, Relay};
use super::request::{self, Request};
use super::{ask, raw, too_long};
use crate::util::text::quoted;

const CALL: &str = "tools/call";

/// Ends when the client closes its output.
pub(super) async fn read(relay: Arc<Relay>, input: impl AsyncRead + Unpin) {
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(bytes) => {
                if let Err(problem) = relay.client_line(&bytes).await {
                    relay.unreadable_from_client(&Outline::of(&bytes), Code::Parse, &problem);
                }
            }
            Line::TooLong(outline) => {
                relay.unreadable_from_client(&outline, Code::InvalidRequest, &too_long())
            }
        }
        relay.to_server.room().await;
        relay.to_client.room().await;
    }
}

/// In JSON a carriage return is white space, but to Python and Node it ends the line, and what
/// follows would be a message of its own.
fn on_one_line(text: &str) -> Cow<'_, str> {
    if text.trim_end().contains('\r') { text.replace('\r', " ").into() } else { text.into() }
}

/// Refuses an envelope that the server might read otherwise than we do.
fn check(message: &Message<'_>) -> Result<(), String> {
    if let Some(key) = message.fields.ambiguous_key(&["id", "method", "params"]) {
        return Err(format!(
            "the key {} is repeated, or is a known key in other case",
            quoted(key)
        ));
    }
    match &message.method {
        None if message.fields.get("method").is_some() => Err("the method is not a string".into()),
        Some(method)
            if method != CALL
                && method.trim_matches(|c: char| c <= ' ').eq_ignore_ascii_case(CALL) =>
        {
            Err(format!("the method {} is a misspelt `{CALL}`", quoted(method)))
        }
        _ => Ok(()),
    }
}

impl Relay {
    async fn client_line(self: &Arc<Self>, bytes: &[u8]) -> Result<(), String> {
        let text =
            str::from_utf8(bytes).map_err(|error| format!("the message is not UTF-8: {error}"))?;
        let text = text.trim_start_matches('\u{feff}');
        // Not serde's own words, which may quote the line.
        let invalid = |error: serde_json::Error| {
            format!("the line is not one JSON-RPC message (column {})", error.column())
        };
        match text.trim_start().bytes().next() {
            None => {}
            Some(b'[') => {
                let batch: Result<Vec<_>, _> =
                    raw::items(text).map_err(invalid)?.into_iter().map(Message::parse).collect();
                self.client_batch(text, &batch.map_err(invalid)?);
            }
            Some(_) => {
                let message = Message::parse(text).map_err(invalid)?;
                match check(&message) {
                    Err(problem) => self.refuse(&message, Code::InvalidRequest, &problem),
                    Ok(()) if message.method.as_deref() == Some(CALL) => self.call(&message).await,
                    Ok(()) if self.admit(&message) => self.pass_to_server(text),
                    Ok(()) => {}
                }
            }
        }
        Ok(())
    }

    pub(super) fn pass_to_server(&self, text: &str) {
        self.to_server.send(&on_one_line(text));
    }

    fn client_batch(&self, text: &str, batch: &[Message<'_>]) {
        let fault = batch.iter().find_map(|message| match message.method.as_deref() {
            Some(CALL) => {
                Some(format!("a batch may not hold a `{CALL}`; send each call on its own line"))
            }
            _ => check(message).err(),
        });
        if let Some(problem) = fault {
            self.log.note(format_args!("refused a batch: {problem}"));
            let ids = batch
                .iter()
                .filter(|message| !message.is_response())
                .filter_map(|message| message.id.as_ref());
            let errors: Vec<_> =
                ids.map(|id| message::error(Some(id), Code::InvalidRequest, &problem)).collect();
            if !errors.is_empty() {
                self.to_client.send(&format!("[{}]", errors.join(",")));
            }
            return;
        }
        let kept: Vec<_> = batch
            .iter()
            .filter(|message| self.admit(message))
            .map(|message| message.text)
            .collect();
        if kept.len() == batch.len() {
            self.pass_to_server(text);
        } else if !kept.is_empty() {
            self.pass_to_server(&format!("[{}]", kept.join(",")));
        }
    }

    async fn call(self: &Arc<Self>, message: &Message<'_>) {
        match Request::read(message) {
            Err((code, problem)) => self.refuse(message, code, &problem),
            Ok(_) if self.refuse_if_taken(message) => {}
            Ok((request, call)) => Exchange::receive(self, request, call).await,
        }
    }

    /// Takes note of a message that is no tool call, and says whether it goes to the server.
    fn admit(&self, message: &Message<'_>) -> bool {
        let expect = match (message.method.as_deref(), &message.id) {
            (None, Some(id @ Id::String(name))) if self.is_our_name(name) => {
                ask::answered(self, id, message.fields.get("result"));
                return false;
            }
            (Some(CANCELLED), None) => {
                return message
                    .params()
                    .get("requestId")
                    .and_then(Id::parse)
                    .is_none_or(|id| self.cancel(&id));
            }
            (None, _) | (_, None) => return true,
            _ if self.refuse_if_taken(message) => return false,
            (Some("initialize"), _) => {
                self.state.lock().client_has_forms =
                    request::has_forms(&message.params().object("capabilities"));
                Expect::Anything
            }
            (Some("tools/list"), _) => Expect::Tools,
            (Some("tasks/get"), _) => Expect::Task,
            (Some("tasks/result"), _) => {
                Expect::TaskResult(message.params().string("taskId").unwrap_or_default())
            }
            _ => Expect::Anything,
        };
        self.state.lock().open.extend(message.id.clone().map(|id| (id, Open::Passed(expect))));
        true
    }

    /// Says whether the server should hear of it.
    fn cancel(&self, id: &Id) -> bool {
        let mut state = self.state.lock();
        let cancel = state
            .calls
            .remove(id)
            .or_else(|| state.parked.iter().find_map(|parked| parked.token_for(id)));
        let Some(cancel) = cancel else { return true };
        cancel.cancel();
        state.abandon(id)
    }

    fn refuse_if_taken(&self, message: &Message<'_>) -> bool {
        let taken = message.id.as_ref().is_some_and(|id| {
            let state = self.state.lock();
            state.calls.contains_key(id) || state.open.contains_key(id)
        });
        if taken {
            self.refuse(
                message,
                Code::InvalidRequest,
                "the id is that of an earlier request, which the server has not answered",
            );
        }
        taken
    }

    /// Gives an error to whoever waits because of this message.
    fn refuse(&self, message: &Message<'_>, code: Code, problem: &str) {
        self.log.note(format_args!("refused a message from the client: {problem}"));
        match &message.id {
            None => {}
            Some(id) if !message.is_response() || message.method.is_some() => {
                self.to_client.send(&message::error(Some(id), code, problem))
            }
            Some(id @ Id::String(name)) if self.is_our_name(name) => ask::answered(self, id, None),
            Some(id) => self.to_server.send(&message::error(Some(id), Code::Internal, problem)),
        }
    }

    fn unreadable_from_client(&self, outline: &Outline, code: Code, problem: &str) {
        match Message::parse(&outline.text()) {
            Ok(message) if message.id.is_some() => self.refuse(&message, code, problem),
            _ => {
                self.log.note(format_args!("refused a line from the client: {problem}"));
                self.to_client.send(&message::error(None, code, problem));
            }
        }
    }
}
