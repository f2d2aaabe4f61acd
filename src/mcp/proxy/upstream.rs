//! The service behind every tool: it sends the call to the server.

use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use super::exchange::Exchange;
use super::reply::{Interim, Reply};
use super::session::{Open, Session};
use crate::mcp::jsonrpc::{self, Id, Message};
use crate::mcp::{OnDrop, SERVER_ENDED, SERVER_GONE};
use crate::{ErrorKind, ToolCall, ToolError, ToolResult, ToolService, tool_fn};

pub(super) fn service() -> impl ToolService {
    tool_fn(forward)
}

async fn forward(call: ToolCall) -> ToolResult {
    let exchange = Exchange::of(&call)?;
    let session = &exchange.session;
    // The client has a task for its request, so a retry or a fallback cannot start another.
    if let Some(ending) = exchange.task_ending.get() {
        return ending.clone();
    }
    exchange.keep(None);
    loop {
        if session.state.lock().roots.count() != exchange.roots {
            let stale =
                "The client's roots changed after the call was judged. Make the call again.";
            return Err(ToolError::new(ErrorKind::Denied, stale));
        }
        let mut reply = ask_server(exchange, &call).await?;
        let Some(interim) = reply.interim.take() else {
            let result = reply.result.clone();
            exchange.keep(Some(reply));
            return result;
        };
        let message = Message::parse(&reply.line)?;
        let line = session.redacted(&message, "result").map_err(ToolError::failed)?;
        match interim {
            Interim::Input { state } => drop(exchange.park(&call, state, |_| line.into()).await?),
            Interim::Task { id } => {
                let request = exchange.settle().ok_or_else(ToolError::cancelled)?;
                session.to_client.send(line);
                let ending = session.follow_task(id, &message, &request, &call).await;
                return exchange.task_ending.get_or_init(|| ending).clone();
            }
        }
    }
}

async fn ask_server(exchange: &Exchange, call: &ToolCall) -> Result<Reply, ToolError> {
    let request = exchange.current().ok_or_else(ToolError::cancelled)?;
    let line = request.line_for(&exchange.first, call)?;
    if !request.sent.swap(true, Ordering::Relaxed) {
        return send(&exchange.session, &request.id, line, call).await;
    }
    // A retry or a fallback. An id serves once, and the earlier attempt may yet be answered.
    let id = exchange.session.new_id();
    let reply = send(&exchange.session, &id, jsonrpc::with_id(&line, &id), call).await?;
    Ok(reply.with_id(&request.id))
}

async fn send(
    session: &Session,
    id: &Id,
    line: String,
    call: &ToolCall,
) -> Result<Reply, ToolError> {
    tokio::select! {
        biased;
        () = call.cancelled() => Err(ToolError::cancelled()),
        reply = session.request(id, line) => reply.map_err(ToolError::failed),
    }
}

impl Session {
    /// Sends a request and waits for its reply. Dropping the future tells the server to stop.
    pub(super) async fn request(&self, id: &Id, line: String) -> Result<Reply, String> {
        let (sender, reply) = oneshot::channel();
        match &mut *self.state.lock() {
            state if state.server_gone => return Err(SERVER_GONE.into()),
            state => state.open.insert(id.clone(), Open::Awaited(sender)),
        };
        self.pass_to_server(line);
        let _abandon = OnDrop(|| {
            if self.state.lock().abandon(id) {
                self.to_server.send(jsonrpc::cancellation(id, "the call timed out or was stopped"));
            }
        });
        reply.await.unwrap_or_else(|_| Err(SERVER_ENDED.into()))
    }

    /// In JSON a carriage return is white space, but to Python and Node it ends the line, and what
    /// follows would be a message of its own.
    pub(super) fn pass_to_server(&self, line: String) {
        let is_split = line.trim_end().contains('\r');
        self.to_server.send(if is_split { line.replace('\r', " ") } else { line });
    }
}
