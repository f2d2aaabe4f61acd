//! The life of the proxy.
//!
//! A line from the client goes to the `Session`, which passes it on or makes it a call of the
//! `Runtime`. The runtime's tools are all one service, `upstream`, which sends the call to the server.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{FusedFuture, FutureExt};
use futures_util::stream::BoxStream;
use tokio::time::timeout;
use tower::layer::util::{Identity, Stack};
use tower_tool::event::payload::ObserverFailed;
use tower_tool::journal::Journal;
use tower_tool::layer::BoxLayer;
use tower_tool::policy::Policy;
use tower_tool::{Principal, RuntimeBuilder, ToolSpec};
use tower_tool_mcp_transport::transport::{
    Endpoint, Outbox, TO_FINISH, TO_OBEY, Transport, lines, stdio,
};

use super::restart::OpenFlag;
use super::session::Session;
use super::{Pins, upstream};

/// Says which rules fit none of the server's tools.
pub type Warnings = Box<dyn Fn(&[ToolSpec]) -> Vec<String> + Send + Sync>;

/// What the proxy goes by, apart from the stack for calls.
pub struct Settings {
    /// For results that arrive outside a call, such as a task's.
    pub output_layer: BoxLayer,
    /// The stack's policy, for the resources that a server sends unasked.
    pub policy: Arc<dyn Policy>,
    /// Shown once, for the first list of tools.
    pub warnings: Warnings,
    /// Where a parked question is answered.
    pub inbox: crate::team::approver::Inbox,
    /// On whose behalf the client calls.
    pub principal: Principal,
    /// What the client's hook has done about its calls.
    pub passes: crate::passes::Passes,
    /// The name by which rules and approvals know the server.
    pub name: Option<String>,
    /// Whether tools that are always denied are left out of the list.
    pub hide_denied: bool,
    /// The only tools that may be listed and called.
    pub pins: Option<Pins>,
    /// Whether the rules can be reloaded, so that the list of tools can change by our doing.
    pub is_watching: bool,
    /// Whether a file has `[flow]`.
    pub has_flow: bool,
    /// Under `[flow]`, shows that the session is a new one.
    pub open: Option<OpenFlag>,
}

/// An item for each time that the rules were reloaded: the pins from then on, or why the old stay.
pub type Reloads = BoxStream<'static, Result<Option<Pins>, String>>;

/// Passes on the server's own log: all of it for as long as someone reads.
async fn copy_log(mut from: BoxStream<'static, Vec<u8>>, log: Arc<Outbox>) {
    while let Some(piece) = from.next().await {
        log.room().await;
        log.offer(piece);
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
    reloads: Reloads,
    journal: Option<Journal>,
    mut server: Endpoint,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<ExitCode> {
    server.secrets().iter().for_each(|secret| calls.events().redactor().add_secret(secret));
    let runtime = calls.journal(journal.clone()).fallback(upstream::service()).start().await?;
    let Transport { outbox, incoming, log, credentials, mut remote } =
        server.open(&runtime.events().redactor())?;
    let session = Session::begin(&runtime, settings, credentials, outbox).await?;

    let failures = runtime.events().subscribe("observer.failed");
    let reporter = session.clone();
    let reporting = tokio::spawn(failures.for_each(move |event| {
        event.payload::<ObserverFailed>().inspect(|failure| reporter.note(failure.error()));
        async {}
    }));
    let watcher = session.clone();
    tokio::spawn(reloads.map(move |reload| watcher.reloaded(reload)).count());
    let logging = tokio::spawn(copy_log(log, session.log.clone()));
    let log_written = tokio::spawn(session.log.clone().drain_into(tokio::io::stderr()));
    let mut writing =
        tokio::spawn(session.client.outbox.clone().drain_into(stdio::output())).fuse();
    let mut client = tokio::spawn(session.clone().read_client(lines::read(stdio::input())));
    let replies = tokio::spawn(session.clone().read_server(incoming)).map(drop).shared();
    let stop = stop.shared();

    let mut is_closed_by_client = false;
    let server_was_first = tokio::select! {
        biased;
        () = stop.clone() => false,
        _ = &mut client => {
            is_closed_by_client = true;
            false
        }
        _ = &mut writing => false,
        () = replies.clone() => true,
        () = remote.gone() => true,
    };
    if !server_was_first {
        client.abort();
    }
    session.client.close();
    if let Some(open) = session.settings.open.as_ref().filter(|_| is_closed_by_client) {
        open.clear().await;
    }
    // The pipes close when the last process that inherited them ends.
    let status = remote.close(stop, async { drop(tokio::join!(replies.clone(), logging)) }).await;

    // What the server left in its pipe may be waiting for a slow client.
    let _ = timeout(TO_OBEY, replies).await;
    session.state.lock().tasks.end_all();
    // A call makes its own response.
    for id in session.server.close() {
        session.fail_passed(&id, "the server ended before it answered");
    }
    // Lets the requests that were held for the list of tools get their errors.
    tokio::task::yield_now().await;
    client.abort();
    session.running.close();
    let _ = timeout(TO_OBEY, session.running.wait()).await;
    runtime.shutdown().await;
    let _ = reporting.await;
    if !runtime.events().flush(Duration::ZERO).await {
        session.note("the journal lacks its last events: writing them took too long");
    }
    if let Some(lost @ 1..) = journal.as_ref().map(Journal::lost) {
        session.note(format_args!("the journal lacks {lost} events that could not be written"));
    }

    session.client.outbox.close();
    if !writing.is_terminated() {
        let _ = timeout(TO_FINISH, writing).await;
    }
    let outboxes = [("client", &session.client.outbox), ("server", &session.server.outbox)];
    let (code, cause) = match outboxes.into_iter().find(|(_, outbox)| outbox.has_overflowed()) {
        Some((peer, _)) => (1, format!("the {peer} stopped reading, and too much waited for it")),
        None if !server_was_first => (0, String::new()),
        None => match status {
            Some(status) => (status.code().unwrap_or(1), format!("the server ended ({status})")),
            None => (1, "the server ended the session".into()),
        },
    };
    if code != 0 {
        session.note(cause);
    }
    session.log.close();
    let _ = timeout(TO_OBEY, log_written).await;
    Ok(u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from))
}
