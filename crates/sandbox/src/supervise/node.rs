//! A file that the supervisor holds, so that the one it judges is the one it acts on.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use rustix::io::Result;

/// A device and an inode.
pub(crate) type Identity = (u64, u64);

pub(crate) fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

/// It is opened with `O_PATH`, which has no effect on the file and gives no access to it.
pub(crate) struct Node {
    fd: OwnedFd,
    pub stat: Stat,
}

impl Node {
    pub fn new(fd: OwnedFd) -> Result<Self> {
        Ok(Self { stat: fs::fstat(&fd)?, fd })
    }

    pub fn open(folder: impl AsFd, path: &[u8], flags: OFlags) -> Result<Self> {
        Self::new(fs::openat(folder, path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// Whether this device is `/dev/tty`, which stands for the terminal of whoever opens it.
    pub fn is_any_terminal(&self) -> bool {
        self.stat.st_rdev == fs::makedev(5, 0)
    }

    /// Whether this is a pipe, a socket or memory that lies in no folder. `path` is its [`Self::path`].
    pub fn is_nameless(&self, path: &Path) -> bool {
        path.is_relative() && matches!(self.kind(), FileType::Fifo | FileType::Socket)
            || self.stat.st_nlink == 0 && path.as_os_str().as_bytes().starts_with(b"/memfd:")
    }

    pub fn is_in_procfs(&self) -> Result<bool> {
        Ok(fs::major(self.stat.st_dev) == 0 && fs::fstatfs(self)?.f_type == fs::PROC_SUPER_MAGIC)
    }

    /// A path that leads to this very file, whatever happens to its names.
    pub fn handle(&self) -> String {
        format!("/proc/thread-self/fd/{}", self.fd.as_raw_fd())
    }

    /// Where the kernel says that the file is.
    pub fn path(&self) -> Result<PathBuf> {
        Ok(OsString::from_vec(fs::readlink(self.handle(), Vec::new())?.into_bytes()).into())
    }
}

impl AsFd for Node {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// A name in a folder, which need not exist.
pub(crate) struct Entry {
    pub folder: Node,
    /// One component, with the slashes that the caller put after it.
    pub name: Vec<u8>,
}

impl Entry {
    fn bare_name(&self) -> &[u8] {
        self.name.split(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.folder.path()?.join(OsStr::from_bytes(self.bare_name())))
    }

    /// What has the name now. A link is not followed.
    pub fn node(&self) -> Result<Node> {
        Node::open(&self.folder, self.bare_name(), OFlags::NOFOLLOW)
    }
}
