//! Binds and connects the command's sockets, so that it reaches no Unix socket but its own.

use std::os::fd::{AsFd, OwnedFd};

use libc::c_long;
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::supervisor::{Caller, Supervisor};
use crate::supervise::calls::Handler;
use crate::supervise::listener::Answer;
use crate::supervise::sockets::{pair, read_address, split};
use crate::supervise::{Supervise, sys};

pub(super) const SOCKETS: &[(c_long, Handler<Supervisor>)] = &[
    (libc::SYS_socket, |_, a| socket(a[0], a[1])),
    (libc::SYS_socketpair, |c, a| pair(c, a[0], a[1], a[3])),
    (libc::SYS_bind, |c, a| bind(c, take(c, a[0])?, read_address(c, a[1], a[2])?)),
    (libc::SYS_connect, |c, a| connect(c, take(c, a[0])?, read_address(c, a[1], a[2])?)),
];

/// A datagram can be sent to any Unix socket, with no `connect` to judge. The families that the
/// filter does not allow, such as that of virtual machines, may know no network namespace.
fn socket(family: u64, kind: u64) -> Result<Answer> {
    match (family as i32, split(kind).0) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => Ok(Answer::Proceed),
        _ => Err(Errno::ACCESS),
    }
}

/// A copy of the caller's socket. It belongs to the caller's network, whoever connects it.
fn take(caller: &Caller<'_>, number: u64) -> Result<OwnedFd> {
    let process = Pid::from_raw(caller.process()?).ok_or(Errno::SRCH)?;
    let process = pidfd_open(process, PidfdFlags::empty())?;
    // The caller may have died, and its number have gone to a process of the host.
    if !caller.supervisor.listener().is_waiting(caller.id) {
        return Err(Errno::SRCH);
    }
    pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty())
}

fn bind(caller: &Caller<'_>, socket: OwnedFd, address: Vec<u8>) -> Result<Answer> {
    match sockopt::socket_domain(&socket)? {
        AddressFamily::UNIX => caller.supervisor.unix().bind(caller, socket.as_fd(), &address)?,
        _ => sys::bind(socket.as_fd(), &address)?,
    }
    Ok(Answer::Done)
}

fn connect(caller: &Caller<'_>, socket: OwnedFd, address: Vec<u8>) -> Result<Answer> {
    let (address, file) = match sockopt::socket_domain(&socket)? {
        AddressFamily::UNIX => caller.supervisor.unix().destination(caller, &address)?,
        _ => (address, None),
    };
    let blocks = !fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
    let connect = move || {
        // The address of a Unix socket refers to this file.
        let _file = file;
        sys::connect(socket.as_fd(), &address).map(|()| Answer::Done)
    };
    if blocks { caller.in_background(|_, _| connect()) } else { connect() }
}
