//! An open connection to a server, in either family of protocol versions.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::DropGuard;
use tower::BoxError;
use tower_tool_mcp_transport::jsonrpc::{self, Id, Message};
use tower_tool_mcp_transport::list::Expiry;
use tower_tool_mcp_transport::peer::{Cause, Decline, Failure};
use tower_tool_mcp_transport::transport::{Endpoint, TO_OBEY, Transport};
use tower_tool_mcp_transport::{
    CAPABILITIES_KEY, CLIENT_KEY, OnDrop, STATELESS_VERSION, VERSION_KEY,
};

use super::reader::Reader;
use crate::CancellationToken;
use crate::redact::Redactor;
use crate::util::text::quoted;

/// The protocol versions with `initialize`, the last one first.
const HANDSHAKE_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// The least time between two lists from a server that tells of no changes. It doubles from the
/// first to the second, since many servers let a list live for no time at all.
const POLL_EVERY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

fn client_info() -> Value {
    json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
}

type Outcome = Result<Map<String, Value>, Failure>;

/// Dropping it closes it too, without waiting.
pub(super) struct Connection {
    pub(super) reader: Arc<Reader>,
    /// What each request says of us, where there is no `initialize`.
    meta: Option<Value>,
    /// The server's.
    capabilities: Value,
    /// Of the latest list of tools.
    expiry: Mutex<Expiry>,
    closing: DropGuard,
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
}

impl Connection {
    /// Tries `initialize` first: some older servers end at any other first request.
    pub(super) async fn open(
        endpoint: &mut Endpoint,
        offered: Value,
        redactor: &Redactor,
    ) -> Result<Self, BoxError> {
        let hello = json!({ "protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": offered, "clientInfo": client_info() });
        let mut connection = Self::over(endpoint.open(redactor)?, redactor);
        let refusal = match connection.greet("initialize", hello).await {
            Ok(()) => {
                let ready = jsonrpc::notification("notifications/initialized", "{}");
                connection.reader.server.outbox.send(ready);
                return Ok(connection);
            }
            Err(
                refusal @ (Failure::Refused(_)
                | Failure::Declined(Decline { cause: Cause::NotUnderstood, .. })),
            ) => refusal,
            Err(failure) => {
                let status = connection.close().await.map(|status| format!(" ({status})"));
                let status = status.unwrap_or_default();
                return Err(format!("cannot connect to the MCP server: {failure}{status}").into());
            }
        };
        // A server that has refused the first request may not read another.
        connection.close().await;
        match Self::discover(endpoint.open(redactor)?, offered, redactor).await {
            Ok(connection) => Ok(connection),
            Err(other @ Failure::Unusable(_)) => {
                Err(format!("the MCP server refused the connection: {refusal}; then {other}")
                    .into())
            }
            Err(_) => Err(format!("the MCP server refused the connection: {refusal}").into()),
        }
    }

    /// Greets the server in the way of 2026-07-28.
    pub(super) async fn discover(
        transport: Transport,
        offered: Value,
        redactor: &Redactor,
    ) -> Result<Self, Failure> {
        let mut connection = Self::over(transport, redactor);
        connection.meta = Some(json!({
            VERSION_KEY: STATELESS_VERSION,
            CLIENT_KEY: client_info(),
            CAPABILITIES_KEY: offered,
        }));
        connection.greet("server/discover", json!({})).await.map(|()| connection)
    }

    fn over(
        Transport { outbox, incoming, log, mut remote, .. }: Transport,
        redactor: &Redactor,
    ) -> Self {
        let reader = Arc::new(Reader::new(outbox, redactor.for_records()));
        let closing = CancellationToken::new();
        let (own, close) = (reader.clone(), closing.clone());
        let logging = tokio::spawn(log.for_each(async |piece| {
            let mut stderr = tokio::io::stderr();
            // The log is still read if nobody reads ours, so that the server never waits.
            let _ = stderr.write_all(&piece).await.and(stderr.flush().await);
        }));
        let ended = tokio::spawn(async move {
            let _closed = OnDrop(|| drop(own.server.close()));
            let reading = own.read(incoming).shared();
            tokio::select! {
                () = close.cancelled() => drop(own.server.close()),
                () = reading.clone() => drop(own.server.close()),
                () = remote.gone() => {}
            }
            // Its last answers may still be in the pipe, which its own child may keep open.
            let closing = remote.close(std::future::pending(), reading.clone());
            let mut closing = std::pin::pin!(closing);
            let status = tokio::select! {
                status = &mut closing => timeout(TO_OBEY, reading).map(|_| status).await,
                () = reading.clone() => closing.await,
            };
            // The last lines of its log may say why it ended.
            let _ = timeout(TO_OBEY, logging).await;
            status
        });
        let ended = ended.map(|status| status.ok().flatten()).boxed().shared();
        Self {
            reader,
            meta: None,
            capabilities: Value::Null,
            expiry: Mutex::default(),
            closing: closing.drop_guard(),
            ended,
        }
    }

