//! What a call knows of its session.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{EnteredCall, ToolCall};
use crate::event::id::{Ids, SessionId};
use crate::util::in_flight::InFlight;

type Cleanup = Box<dyn FnOnce() + Send>;

/// The part of a session that its calls keep alive.
pub(crate) struct SessionLink {
    pub(crate) calls: InFlight<EnteredCall>,
    /// Fires when the session is cancelled or has closed.
    pub(crate) cancelled: CancellationToken,
    /// What frees the state that layers keep for the session, or `None` once that has run.
    cleanups: Mutex<Option<Vec<Cleanup>>>,
}

impl SessionLink {
    pub(crate) fn new() -> Self {
        let (calls, cancelled) = Default::default();
        Self { calls, cancelled, cleanups: Mutex::new(Some(Vec::new())) }
    }

    #[inline]
    pub(crate) fn of(call: &ToolCall) -> Option<&Arc<Self>> {
        call.request.session()
    }

    /// Makes `call` one of this session. A shutdown hook's call comes with a token, since the
    /// session's own has fired by then.
    pub(crate) fn join(
        self: &Arc<Self>,
        call: ToolCall,
        ids: &Ids,
        shutdown_token: Option<CancellationToken>,
    ) -> ToolCall {
        call.with(|options| {
            options.session = Some(self.clone());
            options.ids.join(ids);
            options.is_follow_up = shutdown_token.is_some();
            options.tokens.extend(shutdown_token);
        })
    }

    pub(crate) fn free_layer_state(&self) {
        let cleanups = self.cleanups.lock().take();
        cleanups.into_iter().flatten().for_each(|cleanup| cleanup());
    }

    /// Says no if the session has closed already.
    fn on_close(&self, cleanup: impl FnOnce() + Send + 'static) -> bool {
        self.cleanups.lock().as_mut().map(|cleanups| cleanups.push(Box::new(cleanup))).is_some()
    }
}

/// A layer's state for each session, shared by its clones and freed when the session closes.
/// Calls with no session id share one entry, which lives as long as the layer.
pub struct PerSession<T>(Arc<Mutex<HashMap<Option<SessionId>, Kept<T>>>>);

#[derive(Default)]
struct Kept<T> {
    state: T,
    /// Not yet if only calls with a bare id have come.
    ends_with_session: bool,
}

impl<T: Default + Send + 'static> PerSession<T> {
    /// Runs `use_state` on the state of the call's session. It runs under a lock, so keep it short.
    pub fn with<R>(&self, call: &ToolCall, use_state: impl FnOnce(&mut T) -> R) -> R {
        let key = call.session_id().cloned();
        let mut states = self.0.lock();
        if !states.get(&key).is_some_and(|kept| kept.ends_with_session)
            && let Some(session) = SessionLink::of(call)
        {
            let (states, key) = (Arc::downgrade(&self.0), key.clone());
            let forget = move || {
                if let Some(states) = states.upgrade() {
                    states.lock().remove(&key);
                }
            };
            if !session.on_close(forget) {
                return use_state(&mut T::default());
            }
        }
        let kept = states.entry(key).or_default();
        kept.ends_with_session |= SessionLink::of(call).is_some();
        use_state(&mut kept.state)
    }
}

impl<T> Clone for PerSession<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for PerSession<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> fmt::Debug for PerSession<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerSession").field("sessions", &self.0.lock().len()).finish()
    }
}
