//! Makes system calls on a command's behalf, where the kernel has no rule that says what we need.
//!
//! A seccomp filter sends such a call to a thread in the host. That thread copies the arguments,
//! takes hold of the file, has the backend judge it, and makes the call itself. It never lets the
//! kernel read those arguments again, so the command gains nothing by changing them.

pub(crate) mod attributes;
pub(crate) mod bpf;
pub(crate) mod caller;
pub(crate) mod calls;
mod fifo;
pub(crate) mod filter;
pub(crate) mod listener;
pub(crate) mod names;
pub(crate) mod node;
pub(crate) mod open;
pub(crate) mod privilege;
pub(crate) mod resolve;
mod signals;
pub(crate) mod sockets;
pub(crate) mod streams;
pub(crate) mod sys;
pub(crate) mod turns;
pub(crate) mod unix;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use self::caller::Caller;
use self::calls::Handler;
use self::listener::Listener;
use self::node::{Entry, Node};
use self::turns::Turns;
use self::unix::UnixSockets;

/// A supervisor's thread. Dropping this waits for its end, so the thread is never the last owner of
/// the user's [`Patterns`](crate::Patterns), whose files it could not close.
pub(crate) struct Joined(Option<JoinHandle<()>>);

impl From<JoinHandle<()>> for Joined {
    fn from(thread: JoinHandle<()>) -> Self {
        Self(Some(thread))
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

/// A backend's part in supervision.
pub(crate) trait Supervise: Sized {
    /// Nothing is moved or linked from one area to another.
    type Area: PartialEq;

    fn handler(caller: &Caller<'_, Self>, call: libc::c_long) -> Option<Handler<Self>>;

    fn listener(&self) -> &Arc<Listener>;

    fn unix(&self) -> &UnixSockets;

    fn turns(&self) -> &Turns;

    /// The one that applies to the files that this thread makes.
    fn umask(&self) -> Mode;

    /// The command's root folder, if that is not the host's.
    fn root(&self) -> Option<&Node> {
        None
    }

    /// What an absolute path stands for.
    fn redirect(&self, path: Vec<u8>) -> Vec<u8> {
        path
    }

    /// Whether the command may reach the open files of this process in its `/proc`.
    fn check_process(&self, process: i32) -> Result<()>;

    /// Returns the file to open for `node`, which is usually that itself.
    fn check_open(caller: &Caller<'_, Self>, node: Node, flags: OFlags) -> Result<Node>;

    /// Whether the file's length, mode, owner, times or extended attributes may be changed.
    fn check_change(caller: &Caller<'_, Self>, node: &Node) -> Result<()>;

    fn check_creation(&self, entry: &Entry, is_new_folder: bool) -> Result<Self::Area>;

    /// Whether what is in `folder` may come to lie beneath `to`.
    fn check_contents(&self, folder: &Node, to: &Entry) -> Result<()>;

    /// Whether the name may be removed, or given to something else.
    fn check_removal(&self, entry: &Entry) -> Result<Self::Area>;

    /// Whether the file may get another name.
    fn check_link(caller: &Caller<'_, Self>, node: &Node) -> Result<Self::Area>;

    /// Binds a Unix socket to a new file, by its real `path` if that is short enough for an address.
    fn bind_file(&self, socket: BorrowedFd<'_>, entry: &Entry, path: Option<&[u8]>) -> Result<()>;

    /// Answers calls, one at a time, until the process with the pidfd `last` has ended.
    fn serve(&self, last: &OwnedFd) -> Result<()> {
        let listener = &**self.listener();
        loop {
            let mut events =
                [PollFd::new(listener, PollFlags::IN), PollFd::new(last, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut events, None))?;
            if !events[1].revents().is_empty() || events[0].revents().contains(PollFlags::HUP) {
                return Ok(());
            }
            let call = match listener.receive() {
                // A signal has interrupted the call.
                Err(Errno::NOENT) => continue,
                call => call?,
            };
            let caller = Caller { supervisor: self, id: call.id, thread: call.pid as i32 };
            let handler = Self::handler(&caller, call.data.nr.into()).ok_or(Errno::NOSYS);
            listener.answer(call.id, handler.and_then(|handler| handler(&caller, call.data.args)));
        }
    }
}
