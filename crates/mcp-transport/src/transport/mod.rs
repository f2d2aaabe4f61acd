//! Carrying messages to and from a peer, over pipes or HTTP.

mod child;
mod http;
pub mod lines;
mod outbox;
pub mod stdio;
mod token;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt, Shared, join};
use futures_util::stream::{self, BoxStream};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

pub use self::outbox::Outbox;
use self::token::Tokens;
pub use self::token::{Credentials, TokenSource};
use super::jsonrpc::{Envelope, Frame, Id, Outline};
use super::peer::Decline;
use super::{too_long, withheld};
use tower_tool_process::{Group, Launcher};
use tower_tool_redact::Redactor;
use tower_tool_text::quoted;

/// How long a server has to finish once its input is closed.
pub const TO_FINISH: Duration = Duration::from_secs(2);

/// How long it has after TERM. Less than clients wait between their own TERM and KILL.
pub const TO_OBEY: Duration = Duration::from_millis(750);

/// What comes from a server.
pub enum Received {
    /// A line of messages.
    Frame(Frame),
    /// Who will get no message, if anyone waits, and why.
    Lost(Option<Envelope>, String),
    /// A request that the server has not acted on.
    Declined(Id, Decline),
    /// The tools may have changed with no notice, as in a new session. Drop it once that is noted:
    /// the calls that were sent until then are declined, or belong to the old session.
    Outdated(DropGuard),
    /// Output that is no message, such as a banner or a log.
    Text(String),
}

impl Received {
    fn of_line(line: lines::Line) -> Self {
        match line {
            Ok(line) => Self::of_text(text_of(line)),
            Err(outline) => Self::Lost(outline.envelope(), withheld(&too_long())),
        }
    }

    /// Only a whole line counts, since an object after other text may be quoted from a user's data.
    fn of_text(text: String) -> Self {
        match Frame::parse(text) {
            Ok(frame) if frame.is_protocol() => Self::Frame(frame),
            Ok(frame) => Self::Text(frame.into_line().unwrap_or_default()),
            Err((text, _)) => match Outline::of(text.as_bytes()).envelope() {
                None => Self::Text(text),
                waiting => Self::Lost(waiting, withheld("it is not valid JSON")),
            },
        }
    }
}

/// The text of a server's line. Bytes that are not UTF-8 are replaced.
fn text_of(line: Vec<u8>) -> String {
    String::from_utf8(line).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}

/// Where a server is.
pub enum Endpoint {
    /// A child process, from [`Endpoint::stdio`].
    Stdio {
        /// Its name, quoted for a message.
        program: String,
        /// Starts it.
        launcher: Box<Launcher>,
    },
    /// A remote server, from [`Endpoint::http`].
    Http(Address),
}

/// How to reach a remote server.
pub struct Address {
    url: String,
    /// The name and value of each header to send.
    pub headers: Vec<(String, String)>,
    tokens: Option<Arc<dyn Tokens>>,
}

/// An open way to a server.
pub struct Transport {
    /// The messages on their way to the server.
    pub outbox: Arc<Outbox>,
    /// What the server sends.
    pub incoming: BoxStream<'static, Received>,
    /// A child's standard error, redacted. It is empty if the command sends that elsewhere.
    pub log: BoxStream<'static, Vec<u8>>,
    /// What the server has been sent to prove who we are.
    pub credentials: Credentials,
    /// Ends the server, or waits for its end.
    pub remote: Remote,
}

impl Endpoint {
    /// A server that `command` starts.
    pub fn stdio(mut command: tokio::process::Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        child::capture_log(command.as_std_mut());
        let program = quoted(&command.as_std().get_program().to_string_lossy());
        Self::Stdio { program, launcher: Box::new(Launcher::new(command)) }
    }

    /// The server at `url`, which gets `headers` with every request.
    pub fn http(url: impl Into<String>, headers: Vec<(String, String)>) -> Self {
        Self::Http(Address { url: url.into(), headers, tokens: None })
    }

    /// Sends a remote server the bearer tokens of `source`.
    #[must_use]
    pub fn token_source(mut self, source: impl TokenSource) -> Self {
        if let Self::Http(address) = &mut self {
            address.tokens = Some(Arc::new(source));
        }
        self
    }

    /// Each header's value, and the credential in one such as `Bearer TOKEN`.
    pub fn secrets(&self) -> Vec<String> {
        let Self::Http(Address { headers, .. }) = self else { return Vec::new() };
        let values = headers.iter().map(|(_, value)| value.trim());
        let tokens = values.clone().filter_map(|value| Some(value.split_once(' ')?.1.trim()));
        values.chain(tokens).map(str::to_owned).collect()
    }

    /// Starts the server, or prepares to reach it. `redactor` serves its log, and learns tokens.
    pub fn open(&mut self, redactor: &Redactor) -> io::Result<Transport> {
        let (outbox, credentials) = (Arc::<Outbox>::default(), Credentials::of(self.secrets()));
        let (sending, incoming, stderr, process) = match self {
            Self::Stdio { program, launcher } => {
                child::withhold_variables(launcher.command().as_std_mut());
                let mut process = launcher.spawn().map_err(|error| {
                    io::Error::new(
                        error.kind(),
                        format!("cannot start the server {program}: {error}"),
                    )
                })?;
                let child = process.leader();
                let (stdin, stdout) =
                    child.stdin().take().zip(child.stdout().take()).expect("both are piped");
                let sending = tokio::spawn(outbox.clone().drain_into(stdin));
                let incoming = lines::read(stdout).map(Received::of_line).boxed();
                (sending, incoming, child.stderr().take(), Some(process))
            }
            Self::Http(address) => {
                let (sending, incoming) =
                    http::open(address, outbox.clone(), credentials.clone(), redactor.clone())?;
                (tokio::spawn(sending), incoming.boxed(), None, None)
            }
        };
        let sending = sending.map(drop).boxed().shared();
        let remote = Remote { outbox: outbox.clone(), sending, process };
        let log = stderr.map(|stderr| child::redacted_log(stderr, redactor.for_records()));
        let log = log.unwrap_or_else(|| stream::empty().boxed());
        Ok(Transport { outbox, incoming, log, credentials, remote })
    }
}

/// The server's life. Dropping it kills a child process.
pub struct Remote {
    outbox: Arc<Outbox>,
    sending: Shared<BoxFuture<'static, ()>>,
    process: Option<Group>,
}

impl Remote {
    /// Waits until the server has exited or takes no more messages.
    pub async fn gone(&mut self) {
        let sending = self.sending.clone();
        match &mut self.process {
            Some(process) => tokio::select! {
                _ = process.wait() => {}
                () = sending => {}
            },
            None => sending.await,
        }
    }

    /// Closes the server's input and lets it finish, unless `stop` comes first. Then it ends a child's
    /// process group, within which `reading` has time to get the last of the output.
    pub async fn close(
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
            _ = timeout(TO_FINISH, process.wait()) => {}
        }
        // Signals fail only where nothing is left to end.
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = process.leader().signal(SIGTERM);
        }
        if let Ok((status, ())) = timeout(TO_OBEY, join(process.wait(), reading)).await {
            return status.ok();
        }
        let _ = process.leader().start_kill();
        timeout(TO_OBEY, process.wait()).await.ok()?.ok()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.outbox.close();
    }
}

opaque_debug!(Received, Endpoint, Address, Transport, Remote);
