//! Starting a command under a profile, and waiting for it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::{fmt, io};

use tokio::sync::oneshot;

use crate::{Backend, Error, Profile, Refusal, platform};

pub(crate) type OnRefusal = Arc<dyn Fn(Refusal) + Send + Sync>;
pub(crate) type Starting = oneshot::Sender<Result<Child, Error>>;

/// A program to run, with its surroundings.
pub struct Command {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// Where it starts. By default that is the current folder, or the home folder if the sandbox
    /// does not show that one.
    pub folder: Option<PathBuf>,
    /// The variables that [`Profile::env`] chooses from. By default they are this process's.
    pub env: Option<Vec<(OsString, OsString)>>,
    /// Its standard input, output and error. By default they are this process's.
    #[cfg(unix)]
    pub stdio: [Option<std::os::fd::OwnedFd>; 3],
    /// Is told of each connection that the proxy refuses, before the command is. It must not block.
    pub on_refusal: Option<Arc<dyn Fn(Refusal) + Send + Sync>>,
}

impl Command {
    /// Creates a command from a program and its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            folder: None,
            env: None,
            #[cfg(unix)]
            stdio: [None, None, None],
            on_refusal: None,
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The variables may hold secrets.
        let mut fields = f.debug_struct("Command");
        fields.field("argv", &self.argv).field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Profile {
    /// Starts a command in a session of its own. An error means that it never ran.
    ///
    /// A thread of the sandbox's does the work, so any executor can poll this.
    pub async fn spawn(&self, command: Command) -> Result<Child, Error> {
        let (starting, started) = oneshot::channel();
        platform::spawn(self.clone(), command, starting);
        started.await.map_err(|_| Error("the sandbox's thread failed".into()))?
    }
}

/// A running command. When it ends, when this is dropped and when this process dies, all that it
/// has started is killed.
#[derive(Debug)]
pub struct Child {
    pub(crate) backend: Backend,
    pub(crate) group: Arc<platform::Group>,
    pub(crate) ending: oneshot::Receiver<ExitStatus>,
    pub(crate) status: Option<ExitStatus>,
}

impl Child {
    /// The backend that confines it.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Sends a signal to its process group, unless it has ended.
    pub fn signal(&self, signal: i32) {
        self.group.signal(signal);
    }

    /// Waits for its end. As in a shell, death by a signal may read as 128 plus the signal's number,
    /// and a program that was not found as 127.
    ///
    /// This is cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if self.status.is_none() && !self.ending.is_terminated() {
            self.status = (&mut self.ending).await.ok();
        }
        self.status.ok_or_else(|| io::Error::other("the command's exit status was lost"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.group.kill();
    }
}

/// Confines a command for code that starts its processes by itself, such as a shell tool.
///
/// That code runs [`words`](Self::words) in place of the command, on this machine and as this user.
/// They start a shell that stands in for it. The command is then started from here, with that
/// shell's streams, and with its variables and folder unless the [`Command`] has its own. The shell
/// exits as the command does, and killing it kills the command.
///
/// The words can be run again, one run at a time, until this is dropped. A run that has begun goes
/// on after that.
#[derive(Debug)]
pub struct Relay(platform::Relay);

impl Relay {
    /// Starts nothing yet, and does not block.
    pub fn new(profile: Profile, command: Command) -> Result<Self, Error> {
        platform::Relay::new(profile, command).map(Self)
    }

    /// The program to run, and its arguments. They end with the command's, and hold no variable.
    pub fn words(&self) -> &[String] {
        &self.0.words
    }

    /// Why the last run never started the command. Its shell has printed that and exited with 125.
    pub fn take_failure(&self) -> Option<Error> {
        self.0.take_failure()
    }
}
