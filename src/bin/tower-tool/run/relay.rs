//! The process that redacts one output of a command, for as long as anything can write to it.
//!
//! It reads its standard input and writes its standard output. Its standard error is a socket to
//! the process that started it:
//!
//! | The relay sends | Then it gets |
//! |---|---|
//! | `DONE`, once it knows the secrets | the command's process id, and later `ENDED` |
//! | `DONE`, once the command's own output is written | nothing more |
//!
//! At any time it may exit instead, with an error's message as its last words.

use std::env;
use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, kill_process};
use tower_tool::redact::{RedactWriter, Redactor};

use super::PolicyFlags;
use crate::login::LoginSecrets;

const DONE: u8 = 0;
const ENDED: u8 = 1;
/// How long a line may stay unfinished before it is shown as far as is safe.
const LINE_WAIT: Duration = Duration::from_millis(100);

/// A relay, as the process that started it sees it.
pub struct Relay {
    process: Child,
    socket: UnixStream,
}

impl Relay {
    /// Also gives the pipe that leads through it to `output`.
    pub fn start(policy: &PolicyFlags, output: BorrowedFd) -> anyhow::Result<(Self, PipeWriter)> {
        let ((reader, writer), (socket, theirs)) = (io::pipe()?, UnixStream::pair()?);
        let mut relay = Command::new(env::current_exe().context("cannot find this program")?);
        relay.args(["run", "--relay"]);
        relay.arg("--root").arg(std::path::absolute(&policy.files.root)?);
        if let Some(file) = &policy.files.config {
            relay.arg("--config").arg(std::path::absolute(file)?);
        }
        relay.args(policy.is_named.then_some("--is-named"));
        relay.stdin(reader).stdout(output.try_clone_to_owned()?).stderr(OwnedFd::from(theirs));
        let process = relay.spawn().context("cannot start the redactor")?;
        Ok((Self { process, socket }, writer))
    }

    /// Tells it which command to end if this process is killed. With none, it writes on until
    /// its pipe ends.
    pub fn follow(&mut self, command: Option<&Child>) {
        // A relay that has exited says why in its answer.
        let _ = self.socket.write_all(&command.map_or(0, Child::id).to_ne_bytes());
    }

    /// Waits until what the ended command printed has been written.
    pub fn catch_up(mut self) -> anyhow::Result<()> {
        let _ = self.socket.write_all(&[ENDED]);
        self.answer()
    }

    /// Waits until it has done its next step, or has exited.
    pub fn answer(&mut self) -> anyhow::Result<()> {
        let mut said = Vec::new();
        // A relay that exits with a message unread resets the socket, which is no fault.
        let _ = (&self.socket).take(1).read_to_end(&mut said);
        if said == [DONE] {
            return Ok(());
        }
        let _ = self.socket.read_to_end(&mut said);
        let (status, said) = (self.process.wait()?, String::from_utf8_lossy(&said));
        match said.trim().trim_start_matches("tower-tool: ") {
            _ if status.success() => Ok(()),
            "" => bail!("the redactor ended early ({status})"),
            why => bail!("{why}"),
        }
    }
}

/// Makes this process a relay.
pub fn serve(redactor: Redactor) -> anyhow::Result<ExitCode> {
    // A signal to the command's group, as from Ctrl-C, must not cut off the command's last words.
    rustix::process::setsid()?;
    match relay(redactor) {
        // Closing our input tells the command so, as it would have learned without us.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        relayed => relayed.context("cannot pass on the command's output")?,
    }
    Ok(ExitCode::SUCCESS)
}

fn relay(redactor: Redactor) -> io::Result<()> {
    let own = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from);
    let (mut input, output) = (own(io::stdin().as_fd())?, own(io::stdout().as_fd())?);
    let mut socket = own(io::stderr().as_fd())?;
    let mut writer = RedactWriter::new(redactor.clone(), Blocking(&output));
    let mut logins = LoginSecrets::new();

    socket.write_all(&[DONE])?;
    let mut id = [0; 4];
    // Without an id no command was started, or this is all that is left of `run`.
    let mut command = socket.read_exact(&mut id).ok().and(Pid::from_raw(i32::from_ne_bytes(id)));

    // Only a pipe or a socket has a reader that can leave, and macOS cannot poll a device.
    let kind = output.metadata()?.file_type();
    let watched = (kind.is_fifo() || kind.is_socket()).then_some(&output);

    let (mut buffer, mut flush_at) = (vec![0; 64 << 10], None::<Instant>);
    loop {
        let streams = [
            Some((&input, PollFlags::IN)),
            watched.map(|output| (output, PollFlags::empty())),
            command.map(|_| (&socket, PollFlags::IN)),
        ];
        let [has_input, reader_left, has_word] = wait_for(streams, flush_at)?;

        if let Some(command) = command.take_if(|_| has_word) {
            if socket.read_exact(&mut [0]).is_err() {
                // `run` was killed by a signal that it could not pass on.
                let _ = kill_process(command, Signal::KILL);
                continue;
            }
            // Only what is in the pipe now, since a background job may never stop printing.
            let waiting = rustix::io::ioctl_fionread(&input)?;
            logins.add_to(&redactor);
            io::copy(&mut (&input).take(waiting), &mut writer)?;
            if has_ended(&input)? {
                return writer.finish();
            }
            writer.flush()?;
            let _ = socket.write_all(&[DONE]);
        } else if reader_left {
            return Ok(());
        } else if has_input {
            let read = input.read(&mut buffer)?;
            if read == 0 {
                return writer.finish();
            }
            logins.add_to(&redactor);
            writer.write_all(&buffer[..read])?;
            if flush_at.is_none() || buffer[..read].contains(&b'\n') {
                flush_at = Some(Instant::now() + LINE_WAIT);
            }
        } else {
            writer.flush()?;
            flush_at = None;
        }
    }
}

/// Waits until `deadline` for any of the streams, and says which have their event or have closed.
fn wait_for<const N: usize>(
    streams: [Option<(&File, PollFlags)>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let wanted = streams.iter().flatten();
    let mut polled: Vec<_> = wanted.map(|&(file, event)| PollFd::new(file, event)).collect();
    let wait = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
    retry_on_intr(|| poll(&mut polled, wait.as_ref()))?;
    let mut ready = polled.iter().map(|stream| !stream.revents().is_empty());
    Ok(streams.map(|stream| stream.is_some() && ready.next() == Some(true)))
}

/// Whether a pipe is empty, and nothing can write to it any more.
fn has_ended(pipe: &File) -> io::Result<bool> {
    let [is_ready] = wait_for([Some((pipe, PollFlags::IN))], Some(Instant::now()))?;
    Ok(is_ready && rustix::io::ioctl_fionread(pipe)? == 0)
}

/// Waits for room, also in an output that its other users have made non-blocking.
struct Blocking<'a>(&'a File);

impl Write for Blocking<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    wait_for([Some((self.0, PollFlags::OUT))], None)?;
                }
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
