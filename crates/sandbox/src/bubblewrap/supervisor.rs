//! Keeps the command from the host's sockets and from reserved names.
//!
//! The supervisor reaches files through the command's own mounts and has no capabilities, so the
//! kernel keeps it from all that is hidden or read-only.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use libc::c_long;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::visit::Namespaces;
use crate::Creation;
use crate::linux::{Access, Layout};
use crate::supervise::caller::umask_of;
use crate::supervise::calls::{Calls, Handler};
use crate::supervise::listener::{Answer, Listener};
use crate::supervise::node::{Entry, Identity, Node, identity};
use crate::supervise::resolve::owner_in_procfs;
use crate::supervise::sockets::{pair, read_address, split};
use crate::supervise::unix::{UnixSockets, address_of};
use crate::supervise::{Supervise, sys};

type Caller<'a> = crate::supervise::caller::Caller<'a, Supervisor>;

pub(super) const SOCKETS: &[(c_long, Handler<Supervisor>)] = &[
    (libc::SYS_socket, |_, a| socket(a[0], a[1])),
    (libc::SYS_socketpair, |c, a| pair(c, a[0], a[1], a[3])),
    (libc::SYS_bind, |c, a| bind(c, take(c, a[0])?, read_address(c, a[1], a[2])?)),
    (libc::SYS_connect, |c, a| connect(c, take(c, a[0])?, read_address(c, a[1], a[2])?)),
];

pub(super) struct Supervisor {
    listener: Arc<Listener>,
    layout: Layout,
    /// The pinned paths, to know them where a file system ignores case.
    pinned: HashSet<Identity>,
    root: Node,
    /// The device of the command's temporary folder, where no name is reserved.
    temporary: u64,
    namespaces: Namespaces,
    unix: UnixSockets,
    umask: Mode,
}

/// Starts a thread that answers the calls of `shell` and its descendants, until `shell` ends.
pub(super) fn start(listener: &Listener, shell: Pid, layout: Layout) -> io::Result<()> {
    let (report, reported) = mpsc::channel();
    let lent = listener.as_fd().try_clone_to_owned()?;
    std::thread::Builder::new().name("supervisor".into()).spawn(move || {
        // SAFETY: `lent` is this thread's only older descriptor. It is sent back to be closed.
        let own = unsafe { sys::leave_descriptor_table(lent.as_fd()) };
        let made = own.map_err(io::Error::from).and_then(|own| Supervisor::new(own, shell, layout));
        match made {
            Ok((supervisor, end)) => {
                report.send((lent, Ok(()))).map_err(std::mem::forget).ok();
                let _ = supervisor.serve(&end);
            }
            Err(error) => _ = report.send((lent, Err(error))).map_err(std::mem::forget),
        }
    })?;
    reported.recv().map_err(io::Error::other)?.1
}

impl Supervisor {
    /// Restricts this thread for good. Also returns a pidfd of `shell`.
    fn new(listener: OwnedFd, shell: Pid, layout: Layout) -> io::Result<(Self, OwnedFd)> {
        let none = CapabilitySet::empty();
        let none = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, none)?;
        let root = format!("/proc/{}/root", shell.as_raw_pid());
        let pinned = layout.pinned.iter().filter_map(|path| fs::lstat(path).ok());
        let supervisor = Self {
            listener: Arc::new(Listener::new(listener)),
            pinned: pinned.map(|status| identity(&status)).collect(),
            root: Node::open(CWD, root.as_bytes(), OFlags::empty())?,
            temporary: fs::stat(root + super::TEMP)?.st_dev,
            namespaces: Namespaces::of(shell, false)?,
            unix: UnixSockets::default(),
            umask: umask_of(shell.as_raw_pid())?,
            layout,
        };
        Ok((supervisor, pidfd_open(shell, PidfdFlags::empty())?))
    }

    /// The kernel keeps a mount point in place only against callers in the same namespace.
    fn is_mount_point(&self, node: &Node) -> Result<bool> {
        let status = fs::statx(node, c"", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
            || self.pinned.contains(&identity(&node.stat)))
    }
}

