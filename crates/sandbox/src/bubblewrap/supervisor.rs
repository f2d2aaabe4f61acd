//! Keeps the command from the host's sockets, from reserved names, and from changing what no mount covers.
//!
//! The supervisor reaches files through the command's own mounts, so the kernel keeps it from all that
//! is hidden.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use libc::c_long;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::sockets::SOCKETS;
use super::visit::Namespaces;
use crate::Creation;
use crate::linux::{Access, Launch, Layout, Plan};
use crate::supervise::caller::umask_of;
use crate::supervise::calls::{Calls, Handler};
use crate::supervise::listener::{Answer, Listener};
use crate::supervise::node::{Entry, Identity, Node, identity};
use crate::supervise::open::changes;
use crate::supervise::resolve::owner_in_procfs;
use crate::supervise::streams::Streams;
use crate::supervise::turns::Turns;
use crate::supervise::unix::{UnixSockets, address_of};
use crate::supervise::{Joined, Supervise, privilege, sys};

pub(super) type Caller<'a> = crate::supervise::caller::Caller<'a, Supervisor>;

pub(super) struct Supervisor {
    listener: Arc<Listener>,
    layout: Layout,
    /// The pinned paths, to know them where a file system ignores case.
    pinned: HashSet<Identity>,
    root: Node,
    /// The device of the command's temporary folder.
    temporary: u64,
    /// The device of its own `/dev/pts`.
    terminals: u64,
    streams: Streams,
    namespaces: Namespaces,
    unix: UnixSockets,
    turns: Turns,
    umask: Mode,
}

/// Starts a thread that answers the calls of `shell` and its descendants, until `shell` ends.
/// Also returns a function that waits until the thread is ready.
pub(super) fn start(
    listener: &Listener,
    shell: Pid,
    plan: &Plan,
    launch: &Launch,
) -> io::Result<(Joined, impl FnOnce() -> io::Result<()> + use<>)> {
    let (layout, streams) = (plan.layout.clone(), Streams::new(&launch.stdio)?);
    let (report, reported) = mpsc::channel();
    let lent = listener.as_fd().try_clone_to_owned()?;
    let thread = std::thread::Builder::new().name("supervisor".into()).spawn(move || {
        // SAFETY: `lent` is this thread's only older descriptor. It is sent back to be closed.
        let own = unsafe { sys::leave_descriptor_table(lent.as_fd()) };
        let made = own
            .map_err(io::Error::from)
            .and_then(|own| Supervisor::new(own, shell, layout, streams));
        match made {
            Ok((supervisor, end)) => {
                report.send((lent, Ok(()))).map_err(std::mem::forget).ok();
                let _ = supervisor.serve(&end);
            }
            Err(error) => _ = report.send((lent, Err(error))).map_err(std::mem::forget),
        }
    })?;
    Ok((thread.into(), move || reported.recv().map_err(io::Error::other)?.1))
}

impl Supervisor {
    /// Restricts this thread for good. Also returns a pidfd of `shell`.
    fn new(
        listener: OwnedFd,
        shell: Pid,
        layout: Layout,
        streams: Streams,
    ) -> io::Result<(Self, OwnedFd)> {
        privilege::keep_only_reserve()?;
        let root = format!("/proc/{}/root", shell.as_raw_pid());
        let pinned = layout.pinned.iter().filter_map(|path| fs::lstat(path).ok());
        let supervisor = Self {
            listener: Arc::new(Listener::new(listener)),
            pinned: pinned.map(|status| identity(&status)).collect(),
            root: Node::open(CWD, root.as_bytes(), OFlags::empty())?,
            temporary: fs::stat(format!("{root}{}", super::TEMP))?.st_dev,
            terminals: fs::stat(format!("{root}/dev/pts"))?.st_dev,
            namespaces: Namespaces::of(shell, false)?,
            unix: UnixSockets::default(),
            turns: Turns::new(&layout)?,
            umask: umask_of(shell.as_raw_pid())?,
            layout,
            streams,
        };
        Ok((supervisor, pidfd_open(shell, PidfdFlags::empty())?))
    }

    /// Where a file is, unless that is the temporary folder, where no name is reserved.
    fn lasting_path(&self, node: &Node) -> Result<Option<PathBuf>> {
        (node.stat.st_dev != self.temporary).then(|| node.path()).transpose()
    }

    /// Read-only mounts do not cover the command's streams, devices, named pipes, or a file that the
    /// user makes or replaces while the command runs.
    fn check_write(&self, node: &Node) -> Result<()> {
        let Some(path) = self.lasting_path(node)? else { return Ok(()) };
        let is_own = node.stat.st_dev == self.terminals || node.is_nameless(&path);
        let is_writable =
            self.layout.access(&path) == Access::Write && !self.layout.is_guarded(&path);
        if is_own || is_writable { Ok(()) } else { Err(Errno::ROFS) }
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
        let mut handlers = Calls::SHARED.iter().chain(SOCKETS);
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

    fn turns(&self) -> &Turns {
        &self.turns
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
            let is_any_terminal = node.is_any_terminal();
            let is_terminal = is_any_terminal || node.path()?.as_os_str() == "/dev/tty";
            return match is_terminal.then(|| caller.terminal()).flatten() {
                Some(path) => {
                    let path = [b".", path.as_os_str().as_bytes()].concat();
                    Node::open(&caller.supervisor.root, &path, OFlags::NOFOLLOW)
                }
                None if is_any_terminal => Err(Errno::NXIO),
                None => Ok(node),
            };
        }
        if node.is_in_procfs()? {
            return owner_in_procfs(&node.path()?).map(|_| node).ok_or(Errno::ACCESS);
        }
        if changes(flags) && !caller.supervisor.streams.allow(&node, flags) {
            caller.supervisor.check_write(&node)?;
        }
        Ok(node)
    }

    fn check_change(caller: &Caller<'_>, node: &Node) -> Result<()> {
        caller.supervisor.check_write(node)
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
            Ok(node) => self.check_write(&node),
            Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    /// Programs copy a file that they cannot link for this reason.
    fn check_link(caller: &Caller<'_>, node: &Node) -> Result<()> {
        caller.supervisor.check_write(node).map_err(|_| Errno::XDEV)
    }

    fn bind_file(&self, socket: BorrowedFd<'_>, entry: &Entry, path: Option<&[u8]>) -> Result<()> {
        let address = address_of(path.unwrap_or(&entry.name));
        self.namespaces.visit(|| {
            rustix::process::fchdir(&entry.folder)?;
            sys::bind(socket, &address)
        })?
    }
}
