//! Lines from the client. Only what is certain to be no call passes as it is.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::time::timeout;

use super::exchange::Exchange;
use super::request::{self, CALL, Request};
use super::session::{Expect, Open, Session};
use super::{ask, resources};
use crate::ToolCall;
use crate::mcp::jsonrpc::{self, CANCELLED, Code, Id, Message, Outline, raw};
use crate::mcp::transport::{Received, TO_FINISH};
use crate::mcp::{MAX_MESSAGE_BYTES, too_long};
use crate::util::text::quoted;

/// The methods that go through the stack.
const JUDGED: [&str; 2] = [CALL, resources::READ];

/// How long a call waits for the server's list of tools.
const LIST_WITHIN: Duration = Duration::from_secs(10);

fn is_judged(message: &Message<'_>) -> bool {
    message.method.as_deref().is_some_and(|method| JUDGED.contains(&method))
}

/// Refuses an envelope that the server might read otherwise than we do.
fn check_envelope(message: &Message<'_>) -> Result<(), String> {
    if let Some(key) = message.fields.ambiguous_key(&["id", "method", "params"]) {
        return Err(format!(
            "the key {} is repeated, or is a known key in other case",
            quoted(key)
        ));
    }
    match &message.method {
        None if message.fields.get("method").is_some() => Err("the method is not a string".into()),
        Some(method) if !is_judged(message) => {
            let trimmed = method.trim_matches(|c: char| c <= ' ');
            match JUDGED.iter().find(|judged| trimmed.eq_ignore_ascii_case(judged)) {
                Some(judged) => {
                    Err(format!("the method {} is a misspelt `{judged}`", quoted(method)))
                }
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

impl Session {
    /// Ends when the client closes its output.
    pub(super) async fn read_client(self: Arc<Self>, input: impl Stream<Item = Received>) {
        let (mut input, mut held) = (pin!(input.fuse()), VecDeque::new());
        loop {
            let Some(received) =
                (if held.is_empty() { input.next().await } else { held.pop_front() })
            else {
                return;
            };
            if let Some((request, call)) = self.client_input(received) {
                if !request.is_resource && !self.catalog.lock().is_current() {
                    self.await_list(request.meta(), &mut input, &mut held).await;
                }
                Exchange::receive(&self, request, call).await;
            }
            self.to_server.room().await;
            self.to_client.room().await;
        }
    }

    /// Fetches the server's tools, without which a call cannot be judged. What the client sends
    /// meanwhile is held, to keep its order. Only responses pass, as the server may wait for one.
    async fn await_list(
        &self,
        meta: Option<Value>,
        input: &mut (impl Stream<Item = Received> + Unpin),
        held: &mut VecDeque<Received>,
    ) {
        let holding = async {
            let mut bytes = 0;
            while let Some(received) = input.next().await {
                let line = if let Received::Line(line) = &received { &line[..] } else { &[] };
                let message = str::from_utf8(line).ok().and_then(|it| Message::parse(it).ok());
                if message.is_some_and(|message| message.method.is_none()) {
                    self.client_input(received);
                    continue;
                }
                bytes += size_of::<Received>() + line.len();
                held.push_back(received);
                if bytes > MAX_MESSAGE_BYTES {
                    return std::future::pending().await;
                }
            }
            tokio::time::sleep(TO_FINISH).await;
        };
        tokio::select! {
            biased;
            Ok(()) = timeout(LIST_WITHIN, self.fetch_list(meta)) => {}
            _ = timeout(LIST_WITHIN, holding) => self.give_up_on_list(),
        }
    }

    /// Passes on or refuses what came, or gives the call that it asks for.
    fn client_input(&self, received: Received) -> Option<(Request, ToolCall)> {
        match received {
            Received::Line(bytes) => match self.client_line(&bytes) {
                Ok(call) => return call,
                Err(problem) => {
                    self.unreadable_from_client(&Outline::of(&bytes), Code::Parse, &problem)
                }
            },
            Received::TooLong(outline) => {
                self.unreadable_from_client(&outline, Code::InvalidRequest, &too_long());
            }
            Received::Failed(..) | Received::Problem(_) => {}
        }
        None
    }

    fn client_line(&self, bytes: &[u8]) -> Result<Option<(Request, ToolCall)>, String> {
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
                match self.check(&message) {
                    Err(problem) => self.refuse(&message, Code::InvalidRequest, &problem),
                    Ok(()) if is_judged(&message) => return Ok(self.call(&message)),
                    Ok(()) if self.admit(&message) => self.pass_to_server(text.into()),
                    Ok(()) => {}
                }
            }
        }
        Ok(None)
    }

    /// Refuses what must not reach the server, and takes note of the roots in the rest.
    fn check(&self, message: &Message<'_>) -> Result<(), String> {
        check_envelope(message)?;
        self.state.lock().roots.learn(message)
    }

    fn client_batch(&self, text: &str, batch: &[Message<'_>]) {
        let fault = batch.iter().find_map(|message| match message.method.as_deref() {
            Some(method) if is_judged(message) => {
                Some(format!("a batch may not hold a `{method}`; send each on its own line"))
            }
            _ => self.check(message).err(),
        });
        if let Some(problem) = fault {
            self.log.note(format_args!("refused a batch: {problem}"));
            let ids = batch
                .iter()
                .filter(|message| !message.is_response())
                .filter_map(|message| message.id.as_ref());
            let errors: Vec<_> =
                ids.map(|id| jsonrpc::error(Some(id), Code::InvalidRequest, &problem)).collect();
            if !errors.is_empty() {
                self.to_client.send(format!("[{}]", errors.join(",")));
            }
            return;
        }
        let kept: Vec<_> = batch
            .iter()
            .filter(|message| self.admit(message))
            .map(|message| message.text)
            .collect();
        if kept.len() == batch.len() {
            self.pass_to_server(text.into());
        } else if !kept.is_empty() {
            self.pass_to_server(format!("[{}]", kept.join(",")));
        }
    }

    fn call(&self, message: &Message<'_>) -> Option<(Request, ToolCall)> {
        let read = Request::read(message);
        let call = read.inspect_err(|(code, problem)| self.refuse(message, *code, problem)).ok();
        call.filter(|_| !self.refuse_if_taken(message))
    }

    /// Takes note of a message that is no call, and says whether it goes to the server.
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
            _ if self.state.lock().server_gone => {
                self.refuse(message, Code::Internal, "the server has ended");
                return false;
            }
            (Some("initialize"), _) => {
                let has_forms = request::has_forms(&message.params().object("capabilities"));
                self.state.lock().client_has_forms = Some(has_forms);
                Expect::Greeting
            }
            (Some("tools/list"), _) => {
                Expect::Tools { is_first: message.params().string("cursor").is_none() }
            }
            (Some("prompts/get" | "tasks/list"), _) => Expect::Prose,
            (Some("subscriptions/listen"), _)
                if message.params().object("notifications").get("toolsListChanged")
                    == Some("true") =>
            {
                Expect::ToolChanges
            }
            (Some("tasks/get" | "tasks/cancel"), _) => Expect::Task,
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
        let Some(cancel) = cancel else {
            state.abandon(id);
            return true;
        };
        cancel.cancel();
        state.abandon(id)
    }

    fn refuse_if_taken(&self, message: &Message<'_>) -> bool {
        let objection = message.id.as_ref().and_then(|id| self.state.lock().objection_to(id));
        objection.inspect(|problem| self.refuse(message, Code::InvalidRequest, problem)).is_some()
    }

    /// Gives an error to whoever waits because of this message.
    fn refuse(&self, message: &Message<'_>, code: Code, problem: &str) {
        self.log.note(format_args!("refused a message from the client: {problem}"));
        match &message.id {
            None => {}
            Some(id) if !message.is_response() || message.method.is_some() => {
                self.to_client.send(jsonrpc::error(Some(id), code, problem))
            }
            Some(id @ Id::String(name)) if self.is_our_name(name) => ask::answered(self, id, None),
            Some(id) => self.to_server.send(jsonrpc::error(Some(id), Code::Internal, problem)),
        }
    }

    fn unreadable_from_client(&self, outline: &Outline, code: Code, problem: &str) {
        match Message::parse(&outline.text()) {
            Ok(message) if message.id.is_some() => self.refuse(&message, code, problem),
            _ => {
                self.log.note(format_args!("refused a line from the client: {problem}"));
                self.to_client.send(jsonrpc::error(None, code, problem));
            }
        }
    }
}
