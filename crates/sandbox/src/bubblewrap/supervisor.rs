//! Keeps the command from the host's sockets and from reserved names.
//!
//! The supervisor reaches files through the command's own mounts and has no capabilities, so the
//! kernel keeps it from all that is hidden or read-only.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use libc::c_long;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::sockets::SOCKETS;
use super::visit::Namespaces;
use crate::Creation;
use crate::linux::{Access, Layout};
use crate::supervise::caller::umask_of;
use crate::supervise::calls::{Calls, Handler};
use crate::supervise::listener::{Answer, Listener};
use crate::supervise::node::{Entry, Identity, Node, identity};
use crate::supervise::open::changes;
use crate::supervise::resolve::owner_in_procfs;
use crate::supervise::unix::{UnixSockets, address_of};
use crate::supervise::{Supervise, sys};

pub(super) type Caller<'a> = crate::supervise::caller::Caller<'a, Supervisor>;

pub(super) struct Supervisor {
    listener: Arc<Listener>,
    layout: Layout,
    /// The pinned paths, to know them where a file system ignores case.
    pinned: HashSet<Identity>,
    root: Node,
    /// The device of the command's temporary folder.
    temporary: u64,
    namespaces: Namespaces,
    unix: UnixSockets,
    umask: Mode,
}

/// Starts a thread that answers the calls of `shell` and its descendants, until `shell` ends.
/// Runs `meanwhile` while that thread gets ready.
pub(super) fn start<T>(
    listener: &Listener,
    shell: Pid,
    layout: Layout,
    meanwhile: impl FnOnce() -> T,
) -> io::Result<T> {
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
    let result = meanwhile();
    reported.recv().map_err(io::Error::other)?.1.map(|()| result)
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

    /// Where a file is, unless that is the temporary folder, where no name is reserved.
    fn lasting_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        (node.stat.st_dev != self.temporary).then(|| node.path()).transpose()
    }

    /// A mount does not cover a file that the user makes or replaces while the command runs.
    fn check_change(&self, node: &Node) -> Result<()> {
        let is_guarded = self.lasting_path(node)?.is_some_and(|path| self.layout.is_guarded(&path));
        if is_guarded { Err(Errno::ROFS) } else { Ok(()) }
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
        let mut handlers = Calls::CHANGING.iter().chain(Calls::MOVING).chain(SOCKETS);
        match call {
            libc::SYS_clone | libc::SYS_unshare => Some(|_, _| Err(Errno::PERM)),
            libc::SYS_truncate => Some(|c, a| truncate(c, a[0], a[1])),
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

    fn check_open(caller: &Caller<'_>, node: Node, flags: OFlags) -> Result<Node> {
        // Some files mean one thing to the command, and another to the host that opens them.
        if node.kind() == FileType::CharacterDevice {
            let is_any_terminal = node.stat.st_rdev == fs::makedev(5, 0);
            let is_terminal = is_any_terminal || node.path()?.as_os_str() == "/dev/tty";
            return match is_terminal.then(|| caller.terminal()).flatten() {
                Some(number) => {
                    let path = format!("dev/pts/{number}");
                    Node::open(&caller.supervisor.root, path.as_bytes(), OFlags::NOFOLLOW)
                }
                None if is_any_terminal => Err(Errno::NXIO),
                None => Ok(node),
            };
        }
        if node.is_in_procfs()? && owner_in_procfs(&node.path()?).is_none() {
            return Err(Errno::ACCESS);
        }
        if changes(flags) {
            caller.supervisor.check_change(&node)?;
        }
        Ok(node)
    }

    fn check_creation(&self, entry: &Entry, is_new_folder: bool) -> Result<()> {
        if self.lasting_path(&entry.folder)?.is_some() {
            let path = entry.path()?;
            match self.layout.creation(&path) {
                _ if self.layout.access(&path) != Access::Write => return Err(Errno::ROFS),
                Creation::Allowed => {}
                Creation::FolderOnly if is_new_folder => {}
                _ => return Err(Errno::ACCESS),
            }
        }
        self.check_removal(entry)
    }

    fn check_contents(&self, folder: &Node, to: &Entry) -> Result<()> {
        let Some(from) = self.lasting_path(folder)? else { return Ok(()) };
        let is_refused = self.layout.moves_reserved(folder.handle().as_ref(), &from, &to.path()?);
        if is_refused { Err(Errno::ACCESS) } else { Ok(()) }
    }

    fn check_removal(&self, entry: &Entry) -> Result<()> {
        match entry.node() {
            Ok(node) if self.is_mount_point(&node)? || self.layout.is_fixed(&entry.path()?) => {
                Err(Errno::BUSY)
            }
            Ok(node) => self.check_change(&node),
            Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    /// Programs copy a file that they cannot link for this reason.
    fn check_link(caller: &Caller<'_>, node: &Node) -> Result<()> {
        caller.supervisor.check_change(node).map_err(|_| Errno::XDEV)
    }

    fn bind_file(&self, socket: BorrowedFd<'_>, entry: &Entry, path: Option<&[u8]>) -> Result<()> {
        let address = address_of(path.unwrap_or(&entry.name));
        self.namespaces.visit(|| {
            rustix::process::fchdir(&entry.folder)?;
            sys::bind(socket, &address)
        })?
    }
}

fn truncate(caller: &Caller<'_>, path: u64, length: u64) -> Result<Answer> {
    let node = caller.file(libc::AT_FDCWD as u64, path, 0)?;
    let node = Supervisor::check_open(caller, node, OFlags::WRONLY)?;
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    fs::ftruncate(fs::open(node.handle(), flags, Mode::empty())?, length).map(|()| Answer::Done)
}
