//! What the command may do with a file or a name.
//!
//! A verdict stays true while the supervisor acts on it, whatever other commands do meanwhile: what
//! is protected cannot be moved, nor can the folders above it, and nothing can be moved into it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode};
use rustix::io::{Errno, Result};

use super::supervisor::Caller;
use super::temporary::Folders;
use crate::Creation;
use crate::linux::{Access, Layout};
use crate::supervise::caller::umask_of;
use crate::supervise::node::{Entry, Identity, Node, identity};
use crate::supervise::resolve::owner_in_procfs;

/// The devices that every program may read and write.
pub(super) const DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
    "/dev/pts/ptmx",
];

pub(super) struct View {
    pub layout: Layout,
    temporary: Folders,
    /// The layout's paths, to know them under other spellings.
    known: HashMap<Identity, PathBuf>,
    /// The host's. Threads share it, so the supervisor cannot take on the caller's.
    pub umask: Mode,
}

/// The writable folder that something lies in. Nothing is moved or linked from one to another, as
/// if each were a mount, so a tree with reserved names cannot be built elsewhere and moved in.
#[derive(PartialEq)]
pub(crate) struct Area(PathBuf);

impl View {
    pub fn new(layout: Layout, temporary: Folders) -> Result<Self> {
        let umask = umask_of(rustix::thread::gettid().as_raw_pid())?;
        let mut paths: Vec<_> = layout.paths.keys().chain(&layout.pinned).collect();
        // Of several names for one file, the last is kept.
        paths.sort_by_cached_key(|path| layout.access(path));
        let known = paths
            .into_iter()
            .filter_map(|path| Some((identity(&fs::lstat(path).ok()?), path.clone())));
        Ok(Self { known: known.collect(), layout, temporary, umask })
    }

    /// Gives the command shared memory of its own.
    pub fn redirect(&self, path: Vec<u8>) -> Vec<u8> {
        match path.strip_prefix(b"/dev/shm/") {
            Some(name)
                if !name.is_empty() && !name.contains(&b'/') && !self.is_named(as_path(&path)) =>
            {
                self.temporary.shared_memory().join(as_path(name)).into_os_string().into_vec()
            }
            _ => path,
        }
    }

    pub fn check_read(&self, caller: &Caller<'_>, node: &Node) -> Result<()> {
        if self.access(caller, node)? == Access::Hidden { Err(Errno::ACCESS) } else { Ok(()) }
    }

    pub fn check_write(&self, caller: &Caller<'_>, node: &Node) -> Result<()> {
        writable(self.access(caller, node)?)?;
        if self.is_guarded(&node.path()?) { Err(Errno::ROFS) } else { Ok(()) }
    }

    /// Whether the profile itself names this device.
    pub fn lists_device(&self, path: &Path) -> bool {
        self.is_named(path) && self.layout.access(path) == Access::Write
    }

    /// Whether the name may be removed, or given to something else.
    pub fn check_removal(&self, entry: &Entry) -> Result<Area> {
        let path = self.respell(&entry.path()?)?;
        let area = self.changeable(&path)?;
        if self.is_guarded(&path) { Err(Errno::ROFS) } else { Ok(area) }
    }

    pub fn check_contents(&self, folder: &Node, to: &Entry) -> Result<()> {
        let (from, to) = (folder.path()?, self.respell(&to.path()?)?);
        let is_refused = !to.starts_with(&self.temporary.root)
            && self.layout.moves_reserved(folder.handle().as_ref(), &from, &to);
        if is_refused { Err(Errno::ACCESS) } else { Ok(()) }
    }

    fn is_guarded(&self, path: &Path) -> bool {
        !path.starts_with(&self.temporary.root) && self.layout.is_guarded(path)
    }

