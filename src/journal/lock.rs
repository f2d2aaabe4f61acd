//! The lock by which the writers of a file take turns.

use std::borrow::Borrow;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use crate::event::link::Hash;

/// A writer holds the lock for microseconds, so whoever holds it this long is stopped, or is some
/// other program.
const WAIT: Duration = Duration::from_millis(500);
/// For a lock that was stuck. It may be in ordinary use again, so one try would not do.
const SHORT_WAIT: Duration = Duration::from_millis(2);
/// Nobody has given up on a lock that was taken less than this ago.
const FRESH: Duration = Duration::from_millis(1);

/// A file that writers lock.
pub(super) struct Gate {
    file: Arc<File>,
    /// The last wait was in vain, so the next is short.
    is_stuck: bool,
}

/// Is released when it is dropped.
pub(super) struct Lock<F: Borrow<File>> {
    file: F,
    taken: Instant,
}

impl Gate {
    /// Only on Unix does a lock leave readers alone, so elsewhere it is an empty file apart from the
    /// journal.
    pub(super) fn of(journal: &Arc<File>, path: &Path) -> io::Result<Self> {
        if cfg!(unix) {
            return Ok(Self { file: journal.clone(), is_stuck: false });
        }
        let name = Hash::of(path.to_string_lossy().to_lowercase().as_bytes());
        let gate = env::temp_dir().join(format!("tower-tool-{name}.lock"));
        let file = File::options().write(true).create(true).truncate(false).open(gate)?;
        Ok(Self { file: Arc::new(file), is_stuck: false })
    }

    /// Where writers take turns while the journal's own lock is stuck.
    pub(super) fn of_folder(journal: &Path) -> Option<Self> {
        Some(Self { file: Arc::new(File::open(journal.parent()?).ok()?), is_stuck: false })
    }

    pub(super) fn lock(&mut self) -> Option<Lock<Arc<File>>> {
        let lock = Lock::within(if self.is_stuck { SHORT_WAIT } else { WAIT }, self.file.clone());
        self.is_stuck = lock.is_none();
        lock
    }
}

impl<F: Borrow<File>> Lock<F> {
    pub(super) fn wait_for(file: F) -> Option<Self> {
        Self::within(WAIT, file)
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.taken.elapsed() < FRESH
    }

    fn within(wait: Duration, file: F) -> Option<Self> {
        let began = Instant::now();
        let mut now = began;
        loop {
            match file.borrow().try_lock() {
                Ok(()) => return Some(Self { file, taken: now }),
                Err(TryLockError::WouldBlock) if now - began < wait => {
                    thread::sleep(Duration::from_micros(200));
                    now = Instant::now();
                }
                Err(_) => return None,
            }
        }
    }
}

impl<F: Borrow<File>> Drop for Lock<F> {
    fn drop(&mut self) {
        let _ = self.file.borrow().unlock();
    }
}
