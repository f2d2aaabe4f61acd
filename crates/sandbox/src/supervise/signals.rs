//! Signals that come while a call waits for the supervisor.
//!
//! Until the supervisor has taken a call up, a handler without `SA_RESTART` makes it fail with
//! `EINTR`, as on a network file system. From then on the kernel lets only a fatal signal through.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use rustix::io::{Errno, Result};

use super::Supervise;
use super::caller::{Caller, status};
use super::listener::Answer;

/// `ERESTARTSYS`. The kernel runs the handler, and then repeats the call or has it fail.
pub(super) const RESTART: Errno = Errno::from_raw_os_error(512);

/// Where the kernel's `struct sigaction` has its flags.
const FLAGS: u64 = 8;

/// These shells handle `SIGCHLD` without `SA_RESTART`, and take a folder whose opening was
/// interrupted for empty. They wait for jobs by `sigsuspend`, which the flag does not change.
/// Other programs may need the interruption.
const SHELLS: [&str; 2] = ["dash", "zsh"];

/// Answers a `sigaction` for `SIGCHLD`.
pub(super) fn set_action(caller: &Caller<'_, impl Supervise>, action: u64) -> Result<Answer> {
    let program = fs::read_link(format!("/proc/{}/exe", caller.thread)).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().as_bytes();
    let name = name.split(|byte| !byte.is_ascii_alphabetic()).next();
    if SHELLS.iter().any(|shell| name == Some(shell.as_bytes())) {
        // This is the C library's copy. The kernel reports an address that is wrong.
        let address = action.saturating_add(FLAGS);
        let _ = caller.bytes(address, size_of::<i32>()).and_then(|flags| {
            let flags = i32::from_ne_bytes(flags.try_into().map_err(|_| Errno::FAULT)?);
            caller.write(address, &(flags | libc::SA_RESTART).to_ne_bytes())
        });
    }
    Ok(Answer::Proceed)
}

/// Whether the kernel holds a signal back from this thread until its call is answered.
pub(super) fn is_held_back(thread: i32) -> Result<bool> {
    let set = |field| u64::from_str_radix(&status(thread, field)?, 16).map_err(|_| Errno::IO);
    // A signal for the whole process goes to its first thread, unless that blocks it.
    let is_first = status(thread, "Tgid:")? == thread.to_string();
    let pending = set("SigPnd:")? | if is_first { set("ShdPnd:")? } else { 0 };
    Ok(pending & !set("SigBlk:")? != 0)
}
