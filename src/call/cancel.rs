//! Cancellation, as tools and layers meet it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::scope::{ScopeId, Slot, Status};
use super::{ToolCall, ToolError, ToolResult};
use crate::util::rare::Rare;
use crate::util::unwind;

impl ToolCall {
    /// A token for a tool to watch. It fires when the call is cancelled or dropped, or this attempt
    /// times out. Cancelling it cancels nothing else.
    pub fn cancellation(&self) -> CancellationToken {
        let token = match self.record() {
            Some(record) => record.token(self.scope, self.parent_token()),
            None => self.parent_token().map(CancellationToken::child_token).unwrap_or_default(),
        };
        if self.has_fired_token() {
            token.cancel();
        }
        token
    }

    /// Whether [`cancellation`](Self::cancellation) has fired.
    pub fn is_cancelled(&self) -> bool {
        self.is_stopped() || self.parent_token().is_some_and(CancellationToken::is_cancelled)
    }

    /// Ends when anything cancels this call, or the call has ended.
    pub async fn cancelled(&self) {
        struct Watcher<'a>(&'a ToolCall, Signal);

        impl Drop for Watcher<'_> {
            fn drop(&mut self) {
                self.1.stop_listening(self.0);
            }
        }

        let mut watcher = Watcher(self, Signal::default());
        poll_fn(|cx| {
            let fired = watcher.1.has_fired(self, cx) || watcher.1.listen(self, cx);
            if fired { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Whether one of its own tokens or scopes is cancelled.
    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.has_fired_token() || self.record_or_blank().is_cancelled(self.scope)
    }

    #[inline]
    pub(super) fn has_fired_token(&self) -> bool {
        self.extra().is_some_and(|it| it.tokens.iter().any(CancellationToken::is_cancelled))
    }

    #[inline]
    pub(super) fn tokens(&self) -> &[CancellationToken] {
        self.extra().map_or(&[], |extra| &extra.tokens)
    }

    /// The token that still reaches the work of a tool after its call has ended.
    fn parent_token(&self) -> Option<&CancellationToken> {
        self.tokens().first().or_else(|| Some(&self.session()?.cancelled))
    }

    /// Whether a layer of a runtime added a token, which the runtime does not watch.
    pub(crate) fn has_unwatched_token(&self) -> bool {
        self.host().is_some() && self.tokens().len() > self.watched_tokens()
    }

    fn watched_tokens(&self) -> usize {
        self.entry().watched_tokens
    }

    /// Cancels this clone's scope and those inside it, and gives the grace that a tool has.
    pub(crate) fn cancel_scope(&self) -> Duration {
        self.record().map_or(Duration::ZERO, |record| record.cancel(self.scope))
    }
}

/// A part of a call that a layer can cancel without cancelling the rest, as a timeout does.
///
/// Hand a clone of its [`call`](Self::call) to the inner service.
///
/// ```
/// use std::time::Duration;
/// use tower_tool::layer::{Next, from_fn};
/// use tower_tool::service::CancelScope;
/// use tower_tool::{ToolCall, ToolOutput};
///
/// let impatient = from_fn(|call: ToolCall, next: Next| async move {
///     let scope = CancelScope::new(call);
///     tokio::select! {
///         result = next.run(scope.call().clone()) => result,
///         () = tokio::time::sleep(Duration::from_secs(1)) => {
///             scope.cancel();
///             Ok(ToolOutput::text("No answer within a second."))
///         }
///     }
/// });
/// ```
pub struct CancelScope {
    call: ToolCall,
    /// Made by the first poll, which a timeout seldom comes to.
    watch: Rare<Watch>,
}

impl CancelScope {
    /// Opens a scope inside the one that `call` is in.
    #[inline]
    pub fn new(call: ToolCall) -> Self {
        Self::with_grace(call, Duration::ZERO)
    }

    /// Opens a scope, as [`new`](Self::new) does, and gives the call's tool time to stop. Whatever
    /// then cancels the call, its tool is still polled for at least `grace`.
    #[inline]
    pub fn with_grace(mut call: ToolCall, grace: Duration) -> Self {
        let parent = call.scope;
        call.scope = call.open_record().open_scope(parent, grace);
        Self { call, watch: Rare::default() }
    }

    /// The call, inside the scope.
    #[inline]
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// Fires the token of a tool that has started inside the scope, and lets no other start there.
    pub fn cancel(&self) {
        self.call.cancel_scope();
    }

    /// Whether a tool of the call is at work now. Without a [`Toolbox`](crate::Toolbox) to tell, it
    /// may be.
    pub fn may_be_running(&self) -> bool {
        self.call.record().is_none_or(|record| record.may_be_running())
    }

    /// How many times a tool has started for the call, in any scope. Without a
    /// [`Toolbox`](crate::Toolbox) to tell, it is `None`.
    pub(crate) fn attempts(&self) -> Option<u32> {
        self.call.record()?.attempts_if_tracked()
    }

    /// Polls `work` until it ends, or until the scope is cancelled and the tool has had its grace.
    /// A panic in `work` becomes its result.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnMut(&mut Context<'_>) -> Poll<ToolResult>,
    ) -> Poll<Outcome> {
        let watch = self.watch.get_or_default();
        Poll::Ready(match ready!(watch.poll(&self.call, cx, work)) {
            Some(result) if !watch.is_cancelled() => Outcome::Done(result),
            last => Outcome::Cancelled(last),
        })
    }
}

