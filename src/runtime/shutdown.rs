//! The end of a runtime.

use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Runtime, Session, Shared, lanes};
use crate::event::payload::{CloseReason, RuntimeStopped, RuntimeStopping};
use crate::util::in_flight::Phase;

impl Runtime {
    /// Ends the runtime, in this order: closes every session, waits for the calls in flight up to
    /// the [drain timeout](super::RuntimeBuilder::drain_timeout) and then cancels them, disposes the
    /// plugins in reverse, and lets observers drain. Later calls fail as `Cancelled`, marked fatal.
    ///
    /// A cancelled call that has not ended after a second drain timeout is ended without its future.
    /// The shutdown goes on if this future is dropped, and a second call waits for the first.
    pub async fn shutdown(&self) {
        self.0.lanes.advance(Phase::Draining);
        if !self.0.is_stopping.swap(true, SeqCst) {
            let runtime_id = self.events().runtime_id().clone();
            self.events().announce(|| RuntimeStopping { runtime_id });
            let (runtime, done) = (self.clone(), self.0.stopped.clone().drop_guard());
            self.0.spawner.detach(async move {
                runtime.stop().await;
                drop(done);
            });
        }
        self.0.stopped.cancelled().await;
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.0.is_stopping.load(SeqCst)
    }

    async fn stop(&self) {
        let Shared { lanes: calls, drain_timeout, .. } = &*self.0;
        let deadline = sleep(*drain_timeout);
        let sessions: Vec<_> =
            self.0.sessions.lock().values().map(|state| Session::of(self, state)).collect();
        join_all(sessions.iter().map(|session| session.close(CloseReason::RuntimeStopping))).await;
        tokio::select! {
            () = calls.idle() => {}
            () = deadline => {}
        }
        lanes::cancel(calls.advance(Phase::Cancelling));
        let _ = timeout(*drain_timeout, calls.idle()).await;
        self.end_calls();

        for plugin in self.plugins().iter().rev() {
            plugin.dispose().await;
        }
        self.close();
        if !self.events().flush(*drain_timeout).await {
            tracing::error!(
                "an observer, such as a journal, had not caught up by the end of the shutdown"
            );
        }
    }

    /// Gives every call that has begun its ending. Later ones are refused, and have no events.
    pub(super) fn end_calls(&self) {
        lanes::abort(self.0.lanes.advance(Phase::Closed));
    }

    pub(super) fn close(&self) {
        // This breaks any cycle through a tool or a handler that holds the runtime.
        self.edit(std::mem::take);
        self.0.hooks.clear();
        let events = self.events();
        events.announce(|| RuntimeStopped { runtime_id: events.runtime_id().clone() });
        events.close();
    }
}
