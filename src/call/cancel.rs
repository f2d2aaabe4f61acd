//! Cancellation, as tools and layers meet it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::task::unconstrained;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::ToolCall;
use super::scope::Seat;

impl ToolCall {
    /// A token for a tool to watch. It fires when the call is cancelled or dropped, or this attempt
    /// times out. Cancelling it cancels nothing else.
    pub fn cancellation(&self) -> CancellationToken {
        let token = match &self.record {
            Some(record) => record.state.lock().scopes.token(self.scope, self.tokens().first()),
            None => self.tokens().first().map(CancellationToken::child_token).unwrap_or_default(),
        };
        if self.is_cancelled_from_outside() {
            token.cancel();
        }
        token
    }

    /// Whether [`cancellation`](Self::cancellation) has fired.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled_from_outside()
            || self
                .record
                .as_ref()
                .is_some_and(|record| record.state.lock().scopes.is_cancelled(self.scope))
    }

    pub(crate) fn is_cancelled_from_outside(&self) -> bool {
        self.tokens().iter().any(CancellationToken::is_cancelled)
            || self.host().is_some_and(|host| host.is_aborted())
    }

    pub(super) fn tokens(&self) -> &[CancellationToken] {
        self.extra.as_ref().map_or(&[], |extra| &extra.tokens)
    }

    /// Whether a layer of a runtime added a token, which the supervisor above it does not watch.
    pub(crate) fn has_unwatched_token(&self) -> bool {
        self.record.as_ref().is_some_and(|record| {
            self.tokens().len() > record.supervised_tokens && self.host().is_some()
        })
    }

    /// Whether something other than its tokens can cancel this call: a run that it is part of, or
    /// a layer's scope. A record that only holds the host's rewrites cannot.
    pub(super) fn is_in_scope(&self) -> bool {
        self.scope > 0 || self.observed_by().is_some()
    }

    /// Ends when anything cancels this call.
    pub async fn cancelled(&self) {
        let mut signal = Signal::new(self);
        poll_fn(|cx| signal.poll(self, cx)).await;
    }

    /// Moves this clone into a new scope, whose tool gets at least `grace` to stop.
    pub(crate) fn open_scope(&mut self, grace: Duration) {
        let parent = self.scope;
        let mut state = self.record().state.lock();
        state.grace = state.grace.max(grace);
        let scope = state.scopes.open(parent);
        drop(state);
        self.scope = scope;
    }

    /// Cancels this clone's scope and those inside it.
    pub(crate) fn cancel_scope(&self) {
        if let Some(record) = &self.record {
            let alarm = record.state.lock().scopes.cancel(self.scope);
            alarm.ring();
        }
    }
}

/// One waiter's hold on all that can cancel a call.
pub(crate) struct Signal {
    tokens: SmallVec<[Pin<Box<WaitForCancellationFutureOwned>>; 2]>,
    seat: Option<Seat>,
}

impl Signal {
    /// A runtime's supervisor cancels the root scope for the tokens that the call began with, so
    /// those beneath it need not watch them.
    fn new(call: &ToolCall) -> Self {
        let supervised = call.record.as_ref().map_or(0, |record| record.supervised_tokens);
        Self::of(call.tokens().get(supervised..).unwrap_or_default())
    }

    fn of(tokens: &[CancellationToken]) -> Self {
        let tokens = tokens.iter().map(|token| Box::pin(token.clone().cancelled_owned()));
        Self { tokens: tokens.collect(), seat: None }
    }

    fn poll(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(record) = &call.record {
            let mut state = record.state.lock();
            if state.ended || state.scopes.is_cancelled(call.scope) {
                return Poll::Ready(());
            }
            state.scopes.wait(&mut self.seat, cx.waker());
        }
        let fired = self.tokens.iter_mut().any(|token| token.as_mut().poll(cx).is_ready());
        if fired { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// The time that a cancelled tool has to stop.
pub(crate) struct Grace(Option<Pin<Box<Sleep>>>);

impl Grace {
    /// Cancels the call's scope.
    pub(crate) fn begin(call: &ToolCall) -> Self {
        call.cancel_scope();
        let grace = call.record.as_ref().map_or(Duration::ZERO, |record| record.state.lock().grace);
        Self((!grace.is_zero()).then(|| Box::pin(sleep(grace))))
    }

    /// Polls the work at least once, so that even with no grace a tool sees its token.
    pub(crate) fn poll<T>(
        &mut self,
        call: &ToolCall,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Option<T>> {
        if let Poll::Ready(last_word) = work(cx) {
            return Poll::Ready(Some(last_word));
        }
        match &mut self.0 {
            // Outside tokio's budget, which a busy tool could use up in every poll.
            Some(timer) if call.may_be_running() => {
                pin!(unconstrained(timer)).poll(cx).map(|()| None)
            }
            _ => Poll::Ready(None),
        }
    }
}

/// Polls work until it ends or its call is cancelled. Costs nothing if the work never waits.
///
/// It cancels the call's scope, so the call must be in one of its own.
pub(crate) enum Watch {
    Idle,
    /// Idle, and at the top of the call.
    Supervising,
    Watching(Signal),
    Stopping(Grace),
}

pub(crate) enum Outcome<T> {
    Done(T),
    /// With what the work returned in its grace period.
    Cancelled(Option<T>),
}

impl Watch {
    pub(crate) fn poll<T>(
        &mut self,
        call: &ToolCall,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Outcome<T>> {
        let mut polled = false;
        loop {
            match self {
                Self::Idle | Self::Supervising => match work(cx) {
                    Poll::Ready(output) => return Poll::Ready(Outcome::Done(output)),
                    Poll::Pending => {
                        polled = true;
                        *self = Self::Watching(match self {
                            Self::Supervising => {
                                call.begin_waiting();
                                Signal::of(call.tokens())
                            }
                            _ => Signal::new(call),
                        });
                    }
                },
                Self::Watching(signal) => match signal.poll(call, cx) {
                    Poll::Ready(()) => *self = Self::Stopping(Grace::begin(call)),
                    Poll::Pending if polled => return Poll::Pending,
                    Poll::Pending => return work(cx).map(Outcome::Done),
                },
                Self::Stopping(grace) => return grace.poll(call, cx, work).map(Outcome::Cancelled),
            }
        }
    }
}
