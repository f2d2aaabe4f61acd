//! The command's temporary folder and shared memory, which are real folders on the host.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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
pub(super) struct Temporary(pub Folders);

impl Temporary {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700));
        let root = builder.tempdir_in(std::env::temp_dir().canonicalize()?)?.keep();
        let temporary = Self(Folders { root });
        fs::create_dir(temporary.0.files())?;
        fs::create_dir(temporary.0.shared_memory())?;
        Ok(temporary)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0.root).is_ok() {
            return;
        }
        // The command has left folders that are read-only, as Go's module cache is.
        let mut folders = vec![self.0.root.clone()];
        while let Some(folder) = folders.pop() {
            let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(|entry| entry.path()));
        }
        let _ = fs::remove_dir_all(&self.0.root);
    }
}
