//! The relay behind `tower-tool proxy`. It is public for that command alone, and no part of the API.
//!
//! It handles lines of raw JSON, since rmcp's types merge the ids `7` and `"7"`, and `Value` rounds
//! large numbers and drops repeated keys.

mod ask;
mod exchange;
mod forward;
mod from_client;
mod from_server;
mod lines;
mod listing;
mod log;
mod message;
mod patch;
mod raw;
mod relay;
mod reply;
mod request;
mod stdio;

use std::process::{Command, ExitStatus, Stdio};

use futures_util::StreamExt;
use futures_util::future::{FusedFuture, FutureExt};
use tokio::time::timeout;
use tower::layer::util::{Identity, Stack};

pub use self::ask::{Elicitation, rounded_numbers};
use self::log::Log;
use self::relay::Relay;
use super::MAX_MESSAGE_BYTES;
use super::process::{Launcher, Pipes, TO_FINISH, TO_OBEY};
use crate::event::payload::ObserverFailed;
use crate::journal::Journal;
use crate::layer::BoxLayer;
use crate::{Principal, RuntimeBuilder, ToolCall, ToolSpec, tool_fn};

/// What the proxy puts messages through. It adds the tools itself.
#[derive(Debug)]
pub struct Stacks {
    /// For tool calls. With [`Elicitation`] as its approver, it asks through the client.
    pub calls: RuntimeBuilder<Stack<BoxLayer, Identity>>,
    /// For the results of tasks, which come after their calls have ended.
    pub late_results: RuntimeBuilder<Stack<BoxLayer, Identity>>,
}

/// Who is on either side of the proxy.
#[derive(Debug)]
pub struct Parties {
    /// On whose behalf the client calls.
    pub principal: Principal,
    /// The name by which rules and approvals know the server.
    pub server: Option<String>,
}

impl Parties {
    fn stamp(&self, call: ToolCall) -> ToolCall {
        self.server.iter().fold(call.with_principal(self.principal.clone()), ToolCall::with_server)
    }
}

fn too_long() -> String {
    format!("the message is longer than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)
}

/// Relays between standard input and output and `server`, until either side ends or `stop` does.
/// Then it ends the server's process group and shuts the runtimes down.
///
/// Gives the server's status if it was the first to end. Standard error gets the `warnings` about
/// the server's first list of tools, and word of what `journal` loses.
///
/// # Errors
///
/// If the server cannot be started.
pub async fn run(
    stacks: Stacks,
    parties: Parties,
    warnings: impl Fn(&[ToolSpec]) -> Vec<String> + Send + Sync + 'static,
    journal: Option<Journal>,
    mut server: Command,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Option<ExitStatus>> {
    let calls = stacks.calls.journal(journal.clone()).fallback(tool_fn(forward::forward));
    let late_results = stacks.late_results.fallback(tool_fn(from_server::recall));
    let (calls, late_results) = (calls.start().await?, late_results.start().await?);
    let relay = Relay::new(Box::new(warnings), parties, calls, late_results, Log::start()?);
    server.stderr(Stdio::piped());
    let (mut server, Pipes { stdin, stdout, stderr }) = Launcher::new(server.into()).spawn()?;
    let stderr = stderr.expect("piped above");
    let mut failures = relay.calls.events().subscribe("observer.failed");
    let reporter = relay.clone();
    let reporting = tokio::spawn(async move {
        while let Some(event) = failures.next().await {
            event.payload::<ObserverFailed>().inspect(|failure| reporter.log.note(failure.error()));
        }
    });
    let (input, output, log) = (relay.clone(), relay.clone(), relay.clone());
    let feeding = tokio::spawn(async move { input.to_server.drain_into(stdin).await });
    let mut writing =
        tokio::spawn(async move { output.to_client.drain_into(stdio::output()).await }).fuse();
    let logging = tokio::spawn(async move { log.log.copy(stderr).await });
    let mut client = tokio::spawn(from_client::read(relay.clone(), stdio::input()));
    let replies = tokio::spawn(from_server::read(relay.clone(), stdout)).map(drop).shared();
    let stop = stop.shared();

    let server_was_first = tokio::select! {
        biased;
        () = stop.clone() => false,
        _ = &mut client => false,
        _ = &mut writing => false,
        _ = feeding => true,
        () = replies.clone() => true,
        _ = server.exited() => true,
    };
    client.abort();
    relay.closing.cancel();
    relay.to_server.close();
    tokio::select! {
        () = stop.clone() => {}
        _ = timeout(TO_FINISH, server.exited()) => {}
    }
    // The pipes close when the last process that inherited them ends.
    let status = server.end(async { drop(tokio::join!(replies.clone(), logging)) }).await;

    // What the server left in its pipe may be waiting for a slow client.
    let _ = timeout(TO_OBEY, replies).await;
    relay.server_ended();
    relay.running.close();
    let _ = timeout(TO_OBEY, relay.running.wait()).await;
    relay.calls.shutdown().await;
    relay.late_results.shutdown().await;
    let _ = reporting.await;
    if let Some(lost @ 1..) = journal.as_ref().map(Journal::lost) {
        relay.log.note(format_args!("the journal lacks {lost} events that could not be written"));
    }

    relay.to_client.close();
    if !writing.is_terminated() {
        let _ = timeout(TO_FINISH, writing).await;
    }
    let status = status.filter(|_| server_was_first);
    if let Some(status) = status.filter(|status| !status.success()) {
        relay.log.note(format_args!("the server ended ({status})"));
    }
    relay.log.flush().await;
    Ok(status)
}
