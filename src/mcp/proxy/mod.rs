//! What is behind `tower-tool proxy` and `pin`. It is public for those commands alone, and no part of
//! the API.
//!
//! A line from the client goes to the `Session`, which passes it on or makes it a call of the
//! `Runtime`. The runtime's tools are all one service, `upstream`, which sends the call to the server.

mod ask;
mod catalog;
mod exchange;
mod from_client;
mod from_server;
mod log;
mod pins;
mod redact;
mod reply;
mod request;
mod resources;
mod roots;
mod session;
mod tasks;
mod upstream;

use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{FusedFuture, FutureExt};
use futures_util::stream::BoxStream;
use serde_json::json;
use tokio::time::timeout;
use tower::layer::util::{Identity, Stack};

pub use self::ask::{Elicitation, rounded_numbers};
pub use self::pins::{PinFile, Pins};
use self::session::Session;
use super::client::Connection;
use super::transport::{Endpoint, TO_FINISH, TO_OBEY, Transport, lines, stdio};
use crate::event::payload::ObserverFailed;
use crate::journal::Journal;
use crate::layer::BoxLayer;
use crate::policy::Policy;
use crate::{Principal, RuntimeBuilder, ToolSpec};

/// The server behind the proxy.
pub enum Server {
    /// A child process.
    Command(Command),
    /// A Streamable HTTP server.
    Http {
        /// Its address.
        url: String,
        /// Sent with each request. The values are secrets.
        headers: Vec<(String, String)>,
    },
}

/// Says which rules fit none of the server's tools.
pub type Warnings = Box<dyn Fn(&[ToolSpec]) -> Vec<String> + Send + Sync>;

/// What the proxy goes by, apart from the stack for calls.
pub struct Settings {
    /// For results that arrive outside a call, such as a task's.
    pub output_layer: BoxLayer,
    /// The stack's demand for a record, for the reads of resources that pass no rule.
    pub audit: Option<BoxLayer>,
    /// The stack's policy, for the resources that a server sends unasked.
    pub policy: Arc<dyn Policy>,
    /// Shown once, for the first list of tools.
    pub warnings: Warnings,
    /// On whose behalf the client calls.
    pub principal: Principal,
    /// The name by which rules and approvals know the server.
    pub name: Option<String>,
    /// Whether tools that are always denied are left out of the list.
    pub hide_denied: bool,
    /// The only tools that may be listed and called.
    pub pins: Option<Pins>,
}

/// An item for each time that the rules were reloaded: the pins from then on, or why the old stay.
pub type Reloads = BoxStream<'static, Result<Option<Pins>, String>>;

opaque_debug!(Server);
opaque_debug!(Settings);

impl Server {
    /// Each header's value, and the credential in one such as `Bearer TOKEN`.
    pub fn secrets(&self) -> Vec<String> {
        let Self::Http { headers, .. } = self else { return Vec::new() };
        let values = headers.iter().map(|(_, value)| value.trim());
        let tokens = values.clone().filter_map(|value| Some(value.split_once(' ')?.1.trim()));
        values.chain(tokens).map(str::to_owned).collect()
    }

    fn into_endpoint(self) -> Endpoint {
        match self {
            Self::Command(command) => Endpoint::stdio(command.into()),
            Self::Http { url, headers } => Endpoint::Http { url, headers },
        }
    }

    /// Connects, and takes the tools as the server describes them now.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached, or does not list its tools within a minute.
    pub async fn pin(self) -> anyhow::Result<Pins> {
        // Servers keep some tools from clients that lack these.
        let offered =
            json!({ "roots": {}, "sampling": {}, "elicitation": { "form": {}, "url": {} } });
        let listing = async {
            let connection = Connection::open(&mut self.into_endpoint(), offered).await?;
            let tools = connection.tools().await;
            connection.close().await;
            tools
        };
        let tools = timeout(Duration::from_secs(60), listing).await;
        let tools =
            tools.unwrap_or_else(|_| Err("the MCP server did not answer in a minute".into()));
        Ok(Pins::of(tools.map_err(anyhow::Error::from_boxed)?))
    }
}