    /// Whether the file may get another name.
    pub fn check_link(&self, caller: &Caller<'_>, node: &Node) -> Result<Area> {
        self.check_read(caller, node)?;
        // Programs copy a file that they cannot link for this reason.
        let area = self
            .check_write(caller, node)
            .and_then(|()| self.changeable(&self.respell(&node.path()?)?));
        area.map_err(|_| Errno::XDEV)
    }

    pub fn check_creation(&self, entry: &Entry, is_new_folder: bool) -> Result<Area> {
        let path = self.respell(&entry.path()?)?;
        let area = self.changeable(&path)?;
        if path.starts_with(&self.temporary.root) {
            return Ok(area);
        }
        match self.layout.creation(&path) {
            Creation::Allowed => Ok(area),
            Creation::FolderOnly if is_new_folder => Ok(area),
            _ => Err(Errno::ACCESS),
        }
    }

    fn changeable(&self, path: &Path) -> Result<Area> {
        let folder = path.parent().ok_or(Errno::BUSY)?;
        writable(self.access_at(path))?;
        writable(self.access_at(folder))?;
        if self.layout.is_fixed(path) {
            return Err(Errno::BUSY);
        }
        let is_top = |folder: &&Path| {
            *folder == self.temporary.root || self.layout.paths.contains_key(*folder)
        };
        Ok(Area(folder.ancestors().find(is_top).unwrap_or(folder).to_owned()))
    }

    fn access(&self, caller: &Caller<'_>, node: &Node) -> Result<Access> {
        let path = node.path()?;
        let bytes = path.as_os_str().as_bytes();
        if node.is_in_procfs()? {
            let is_ours = |owner| caller.supervisor.processes.check(owner).is_ok();
            let shown = path.starts_with("/proc") && owner_in_procfs(&path).is_none_or(is_ours);
            return Ok(if shown { Access::Read } else { Access::Hidden });
        }
        // Only a descriptor of the command leads to these.
        if node.is_nameless(&path) {
            return Ok(Access::Write);
        }
        if path.is_relative() {
            return Ok(Access::Hidden);
        }
        let access = self.access_at(&self.respell(&path)?);
        // The command may still hold a secret that the user's editor has since replaced.
        let Some(former) = bytes.strip_suffix(b" (deleted)") else { return Ok(access) };
        let former = self.access_at(&self.respell(as_path(former))?);
        Ok(access.max(former))
    }

    fn access_at(&self, path: &Path) -> Access {
        if let Some(access) = self.temporary.access(path) {
            access
        } else if path.starts_with("/dev") && !self.is_named(path) {
            if path == Path::new("/dev") { Access::Read } else { Access::Hidden }
        } else {
            self.layout.access(path)
        }
    }

    fn is_named(&self, path: &Path) -> bool {
        path.ancestors().any(|path| path.parent().is_some() && self.layout.paths.contains_key(path))
    }

    /// The path as the layout spells it. A file system that ignores case, a bind mount or a hard
    /// link gives a protected file more paths than one.
    fn respell(&self, path: &Path) -> Result<PathBuf> {
        let start =
            path.ancestors().find(|path| self.layout.is_fixed(path)).ok_or(Errno::ACCESS)?;
        let mut spelled = start.to_owned();
        for name in path.components().skip(start.components().count()) {
            spelled.push(name);
            if !self.layout.is_fixed(&spelled)
                && let Some(found) = identity_at(&spelled)?
                && let Some(known) = self.known.get(&found)
                // The number of a deleted file is given out again.
                && identity_at(known)? == Some(found)
            {
                spelled.clone_from(known);
            }
        }
        Ok(spelled)
    }
}

fn identity_at(path: &Path) -> Result<Option<Identity>> {
    match fs::lstat(path) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        stat => Ok(Some(identity(&stat?))),
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn writable(access: Access) -> Result<()> {
    match access {
        Access::Write => Ok(()),
        Access::Read => Err(Errno::ROFS),
        Access::Hidden => Err(Errno::ACCESS),
    }
}
