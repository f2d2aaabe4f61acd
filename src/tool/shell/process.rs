//! Running a command to its end, and reading what it prints.

use std::fs::File;
use std::io::{self, Read};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::util::process::Group;

/// How long the rest of a group may go on printing once the command has exited, as the `tee` in
/// `> >(tee log)` does.
const LINGER: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 64 << 10;
/// The most that a pipe holds, unless the system's limit was raised.
const PIPE_BYTES: u64 = 1 << 20;

/// Dropping it kills the command and all that it started.
pub(super) struct Process {
    group: Group,
    _watchdog: Child,
    /// One pipe for both streams keeps their order.
    output: Receiver,
}

impl Process {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let output = Receiver::from_owned_fd(reader.into())?;
        let mut group = Group::spawn(command)?;
        let id = group.leader().id().ok_or_else(|| io::Error::other("it has no process id"))?;
        Ok(Self { _watchdog: watchdog(id)?, group, output })
    }

    /// Waits for the command itself, and gives `print` the output as it comes.
    pub(super) async fn finish(mut self, print: impl FnMut(&str)) -> io::Result<ExitStatus> {
        let mut decoder = Decoder { bytes: Vec::with_capacity(READ_BYTES), print };
        let status = {
            let mut reading = std::pin::pin!(async {
                while self.output.read_buf(&mut decoder.bytes).await? > 0 {
                    decoder.print_whole_characters();
                    // A fast writer must not keep this thread from its timers and other tasks.
                    tokio::task::yield_now().await;
                }
                io::Result::Ok(())
            });
            tokio::select! {
                read = &mut reading => read?,
                _ = self.group.wait() => timeout(LINGER, reading).await.unwrap_or(Ok(()))?,
            }
            self.group.wait().await?
        };
        drop((self.group, self._watchdog));
        // A process that left the group may hold the pipe for good, so take only what is in it now.
        let rest = File::from(self.output.into_nonblocking_fd()?);
        let _would_block = rest.take(PIPE_BYTES).read_to_end(&mut decoder.bytes);
        (decoder.print)(&String::from_utf8_lossy(&decoder.bytes));
        Ok(status)
    }
}

/// Starts a process that kills the group when its input closes. That covers an end of this program
/// which runs no destructor, as on Ctrl-C.
fn watchdog(group: u32) -> io::Result<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", &format!("read _; kill -KILL -{group}")]).env_clear();
    watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    watchdog.process_group(0).kill_on_drop(true).spawn()
}

struct Decoder<F> {
    bytes: Vec<u8>,
    print: F,
}

impl<F: FnMut(&str)> Decoder<F> {
    /// Keeps the start of a character whose rest comes with the next read.
    fn print_whole_characters(&mut self) {
        let is_unfinished = |start: &usize| {
            let error = str::from_utf8(&self.bytes[*start..]).err();
            error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let length = self.bytes.len();
        let end = (length.saturating_sub(3)..length).find(is_unfinished).unwrap_or(length);
        (self.print)(&String::from_utf8_lossy(&self.bytes[..end]));
        self.bytes.drain(..end);
    }
}
