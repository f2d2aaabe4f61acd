//! How a session ends.

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Role, Session};
use crate::event::payload::{CloseReason, SessionClosed};
use crate::hook::Hooks;
use crate::runtime::lifecycle::{SESSION_SHUTDOWN, SessionShutdown};
use crate::runtime::{CLEANUP_TIMEOUT, lanes};
use crate::util::in_flight::Phase;
use crate::util::wakers::Wakers;

impl Session {
    /// Cancels all calls and dispatches of the session, and queues its close.
    ///
    /// To stop one turn and go on, give its calls a token with [`ToolCall::with_cancellation`](crate::ToolCall::with_cancellation).
    pub fn cancel(&self) {
        self.queue_close(CloseReason::Cancelled);
    }

    /// Takes no new calls, waits for those in flight up to the
    /// [drain timeout](crate::RuntimeBuilder::drain_timeout) and then cancels them, runs the
    /// shutdown hooks, and ends its approvals. What layers [remember](crate::SessionState) of it
    /// stays, in case it is opened again.
    ///
    /// [`CloseReason::Cancelled`] cancels at once. The first reason counts. The close goes on if
    /// this future is dropped, and a second call waits for the first.
    pub async fn close(&self, reason: CloseReason) {
        self.queue_close(reason);
        // A shutdown hook would wait for itself.
        if !matches!(self.role, Role::Shutdown(_)) {
            self.state.closed.cancelled().await;
        }
    }

    fn queue_close(&self, reason: CloseReason) {
        let is_first = self.state.link.calls.advance(Phase::Draining).is_some();
        if reason == CloseReason::Cancelled {
            self.cancel_calls();
        }
        if is_first {
            let session = Self::of(&self.runtime, &self.state);
            let done = self.state.closed.clone().drop_guard();
            self.runtime.0.spawner.detach(async move {
                session.wind_down(reason).await;
                drop(done);
            });
        }
    }

    fn cancel_calls(&self) {
        let link = &self.state.link;
        lanes::cancel(link.calls.advance(Phase::Cancelling).unwrap_or_default());
        link.cancelled.cancel();
    }

    async fn drain(&self) {
        let _ = timeout(self.runtime.0.drain_timeout, self.state.link.calls.idle()).await;
    }

    async fn wind_down(self, reason: CloseReason) {
        let (state, calls) = (&self.state, &self.state.link.calls);
        self.drain().await;
        self.cancel_calls();
        self.drain().await;
        lanes::abort(calls.advance(Phase::CleaningUp).unwrap_or_default());
        state.position.lock().end_all();

        let has_begun = *state.begun.lock();
        if has_begun {
            self.run_shutdown_hooks(reason).await;
        }
        lanes::abort(calls.advance(Phase::Closed).unwrap_or_default());
        state.link.release_layer_state();
        if has_begun {
            self.events().announce(|| SessionClosed { reason });
        }
        self.end_subscriptions();
        state.registrations.end();
        self.runtime.0.sessions.lock().remove(&state.id);
    }

    async fn run_shutdown_hooks(&self, reason: CloseReason) {
        let token = CancellationToken::new();
        let session = Self { role: Role::Shutdown(token.clone()), ..self.clone() };
        let hooks = Hooks::from(&session).with_default_timeout(CLEANUP_TIMEOUT);
        // Each failure has been published as `hook.failed`.
        let _ = SESSION_SHUTDOWN.dispatch(hooks, SessionShutdown { session, reason }).await;
        token.cancel();
        self.drain().await;
    }

    /// A late call is refused under the same lock, so a subscriber gets both its events or neither.
    fn end_subscriptions(&self) {
        let mut wakers = Wakers::default();
        let _calls = self.state.link.calls.lock();
        self.runtime.events().close_session(self.id(), &mut wakers);
    }
}

pub(super) struct CloseOnDrop(pub(super) Session);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.queue_close(CloseReason::Dropped);
    }
}