impl Supervise for Supervisor {
    /// The mounts keep the areas apart.
    type Area = ();

    fn handler(_caller: &Caller<'_>, call: c_long) -> Option<Handler<Self>> {
        let mut handlers = Calls::MAKING.iter().chain(Calls::MOVING).chain(SOCKETS);
        match call {
            libc::SYS_clone | libc::SYS_unshare => Some(|_, _| Err(Errno::PERM)),
            libc::SYS_prctl => Some(|_, _| Ok(Answer::Done)),
            _ => handlers.find(|(number, _)| *number == call).map(|(_, handler)| *handler),
        }
    }

    fn listener(&self) -> &Arc<Listener> {
        &self.listener
    }

    fn unix(&self) -> &UnixSockets {
        &self.unix
    }

    fn umask(&self) -> Mode {
        self.umask
    }

    fn root(&self) -> Option<&Node> {
        Some(&self.root)
    }

    /// The command's `/proc` has only its own processes.
    fn check_process(&self, _process: i32) -> Result<()> {
        Ok(())
    }

    /// Some files mean one thing to the command and another to the host that opens them.
    fn check_open(_caller: &Caller<'_>, node: &Node, _flags: OFlags) -> Result<()> {
        let controlling_terminal = fs::makedev(5, 0);
        if node.kind() == FileType::CharacterDevice && node.stat.st_rdev == controlling_terminal {
            Err(Errno::NXIO)
        } else if node.is_in_procfs()? && owner_in_procfs(&node.path()?).is_none() {
            Err(Errno::ACCESS)
        } else {
            Ok(())
        }
    }

    fn check_creation(&self, entry: &Entry, is_new_folder: bool) -> Result<()> {
        if entry.folder.stat.st_dev == self.temporary {
            return self.check_removal(entry);
        }
        let path = entry.path()?;
        match self.layout.creation(&path) {
            Creation::Allowed => {}
            Creation::FolderOnly if is_new_folder => {}
            _ if self.layout.access_around(&path) != Access::Write => return Err(Errno::ROFS),
            _ => return Err(Errno::ACCESS),
        }
        self.check_removal(entry)
    }

    fn check_removal(&self, entry: &Entry) -> Result<()> {
        let is_fixed = match entry.node() {
            Ok(node) => self.is_mount_point(&node)? || self.layout.is_fixed(&entry.path()?),
            Err(Errno::NOENT) => self.layout.paths.contains_key(&entry.path()?),
            Err(errno) => return Err(errno),
        };
        if is_fixed { Err(Errno::BUSY) } else { Ok(()) }
    }

    fn check_link(_caller: &Caller<'_>, _node: &Node) -> Result<()> {
        Ok(())
    }

    fn bind_file(&self, socket: BorrowedFd<'_>, entry: &Entry, path: Option<&[u8]>) -> Result<()> {
        let address = address_of(path.unwrap_or(&entry.name));
        self.namespaces.visit(|| {
            rustix::process::fchdir(&entry.folder)?;
            sys::bind(socket, &address)
        })?
    }
}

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
    if !caller.supervisor.listener.is_waiting(caller.id) {
        return Err(Errno::SRCH);
    }
    pidfd_getfd(process, number as i32, PidfdGetfdFlags::empty())
}

fn bind(caller: &Caller<'_>, socket: OwnedFd, address: Vec<u8>) -> Result<Answer> {
    match sockopt::socket_domain(&socket)? {
        AddressFamily::UNIX => caller.supervisor.unix.bind(caller, socket.as_fd(), &address)?,
        _ => sys::bind(socket.as_fd(), &address)?,
    }
    Ok(Answer::Done)
}

fn connect(caller: &Caller<'_>, socket: OwnedFd, address: Vec<u8>) -> Result<Answer> {
    let (address, file) = match sockopt::socket_domain(&socket)? {
        AddressFamily::UNIX => caller.supervisor.unix.destination(caller, &address)?,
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
