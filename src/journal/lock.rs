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

/// Is released when it is dropped.
pub(super) struct Lock<F: Borrow<File>>(F);

impl<F: Borrow<File>> Lock<F> {
    pub(super) fn wait_for(file: F) -> Option<Self> {
        Self::within(WAIT, file)
    }

    pub(super) fn if_free(file: F) -> Option<Self> {
        Self::within(Duration::ZERO, file)
    }

    fn within(wait: Duration, file: F) -> Option<Self> {
        let began = Instant::now();
        loop {
            match file.borrow().try_lock() {
                Ok(()) => return Some(Self(file)),
                Err(TryLockError::WouldBlock) if began.elapsed() < wait => {
                    thread::sleep(Duration::from_micros(200));
                }
                Err(_) => return None,
            }
        }
    }
}

impl<F: Borrow<File>> Drop for Lock<F> {
    fn drop(&mut self) {
        let _ = self.0.borrow().unlock();
    }
}

/// The file that the writers of `journal` lock. Only on Unix does a lock leave readers alone, so
/// elsewhere it is an empty file apart from the journal.
pub(super) fn gate_of(journal: &Arc<File>, path: &Path) -> io::Result<Arc<File>> {
    if cfg!(unix) {
        return Ok(journal.clone());
    }
    let name = Hash::of(path.to_string_lossy().to_lowercase().as_bytes());
    let gate = env::temp_dir().join(format!("tower-tool-{name}.lock"));
    File::options().write(true).create(true).truncate(false).open(gate).map(Arc::new)
}
