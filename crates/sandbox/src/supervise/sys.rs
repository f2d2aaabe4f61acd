//! System calls that `rustix` does not wrap. None of them allocates, so they may follow a fork.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;

use libc::{c_long, c_uint, sock_filter};
use rustix::io::{Errno, Result};

pub(crate) fn checked(result: impl Into<c_long>) -> Result<c_long> {
    match result.into() {
        -1 => Err(errno(std::io::Error::last_os_error())),
        value => Ok(value),
    }
}

pub(crate) fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

pub(crate) fn restrict_self(ruleset: BorrowedFd<'_>) -> Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}

/// Returns the listener. Once the supervisor has taken up a call, only a fatal signal interrupts it,
/// since a call that is restarted would be carried out twice.
pub(crate) fn install_filter(filter: &[sock_filter]) -> Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, and returns a new descriptor.
    unsafe {
        let install = |flags: libc::c_ulong| {
            checked(libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &program,
            ))
        };
        let listener = match install(flags) {
            // Before Linux 5.19 a signal can make such a call fail, which loosens nothing.
            Err(Errno::INVAL) => install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER),
            listener => listener,
        };
        Ok(OwnedFd::from_raw_fd(listener? as RawFd))
    }
}

/// # Safety
///
/// No descriptor that this closes may be used or dropped afterwards.
pub(crate) unsafe fn close_range(first: c_uint, last: c_uint, flags: c_uint) -> Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) }).map(drop)
}

/// Gives this thread a table of descriptors of its own, which holds the standard streams and the
/// returned copy of `kept`.
///
/// Closing a file releases every POSIX lock on it that was taken through the same table. In the
/// host's table, a command that read a SQLite database would so unlock it under the host.
///
/// # Safety
///
/// From now on, this thread must not use or drop a descriptor from before, `kept` included, nor
/// pass a new one to a thread that it did not start.
pub(crate) unsafe fn leave_descriptor_table(kept: BorrowedFd<'_>) -> Result<OwnedFd> {
    // The host's signal handlers write to descriptors of the host.
    mask_signals(libc::SIG_BLOCK);
    let number = kept.as_raw_fd() as c_uint;
    // SAFETY: only copies in the new table are closed, and nothing else owns the copy of `kept`.
    unsafe {
        close_range(number.max(2) + 1, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE)?;
        if number > 3 {
            close_range(3, number - 1, 0)?;
        }
        Ok(OwnedFd::from_raw_fd(kept.as_raw_fd()))
    }
}

/// Returns how many bytes could be read.
pub(crate) fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`.
    let count = unsafe { libc::process_vm_readv(thread, &local, 1, &remote, 1, 0) };
    checked(count as c_long).map(|count| count as usize)
}

/// # Safety
///
/// `thread` must belong to another process.
pub(crate) unsafe fn write_memory(thread: i32, address: u64, bytes: &[u8]) -> Result<()> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: in this process, the kernel only reads `bytes`.
    checked(unsafe { libc::process_vm_writev(thread, &local, 1, &remote, 1, 0) } as c_long)
        .map(drop)
}

/// Fails unless this thread has the right to trace `thread`. The call is merely the cheapest that
/// needs that right.
pub(crate) fn may_trace(thread: i32) -> Result<()> {
    let (mut head, mut length) = (0_usize, 0_usize);
    // SAFETY: the kernel writes one word to each pointer.
    checked(unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &mut head, &mut length) })
        .map(drop)
}

/// Without `CAP_NET_RAW`, this cannot be undone.
pub(crate) fn bind_to_loopback_device(socket: BorrowedFd<'_>) -> Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
    // SAFETY: the kernel reads two bytes of the name.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2)
    })
    .map(drop)
}

pub(crate) fn bind(socket: BorrowedFd<'_>, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads only `address`.
    checked(unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) })
        .map(drop)
}

pub(crate) fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads only `address`.
    checked(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _)
    })
    .map(drop)
}

fn all_signals() -> libc::sigset_t {
    let mut signals = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid set, and the call fills it.
    unsafe {
        libc::sigfillset(signals.as_mut_ptr());
        signals.assume_init()
    }
}

/// Blocks or unblocks all signals on this thread.
pub(crate) fn mask_signals(how: i32) {
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(how, &all_signals(), null_mut()) };
}

/// Waits for a blocked signal.
pub(crate) fn next_signal() -> i32 {
    // SAFETY: the call only reads the set.
    unsafe { libc::sigwaitinfo(&all_signals(), null_mut()) }
}
