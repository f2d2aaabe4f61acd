//! What all modes share: depth, cancellation, time limits and the report of a failure.

use std::future::pending;
use std::time::Duration;

use futures_util::future::{BoxFuture, select_all};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{Chain, Handler, HookError, HookErrorKind, Hooks};
use crate::event::Events;
use crate::event::payload::HookFailed;
use crate::util::depth::Depth;
use crate::util::text::describe;
use crate::util::unwind;

/// A handler of any mode but the waterfall.
pub(super) type Function<T, R> =
    Box<dyn Fn(T) -> BoxFuture<'static, Result<R, BoxError>> + Send + Sync>;

/// One dispatch, on the chain as it was when it began.
pub(crate) struct Dispatch {
    pub(super) point: &'static str,
    pub(super) chain: Chain,
    pub(super) events: Events,
    tokens: Vec<CancellationToken>,
    default_timeout: Option<Duration>,
    depth: u8,
}

impl Dispatch {
    pub(crate) fn new(point: &'static str, chain: Chain, events: Events) -> Self {
        let depth = Depth::Hooks.current().saturating_add(1);
        Self { point, chain, events, tokens: Vec::new(), default_timeout: None, depth }
    }

    pub(super) fn of(hooks: Hooks, point: &'static str) -> Self {
        let chain = hooks.chain(point);
        Self {
            tokens: hooks.tokens,
            default_timeout: hooks.default_timeout,
            ..Self::new(point, chain, hooks.events)
        }
    }

    /// Runs the mode's `work`, unless the dispatch is too deep or is cancelled.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, HookError> {
        if self.depth > Hooks::MAX_DEPTH {
            let error = HookError::new(self.point, HookErrorKind::TooDeep, Vec::new());
            self.announce_failure(self.point, &error.to_string(), false);
            return Err(error);
        }
        let cancelled = async {
            if self.tokens.is_empty() {
                return pending().await;
            }
            select_all(self.tokens.iter().map(|token| Box::pin(token.cancelled()))).await;
        };
        tokio::select! {
            biased;
            () = cancelled => Err(self.cancelled()),
            output = work => Ok(output),
        }
    }

    /// For the step between two handlers, which need not pass through `guard`'s next poll.
    pub(super) fn check_cancellation(&self) -> Result<(), HookError> {
        if self.tokens.iter().any(CancellationToken::is_cancelled) {
            return Err(self.cancelled());
        }
        Ok(())
    }

    fn cancelled(&self) -> HookError {
        HookError::new(self.point, HookErrorKind::Cancelled, Vec::new())
    }

    /// Leaves out those of other sessions, so that no payload is cloned for them.
    pub(super) fn handlers(&self) -> impl Iterator<Item = &Handler> + Send {
        let all = self.chain.iter().map(|handler| &**handler);
        all.filter(|handler| handler.is_for(self.events.ids().session_id()))
    }

    /// Gives `None` if the handler is a spent `once`, or failed and is advisory.
    pub(super) async fn call<T: 'static, R: 'static>(
        &self,
        handler: &Handler,
        payload: T,
    ) -> Result<Option<R>, HookError> {
        self.check_cancellation()?;
        if !handler.claim(self.events.ids().session_id()) {
            return Ok(None);
        }
        let work = self.inside(async {
            handler.function::<Function<T, R>>()?(payload).await.map_err(|error| describe(&*error))
        });
        let outcome = match self.limit(handler) {
            Some(limit) => timeout(limit, work).await.unwrap_or_else(|_| Err(overran(limit))),
            None => work.await,
        };
        match outcome.map_err(|error| self.failed(handler, &error)) {
            Ok(answer) => Ok(Some(answer)),
            Err(_) if handler.hook.advisory => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Runs a handler's code one level deeper, with a panic as its error.
    pub(super) async fn inside<R>(
        &self,
        work: impl Future<Output = Result<R, String>>,
    ) -> Result<R, String> {
        Depth::Hooks
            .around(self.depth, unwind::catch_async(work))
            .await
            .map_err(|panic| panic.to_string())?
    }

    pub(super) fn limit(&self, handler: &Handler) -> Option<Duration> {
        handler.hook.timeout.or(self.default_timeout)
    }

    /// Publishes the failure, and gives the error that it is unless the handler is advisory.
    pub(super) fn failed(&self, handler: &Handler, error: &str) -> HookError {
        self.announce_failure(&handler.hook.name, error, handler.hook.advisory);
        self.error(HookErrorKind::Failed, &handler.hook.name, error)
    }

    pub(super) fn error(&self, kind: HookErrorKind, handler: &str, reason: &str) -> HookError {
        HookError::new(
            self.point,
            kind,
            vec![(handler.to_owned(), self.events.redactor().redact(reason).into_owned())],
        )
    }

    fn announce_failure(&self, name: &str, error: &str, advisory: bool) {
        self.events.announce(|| HookFailed { name: name.into(), error: error.into(), advisory });
    }
}

pub(super) fn overran(limit: Duration) -> String {
    format!("it overran its time limit of {limit:?}")
}
