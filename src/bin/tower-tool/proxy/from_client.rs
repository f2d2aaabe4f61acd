//! Lines from the client. Only what is certain to be no call passes as it is.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::timeout;
use tower_tool::{CancellationToken, ToolCall};
use tower_tool_mcp_transport::jsonrpc::{self, Code, Envelope, Frame, Id, Message, Outline};
use tower_tool_mcp_transport::transport::{TO_FINISH, lines::Line};
use tower_tool_mcp_transport::{MAX_MESSAGE_BYTES, too_long};
use tower_tool_text::{quoted, strip_bom};

use super::exchange::Exchange;
use super::from_server::Expect;
use super::listing::{LIST_WITHIN, Listed};
use super::request::{self, CALL, Request};
use super::session::Session;
use super::{resources, skills};
use crate::login::LoginSecrets;

/// The methods that go through the stack. All but the first read the resource at a `uri`.
const JUDGED: [&str; 4] = [CALL, resources::READ, "resources/directory/read", skills::GET];

/// How many requests of the client may wait for a response at once.
const MAX_WAITING: usize = 10_000;

fn is_judged(message: &Message) -> bool {
    message.method.as_deref().is_some_and(|method| JUDGED.contains(&method))
}

/// On an error, gives what can be told of the line and why it is refused.
fn parse(line: Line) -> Result<Frame, (Outline, Code, String)> {
    let line = line.map_err(|outline| (outline, Code::InvalidRequest, too_long()))?;
    let mut text = String::from_utf8(line).map_err(|bad| {
        (Outline::of(bad.as_bytes()), Code::Parse, format!("the message is not UTF-8: {bad}"))
    })?;
    // In JSON a carriage return is white space, but to Python and Node it ends the line, and what
    // follows would be a message of its own.
    let json = strip_bom(&text).trim_end();
    if json.is_empty() {
        return Ok(Frame::default());
    } else if json.contains('\r') && serde_json::from_str::<IgnoredAny>(json).is_ok() {
        text = json.replace('\r', " ");
    }
    Frame::parse(text).map_err(|(text, error)| {
        // Not serde's own words, which may quote the line. An error of our own has no line number.
        let why = match error.line() {
            0 => format!("the line is not one JSON-RPC message: {error}"),
            _ => format!("the line is not one JSON-RPC message (column {})", error.column()),
        };
        (Outline::of(text.as_bytes()), Code::Parse, why)
    })
}

impl Session {
    /// Ends when the client closes its output.
    pub(super) async fn read_client(self: Arc<Self>, input: impl Stream<Item = Line>) {
        let (mut input, mut held) = (pin!(input.fuse()), VecDeque::new());
        let mut logins = LoginSecrets::new();
        while let Some(line) = if held.is_empty() { input.next().await } else { held.pop_front() } {
            logins.add_to(&self.redactor);
            if let Some((request, call)) = self.client_line(line) {
                let mut listed = None;
                if !request.is_resource() && !self.catalog.lock().is_current() {
                    listed = Some(self.await_list(request.meta(), &mut input, &mut held).await);
                }
                Exchange::receive(&self, request, call, listed);
            }
            self.server.outbox.room().await;
            self.client.outbox.room().await;
        }
    }

    /// Fetches the server's tools, without which a call cannot be judged. What the client sends
    /// meanwhile is held, to keep its order. Only responses pass, as the server may wait for one.
    async fn await_list(
        &self,
        meta: Option<Value>,
        input: &mut (impl Stream<Item = Line> + Unpin),
        held: &mut VecDeque<Line>,
    ) -> Listed {
        let holding = async {
            let mut bytes = 0;
            while let Some(line) = input.next().await {
                let text = String::from_utf8_lossy(line.as_deref().unwrap_or_default());
                if Message::parse(&text).is_ok_and(|message| message.method.is_none()) {
                    self.client_line(line);
                    continue;
                }
                bytes += size_of::<Line>() + text.len();
                held.push_back(line);
                if bytes > MAX_MESSAGE_BYTES {
                    return std::future::pending().await;
                }
            }
            tokio::time::sleep(TO_FINISH).await;
        };
        tokio::select! {
            biased;
            listed = self.fetch_list(meta) => listed,
            _ = timeout(LIST_WITHIN, holding) => self.give_up_on_list(),
        }
    }

    /// Passes on or refuses what came, or gives the call that it asks for.
    fn client_line(&self, line: Line) -> Option<(Request, ToolCall)> {
        let mut frame =
            parse(line).map_err(|(id, code, why)| self.refuse_line(&id, code, &why)).ok()?;
        match frame.single() {
            Some(message) => {
                self.check(message)
                    .map_err(|why| self.refuse(message, Code::InvalidRequest, &why))
                    .ok()?;
                if is_judged(message) {
                    let read = Request::read(message)
                        .map_err(|(code, why)| self.refuse(message, code, &why));
                    return read
                        .ok()
                        .filter(|(request, _)| self.has_room_for(message, &request.id));
                }
            }
            None => self.check_batch(&frame.messages)?,
        }
        frame.messages.retain(|message| self.admit(message));
        self.server.outbox.send(frame.into_line()?);
        None
    }