/// Relays between standard input and output and `server`, until either side ends or `stop` does.
/// Then it ends the server and shuts the runtime down. The proxy adds the tools to `calls` itself.
///
/// # Errors
///
/// If the server cannot be started.
pub async fn run(
    calls: RuntimeBuilder<Stack<BoxLayer, Identity>>,
    settings: Settings,
    reloads: Option<Reloads>,
    journal: Option<Journal>,
    mut server: Server,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<ExitCode> {
    if let Server::Command(command) = &mut server {
        command.stderr(Stdio::piped());
    }
    let secrets = server.secrets();
    secrets.iter().for_each(|secret| calls.events().redactor().add_secret(secret));
    let runtime = calls.journal(journal.clone()).fallback(upstream::service()).start().await?;
    let Transport { outbox, incoming, stderr, mut remote } = server.into_endpoint().open()?;
    let session = Session::begin(&runtime, settings, secrets, reloads.is_some(), outbox).await?;

    let failures = runtime.events().subscribe("observer.failed");
    let reporter = session.clone();
    let reporting = tokio::spawn(failures.for_each(move |event| {
        event.payload::<ObserverFailed>().inspect(|failure| reporter.log.note(failure.error()));
        async {}
    }));
    let (watcher, logger) = (session.clone(), session.clone());
    tokio::spawn(futures_util::stream::iter(reloads).flatten().for_each(move |reload| {
        watcher.reloaded(reload);
        async {}
    }));
    let logging = tokio::spawn(async move {
        if let Some(stderr) = stderr {
            logger.log.copy(stderr).await;
        }
    });
    let mut writing = tokio::spawn(session.to_client.clone().drain_into(stdio::output())).fuse();
    let mut client = tokio::spawn(session.clone().read_client(lines::read(stdio::input())));
    let replies = tokio::spawn(session.clone().read_server(incoming)).map(drop).shared();
    let stop = stop.shared();

    let server_was_first = tokio::select! {
        biased;
        () = stop.clone() => false,
        _ = &mut client => false,
        _ = &mut writing => false,
        () = replies.clone() => true,
        () = remote.gone() => true,
    };
    if !server_was_first {
        client.abort();
    }
    session.closing.cancel();
    // The pipes close when the last process that inherited them ends.
    let status = remote.close(stop, async { drop(tokio::join!(replies.clone(), logging)) }).await;

    // What the server left in its pipe may be waiting for a slow client.
    let _ = timeout(TO_OBEY, replies).await;
    session.server_ended();
    // Lets the requests that were held for the list of tools get their errors.
    tokio::task::yield_now().await;
    client.abort();
    session.running.close();
    let _ = timeout(TO_OBEY, session.running.wait()).await;
    runtime.shutdown().await;
    let _ = reporting.await;
    if !runtime.events().flush(Duration::ZERO).await {
        session.log.note("the journal lacks its last events: writing them took too long");
    }
    if let Some(lost @ 1..) = journal.as_ref().map(Journal::lost) {
        session.log.note(format_args!("the journal lacks {lost} events that could not be written"));
    }

    session.to_client.close();
    if !writing.is_terminated() {
        let _ = timeout(TO_FINISH, writing).await;
    }
    let outboxes = [("client", &session.to_client), ("server", &session.to_server)];
    let (code, cause) = match outboxes.into_iter().find(|(_, outbox)| outbox.has_overflowed()) {
        Some((peer, _)) => (1, format!("the {peer} stopped reading, and too much waited for it")),
        None if !server_was_first => (0, String::new()),
        None => match status {
            Some(status) => (status.code().unwrap_or(1), format!("the server ended ({status})")),
            None => (1, "the server ended the session".into()),
        },
    };
    if code != 0 {
        session.log.note(cause);
    }
    session.log.flush().await;
    Ok(u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from))
}
