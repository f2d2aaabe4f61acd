//! Has the supervisors of commands that share a folder take turns at giving files names.
//!
//! A name is judged by its path and then made. If another command moved a folder between the two,
//! or filled one that is being moved, a reserved name could come about that neither was allowed.
//!
//! The supervisors may be in different processes, so a turn is a lock on a part of one file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::fs::access;
use rustix::io::{Errno, Result};
use rustix::process::geteuid;

use super::sys::checked;
use crate::linux::{Access, Layout};

/// Commands see neither unless their profile names it. Some containers have no `/dev/shm`, and some
/// services have a `/tmp` of their own.
const FOLDERS: [&str; 2] = ["/dev/shm", "/tmp"];
/// A folder's range is divided among this many of the names in it, which each level repeats.
const BRANCHES: i64 = 64;
const WHOLE: Range<i64> = 0..BRANCHES.pow(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// The real path of this user's lock file, which is created if it is missing.
pub(crate) fn lock_file() -> io::Result<PathBuf> {
    let is_writable = |folder: &&str| access(*folder, rustix::fs::Access::WRITE_OK).is_ok();
    let folder = FOLDERS.into_iter().find(is_writable);
    let folder = folder.ok_or_else(|| io::Error::other("/dev/shm or /tmp must be writable"))?;
    let (folder, user) = (Path::new(folder).canonicalize()?, geteuid().as_raw());
    let mut path = folder.join(format!("tower-tool-sandbox-{user}.lock"));
    // Any user can take a name there, and we could not remove their file.
    let mut number = 0;
    while path.symlink_metadata().is_ok_and(|status| status.uid() != user) {
        number += 1;
        path.set_file_name(format!("tower-tool-sandbox-{user}-{number}.lock"));
    }
    open(&path).map(|_| path)
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(path).and_then(|file| {
        let is_own = file.metadata()?.uid() == geteuid().as_raw();
        if is_own { Ok(file) } else { Err(io::Error::other("it is another user's")) }
    });
    file.map_err(|error| io::Error::other(format!("{} cannot be locked: {error}", path.display())))
}

pub(crate) struct Turns {
    file: File,
    /// One for each writable folder.
    ranges: Vec<Range<i64>>,
}

/// It ends when this is dropped.
#[must_use]
pub(crate) struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn new(layout: &Layout) -> io::Result<Self> {
        let writable = layout.paths.iter().filter(|(_, access)| **access == Access::Write);
        let folders = writable.map(|(path, _)| path).filter(|path| path.is_dir());
        let ranges = folders.map(|folder| range_of(folder)).collect();
        Ok(Self { file: open(&layout.lock_file)?, ranges })
    }

    /// Waits for as long as `is_wanted`. Nothing could stop a thread that blocks on a lock whose
    /// holder has been suspended, so this polls.
    pub fn take(&self, is_wanted: impl Fn() -> bool) -> Result<Turn<'_>> {
        let mut pause = Duration::from_micros(20);
        loop {
            let turn = Turn(self);
            match self.ranges.iter().try_for_each(|range| self.set(libc::F_WRLCK, range)) {
                Err(Errno::AGAIN) if is_wanted() => drop(turn),
                locked => return locked.map(|()| turn),
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn set(&self, kind: i32, range: &Range<i64>) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: range.start,
            l_len: range.end - range.start,
            l_pid: 0,
        };
        // SAFETY: the kernel only reads `lock`.
        checked(unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLK, &lock) }).map(drop)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // This splits no lock, and so does not fail.
        let _ = self.0.set(libc::F_UNLCK, &WHOLE);
    }
}

/// It lies within the range of each folder above. Unrelated folders seldom share one, and then only
/// wait for each other. Every build of this crate must give the same range, so the hash is spelled out.
fn range_of(folder: &Path) -> Range<i64> {
    folder.iter().skip(1).fold(WHOLE, |range, name| {
        let length = (range.end - range.start) / BRANCHES;
        let hash = |hash, byte: &u8| (hash * 31 + i64::from(*byte)) % BRANCHES;
        let start = range.start + name.as_bytes().iter().fold(0, hash) * length;
        if length == 0 { range } else { start..start + length }
    })
}
