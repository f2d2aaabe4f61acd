//! The command's temporary folder and shared memory, which are real folders on the host.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::geteuid;

use crate::linux::Access;

/// It is short, since the path of a socket in there must fit in 107 bytes.
const PREFIX: &str = "tt-sandbox-";

#[derive(Clone)]
pub(super) struct Folders {
    pub root: PathBuf,
}

impl Folders {
    pub fn files(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn shared_memory(&self) -> PathBuf {
        self.root.join("shm")
    }

    /// `None` for a path that is in no command's temporary folder.
    pub fn access(&self, path: &Path) -> Option<Access> {
        if path.starts_with(&self.root) {
            return Some(if path == self.root { Access::Read } else { Access::Write });
        }
        let sibling = path.strip_prefix(self.root.parent()?).ok()?;
        sibling.as_os_str().as_bytes().starts_with(PREFIX.as_bytes()).then_some(Access::Hidden)
    }
}

/// Dropping it removes the folders.
pub(super) struct Temporary {
    pub folders: Folders,
    /// Tells other hosts that the folders are in use.
    _lock: File,
}

impl Temporary {
    pub fn new() -> io::Result<Self> {
        let parent = std::env::temp_dir().canonicalize()?;
        remove_abandoned(&parent);
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
        let root = builder.tempdir_in(parent)?;
        let lock = File::open(&root)?;
        lock.lock_shared()?;
        let temporary = Self { folders: Folders { root: root.keep() }, _lock: lock };
        fs::create_dir(temporary.folders.files())?;
        fs::create_dir(temporary.folders.shared_memory())?;
        Ok(temporary)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.folders.root);
    }
}

/// Removes the folders of this user's hosts that were killed.
fn remove_abandoned(parent: &Path) {
    let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > Duration::from_secs(60));
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let folders = Folders { root: entry.path() };
        if entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(status) = entry.metadata()
            && status.is_dir()
            && status.uid() == geteuid().as_raw()
            // A new folder is not yet locked, and gets this only once it is. An old one lacks it if
            // its host ended while making or removing it.
            && (folders.shared_memory().exists() || status.modified().is_ok_and(is_old))
            && let Ok(lock) = File::open(&folders.root)
            && lock.try_lock().is_ok()
        {
            remove(&folders.root);
        }
    }
}

fn remove(root: &Path) {
    if fs::remove_dir_all(root).is_ok() {
        return;
    }
    // The command has left folders that are read-only, as Go's module cache is.
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(root);
}
