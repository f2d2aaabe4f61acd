//! An open connection to a server, in either family of protocol versions.

use std::collections::HashSet;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;
use tower::BoxError;

use super::peer::{Failure, Outcome, Peer};
use crate::mcp::result::{from_error, from_mcp};
use crate::mcp::transport::{Endpoint, TO_OBEY, Transport};
use crate::mcp::{
    CAPABILITIES_KEY, CLIENT_KEY, SERVER_ENDED, SERVER_GONE, STATELESS_VERSION, VERSION_KEY,
    jsonrpc,
};
use crate::{CancellationToken, ToolCall, ToolError, ToolResult};

/// The last protocol version with `initialize`.
const HANDSHAKE_VERSION: &str = "2025-11-25";

/// How often a server may have one call repeated with a new `requestState`.
const MAX_ROUNDS: u32 = 10;

const MAX_PAGES: usize = 1000;

/// Dropping it closes it too, without waiting.
pub(crate) struct Connection {
    peer: Arc<Peer>,
    /// What each request says of us, where there is no `initialize`.
    meta: Option<Value>,
    /// The server's.
    capabilities: Value,
    closing: DropGuard,
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
}

impl Connection {
    /// Tries `initialize` first: some older servers end at any other first request.
    pub(crate) async fn open(endpoint: &mut Endpoint, offered: Value) -> Result<Self, BoxError> {
        let us = json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": HANDSHAKE_VERSION, "capabilities": offered, "clientInfo": us });
        let mut connection = Self::over(endpoint.open()?);
        let refusal = match connection.greet("initialize", hello).await {
            Ok(()) => {
                connection
                    .peer
                    .outbox
                    .send(jsonrpc::notification("notifications/initialized", "{}"));
                return Ok(connection);
            }
            Err(Failure::Refused { message, .. }) => message,
            Err(failure) => {
                let status = connection.close().await.map(|status| format!(" ({status})"));
                let status = status.unwrap_or_default();
                return Err(format!("cannot connect to the MCP server: {failure}{status}").into());
            }
        };
        // A server that has refused the first request may not read another.
        connection.close().await;
        let mut connection = Self::over(endpoint.open()?);
        connection.meta = Some(
            json!({ VERSION_KEY: STATELESS_VERSION, CLIENT_KEY: us, CAPABILITIES_KEY: offered }),
        );
        match connection.greet("server/discover", json!({})).await {
            Ok(()) => Ok(connection),
            Err(_) => Err(format!("the MCP server refused the connection: {refusal}").into()),
        }
    }

    fn over(Transport { outbox, incoming, mut remote, .. }: Transport) -> Self {
        let (peer, closing) = (Arc::new(Peer::new(outbox)), CancellationToken::new());
        let (reader, closed, close) = (peer.clone(), peer.closed.clone(), closing.clone());
        let ended = tokio::spawn(async move {
            let _closed = closed.clone().drop_guard();
            let reading = async move { reader.read(incoming).await }.shared();
            tokio::select! {
                () = close.cancelled() => closed.cancel(),
                () = reading.clone() => closed.cancel(),
                () = remote.gone() => {}
            }
            // Its last answers may still be in the pipe, which its own child may keep open.
            let closing = remote.close(std::future::pending(), reading.clone());
            let mut closing = std::pin::pin!(closing);
            tokio::select! {
                status = &mut closing => timeout(TO_OBEY, reading).map(|_| status).await,
                () = reading.clone() => closing.await,
            }
        });
        let ended = ended.map(|status| status.ok().flatten()).boxed().shared();
        Self { peer, meta: None, capabilities: Value::Null, closing: closing.drop_guard(), ended }
    }

    async fn greet(&mut self, method: &str, params: Value) -> Result<(), Failure> {
        let mut result = self.request(method, params, None).await?;
        self.capabilities = result.remove("capabilities").unwrap_or_default();
        Ok(())
    }

