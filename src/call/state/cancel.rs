//! Opening, cancelling and watching the scopes of a call.

use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{CallState, Inner, ScopeId, Status, WatcherKey};
use crate::call::ToolCall;
use crate::call::pause::PauseClock;
use crate::util::wakers::Wakers;

impl Inner {
    pub(super) fn status(&self, scope: ScopeId) -> Status {
        if !self.is_open() {
            Status::Ended
        } else if self.scopes.is_cancelled(scope) {
            Status::Cancelled
        } else {
            Status::Live
        }
    }

    fn pause_clock(&mut self, scope: ScopeId) -> PauseClock {
        let clocks = &mut self.history_mut().pause_clocks;
        if let Some((_, clock)) = clocks.iter().find(|(id, _)| *id == scope) {
            return clock.clone();
        }
        let clock = PauseClock::default();
        clocks.push((scope, clock.clone()));
        clock
    }
}

impl CallState<'_> {
    /// Moves `call` into a new scope inside its own. From now on a cancelled tool gets at least
    /// `grace` to stop.
    #[inline]
    pub(in crate::call) fn enter_scope(call: &mut ToolCall, grace: Duration) {
        let outer = call.scope;
        call.scope = Self::change(call, |inner| {
            if !grace.is_zero() {
                let history = inner.history_mut();
                history.grace = history.grace.max(grace);
            }
            inner.scopes.open(outer)
        });
    }

    /// Cancels this clone's scope and those inside it, and gives the grace that a tool has.
    pub(crate) fn cancel(self) -> Duration {
        self.cancel_scope(self.call.scope)
    }

    pub(super) fn cancel_scope(self, scope: ScopeId) -> Duration {
        let mut wakers = Wakers::default();
        let mut inner = self.disturb();
        let tokens = inner.scopes.cancel(scope, &mut wakers);
        let grace = inner.history.as_ref().map_or(Duration::ZERO, |history| history.grace);
        drop(inner);
        tokens.iter().for_each(CancellationToken::cancel);
        grace
    }

    /// Whether one of this clone's own tokens or scopes is cancelled.
    #[inline]
    pub(crate) fn is_cancelled(self) -> bool {
        self.call.request.has_fired_token() || (self.is_disturbed() && self.is_scope_cancelled())
    }

    #[cold]
    fn is_scope_cancelled(self) -> bool {
        self.lock().scopes.is_cancelled(self.call.scope)
    }

    /// Takes the lock, so ask [`is_disturbed`](Self::is_disturbed) first.
    #[cold]
    pub(in crate::call) fn status(self) -> Status {
        self.lock().status(self.call.scope)
    }

    /// As [`status`](Self::status), and has `waker` woken by the next cancellation or the end.
    pub(in crate::call) fn watch(self, key: &mut Option<WatcherKey>, waker: &Waker) -> Status {
        let mut inner = self.lock();
        if inner.is_open() {
            inner.began.get_or_insert_with(Instant::now);
            inner.scopes.watch(key, waker);
        }
        inner.status(self.call.scope)
    }

    pub(in crate::call) fn unwatch(self, key: WatcherKey) {
        // Bound, so that it is dropped after the lock is released.
        let _waker = self.lock().scopes.unwatch(key);
    }

    pub(in crate::call) fn token(self, parent: Option<&CancellationToken>) -> CancellationToken {
        self.lock().scopes.token(self.call.scope, parent)
    }

    /// How many of the request's tokens the runtime watches. The others were added by its layers.
    pub(in crate::call) fn watched_tokens(self) -> usize {
        self.shared.entry.watched_tokens
    }

    #[inline]
    pub(crate) fn has_unwatched_token(self) -> bool {
        self.call.request.tokens().len() > self.watched_tokens() && self.runtime().is_some()
    }

    pub(in crate::call) fn pause_clock(self) -> PauseClock {
        self.lock().pause_clock(self.call.scope)
    }

    /// The clocks of all scopes around this clone, also those of its parent and of a stack around
    /// its runtime. A call that has ended has none.
    pub(in crate::call) fn pause_clocks(self) -> Vec<PauseClock> {
        let mut inner = self.lock();
        if !inner.is_open() {
            return Vec::new();
        }
        let scopes: Vec<_> = inner.scopes.enclosing(self.call.scope).collect();
        let mut clocks: Vec<_> = scopes.into_iter().map(|scope| inner.pause_clock(scope)).collect();
        clocks.extend_from_slice(&inner.history_mut().outer_clocks);
        clocks
    }
}