    /// Refuses what the server might read otherwise than we do, and notes the roots in the rest.
    fn check(&self, message: &Message) -> Result<(), String> {
        message.ambiguity.clone().map_or(Ok(()), Err)?;
        let method = message.method.as_deref().unwrap_or_default();
        let trimmed = method.trim_matches(|c: char| c <= ' ');
        if let Some(judged) =
            JUDGED.iter().find(|judged| trimmed.eq_ignore_ascii_case(judged) && method != **judged)
        {
            return Err(format!("the method {} is a misspelt `{judged}`", quoted(method)));
        }
        self.state.lock().roots.learn(message)
    }

    /// `None` if the batch was refused.
    fn check_batch(&self, batch: &[Message]) -> Option<()> {
        let fault = batch.iter().find_map(|message| match message.method.as_deref() {
            Some(method) if is_judged(message) => {
                Some(format!("a batch may not hold a `{method}`; send each on its own line"))
            }
            _ => self.check(message).err(),
        });
        let Some(why) = fault else { return Some(()) };
        self.note(format_args!("refused a batch: {why}"));
        let ids = batch
            .iter()
            .filter(|message| !message.is_response())
            .filter_map(|message| message.id.as_ref());
        let errors: Vec<_> =
            ids.map(|id| jsonrpc::error(Some(id), Code::InvalidRequest, &why)).collect();
        if !errors.is_empty() {
            self.client.outbox.send(format!("[{}]", errors.join(",")));
        }
        None
    }

    /// Refuses a request whose id is taken, or for which there is no room.
    fn has_room_for(&self, message: &Message, id: &Id) -> bool {
        let state = self.state.lock();
        let waiting = self.server.open_requests().max(state.calls.len()) + state.parked.len();
        let why = if state.calls.contains_key(id) || self.server.is_taken(id) {
            "the id is that of an earlier request, which the server has not answered".into()
        } else if waiting >= MAX_WAITING {
            format!("{MAX_WAITING} requests are waiting already")
        } else {
            return true;
        };
        self.refuse(message, Code::InvalidRequest, &why);
        false
    }

    /// Takes note of a message that is no call, and says whether it goes to the server.
    fn admit(&self, message: &Message) -> bool {
        match (message.method.as_deref(), &message.id) {
            (None, Some(id)) if self.client.is_own(id) => {
                self.client.settle(message.clone());
                false
            }
            (Some(_), Some(id)) if !self.has_room_for(message, id) => false,
            (Some(method), Some(id)) => {
                if method == "initialize" {
                    let has_forms = request::has_forms(&message.fields().object("capabilities"));
                    self.state.lock().client_has_forms = Some(has_forms);
                }
                let expect = Expect::of(method, &message.fields(), self.catalog.lock().changes());
                let passed = self.server.pass(id.clone(), expect);
                passed.map_err(|_| self.fail_passed(id, "the server has ended")).is_ok()
            }
            _ => message.cancelled_id().is_none_or(|id| self.cancel(&id)),
        }
    }

    /// Says whether the server should hear of it: not if it is a call that the server never got.
    fn cancel(&self, id: &Id) -> bool {
        let mut state = self.state.lock();
        let call = state.calls.remove(id);
        let call = call.or_else(|| state.parked.iter().find_map(|parked| parked.token_for(id)));
        let is_call = call.inspect(CancellationToken::cancel).is_some();
        self.server.abandon(id) || !is_call
    }

    /// Gives an error to whoever waits because of this message.
    fn refuse(&self, message: &Message, code: Code, why: &str) {
        self.note(format_args!("refused a message from the client: {why}"));
        match &message.id {
            None => {}
            Some(id) if !message.is_response() || message.method.is_some() => {
                self.client.outbox.send(jsonrpc::error(Some(id), code, why))
            }
            Some(id) if self.client.is_own(id) => {
                drop(self.client.fail(Envelope::Response(id.clone()), why))
            }
            Some(id) => self.server.outbox.send(jsonrpc::error(Some(id), Code::Internal, why)),
        }
    }

    fn refuse_line(&self, outline: &Outline, code: Code, why: &str) {
        match outline.message().filter(|message| message.id.is_some()) {
            Some(message) => self.refuse(&message, code, why),
            None => {
                self.note(format_args!("refused a line from the client: {why}"));
                self.client.outbox.send(jsonrpc::error(None, code, why));
            }
        }
    }
}
