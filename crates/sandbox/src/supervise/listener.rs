//! The kernel's side of supervision: calls come in, and answers go out.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use libc::{Ioctl, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::io::{Errno, Result};

use super::sys::checked;

const SYNC_WAKE_UP: u64 = 1;

pub(crate) enum Answer {
    /// The supervisor has carried the call out.
    Done,
    /// Likewise, and the call returns this length, or this descriptor that the caller has been given.
    Value(i32),
    /// The kernel carries the call out. The caller can change its memory and its descriptors until
    /// then, so this is only for calls that were judged by their numbers alone.
    Proceed,
    /// The answer has been sent, or another thread will send it.
    Elsewhere,
}

pub(crate) struct Listener(OwnedFd);

impl Listener {
    pub fn new(listener: OwnedFd) -> Self {
        // Caller and supervisor then take turns on one processor, which is several times faster.
        // Kernels before 6.6 refuse, and work without.
        // SAFETY: this request takes a number.
        unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        Self(listener)
    }

    /// # Safety
    ///
    /// `T` must be the type that `request` takes.
    unsafe fn request<T>(&self, request: Ioctl, argument: &mut T) -> Result<RawFd> {
        loop {
            // SAFETY: the kernel touches only `argument`.
            match checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) }) {
                Err(Errno::INTR) => {}
                result => return result.map(|value| value as RawFd),
            }
        }
    }

    pub fn receive(&self) -> Result<seccomp_notif> {
        // SAFETY: the structure holds only numbers, and the request takes it zeroed.
        unsafe {
            let mut call: seccomp_notif = std::mem::zeroed();
            self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).map(|_| call)
        }
    }

    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: the request takes an id.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    /// Gives the caller a copy of `file`, and returns its number there.
    pub fn give(&self, id: u64, file: BorrowedFd<'_>, close_on_exec: bool) -> Result<RawFd> {
        self.add(id, file, close_on_exec, 0)
    }

    /// Like `give`, and answers with the number in the same step.
    pub fn answer_with(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        close_on_exec: bool,
    ) -> Result<Answer> {
        self.add(id, file, close_on_exec, libc::SECCOMP_ADDFD_FLAG_SEND as u32)
            .map(|_| Answer::Elsewhere)
    }

    fn add(&self, id: u64, file: BorrowedFd<'_>, close_on_exec: bool, flags: u32) -> Result<RawFd> {
        let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let mut add = seccomp_notif_addfd {
            id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags,
        };
        // SAFETY: the request takes this structure.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut add) }
    }

    pub fn answer(&self, id: u64, answer: Result<Answer>) {
        let mut response = seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::Done) => {}
            Ok(Answer::Value(number)) => response.val = number.into(),
            Ok(Answer::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Elsewhere) => return,
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        // This fails only if the caller has been killed.
        // SAFETY: the request takes this structure.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
