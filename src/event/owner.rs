use std::sync::Arc;

use parking_lot::Mutex;

use super::id::SessionId;
use crate::util::registration::Registration;
use crate::util::unwind;

/// A plugin's scope or a session: what is registered through it ends with it.
pub(crate) struct Owner {
    pub(crate) plugin: Option<Arc<str>>,
    /// Its observers and hooks are about this session only.
    pub(crate) session: Option<SessionId>,
    /// `None` once it has ended.
    held: Mutex<Option<Vec<Registration>>>,
}

impl Owner {
    pub(crate) fn new(plugin: Option<Arc<str>>, session: Option<SessionId>) -> Arc<Self> {
        Arc::new(Self { plugin, session, held: Mutex::new(Some(Vec::new())) })
    }

    /// Disposes `registration` at once if the owner has ended.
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
