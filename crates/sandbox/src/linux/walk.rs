//! Searching folders, on several threads and with no system call for each file.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::{Condvar, Mutex};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir};
use rustix::io::Errno;

/// A search that has met this many entries is long enough to gain from more threads.
const PARALLEL_FROM: usize = 2000;
const MAX_THREADS: usize = 8;

pub(super) struct Entry<'a> {
    pub(super) path: &'a Path,
    pub(super) kind: FileType,
    pub(super) inode: u64,
}

/// Calls `visit` for all that is beneath `roots`, and follows no link. `visit` may add to the
/// results, and says whether to enter a folder. Returns those results, and the folders that could
/// not be listed.
pub(super) fn walk<T: Send>(
    roots: Vec<PathBuf>,
    visit: impl Fn(&Entry<'_>, &mut Vec<T>) -> bool + Sync,
) -> (Vec<T>, Vec<(PathBuf, Errno)>) {
    let state = State { waiting: roots, busy: 0, found: Vec::new(), unlisted: Vec::new() };
    let search =
        Search { state: Mutex::new(state), changed: Condvar::new(), seen: 0.into(), visit };
    search.work(|| search.seen.load(Relaxed) < PARALLEL_FROM);
    if !search.state.lock().waiting.is_empty() {
        thread::scope(|scope| {
            for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
                // Without this thread the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, || search.work(|| true));
            }
            search.work(|| true);
        });
    }
    let state = search.state.into_inner();
    (state.found, state.unlisted)
}

struct Search<T, F> {
    state: Mutex<State<T>>,
    changed: Condvar,
    seen: AtomicUsize,
    visit: F,
}

struct State<T> {
    waiting: Vec<PathBuf>,
    /// The threads that are listing a folder, and so may add to `waiting`.
    busy: usize,
    found: Vec<T>,
    unlisted: Vec<(PathBuf, Errno)>,
}

/// Counts in `State::busy` until it is dropped, so that a panic leaves no thread waiting.
struct Busy<'a, T, F>(&'a Search<T, F>);

impl<T, F> Drop for Busy<'_, T, F> {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.changed.notify_all();
    }
}

impl<T, F: Fn(&Entry<'_>, &mut Vec<T>) -> bool> Search<T, F> {
    fn work(&self, goes_on: impl Fn() -> bool) {
        let mut buffer = Box::new_uninit_slice(32 * 1024);
        let (mut folders, mut found) = (Vec::new(), Vec::new());
        while goes_on()
            && let Some((folder, _busy)) = self.next()
        {
            let listed = self.list(&folder, &mut buffer, &mut folders, &mut found);
            let mut state = self.state.lock();
            state.waiting.append(&mut folders);
            state.found.append(&mut found);
            match listed {
                // It has gone, or was a file from the start.
                Ok(()) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                Err(error) => state.unlisted.push((folder, error)),
            }
        }
    }

    fn next(&self) -> Option<(PathBuf, Busy<'_, T, F>)> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.waiting.is_empty() && state.busy > 0);
        let folder = state.waiting.pop()?;
        state.busy += 1;
        Some((folder, Busy(self)))
    }

    fn list(
        &self,
        folder: &Path,
        buffer: &mut [MaybeUninit<u8>],
        folders: &mut Vec<PathBuf>,
        found: &mut Vec<T>,
    ) -> Result<(), Errno> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = rustix::fs::open(folder, flags, Mode::empty())?;
        let mut path = folder.join("").into_os_string().into_encoded_bytes();
        let (start, mut seen) = (path.len(), 0);
        let mut entries = RawDir::new(&opened, buffer);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let kind = match entry.file_type() {
                // Some file systems do not keep the type in the folder.
                FileType::Unknown => {
                    match rustix::fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Err(Errno::NOENT) => continue,
                        status => FileType::from_raw_mode(status?.st_mode),
                    }
                }
                kind => kind,
            };
            path.truncate(start);
            path.extend_from_slice(name.to_bytes());
            let path = Path::new(OsStr::from_bytes(&path));
            if (self.visit)(&Entry { path, kind, inode: entry.ino() }, found) && kind.is_dir() {
                folders.push(path.to_owned());
            }
            seen += 1;
        }
        self.seen.fetch_add(seen, Relaxed);
        Ok(())
    }
}
