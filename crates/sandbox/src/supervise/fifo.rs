//! Opens a named pipe for a caller that waits for the other end.
//!
//! Nothing could stop a thread that blocks in `open` once its caller has gone, so this polls.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::pipe::{self, PipeFlags, SpliceFlags};

use super::listener::{Answer, Listener};
use super::node::Node;
use super::open::reopen;
use super::signals;

const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// `thread` has made the call `id`.
pub(super) fn open(
    listener: &Listener,
    id: u64,
    thread: i32,
    fifo: &Node,
    flags: OFlags,
) -> Result<Answer> {
    let mut pause = Duration::from_micros(100);
    let mut wait = || {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
        let goes_on = listener.is_waiting(id) && !signals::is_held_back(thread)?;
        if goes_on { Ok(()) } else { Err(signals::RESTART) }
    };
    let end = loop {
        match reopen(fifo, flags | OFlags::NONBLOCK) {
            // There is no reader yet.
            Err(Errno::NXIO) => wait()?,
            end => break end?,
        }
    };
    while flags & OFlags::ACCMODE == OFlags::RDONLY && !has_had_writer(&end)? {
        wait()?;
    }
    fs::fcntl_setfl(&end, flags)?;
    listener.give(id, end.as_fd(), flags.contains(OFlags::CLOEXEC)).map(Answer::Value)
}

fn has_had_writer(reader: &OwnedFd) -> Result<bool> {
    // Like `read`, `tee` finds the end at once only if there is no writer. It takes nothing out.
    let (_unread, copy) = pipe::pipe_with(PipeFlags::CLOEXEC)?;
    match pipe::tee(reader, copy, 1, SpliceFlags::NONBLOCK) {
        Ok(0) => {
            Ok(poll(&mut [PollFd::new(reader, PollFlags::IN)], Some(&Timespec::default()))? > 0)
        }
        Ok(_) | Err(Errno::AGAIN) => Ok(true),
        Err(errno) => Err(errno),
    }
}
