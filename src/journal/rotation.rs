//! Moving a full file aside, and noticing that a file was moved.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug)]
pub(super) struct Rotation {
    pub(super) max_bytes: u64,
    /// How many rotated files stay. At least one.
    pub(super) keep: u32,
}

impl Rotation {
    pub(super) fn is_due(self, file_bytes: u64, lines: &[u8]) -> bool {
        file_bytes > 0 && file_bytes + lines.len() as u64 > self.max_bytes
    }

    /// Renames the file to `.1`, after the older ones have each moved up by one. The file that
    /// moves to the last number replaces the oldest.
    pub(super) fn rotate(self, path: &Path) -> io::Result<()> {
        let first_free = (1..self.keep).find(|number| !numbered(path, *number).exists());
        for number in (1..first_free.unwrap_or(self.keep)).rev() {
            fs::rename(numbered(path, number), numbered(path, number + 1))?;
        }
        fs::rename(path, numbered(path, 1))
    }
}

/// `run.jsonl.2`, as logrotate would name it.
pub(super) fn numbered(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(number.to_string())
}

/// What a file keeps when it is renamed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    #[cfg(unix)]
    device_and_inode: (u64, u64),
    /// The standard library gives no file's id here.
    #[cfg(not(unix))]
    created: Option<std::time::SystemTime>,
}

impl FileId {
    pub(super) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            #[cfg(unix)]
            device_and_inode: (metadata.dev(), metadata.ino()),
            #[cfg(not(unix))]
            created: metadata.created().ok(),
        }
    }
}

pub(super) fn is_same_file(now: &Metadata, earlier: &Metadata) -> bool {
    FileId::of(now) == FileId::of(earlier) && (cfg!(unix) || now.len() >= earlier.len())
}