    async fn greet(&mut self, method: &str, params: Value) -> Result<(), Failure> {
        let mut result = self.request(self.reader.server.new_id(), method, params).await?;
        let (theirs, ours) = match self.meta {
            None => (result.remove("protocolVersion"), &HANDSHAKE_VERSIONS[..]),
            Some(_) => (result.remove("supportedVersions"), &[STATELESS_VERSION][..]),
        };
        if let Some(theirs) = theirs {
            let versions = theirs.as_array().map_or(std::slice::from_ref(&theirs), Vec::as_slice);
            if !versions.iter().any(|version| ours.iter().any(|known| version == known)) {
                let theirs = quoted(&theirs.to_string());
                return Err(Failure::Unusable(format!(
                    "it speaks the unknown protocol version {theirs}"
                )));
            }
        }
        self.capabilities = result.remove("capabilities").unwrap_or_default();
        Ok(())
    }

    async fn request(&self, id: Id, method: &str, params: Value) -> Outcome {
        self.response(id, method, params).await?.values().map_err(Failure::withheld)
    }

    pub(super) async fn response(
        &self,
        id: Id,
        method: &str,
        mut params: Value,
    ) -> Result<Message, Failure> {
        for (key, value) in self.meta.iter().filter_map(Value::as_object).flatten() {
            params["_meta"][key] = value.clone();
        }
        self.reader.server.response(id, method, params).await
    }

    /// Asks to hear of changes to the tools, where a server does not tell by itself. Never ends.
    pub(super) async fn subscribe(&self) {
        let mut wait = Duration::from_secs(1);
        while self.meta.is_some() && self.capabilities["tools"]["listChanged"] == true {
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            let id = self.reader.subscription.lock().insert(self.reader.server.new_id()).clone();
            match self.request(id, "subscriptions/listen", filter).await {
                Ok(_) | Err(Failure::Unusable(_) | Failure::Declined(_)) => sleep(wait).await,
                Err(_) => break,
            }
            wait = Duration::from_secs(60).min(wait * 2);
            // The list may have changed while nobody listened.
            self.reader.tools_changed.notify_one();
        }
        std::future::pending().await
    }

    /// Has the list fetched again once it is stale, where the server tells of no changes. Never ends.
    pub(super) async fn poll(&self) {
        let (mut least, longest) = POLL_EVERY;
        let is_told = self.capabilities["tools"]["listChanged"] == true;
        loop {
            // Spread out, so that the clients of one server do not all ask at once.
            sleep(least + (least / 4).mul_f64(fastrand::f64())).await;
            let Some(expiry) = self.expiry.lock().0.filter(|_| !is_told) else { break };
            if Instant::now() < expiry {
                sleep_until(expiry).await;
            } else {
                self.reader.tools_changed.notify_one();
                least = longest.min(least * 2);
            }
        }
        std::future::pending().await
    }

    /// Waits until the server's list of tools may have changed.
    pub(super) async fn tools_changed(&self) {
        self.reader.tools_changed.notified().await;
    }

    /// The tools of all pages, as the server describes them.
    pub(super) async fn tools(&self) -> Result<Vec<Value>, BoxError> {
        if self.capabilities["tools"].is_null() {
            return Ok(Vec::new());
        }
        let list = self.reader.server.list("tools", self.meta.clone()).await;
        let list = list.map_err(|why| format!("cannot list the MCP server's tools: {why}"))?;
        *self.expiry.lock() = list.expiry;
        Ok(list.items)
    }

    /// `None` if the server does not say that it has skills.
    pub(super) async fn skills(&self) -> Result<Option<Vec<Value>>, BoxError> {
        if self.capabilities["extensions"][SKILLS_EXTENSION].is_null() {
            return Ok(None);
        }
        let list = self.reader.server.list("skills", self.meta.clone()).await;
        Ok(Some(list.map_err(|why| format!("cannot list the MCP server's skills: {why}"))?.items))
    }

    pub(super) fn is_stateless(&self) -> bool {
        self.meta.is_some()
    }

    /// Waits until the server is gone.
    pub(super) async fn lost(&self) {
        self.reader.server.closed.cancelled().await;
    }

    /// Pending calls fail. Gives the status of a child process.
    pub(super) async fn close(&self) -> Option<ExitStatus> {
        self.closing.token().cancel();
        self.ended.clone().await
    }
}
