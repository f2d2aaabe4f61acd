//! SQLite's file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;

/// The file that a connection has open.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    inode: u64,
}

impl File {
    /// Makes the file and its folders if they are missing, for their owner alone. SQLite gives its
    /// log the file's mode.
    pub(crate) fn find_or_create(path: PathBuf) -> io::Result<Self> {
        // Closing a file drops every lock that this process has on it, also those of SQLite. So no
        // other connection may open the file while it is being made.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock();

        let (mut folders, mut file) = (fs::DirBuilder::new(), fs::OpenOptions::new());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
            folders.mode(0o700);
            file.mode(0o600);
        }
        if !path.exists() {
            folders.recursive(true).create(path.parent().unwrap_or(&path))?;
            file.append(true).create(true).open(&path)?;
        }
        Ok(Self { inode: inode(&path)?, path })
    }

    /// False if the file was removed or replaced.
    pub(crate) fn is_in_place(&self) -> bool {
        inode(&self.path).is_ok_and(|inode| inode == self.inode)
    }
}

#[cfg(unix)]
fn inode(path: &Path) -> io::Result<u64> {
    fs::metadata(path).map(|file| std::os::unix::fs::MetadataExt::ino(&file))
}

/// Elsewhere an open file cannot be removed.
#[cfg(not(unix))]
fn inode(path: &Path) -> io::Result<u64> {
    fs::metadata(path).map(|_| 0)
}
