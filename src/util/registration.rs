use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

type Undo = Box<dyn FnOnce() + Send>;

/// Something that was added while running: a tool, a guard, a hook or an observer.
///
/// Dropping this removes nothing, so a guard cannot vanish by accident.
#[derive(Clone)]
pub struct Registration(Arc<Mutex<Option<Undo>>>);

impl Registration {
    pub(crate) fn new(undo: impl FnOnce() + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::new(undo)))))
    }

    /// Removes what was added. Work that has begun goes on with it. A second call does nothing.
    pub fn dispose(&self) {
        // Unlocked before it runs: removal drops users' values, which may dispose in turn.
        let undo = self.0.lock().take();
        if let Some(undo) = undo {
            undo();
        }
    }

    pub(crate) fn is_disposed(&self) -> bool {
        self.0.lock().is_none()
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").field("disposed", &self.is_disposed()).finish()
    }
}
