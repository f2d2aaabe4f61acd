//! The process between the host and the command. It adopts the command's orphans, and kills them
//! all when the command or the host ends, as the first process of a PID namespace would.
//!
//! It is a fork of a program with many threads, so nothing here may allocate or take a lock.

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};

use crate::supervise::sys;

pub(super) const CHILDREN: &std::ffi::CStr = c"/proc/thread-self/children";

/// Forks, and returns only in the child. The parent exits as the child does.
///
/// # Safety
///
/// This must be a fresh fork of `host`, which has nothing left to do but `exec`.
pub(super) unsafe fn fork(host: Pid) -> Result<()> {
    let reaper = process::getpid();
    // A signal to the host's process group must not kill the reaper before it has done its work.
    process::setsid()?;
    process::set_child_subreaper(Some(reaper))?;
    sys::mask_signals(libc::SIG_BLOCK);
    // SAFETY: this installs no handler. A host that ignores the signal would leave nothing to wait for.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    end_with(host, Signal::TERM)?;
    // SAFETY: with these arguments it is `fork`, without the handlers of the C library.
    let child = sys::checked(unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) })?;
    let Some(command) = Pid::from_raw(child as i32) else {
        sys::mask_signals(libc::SIG_UNBLOCK);
        process::setsid()?;
        return end_with(reaper, Signal::KILL);
    };
    // SAFETY: this process never returns to code that owns a descriptor, and `_exit` runs none.
    unsafe {
        let _ = sys::close_range(0, u32::MAX, 0);
        libc::_exit(reap(command))
    }
}

fn end_with(parent: Pid, signal: Signal) -> Result<()> {
    process::set_parent_process_death_signal(Some(signal))?;
    if process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH) }
}

/// Returns the exit code.
fn reap(command: Pid) -> i32 {
    // This process has a copy of the host's memory.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let mut status: Option<WaitStatus> = None;
    let mut ending = false;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, ended))) if child == command && status.is_none() => {
                status = Some(ended)
            }
            Ok(Some(_)) => {}
            Ok(None) => {
                // The children of those that are killed become ours, and are killed in the next round.
                if ending || status.is_some() {
                    let _ = kill_children();
                }
                ending |= sys::next_signal() == libc::SIGTERM;
            }
            Err(_) => break,
        }
    }
    let signal = status.and_then(WaitStatus::terminating_signal).unwrap_or(libc::SIGKILL);
    status.and_then(WaitStatus::exit_status).unwrap_or(128 + signal)
}

fn kill_children() -> Result<()> {
    let list = rustix::fs::open(CHILDREN, OFlags::RDONLY, Mode::empty())?;
    let (mut buffer, mut id) = ([0; 4096], 0);
    loop {
        let count = rustix::io::read(&list, &mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        // A space follows each number.
        for byte in &buffer[..count] {
            if byte.is_ascii_digit() {
                id = id * 10 + i32::from(byte - b'0');
            } else if let Some(child) = Pid::from_raw(std::mem::take(&mut id)) {
                // Its group goes at once, so that it cannot outrun us by forking.
                if let Ok(group) = process::getpgid(Some(child))
                    && group != process::getpid()
                {
                    let _ = process::kill_process_group(group, Signal::KILL);
                }
                let _ = process::kill_process(child, Signal::KILL);
            }
        }
    }
}
