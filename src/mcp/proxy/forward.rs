//! The tool behind every name: it sends the call to the server.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::exchange::{Exchange, OnDrop};
use super::message::{self, Id};
use super::relay::{Open, Relay};
use super::reply::Reply;
use crate::mcp::{SERVER_ENDED, SERVER_GONE};
use crate::{ErrorKind, ToolCall, ToolError, ToolResult};

/// How long a call waits for the input that the server asked for. A later repeat is a new call.
const REPEAT_WITHIN: Duration = Duration::from_secs(3600);

/// Sends the call to the server, and gives its result.
pub(super) async fn forward(call: ToolCall) -> ToolResult {
    let exchange = Exchange::of(&call)?;
    exchange.keep(None);
    loop {
        let reply = ask_server(exchange, &call).await?;
        let Some(state) = reply.needs_input.clone() else {
            let result = reply.result.clone();
            exchange.keep(Some(reply));
            return result;
        };
        let repeated = timeout(REPEAT_WITHIN, exchange.park(&call, state, |_| reply.line)).await;
        let never = "The client never gave the input that the server asked for.";
        repeated.map_err(|_| ToolError::new(ErrorKind::TimedOut, never))??;
    }
}

async fn ask_server(exchange: &Exchange, call: &ToolCall) -> Result<Reply, ToolError> {
    let request = exchange.current().ok_or_else(ToolError::cancelled)?;
    let line = request.line_for(&exchange.first, call);
    if !request.sent.swap(true, Ordering::Relaxed) {
        return send(&exchange.relay, &request.id, &line, call).await;
    }
    // A retry or a fallback. An id serves once, and the earlier attempt may yet be answered.
    let id = exchange.relay.new_attempt_id();
    let reply = send(&exchange.relay, &id, &message::with_id(&line, &id), call).await?;
    Ok(reply.with_id(&request.id))
}

async fn send(relay: &Relay, id: &Id, line: &str, call: &ToolCall) -> Result<Reply, ToolError> {
    let (sender, receiver) = oneshot::channel();
    {
        let mut state = relay.state.lock();
        if state.server_gone {
            return Err(ToolError::failed(SERVER_GONE));
        }
        state.open.insert(id.clone(), Open::Call(sender));
    }
    relay.pass_to_server(line);
    let _abandon = OnDrop(|| {
        if relay.state.lock().abandon(id) {
            relay.to_server.send(&message::cancellation(id, "the call timed out or was stopped"));
        }
    });
    match call.cancellation().run_until_cancelled_owned(receiver).await {
        Some(Ok(reply)) => reply.map_err(|problem| {
            ToolError::failed(format!("The tool ran, but its result was withheld: {problem}."))
        }),
        Some(Err(_)) if !call.is_cancelled() => Err(ToolError::failed(SERVER_ENDED)),
        _ => Err(ToolError::cancelled()),
    }
}
