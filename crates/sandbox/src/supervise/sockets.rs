//! The parts of socket calls that are the same under each backend.

use std::os::fd::{AsFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::Supervise;
use super::caller::Caller;
use super::listener::Answer;

/// The type and the flags in the second argument of `socket`.
pub(crate) fn split(kind: u64) -> (i32, SocketFlags) {
    (kind as i32 & 0xf, SocketFlags::from_bits_retain(kind as u32 & !0xf))
}

pub(crate) fn pair(
    caller: &Caller<'_, impl Supervise>,
    family: u64,
    kind: u64,
    result: u64,
) -> Result<Answer> {
    let (kind, flags) = split(kind);
    match (family as i32, kind) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => return Ok(Answer::Proceed),
        (libc::AF_UNIX, libc::SOCK_DGRAM) => {}
        _ => return Err(Errno::ACCESS),
    }
    // This type keeps messages apart too, but sends only to its peer.
    let ends = net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        flags | SocketFlags::CLOEXEC,
        None,
    )?;
    let close_on_exec = flags.contains(SocketFlags::CLOEXEC);
    let give =
        |end: OwnedFd| caller.supervisor.listener().give(caller.id, end.as_fd(), close_on_exec);
    let numbers = [give(ends.0)?, give(ends.1)?].map(RawFd::to_ne_bytes);
    caller.write(result, numbers.as_flattened()).map(|()| Answer::Done)
}

pub(crate) fn read_address(
    caller: &Caller<'_, impl Supervise>,
    address: u64,
    length: u64,
) -> Result<Vec<u8>> {
    match length as u32 as usize {
        length if length > size_of::<libc::sockaddr_storage>() => Err(Errno::INVAL),
        length => caller.bytes(address, length),
    }
}
