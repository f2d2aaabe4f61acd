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
    pub(super) async fn finish(mut self, mut print: impl FnMut(&str)) -> io::Result<ExitStatus> {
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let mut print_and_clear = |bytes: &mut Vec<u8>, is_last| {
            let room = decoder.max_utf8_buffer_length(bytes.len()).expect("a read is short");
            let mut text = String::with_capacity(room);
            let _all_fits = decoder.decode_to_string(bytes, &mut text, is_last);
            print(&text);
            bytes.clear();
        };
        let mut bytes = Vec::with_capacity(READ_BYTES);
        let status = {
            let mut reading = std::pin::pin!(async {
                while self.output.read_buf(&mut bytes).await? > 0 {
                    print_and_clear(&mut bytes, false);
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
        let _would_block = rest.take(PIPE_BYTES).read_to_end(&mut bytes);
        print_and_clear(&mut bytes, true);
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
