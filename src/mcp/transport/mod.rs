//! Carrying messages to and from a peer, over pipes or Streamable HTTP.

mod headers;
mod http;
pub(crate) mod lines;
mod outbox;
mod process;
pub(crate) mod stdio;

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use futures_util::stream::BoxStream;
use tokio::process::ChildStderr;
use tokio::time::timeout;

pub(crate) use self::outbox::Outbox;
use self::process::{Launcher, Process};
pub(crate) use self::process::{TO_FINISH, TO_OBEY};
use super::jsonrpc::{Id, Outline};

/// What comes from a peer.
pub(crate) enum Received {
    /// Without its line feed.
    Line(Vec<u8>),
    TooLong(Outline),
    /// This request will get no response, for this reason.
    Failed(Id, String),
    /// A fault that nobody waits on.
    Problem(String),
}

/// The text of a server's line. Bytes that are not UTF-8 are replaced.
pub(crate) fn text_of(line: Vec<u8>) -> String {
    String::from_utf8(line).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}

/// Where a server is.
pub(crate) enum Endpoint {
    Stdio(Box<Launcher>),
    Http { url: String, headers: Vec<(String, String)> },
}

/// An open way to a server.
pub(crate) struct Transport {
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) incoming: BoxStream<'static, Received>,
    /// If the command asked for one.
    pub(crate) stderr: Option<ChildStderr>,
    pub(crate) remote: Remote,
}

impl Endpoint {
    pub(crate) fn stdio(command: tokio::process::Command) -> Self {
        Self::Stdio(Box::new(Launcher::new(command)))
    }

    pub(crate) fn open(&mut self) -> io::Result<Transport> {
        let outbox = Arc::<Outbox>::default();
        let (sending, incoming, stderr, process) = match self {
            Self::Stdio(launcher) => {
                let (process, pipes) = launcher.spawn()?;
                let sending = tokio::spawn(outbox.clone().drain_into(pipes.stdin));
                (sending, lines::read(pipes.stdout).boxed(), pipes.stderr, Some(process))
            }
            Self::Http { url, headers } => {
                let (sending, incoming) = http::open(url, headers, outbox.clone())?;
                (tokio::spawn(sending), incoming.boxed(), None, None)
            }
        };
        let sending = sending.map(drop).boxed().shared();
        let remote = Remote { outbox: outbox.clone(), sending, process };
        Ok(Transport { outbox, incoming, stderr, remote })
    }
}

/// The server's life. Dropping it kills a child process.
pub(crate) struct Remote {
    outbox: Arc<Outbox>,
    sending: Shared<BoxFuture<'static, ()>>,
    process: Option<Process>,
}

impl Remote {
    /// Waits until the server has exited or takes no more messages.
    pub(crate) async fn gone(&mut self) {
        let sending = self.sending.clone();
        match &mut self.process {
            Some(process) => tokio::select! {
                _ = process.exited() => {}
                () = sending => {}
            },
            None => sending.await,
        }
    }

    /// Closes the server's input and lets it finish, unless `stop` comes first. Then it ends a child's
    /// process group, within which `reading` has time to get the last of the output.
    pub(crate) async fn close(
        mut self,
        stop: impl Future<Output = ()>,
        reading: impl Future<Output = ()>,
    ) -> Option<ExitStatus> {
        self.outbox.close();
        let Some(mut process) = self.process.take() else {
            let _ = timeout(TO_FINISH + TO_OBEY, self.sending.clone()).await;
            return None;
        };
        tokio::select! {
            () = stop => {}
            _ = timeout(TO_FINISH, process.exited()) => {}
        }
        process.end(reading).await
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.outbox.close();
    }
}
