//! Cancellation. A timeout or an attempt opens a scope, whose token is made only if someone wants it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{BoxFuture, select_all};
use smallvec::SmallVec;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;

use super::ToolCall;

/// A tree whose root, scope 0, is the whole call. Scope `n` is `nested[n - 1]`.
#[derive(Default)]
pub(super) struct Scopes {
    root: Option<CancellationToken>,
    nested: SmallVec<[Scope; 4]>,
}

struct Scope {
    parent: usize,
    token: Option<CancellationToken>,
}

impl Scopes {
    pub(super) fn open(&mut self, parent: usize) -> usize {
        self.nested.push(Scope { parent, token: None });
        self.nested.len()
    }

    pub(super) fn token(
        &mut self,
        scope: usize,
        callers: Option<&CancellationToken>,
    ) -> CancellationToken {
        let Some(index) = scope.checked_sub(1) else {
            let child = || callers.map(CancellationToken::child_token).unwrap_or_default();
            return self.root.get_or_insert_with(child).clone();
        };
        if let Some(token) = &self.nested[index].token {
            return token.clone();
        }
        let token = self.token(self.nested[index].parent, callers).child_token();
        self.nested[index].token.insert(token).clone()
    }

    pub(super) fn is_cancelled(&self, mut scope: usize) -> bool {
        while let Some(index) = scope.checked_sub(1) {
            match &self.nested[index] {
                Scope { token: Some(token), .. } => return token.is_cancelled(),
                Scope { parent, .. } => scope = *parent,
            }
        }
        self.root.as_ref().is_some_and(CancellationToken::is_cancelled)
    }
}

impl ToolCall {
    /// The token that a tool watches. It fires when the call is cancelled or dropped, or this
    /// attempt times out. Cancelling it never reaches the caller's token.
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

    fn tokens(&self) -> &[CancellationToken] {
        self.extra.as_ref().map_or(&[], |extra| &extra.tokens)
    }

    /// Ends when anything cancels this call.
    pub(crate) fn cancelled(&self) -> BoxFuture<'static, ()> {
        let runtime = self.host().map(|host| host.abort_token());
        let tokens = self.tokens().iter().chain(runtime).cloned().chain([self.cancellation()]);
        let any = select_all(tokens.map(|token| Box::pin(token.cancelled_owned())));
        Box::pin(async move {
            any.await;
        })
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
        self.cancellation().cancel();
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
            Some(timer) if call.may_be_running() => timer.as_mut().poll(cx).map(|()| None),
            _ => Poll::Ready(None),
        }
    }
}

/// Polls work until it ends or its call is cancelled. Costs nothing if the work never waits.
#[derive(Default)]
pub(crate) enum Watch {
    #[default]
    Idle,
    Watching(BoxFuture<'static, ()>),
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
                Self::Idle => match work(cx) {
                    Poll::Ready(output) => return Poll::Ready(Outcome::Done(output)),
                    Poll::Pending => {
                        polled = true;
                        *self = Self::Watching(call.cancelled());
                    }
                },
                Self::Watching(cancelled) => match cancelled.as_mut().poll(cx) {
                    Poll::Ready(()) => *self = Self::Stopping(Grace::begin(call)),
                    Poll::Pending if polled => return Poll::Pending,
                    Poll::Pending => return work(cx).map(Outcome::Done),
                },
                Self::Stopping(grace) => return grace.poll(call, cx, work).map(Outcome::Cancelled),
            }
        }
    }
}
