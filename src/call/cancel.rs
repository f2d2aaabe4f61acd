//! Cancellation, as layers and the engine's futures meet it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::state::{ScopeId, Status, WatcherKey};
use super::{CallState, ToolCall, ToolError, ToolResult};
use crate::util::unwind;

/// A part of a call that a layer can cancel without cancelling the rest, as a timeout does.
///
/// Hand a clone of its [`call`](Self::call) to the inner service.
pub(crate) struct CancelScope {
    call: ToolCall,
    /// Made by the first `poll`, which a timeout comes to only when its time is up.
    watch: Option<Box<CancelWatch>>,
}

impl CancelScope {
    /// Opens a scope inside the one that `call` is in.
    pub(crate) fn new(call: ToolCall) -> Self {
        Self::with_grace(call, Duration::ZERO)
    }

    /// Opens a scope, as [`new`](Self::new) does, and gives the call's tool time to stop. Whatever
    /// then cancels the call, its tool is still polled for at least `grace`.
    #[inline]
    pub(crate) fn with_grace(mut call: ToolCall, grace: Duration) -> Self {
        CallState::enter_scope(&mut call, grace);
        Self { call, watch: None }
    }

    /// The call, inside the scope.
    #[inline]
    pub(crate) fn call(&self) -> &ToolCall {
        &self.call
    }

    fn state(&self) -> CallState<'_> {
        self.call.state().expect("`with_grace` opened the state")
    }

    /// Fires the token of a tool that has started inside the scope, and lets no other start there.
    pub(crate) fn cancel(&self) {
        self.state().cancel();
    }

    /// Whether a tool of the call is at work now. Without a toolbox to tell, it may be.
    pub(crate) fn may_be_running(&self) -> bool {
        self.state().may_be_running()
    }

    /// How many times a tool has started for the call, in any scope. Without a toolbox to tell, it
    /// is `None`.
    pub(crate) fn attempts(&self) -> Option<u32> {
        self.state().attempts()
    }

    /// Polls `work` until it ends, or until the scope is cancelled and the tool has had its grace.
    /// A panic in `work` becomes its result.
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnMut(&mut Context<'_>) -> Poll<ToolResult>,
    ) -> Poll<ScopeOutcome> {
        let state = self.call.state().expect("`with_grace` opened the state");
        self.watch.get_or_insert_default().poll(state, cx, work)
    }
}

opaque_debug!(CancelScope);

/// How the work in a cancel scope ended.
pub(crate) enum ScopeOutcome {
    /// It ended by itself.
    Done(ToolResult),
    /// The scope was cancelled. This holds what the work returned in its grace period, if anything.
    Cancelled(Option<ToolResult>),
}

impl ScopeOutcome {
    /// The result of work that ended by itself. Otherwise it is the error that `cancelled` gives,
    /// corrected to say whether the tool had started.
    #[inline]
    pub(crate) fn into_result(self, cancelled: impl FnOnce() -> ToolError) -> ToolResult {
        match self {
            Self::Done(result) => result,
            Self::Cancelled(Some(Err(last))) => Err(cancelled().with_started(last.started())),
            Self::Cancelled(_) => Err(cancelled()),
        }
    }
}

/// Polls work until it ends or its call is cancelled. It passes a cancellation on to the call's
/// scope, so the call must be in one of its own.
#[derive(Default)]
pub(crate) struct CancelWatch {
    listener: Listener,
    is_cancelled: bool,
    /// The time that a cancelled tool has left to stop. Set by `begin_grace`, if there is any.
    grace: Option<Pin<Box<Sleep>>>,
}

impl CancelWatch {
    #[inline]
    pub(crate) fn poll(
        &mut self,
        state: CallState<'_>,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<ToolResult>,
    ) -> Poll<ScopeOutcome> {
        if !self.is_cancelled && self.listener.has_fired(state.call(), cx) {
            self.begin_grace(state);
        }
        // Work is polled once more after a cancellation, so that a tool sees its token.
        loop {
            match unwind::catch(|| work(cx)).unwrap_or_else(|panic| Poll::Ready(Err(panic.into())))
            {
                Poll::Ready(result) => {
                    self.listener.stop(state.call());
                    return Poll::Ready(match self.is_cancelled {
                        true => ScopeOutcome::Cancelled(Some(result)),
                        false => ScopeOutcome::Done(result),
                    });
                }
                Poll::Pending if self.is_cancelled => {
                    ready!(self.poll_grace(state, cx));
                    return Poll::Ready(ScopeOutcome::Cancelled(None));
                }
                Poll::Pending if self.listener.listen(state.call(), cx) => self.begin_grace(state),
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    #[cold]
    fn begin_grace(&mut self, state: CallState<'_>) {
        let grace = state.cancel();
        self.is_cancelled = true;
        if !grace.is_zero() {
            self.grace = Some(Box::pin(sleep(grace)));
        }
    }

    #[cold]
    fn poll_grace(&mut self, state: CallState<'_>, cx: &mut Context<'_>) -> Poll<()> {
        let Some(timer) = &mut self.grace else { return Poll::Ready(()) };
        if !state.may_be_running()
            || state.watch(&mut self.listener.key, cx.waker()) == Status::Ended
        {
            return Poll::Ready(());
        }
        // Outside tokio's budget, which a busy tool could use up in every poll.
        pin!(unconstrained(timer)).poll(cx)
    }
}

/// Ends when anything cancels `call`, or the call has ended.
pub(super) async fn wait_for_cancellation(call: &ToolCall) {
    struct StopOnDrop<'a>(&'a ToolCall, Listener);

    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.1.stop(self.0);
        }
    }

    let StopOnDrop(_, listener) = &mut StopOnDrop(call, Listener::default());
    poll_fn(|cx| {
        let has_fired = listener.has_fired(call, cx) || listener.listen(call, cx);
        if has_fired { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Listens for all that can cancel a call: its scopes, its end and its tokens.
#[derive(Default)]
struct Listener {
    /// Filled by the first `listen`, so work that never waits allocates nothing.
    tokens: Vec<Pin<Box<WaitForCancellationFutureOwned>>>,
    /// Set by `listen`, and taken by `stop`.
    key: Option<WatcherKey>,
}

impl Listener {
    #[inline]
    fn has_fired(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> bool {
        call.state().is_some_and(|state| state.is_disturbed() && state.status() != Status::Live)
            || self.poll_tokens(cx)
    }

    /// Has the task woken by a cancellation, and says whether there has been one already.
    fn listen(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> bool {
        let mut tokens = call.request.tokens();
        if let Some(state) = call.state() {
            if state.watch(&mut self.key, cx.waker()) != Status::Live {
                return true;
            }
            // The root watches the tokens that the call entered with, and cancels the scopes inside it.
            if call.scope != ScopeId::WHOLE_CALL {
                tokens = &tokens[state.watched_tokens()..];
            }
        }
        if tokens.is_empty() || !self.tokens.is_empty() {
            return false;
        }
        self.tokens.extend(tokens.iter().map(|token| Box::pin(token.clone().cancelled_owned())));
        self.poll_tokens(cx)
    }

    #[inline]
    fn stop(&mut self, call: &ToolCall) {
        if let Some(key) = self.key.take()
            && let Some(state) = call.state()
        {
            state.unwatch(key);
        }
    }

    #[inline]
    fn poll_tokens(&mut self, cx: &mut Context<'_>) -> bool {
        self.tokens.iter_mut().any(|token| token.as_mut().poll(cx).is_ready())
    }
}
