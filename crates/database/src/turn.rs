//! A queue for the processes that share an SQLite file.
//!
//! SQLite polls for its lock, so among many processes one can miss it until its time is up. Here
//! they sleep in the kernel's queue for a lock on the file's folder. The file itself will not do,
//! since closing it would drop SQLite's locks.
//!
//! The queue is only for fairness. SQLite's locks keep the data right without it.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// The next process goes on when this is dropped.
pub(crate) struct Turn(File);

/// One store's place in the queue.
#[derive(Default)]
pub(crate) struct Queue {
    /// The thread that waited last. It stays in the queue after its operation has given up.
    waiter: Mutex<Option<JoinHandle<()>>>,
}

impl Queue {
    /// `None` if the folder does not exist yet or cannot be locked, or if `patience` runs out.
    pub(crate) async fn wait(&self, database: &Path, patience: Duration) -> Option<Turn> {
        let folder = File::open(database.parent()?).ok()?;
        match folder.try_lock() {
            Ok(()) => return Some(Turn(folder)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(_)) => return None,
        }
        // The lock has outlasted one wait. More would use up the time of the operations behind.
        if self.waiter.lock().as_ref().is_some_and(|waiter| !waiter.is_finished()) {
            return None;
        }
        // Not a task of tokio's, whose runtime would wait for it as it shuts down.
        let (sender, turn) = oneshot::channel();
        let queue = move || drop(sender.send(folder.lock().ok().map(|()| Turn(folder))));
        *self.waiter.lock() = Some(thread::Builder::new().spawn(queue).ok()?);
        let turn = timeout(patience, turn).await.ok()?;
        *self.waiter.lock() = None;
        turn.ok()?
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting has a copy.
        let _ = self.0.unlock();
    }
}
