//! A child process together with all that it starts.

#![cfg_attr(not(windows), forbid(unsafe_code))]

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::Command;

/// A command that can be started any number of times, each time in a session of its own. It has no
/// terminal there, so a program that asks for a password fails, where it would otherwise be stopped
/// and wait for good.
#[derive(Debug)]
pub struct Launcher(CommandWrap);

impl Launcher {
    /// Starts nothing yet.
    pub fn new(command: Command) -> Self {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessSession);
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Self(command)
    }

    /// The command, to change before the next start.
    pub fn command(&mut self) -> &mut Command {
        self.0.command_mut()
    }

    /// Starts the command.
    pub fn spawn(&mut self) -> io::Result<Group> {
        self.0.spawn().map(Group)
    }
}

/// Keeps this process's standard streams from every child that is not given them. Windows otherwise
/// hands them to all, and whoever reads our output would wait for the last of those to end.
#[cfg(windows)]
pub fn withhold_streams() {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    let streams =
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    for stream in streams {
        // SAFETY: It takes no pointer, and only fails if the stream is missing.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Dropping it kills every process in it.
#[derive(Debug)]
pub struct Group(Box<dyn ChildWrapper>);

impl Group {
    /// Starts `command` once, as a [`Launcher`] does.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Launcher::new(command).spawn()
    }

    /// The first process.
    pub fn leader(&mut self) -> &mut dyn ChildWrapper {
        &mut *self.0
    }

    /// Waits for the first process only. What it started may live on, and keep its pipes open.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // This fails only where nothing is left to end.
        let _ = self.0.start_kill();
    }
}
