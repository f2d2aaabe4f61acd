//! A child process together with all that it starts.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::Command;

/// Dropping it kills every process in it.
pub(crate) struct Group(Box<dyn ChildWrapper>);

impl Group {
    /// Starts `command` in a session of its own. It has no terminal there, so a program that asks
    /// for a password fails, where it would otherwise be stopped and wait for good.
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessSession);
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        command.spawn().map(Self)
    }

    /// The first process.
    pub(crate) fn leader(&mut self) -> &mut dyn ChildWrapper {
        &mut *self.0
    }

    /// Waits for the first process only. What it started may live on, and keep its pipes open.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // This fails only where nothing is left to end.
        let _ = self.0.start_kill();
    }
}