opaque_debug!(CancelScope);

/// How the work in a [`CancelScope`] ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It ended by itself.
    Done(ToolResult),
    /// The scope was cancelled. This holds what the work returned in its grace period, if anything.
    Cancelled(Option<ToolResult>),
}

impl Outcome {
    /// The result of work that ended by itself. Otherwise it is the error that `cancelled` gives,
    /// corrected to say whether the tool had started.
    #[inline]
    pub fn into_result(self, cancelled: impl FnOnce() -> ToolError) -> ToolResult {
        match self {
            Self::Done(result) => result,
            Self::Cancelled(Some(Err(last))) => Err(cancelled().with_started(last.started())),
            Self::Cancelled(_) => Err(cancelled()),
        }
    }
}

/// Listens for all that can cancel a call.
#[derive(Default)]
struct Signal {
    /// Made when the work first waits, so that work which never does pays nothing.
    tokens: Rare<Vec<Pin<Box<WaitForCancellationFutureOwned>>>>,
    slot: Option<Slot>,
}

impl Signal {
    #[inline]
    fn has_fired(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> bool {
        self.may_have_fired(call)
            && (call.record_or_blank().status(call.scope) != Status::Live || self.poll_tokens(cx))
    }

    #[inline]
    fn may_have_fired(&self, call: &ToolCall) -> bool {
        call.record_or_blank().is_interrupted() || self.tokens.get().is_some()
    }

    /// Has the task woken by a cancellation, and says whether there has been one already.
    fn listen(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> bool {
        if self.watch_record(call, cx) != Status::Live {
            return true;
        }
        if self.tokens.get().is_some() {
            return false;
        }
        // The root watches the tokens that the call entered with, and cancels the scopes inside it.
        let skipped = if call.scope == ScopeId::WHOLE_CALL { 0 } else { call.watched_tokens() };
        for token in call.tokens().iter().skip(skipped) {
            self.tokens.get_or_default().push(Box::pin(token.clone().cancelled_owned()));
        }
        self.poll_tokens(cx)
    }

    #[inline]
    fn stop_listening(&mut self, call: &ToolCall) {
        if let Some(slot) = self.slot.take() {
            call.record_or_blank().unwatch(slot);
        }
    }

    fn watch_record(&mut self, call: &ToolCall, cx: &Context<'_>) -> Status {
        call.record().map_or(Status::Live, |it| it.watch(call.scope, &mut self.slot, cx.waker()))
    }

    fn poll_tokens(&mut self, cx: &mut Context<'_>) -> bool {
        self.tokens.get_mut().into_iter().flatten().any(|token| token.as_mut().poll(cx).is_ready())
    }
}

/// Polls work until it ends or its call is cancelled. It passes a cancellation on to the call's
/// scope, so the call must be in one of its own.
#[derive(Default)]
pub(crate) struct Watch {
    signal: Signal,
    is_cancelled: bool,
    /// The time that a cancelled tool has left to stop.
    grace: Rare<Option<Pin<Box<Sleep>>>>,
}

impl Watch {
    /// Gives what the work returned, or `None` if it was cancelled and its grace is over.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        call: &ToolCall,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<ToolResult>,
    ) -> Poll<Option<ToolResult>> {
        if self.signal.may_have_fired(call) {
            self.check_signal(call, cx);
        }
        // Work is polled once more after a cancellation, so that a tool sees its token.
        loop {
            let poll = unwind::catch(|| work(cx)).unwrap_or_else(|it| Poll::Ready(Err(it.into())));
            match poll {
                Poll::Ready(result) => {
                    // The end of the whole call removes all its watchers anyway.
                    if call.scope != ScopeId::WHOLE_CALL {
                        self.signal.stop_listening(call);
                    }
                    return Poll::Ready(Some(result));
                }
                Poll::Pending if self.is_cancelled => {
                    return self.poll_grace(call, cx).map(|()| None);
                }
                Poll::Pending if self.signal.listen(call, cx) => self.begin_grace(call),
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    #[inline(never)]
    fn check_signal(&mut self, call: &ToolCall, cx: &mut Context<'_>) {
        if !self.is_cancelled && self.signal.has_fired(call, cx) {
            self.begin_grace(call);
        }
    }

    #[cold]
    fn begin_grace(&mut self, call: &ToolCall) {
        let grace = call.cancel_scope();
        self.is_cancelled = true;
        if !grace.is_zero() {
            *self.grace.get_or_default() = Some(Box::pin(sleep(grace)));
        }
    }

    #[cold]
    fn poll_grace(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> Poll<()> {
        let Some(Some(timer)) = self.grace.get_mut() else { return Poll::Ready(()) };
        let is_idle = call.record().is_some_and(|record| !record.may_be_running());
        if is_idle || self.signal.watch_record(call, cx) == Status::Over {
            return Poll::Ready(());
        }
        // Outside tokio's budget, which a busy tool could use up in every poll.
        pin!(unconstrained(timer)).poll(cx)
    }
}
