//! Starting bubblewrap under the filter, and talking to the shell that it starts.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::Pid;

use crate::linux::Launch;
use crate::supervise::listener::{Answer, Listener};
use crate::supervise::sys;

pub(super) struct Control {
    /// Its other end is the standard error of bubblewrap and of the waiting shell.
    socket: UnixStream,
    pub(super) listener: Listener,
}

/// The command's own standard error waits as descriptor 3.
pub(super) fn spawn(
    mut command: Command,
    launch: &Launch,
    filter: Vec<libc::sock_filter>,
) -> io::Result<(Child, Control)> {
    let (socket, theirs) = UnixStream::pair()?;
    rustix::net::sockopt::set_socket_passcred(&socket, true)?;
    let [input, output, errors] = &launch.stdio;
    let errors = rustix::io::fcntl_dupfd_cloexec(errors, 4)?;
    command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(OwnedFd::from(theirs));
    let prepare = move || {
        // A signal from the terminal must not end bubblewrap before the command can handle it.
        rustix::process::setsid()?;
        rustix::thread::set_no_new_privs(true)?;
        send(sys::install_filter(&filter)?)?;
        // SAFETY: What is open as descriptor 3 is the host's, and is not used again before the
        // `exec`, which closes all else that the host left open.
        unsafe {
            sys::close_range(3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)?;
            sys::checked(libc::dup2(errors.as_raw_fd(), 3))?;
        }
        Ok(())
    };
    // SAFETY: `prepare` makes system calls only, so it is sound between `fork` and `exec`.
    unsafe { command.pre_exec(prepare) };
    let mut child = command.spawn()?;
    drop(command);
    match receive(&socket).and_then(|it| it.file.ok_or(rustix::io::Errno::MFILE.into())) {
        Ok(listener) => Ok((child, Control { socket, listener: Listener::new(listener) })),
        Err(error) => child.kill().and_then(|()| child.wait()).and(Err(error)),
    }
}

impl Control {
    /// The shell sends a zero byte, to which the kernel adds its process id. All else is a complaint,
    /// which is the error if the shell never comes.
    pub(super) fn await_shell(&self) -> Result<Pid, String> {
        let mut complaint = Vec::new();
        loop {
            let mut events = [
                PollFd::new(&self.socket, PollFlags::IN),
                PollFd::new(&self.listener, PollFlags::IN),
            ];
            retry_on_intr(|| poll(&mut events, None)).map_err(|error| error.to_string())?;
            if events[1].revents().contains(PollFlags::IN) {
                // Only bubblewrap runs yet.
                if let Ok(call) = self.listener.receive() {
                    self.listener.answer(call.id, Ok(Answer::Proceed));
                }
                continue;
            }
            let message = receive(&self.socket).map_err(|error| error.to_string())?;
            match (&message.bytes[..], message.sender) {
                ([], _) => return Err(String::from_utf8_lossy(&complaint).trim().to_owned()),
                ([.., 0], Some(shell)) => return Ok(shell),
                (text, _) => complaint.extend_from_slice(text),
            }
        }
    }

    /// Lets the shell become the command.
    pub(super) fn release(&self) -> io::Result<()> {
        Ok(rustix::net::send(&self.socket, b"\n", SendFlags::NOSIGNAL).map(drop)?)
    }
}

/// Sends the filter's listener from the new process, over its standard error.
fn send(listener: OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut extras, files) = (SendAncillaryBuffer::new(&mut space), [listener.as_fd()]);
    extras.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(rustix::stdio::stderr(), &[IoSlice::new(b"\n")], &mut extras, SendFlags::empty())?;
    Ok(())
}

struct Message {
    bytes: Vec<u8>,
    sender: Option<Pid>,
    file: Option<OwnedFd>,
}

fn receive(socket: &UnixStream) -> io::Result<Message> {
    let mut message = Message { bytes: vec![0; 1024], sender: None, file: None };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1), ScmRights(1))];
    let mut extras = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut message.bytes)];
        recvmsg(socket, buffers, &mut extras, RecvFlags::CMSG_CLOEXEC)
    })?;
    message.bytes.truncate(received.bytes);
    // At the end of the stream the kernel names no process, which `Pid` cannot hold.
    if received.bytes > 0 {
        for extra in extras.drain() {
            match extra {
                RecvAncillaryMessage::ScmCredentials(sender) => message.sender = Some(sender.pid),
                RecvAncillaryMessage::ScmRights(mut files) => message.file = files.next(),
                _ => {}
            }
        }
    }
    Ok(message)
}
