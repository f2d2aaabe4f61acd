//! Makes, binds and connects the command's sockets.
//!
//! The supervisor must connect a socket itself, to an address that it has copied. Containers forbid
//! taking a descriptor from another process, so it makes every socket, and keeps a copy for as long
//! as it may be needed.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType};

use super::loopback::Loopback;
use super::processes::Processes;
use super::supervisor::Caller;
use crate::supervise::listener::Answer;
use crate::supervise::node::{Identity, Node, identity};
use crate::supervise::sockets::{read_address, split};
use crate::supervise::sys;
use crate::supervise::unix::UnixSockets;

/// With more copies than this, those that the command has closed are looked for.
const SPARE_COPIES: usize = 64;

pub(super) struct Sockets {
    /// `None` if the command shares the host's network.
    loopback: Option<Loopback>,
    pub unix: UnixSockets,
    copies: Copies,
}

impl Sockets {
    pub fn new(loopback: Option<Loopback>) -> Self {
        Self { loopback, unix: UnixSockets::default(), copies: Copies::default() }
    }

    fn loopback_for(&self, family: i32) -> Option<&Loopback> {
        self.loopback.as_ref().filter(|_| matches!(family, libc::AF_INET | libc::AF_INET6))
    }
}

struct Socket {
    fd: OwnedFd,
    identity: Identity,
    family: i32,
    /// Once it is connected, such a socket needs nothing more from the supervisor.
    connects_once: bool,
    /// Where the command got it.
    process: i32,
    number: RawFd,
}

impl Socket {
    fn is_still_open(&self) -> bool {
        let descriptor = fs::stat(format!("/proc/{}/fd/{}", self.process, self.number));
        descriptor.is_ok_and(|stat| identity(&stat) == self.identity)
    }
}

#[derive(Clone, Default)]
struct Copies(Arc<Mutex<HashMap<Identity, Arc<Socket>>>>);

impl Copies {
    fn lock(&self) -> MutexGuard<'_, HashMap<Identity, Arc<Socket>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, caller: &Caller<'_>, number: u64) -> Result<Option<Arc<Socket>>> {
        let node = caller.descriptor(number)?;
        if node.kind() != fs::FileType::Socket {
            return Err(Errno::NOTSOCK);
        }
        Ok(self.lock().get(&identity(&node.stat)).cloned())
    }

    fn forget_closed(&self, processes: &Processes) {
        // A socket may have gone to another number or process.
        let open = LazyCell::new(|| processes.open_files());
        self.lock().retain(|identity, socket| socket.is_still_open() || open.contains(identity));
    }
}

pub(super) fn socket(caller: &Caller<'_>, family: u64, kind: u64, protocol: u64) -> Result<Answer> {
    let sockets = &caller.supervisor.sockets;
    let (family, (kind, flags), protocol) = (family as i32, split(kind), protocol as i32);
    // The C library asks a Unix datagram socket about network interfaces. This type answers too.
    let kind = if (family, kind) == (libc::AF_UNIX, libc::SOCK_DGRAM) {
        libc::SOCK_SEQPACKET
    } else {
        kind
    };
    // A datagram can be sent to any address, with no `connect` to judge.
    match (family, kind, protocol) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => {}
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
        (libc::AF_INET | libc::AF_INET6, ..) if sockets.loopback.is_none() => {}
        // This lists the network interfaces.
        (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => {}
        _ => return Err(Errno::ACCESS),
    }
    let fd = net::socket_with(
        AddressFamily::from_raw(family as _),
        SocketType::from_raw(kind as _),
        flags | SocketFlags::CLOEXEC,
        std::num::NonZero::new(protocol as u32).map(Protocol::from_raw),
    )?;
    if sockets.loopback_for(family).is_some() {
        // No other machine can then reach a server of the command, whatever address it listens on.
        sys::bind_to_loopback_device(fd.as_fd())?;
    }
    let (identity, process) = (identity(&fs::fstat(&fd)?), caller.process()?);
    let number = caller.supervisor.listener.give(
        caller.id,
        fd.as_fd(),
        flags.contains(SocketFlags::CLOEXEC),
    )?;
    let connects_once = matches!(kind, libc::SOCK_STREAM | libc::SOCK_SEQPACKET);
    if sockets.copies.lock().len() >= SPARE_COPIES {
        sockets.copies.forget_closed(&caller.supervisor.processes);
    }
    let socket = Socket { fd, identity, family, connects_once, process, number };
    sockets.copies.lock().insert(identity, Arc::new(socket));
    Ok(Answer::Value(number))
}

pub(super) fn bind(caller: &Caller<'_>, number: u64, address: u64, length: u64) -> Result<Answer> {
    let sockets = &caller.supervisor.sockets;
    let socket = sockets.copies.get(caller, number)?.ok_or(Errno::INVAL)?;
    let address = read_address(caller, address, length)?;
    // A copy would keep the address taken after the command has closed its socket.
    sockets.copies.forget_closed(&caller.supervisor.processes);
    if socket.family == libc::AF_UNIX {
        return sockets.unix.bind(caller, socket.fd.as_fd(), &address).map(|()| Answer::Done);
    }
    if let Some(loopback) = sockets.loopback_for(socket.family) {
        loopback.check_bind(&address)?;
    }
    sys::bind(socket.fd.as_fd(), &address).map(|()| Answer::Done)
}

/// Listening is harmless on any socket. The supervisor only takes note.
pub(super) fn listen(caller: &Caller<'_>, number: u64, backlog: u64) -> Result<Answer> {
    let sockets = &caller.supervisor.sockets;
    if let Some(socket) = sockets.copies.get(caller, number)? {
        if let Some(loopback) = sockets.loopback_for(socket.family) {
            // A socket that was not bound has no port until it listens.
            net::listen(&socket.fd, backlog as i32)?;
            loopback.add_server(socket.fd.as_fd())?;
        }
        sockets.copies.lock().remove(&socket.identity);
    }
    Ok(Answer::Proceed)
}

pub(super) fn connect(
    caller: &Caller<'_>,
    number: u64,
    address: u64,
    length: u64,
) -> Result<Answer> {
    let sockets = &caller.supervisor.sockets;
    let socket = sockets.copies.get(caller, number)?.ok_or(Errno::ISCONN)?;
    let mut address = read_address(caller, address, length)?;
    if socket.family == libc::AF_UNIX {
        let file;
        (address, file) = sockets.unix.destination(caller, &address)?;
        return finish_connect(caller, socket, address, file);
    }
    if let Some(loopback) = sockets.loopback_for(socket.family) {
        loopback.check_connect(&address)?;
    }
    finish_connect(caller, socket, address, None)
}

/// `file` is what the address refers to, if anything.
fn finish_connect(
    caller: &Caller<'_>,
    socket: Arc<Socket>,
    address: Vec<u8>,
    file: Option<Node>,
) -> Result<Answer> {
    let blocks = !fs::fcntl_getfl(&socket.fd)?.contains(OFlags::NONBLOCK);
    let copies = caller.supervisor.sockets.copies.clone();
    let connect = move || {
        let result = sys::connect(socket.fd.as_fd(), &address);
        drop(file);
        // The peer would not see the command close the connection while there is a copy.
        if socket.connects_once && matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
            copies.lock().remove(&socket.identity);
        }
        result.map(|()| Answer::Done)
    };
    if blocks { caller.in_background(|_, _| connect()) } else { connect() }
}