    async fn request(&self, method: &str, mut params: Value, call: Option<&ToolCall>) -> Outcome {
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        self.peer.request(method, params, call).await
    }

    /// Asks to hear of changes to the tools, where a server does not tell by itself. Never ends.
    pub(super) async fn subscribe(&self) {
        let mut wait = Duration::from_secs(1);
        while self.meta.is_some() && self.capabilities["tools"]["listChanged"] == true {
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            match self.request("subscriptions/listen", filter, None).await {
                Err(Failure::Refused { .. } | Failure::Closed) => break,
                _ => sleep(wait).await,
            }
            wait = Duration::from_secs(60).min(wait * 2);
            // The list may have changed while nobody listened.
            self.peer.tools_changed.notify_one();
        }
        std::future::pending().await
    }

    /// Waits until the server's list of tools may have changed.
    pub(super) async fn tools_changed(&self) {
        self.peer.tools_changed.notified().await;
    }

    /// The tools of all pages, as the server describes them.
    pub(crate) async fn tools(&self) -> Result<Vec<Value>, BoxError> {
        let (mut tools, mut params, mut cursors) = (Vec::new(), json!({}), HashSet::new());
        while !self.capabilities["tools"].is_null() {
            let page = self.request("tools/list", params, None).await;
            let mut page =
                page.map_err(|failure| format!("cannot list the MCP server's tools: {failure}"))?;
            if let Some(Value::Array(listed)) = page.remove("tools") {
                tools.extend(listed);
            }
            let Some(Value::String(cursor)) = page.remove("nextCursor") else { break };
            params = json!({ "cursor": cursor });
            if !cursors.insert(cursor) || cursors.len() == MAX_PAGES {
                return Err("the MCP server's list of tools does not end".into());
            }
        }
        Ok(tools)
    }

    /// Runs the tool that the server knows as `name`.
    pub(super) async fn call(&self, name: &str, call: &ToolCall) -> ToolResult {
        if self.peer.closed.is_cancelled() {
            return Err(ToolError::failed(SERVER_GONE));
        }
        let outcome = tokio::select! {
            outcome = self.call_until_complete(name, call) => outcome,
            () = call.cancelled() => return Err(ToolError::cancelled()),
        };
        match outcome {
            Ok(result) => from_mcp(result),
            Err(Failure::Refused { message, data }) => from_error(message, data),
            Err(Failure::Closed) => Err(ToolError::failed(SERVER_ENDED)),
            Err(Failure::Unusable(problem)) => Err(ToolError::failed(format!(
                "The MCP server gave no usable answer, so the call's effect may have happened: {problem}."
            ))),
        }
    }

    async fn call_until_complete(&self, name: &str, call: &ToolCall) -> Outcome {
        let mut state = None;
        for round in 0..MAX_ROUNDS {
            let mut params = json!({ "name": name, "arguments": call.input() });
            if let Some(state) = state {
                params["requestState"] = state;
                sleep(Duration::from_millis(50) * (round - 1)).await;
            }
            let mut result = self.request("tools/call", params, Some(call)).await?;
            if result.get("resultType").is_none_or(|kind| kind != "input_required") {
                return Ok(result);
            }
            let asks = result.get("inputRequests").and_then(Value::as_object);
            let asks = asks.is_some_and(|requests| !requests.is_empty());
            state = result.remove("requestState").filter(|_| !asks);
            if state.is_none() {
                return Err(Failure::Unusable(
                    "it wants input that this client cannot give".into(),
                ));
            }
        }
        Err(Failure::Unusable(format!("it had no result after {MAX_ROUNDS} rounds")))
    }

    /// Waits until the server is gone.
    pub(super) async fn lost(&self) {
        self.peer.closed.cancelled().await;
    }

    /// Pending calls fail. Gives the status of a child process.
    pub(crate) async fn close(&self) -> Option<ExitStatus> {
        self.closing.token().cancel();
        self.ended.clone().await
    }
}
