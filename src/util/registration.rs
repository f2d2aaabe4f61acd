use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::id::SessionId;
use crate::util::unwind;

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

/// A plugin's scope or a session: what is registered through it ends with it.
pub(crate) struct Holder {
    pub(crate) plugin: Option<Arc<str>>,
    /// Its observers and hooks are about this session only.
    pub(crate) session: Option<SessionId>,
    /// `None` once it has ended.
    held: Mutex<Option<Vec<Registration>>>,
}

impl Holder {
    pub(crate) fn new(plugin: Option<Arc<str>>, session: Option<SessionId>) -> Arc<Self> {
        Arc::new(Self { plugin, session, held: Mutex::new(Some(Vec::new())) })
    }

    /// Disposes `registration` at once if the holder has ended.
    pub(crate) fn hold(&self, registration: Registration) -> Registration {
        let mut guard = self.held.lock();
        match &mut *guard {
            Some(held) => {
                // Only before growing, which keeps the cost for each one constant.
                if held.len() == held.capacity() {
                    held.retain(|other| !other.is_disposed());
                    held.reserve(held.len());
                }
                held.push(registration.clone());
            }
            None => {
                drop(guard);
                registration.dispose();
            }
        }
        registration
    }

    /// Disposes all that it holds, the latest first.
    pub(crate) fn end(&self) {
        let held = self.held.lock().take();
        for registration in held.into_iter().flatten().rev() {
            // Removal runs users' destructors.
            let _ = unwind::catch(|| registration.dispose());
        }
    }
}
