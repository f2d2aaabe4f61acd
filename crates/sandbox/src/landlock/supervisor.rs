//! Answers the command's calls, one at a time, until it has ended.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::calls;
use super::listener::Listener;
use super::open::Streams;
use super::processes::Processes;
use super::sockets::Sockets;
use super::view::View;

pub(super) struct Supervisor {
    pub listener: Arc<Listener>,
    pub view: View,
    pub sockets: Sockets,
    pub processes: Processes,
    pub streams: Streams,
}

impl Supervisor {
    /// `reaper` is a pidfd.
    pub fn serve(&self, reaper: &OwnedFd) -> Result<()> {
        loop {
            let mut events =
                [PollFd::new(&*self.listener, PollFlags::IN), PollFd::new(reaper, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut events, None))?;
            if !events[1].revents().is_empty() || events[0].revents().contains(PollFlags::HUP) {
                return Ok(());
            }
            let call = match self.listener.receive() {
                // A signal has interrupted the call.
                Err(Errno::NOENT) => continue,
                call => call?,
            };
            let caller = Caller { supervisor: self, id: call.id, thread: call.pid as i32 };
            self.processes.heard_from(caller.thread);
            let handler = calls::handler(call.data.nr.into()).ok_or(Errno::NOSYS);
            self.listener
                .answer(call.id, handler.and_then(|handler| handler(&caller, call.data.args)));
        }
    }
}
