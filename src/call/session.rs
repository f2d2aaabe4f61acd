//! What a call knows of its session.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::ToolCall;
use crate::id::{Ids, SessionId};

type Cleanup = Box<dyn FnOnce() + Send>;

/// How far a session or a runtime is from its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Open,
    /// Only follow-ups of earlier work may begin.
    Closing,
    Closed,
}

impl Phase {
    pub(crate) fn admits(self, call: &ToolCall) -> bool {
        let follow_up = || call.extra.as_ref().is_some_and(|extra| extra.follow_up);
        self == Self::Open || (self == Self::Closing && follow_up())
    }
}

#[derive(Default)]
pub(crate) struct SessionLink {
    in_flight: watch::Sender<usize>,
    state: Mutex<(Phase, Vec<Cleanup>)>,
}

impl SessionLink {
    /// Counts the call whatever the answer, since a refused one ends too.
    pub(crate) fn admit(&self, call: &ToolCall) -> bool {
        self.in_flight.send_modify(|calls| *calls += 1);
        // A call that one runtime hands on to another was let in when it began.
        let is_handed_on = || call.parts().is_some();
        let phase = self.phase();
        phase.admits(call) || (phase == Phase::Closing && is_handed_on())
    }

    pub(super) fn call_ended(&self) {
        self.in_flight.send_modify(|calls| *calls -= 1);
    }

    pub(crate) async fn idle(&self) {
        // Fails only without a sender, and `self` is one.
        let _ = self.in_flight.subscribe().wait_for(|calls| *calls == 0).await;
    }

    pub(crate) fn phase(&self) -> Phase {
        self.state.lock().0
    }

    /// Says whether the session was open until now.
    pub(crate) fn begin_closing(&self) -> bool {
        let phase = &mut self.state.lock().0;
        let was_open = *phase == Phase::Open;
        *phase = Phase::Closing.max(*phase);
        was_open
    }

    /// Frees all that layers kept for the session.
    pub(crate) fn finish_closing(&self) {
        let (_, cleanups) = std::mem::replace(&mut *self.state.lock(), (Phase::Closed, Vec::new()));
        cleanups.into_iter().for_each(|cleanup| cleanup());
    }

    /// Says no if the session has closed already.
    fn on_close(&self, cleanup: impl FnOnce() + Send + 'static) -> bool {
        let (phase, cleanups) = &mut *self.state.lock();
        if *phase != Phase::Closed {
            cleanups.push(Box::new(cleanup));
        }
        *phase != Phase::Closed
    }
}

impl ToolCall {
    pub(crate) fn session(&self) -> Option<&Arc<SessionLink>> {
        self.extra.as_ref()?.session.as_ref()
    }

    pub(crate) fn join_session(
        self,
        link: Arc<SessionLink>,
        ids: &Ids,
        token: CancellationToken,
        follow_up: bool,
    ) -> Self {
        self.with(|extra| {
            extra.session = Some(link);
            extra.ids.join(ids);
            extra.tokens.push(token);
            extra.follow_up = follow_up;
        })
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
            && let Some(session) = call.session()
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
        kept.ends_with_session |= call.session().is_some();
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
