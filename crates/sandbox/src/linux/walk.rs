//! Searching folders, on several threads and with no system call for each file.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use parking_lot::{Condvar, Mutex};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir};
use rustix::io::Errno;

/// A search that has met this many entries is long enough to gain from more threads.
const PARALLEL_FROM: usize = 2000;
const MAX_THREADS: usize = 8;
/// Deeper folders are not kept open, so that no tree can use up the host's descriptors.
const MAX_OPEN_DEPTH: usize = 24;
/// No position comes after this one. Ext4 gives it with the last entry, which spares the call that
/// would find no more.
const LAST_POSITION: u64 = i64::MAX as u64;

pub(super) struct Entry<'a> {
    pub(super) path: &'a Path,
    pub(super) kind: FileType,
    pub(super) inode: u64,
}

/// The folders that could not be listed.
type Unlisted = Vec<(PathBuf, Errno)>;

/// Calls `visit` for all that is beneath `roots`, and follows no link. `visit` may add to the
/// results, and says whether to enter a folder.
pub(super) fn walk<T: Send>(
    roots: Vec<PathBuf>,
    visit: impl Fn(&Entry<'_>, &mut Vec<T>) -> bool + Sync,
) -> (Vec<T>, Unlisted) {
    walk_filtered(roots, |_| |_: &OsStr| true, visit)
}

/// Like `walk`, but visits a plain file only if its name passes the filter of its folder.
pub(super) fn walk_filtered<T: Send, F: Fn(&OsStr) -> bool>(
    roots: Vec<PathBuf>,
    filter_for: impl Fn(&Path) -> F + Sync,
    visit: impl Fn(&Entry<'_>, &mut Vec<T>) -> bool + Sync,
) -> (Vec<T>, Unlisted) {
    let mut first = Worker::new();
    first.pending.extend(roots.into_iter().map(|path| Folder { path, parent: None, depth: 0 }));
    while first.seen < PARALLEL_FROM && first.list_next(&filter_for, &visit) {}
    if first.pending.is_empty() {
        return (first.found, first.unlisted);
    }
    let pool = Pool::new(std::mem::take(&mut first.pending));
    let work = |mut worker: Worker<T>| {
        while let Some(_busy) = pool.take(&mut worker.pending) {
            while worker.list_next(&filter_for, &visit) {
                pool.share(&mut worker.pending);
            }
        }
        (worker.found, worker.unlisted)
    };
    thread::scope(|scope| {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        // If a thread cannot be started, the others do its share.
        let start = |_| thread::Builder::new().spawn_scoped(scope, || work(Worker::new())).ok();
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        let mut all = work(first);
        for other in others {
            let more = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            all.0.extend(more.0);
            all.1.extend(more.1);
        }
        all
    })
}

struct Folder {
    path: PathBuf,
    /// From here the kernel looks up one name in place of the whole path.
    parent: Option<Arc<OwnedFd>>,
    depth: usize,
}

impl Folder {
    fn open(&self) -> Result<OwnedFd, Errno> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        match self.parent.as_ref().zip(self.path.file_name()) {
            Some((parent, name)) => rustix::fs::openat(parent, name, flags, Mode::empty()),
            None => rustix::fs::open(&self.path, flags, Mode::empty()),
        }
    }
}

/// One thread's part of a search. It takes no lock until it has run out of folders.
struct Worker<T> {
    pending: Vec<Folder>,
    found: Vec<T>,
    unlisted: Unlisted,
    seen: usize,
    buffer: Box<[MaybeUninit<u8>]>,
    /// Of the entry at hand.
    path: Vec<u8>,
}

impl<T> Worker<T> {
    fn new() -> Self {
        Self {
            pending: Vec::new(),
            found: Vec::new(),
            unlisted: Vec::new(),
            seen: 0,
            buffer: Box::new_uninit_slice(32 * 1024),
            path: Vec::new(),
        }
    }

    /// Returns whether there was a folder left.
    fn list_next<F: Fn(&OsStr) -> bool>(
        &mut self,
        filter_for: impl Fn(&Path) -> F,
        visit: impl Fn(&Entry<'_>, &mut Vec<T>) -> bool,
    ) -> bool {
        let Some(folder) = self.pending.pop() else { return false };
        match self.list(&folder, filter_for(&folder.path), visit) {
            // It has gone, or was a file from the start.
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
            Err(error) => self.unlisted.push((folder.path, error)),
        }
        true
    }

    fn list(
        &mut self,
        folder: &Folder,
        filter: impl Fn(&OsStr) -> bool,
        visit: impl Fn(&Entry<'_>, &mut Vec<T>) -> bool,
    ) -> Result<(), Errno> {
        let opened = Arc::new(folder.open()?);
        self.path.clear();
        self.path.extend_from_slice(folder.path.as_os_str().as_bytes());
        self.path.extend((!self.path.ends_with(b"/")).then_some(b'/'));
        let (start, mut position) = (self.path.len(), 0);
        let mut entries = RawDir::new(&*opened, &mut self.buffer);
        while !(entries.is_buffer_empty() && position == LAST_POSITION)
            && let Some(entry) = entries.next()
        {
            let entry = entry?;
            position = entry.next_entry_cookie();
            self.seen += 1;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::RegularFile if !filter(name) => continue,
                _ if name == "." || name == ".." => continue,
                // Some file systems do not keep the type in the folder.
                FileType::Unknown => {
                    match rustix::fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => continue,
                        status => FileType::from_raw_mode(status?.st_mode),
                    }
                }
                kind => kind,
            };
            self.path.truncate(start);
            self.path.extend_from_slice(name.as_bytes());
            // A command could reach such a file step by step, but it cannot be restricted by its path.
            if self.path.len() >= libc::PATH_MAX as usize {
                return Err(Errno::NAMETOOLONG);
            }
            let path = Path::new(OsStr::from_bytes(&self.path));
            if visit(&Entry { path, kind, inode: entry.ino() }, &mut self.found) && kind.is_dir() {
                let parent = (folder.depth < MAX_OPEN_DEPTH).then(|| Arc::clone(&opened));
                self.pending.push(Folder { path: path.into(), parent, depth: folder.depth + 1 });
            }
        }
        Ok(())
    }
}

/// The folders that no thread has taken on.
struct Pool {
    state: Mutex<State>,
    changed: Condvar,
    /// Whether a thread waits for folders.
    is_wanted: AtomicBool,
}

struct State {
    folders: Vec<Folder>,
    /// The threads that have folders, and so may share some.
    busy: usize,
}

/// Counts in `State::busy` until it is dropped, so that a panic leaves no thread waiting.
struct Busy<'a>(&'a Pool);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.changed.notify_all();
    }
}

impl Pool {
    fn new(folders: Vec<Folder>) -> Self {
        let state = Mutex::new(State { folders, busy: 0 });
        Self { state, changed: Condvar::new(), is_wanted: false.into() }
    }

    /// Waits for folders, and moves half of them to `pending`. `None` once the search is over.
    fn take(&self, pending: &mut Vec<Folder>) -> Option<Busy<'_>> {
        let mut state = self.state.lock();
        while state.folders.is_empty() {
            if state.busy == 0 {
                return None;
            }
            self.is_wanted.store(true, Relaxed);
            self.changed.wait(&mut state);
        }
        let half = state.folders.len() / 2;
        pending.extend(state.folders.drain(half..));
        state.busy += 1;
        Some(Busy(self))
    }

    /// If a thread waits, gives up the half of `pending` that is nearest to the top.
    fn share(&self, pending: &mut Vec<Folder>) {
        if pending.len() > 1 && self.is_wanted.load(Relaxed) {
            let mut state = self.state.lock();
            self.is_wanted.store(false, Relaxed);
            state.folders.extend(pending.drain(..pending.len() / 2));
            self.changed.notify_all();
        }
    }
}
