//! A server as a child process, with all that it starts in turn.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::util::text::quoted;

/// How long a server has to finish once its input is closed.
pub(crate) const TO_FINISH: Duration = Duration::from_secs(2);

/// How long it has after TERM. Less than clients wait between their own TERM and KILL.
pub(crate) const TO_OBEY: Duration = Duration::from_millis(750);

/// The command that starts a server.
pub(crate) struct Launcher(CommandWrap);

pub(crate) struct Pipes {
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    /// If the command asked for one.
    pub(crate) stderr: Option<ChildStderr>,
}

impl Launcher {
    pub(crate) fn new(mut command: tokio::process::Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Self(command)
    }

    pub(crate) fn spawn(&mut self) -> io::Result<(Process, Pipes)> {
        let program = quoted(&self.0.command().as_std().get_program().to_string_lossy());
        let mut child = self.0.spawn().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start the server {program}: {error}"))
        })?;
        let (stdin, stdout) =
            child.stdin().take().zip(child.stdout().take()).expect("both are piped");
        let pipes = Pipes { stdin, stdout, stderr: child.stderr().take() };
        Ok((Process { child, killed: false }, pipes))
    }
}

/// Dropping it kills the whole group. Signals fail only where nothing is left to end.
pub(crate) struct Process {
    child: Box<dyn ChildWrapper>,
    killed: bool,
}

impl Process {
    /// Waits for the server itself. What it started may live on, and keep its pipes open.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Ends the group: TERM, and KILL once the server has exited and `rest` is over, or they take too long.
    pub(crate) async fn end(mut self, rest: impl Future<Output = ()>) -> Option<ExitStatus> {
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            let _ = self.child.signal(SIGTERM);
        }
        let _ = timeout(TO_OBEY, async { tokio::join!(self.exited(), rest) }).await;
        self.kill();
        timeout(TO_OBEY, self.exited()).await.ok()?
    }

    /// Only once, since the group's id may then be given to another.
    fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            let _ = self.child.start_kill();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
