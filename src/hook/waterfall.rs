//! The engine of every waterfall: those that hosts define, and the interceptors of tool calls.

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::dispatch::overran;
use super::point::point;
use super::{Dispatch, Handler, Hook, HookError, HookErrorKind, Hooks};
use crate::service::Next;
use crate::util::depth;
use crate::util::in_flight::InFlight;
use crate::util::registration::Registration;
use crate::util::unwind::{self, Panic};
use crate::util::wakers::Wakers;

point! {
    /// A point whose handlers wrap `next`, as layers wrap a tool: a request of type `Req` goes in
    /// and a `Result<T, E>` comes out. A second `next.run` runs the whole inner chain again.
    ///
    /// ```
    /// use tower_tool::hook::Waterfall;
    ///
    /// const ASK_MODEL: Waterfall<String, String> = Waterfall::new("llm.ask");
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// # let runtime = tower_tool::Runtime::builder().start().await?;
    /// ASK_MODEL.on(&runtime, "try twice", |prompt, next| async move {
    ///     match next.run(prompt.clone()).await {
    ///         Err(_) => next.run(prompt).await,
    ///         answer => answer,
    ///     }
    /// });
    /// let model = |prompt: String| async move { Ok(prompt.to_uppercase()) };
    /// assert_eq!(ASK_MODEL.dispatch(&runtime, "hi".into(), model).await?, "HI");
    /// # Ok(()) }
    /// ```
    Waterfall<Req, T, E = BoxError>
}

impl<Req, T, E> Waterfall<Req, T, E>
where
    Req: Clone + Send + 'static,
    T: Clone + Send + 'static,
    E: From<HookError> + Display + Send + 'static,
{
    /// Registers a handler, which is cloned for each dispatch. An error that it returns counts as
    /// its own failure unless `next` gave it one.
    pub fn on<F, Fut>(
        &self,
        hooks: impl Into<Hooks>,
        hook: impl Into<Hook>,
        handler: F,
    ) -> Registration
    where
        F: FnOnce(Req, Next<Req, Result<T, E>>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let function: Wrap<Self> =
            Box::new(move |request, next| Box::pin(handler.clone()(request, next)));
        hooks.into().add(self.name, hook.into(), function)
    }

    /// Sends `request` through the handlers to `end`, which does the work.
    pub fn dispatch<F, Fut>(
        self,
        hooks: impl Into<Hooks>,
        request: Req,
        end: F,
    ) -> BoxFuture<'static, Result<T, E>>
    where
        F: FnOnce(Req) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
    {
        let end = Next::from_fn(move |request| Box::pin(end.clone()(request)));
        let run = ChainRun::<Self>::new(Dispatch::of(hooks.into(), self.name), end);
        // Boxed: the compiler cannot prove an `async fn` over `BoxError` to be `Send`, so it could
        // be awaited neither in a handler nor in a spawned task.
        Box::pin(async move { run.dispatch.guard(run.clone().run(0, request)).await? })
    }
}

impl<Req, T, E> WaterfallTypes for Waterfall<Req, T, E>
where
    Req: Clone + Send + 'static,
    T: Clone + Send + 'static,
    E: From<HookError> + Display + Send + 'static,
{
    type Request = Req;
    type Output = T;
    type Error = E;

    fn keep(result: &Result<T, E>) -> Option<Result<T, E>> {
        result.as_ref().ok().cloned().map(Ok)
    }

    fn as_failure(error: &E) -> Option<String> {
        Some(error.to_string())
    }

    fn stopped(failure: HookError, returned: Option<E>) -> E {
        returned.unwrap_or_else(|| failure.into())
    }

    fn end_panicked(_: Panic, failure: HookError) -> E {
        failure.into()
    }
}

/// What the engine must know of a waterfall's types.
pub(crate) trait WaterfallTypes: 'static {
    type Request: Clone + Send + 'static;
    type Output: Send + 'static;
    type Error: Send + 'static;

    /// A copy of what `next` gave, to go on with if an advisory handler fails afterwards.
    fn keep(result: &Answer<Self>) -> Option<Answer<Self>>;
    /// The text of an error of a handler's own making, unless that is a decision.
    fn as_failure(error: &Self::Error) -> Option<String>;
    /// The result after a handler failed, perhaps by returning an error.
    fn stopped(failure: HookError, returned: Option<Self::Error>) -> Self::Error;
    fn end_panicked(panic: Panic, failure: HookError) -> Self::Error;
}

type Answer<F> = Result<<F as WaterfallTypes>::Output, <F as WaterfallTypes>::Error>;
type Inner<F> = Next<<F as WaterfallTypes>::Request, Answer<F>>;
pub(crate) type Wrap<F> = Box<
    dyn Fn(<F as WaterfallTypes>::Request, Inner<F>) -> BoxFuture<'static, Answer<F>> + Send + Sync,
>;

/// One request's way through a chain.
pub(crate) struct ChainRun<F: WaterfallTypes> {
    dispatch: Dispatch,
    end: Inner<F>,
}

impl<F: WaterfallTypes> ChainRun<F> {
    pub(crate) fn new(dispatch: Dispatch, end: Inner<F>) -> Arc<Self> {
        Arc::new(Self { dispatch, end })
    }

    /// Runs the chain from the handler at `from` inwards.
    pub(crate) fn run(
        self: Arc<Self>,
        from: usize,
        request: F::Request,
    ) -> BoxFuture<'static, Answer<F>> {
        Box::pin(async move {
            if depth::is_stack_deep() {
                return depth::on_new_task(self.run(from, request)).await;
            }
            self.dispatch.check_cancellation().map_err(|error| F::stopped(error, None))?;
            let Dispatch { chain, events, point, .. } = &self.dispatch;
            let mut handlers = (from..).zip(chain.iter_from(from));
            if let Some((place, handler)) =
                handlers.find(|(_, handler)| handler.claim(events.ids().session_id()))
            {
                return self.wrap(handler, place + 1, request).await;
            }
            let end = async { self.end.run(request).await };
            unwind::catch_async(end).await.unwrap_or_else(|panic| {
                let failure = self.dispatch.error(HookErrorKind::Failed, point, &panic.to_string());
                Err(F::end_panicked(panic, failure))
            })
        })
    }

    async fn wrap(
        self: &Arc<Self>,
        handler: &Handler,
        inner: usize,
        request: F::Request,
    ) -> Answer<F> {
        let limit = self.dispatch.limit(handler);
        let spare = handler.hook.advisory.then(|| request.clone());
        let tracker = Arc::new(NextTracker::<F> {
            keeps: spare.is_some(),
            state: Mutex::new(NextState::Nothing),
            runs: limit.map(|_| InFlight::default()),
        });
        let (run, watched) = (self.clone(), tracker.clone());
        let next = Next::from_fn(move |request| {
            Box::pin(watched.clone().watch(run.clone().run(inner, request)))
        });

        let outcome = tokio::select! {
            biased;
            outcome = self.dispatch.inside(async { Ok(handler.function::<Wrap<F>>()?(request, next).await) }) => outcome,
            // Outside tokio's budget, which a busy handler could use up in every poll.
            limit = unconstrained(tracker.overrun(limit)) => Err(overran(limit)),
        };
        let (why, returned) = match outcome {
            Ok(Err(error))
                if !matches!(*tracker.state.lock(), NextState::Ended { failed: true, .. }) =>
            {
                match F::as_failure(&error) {
                    Some(why) => (why, Some(error)),
                    None => return Err(error),
                }
            }
            Ok(answer) => return answer,
            Err(why) => (why, None),
        };
        let failure = self.dispatch.failed(handler, &why);
        let state =
            std::mem::replace(&mut *tracker.state.lock(), NextState::Failed(failure.clone()));
        match (spare, state) {
            (Some(request), NextState::Nothing) => self.clone().run(inner, request).await,
            (_, NextState::Ended { kept: Some(answer), .. }) => answer,
            // Work that has begun is never repeated on a failed handler's behalf.
            _ => Err(F::stopped(failure, returned)),
        }
    }
}

/// Watches what one handler does with its `next`.
struct NextTracker<F: WaterfallTypes> {
    keeps: bool,
    state: Mutex<NextState<F>>,
    /// The runs of `next` that are under way, if the handler has a time limit.
    runs: Option<InFlight<()>>,
}

enum NextState<F: WaterfallTypes> {
    Nothing,
    Begun,
    /// Whether any run failed, and the last one's result.
    Ended {
        failed: bool,
        kept: Option<Answer<F>>,
    },
    /// The handler failed, so a `next` that it left with another task may not run.
    Failed(HookError),
}

impl<F: WaterfallTypes> NextTracker<F> {
    async fn watch(self: Arc<Self>, run: BoxFuture<'static, Answer<F>>) -> Answer<F> {
        match &mut *self.state.lock() {
            state @ NextState::Nothing => *state = NextState::Begun,
            NextState::Failed(failure) => return Err(F::stopped(failure.clone(), None)),
            _ => {}
        }
        let under_way = self.runs.as_ref().map(UnderWay::begin);
        let answer = run.await;
        drop(under_way);
        let kept = if self.keeps { F::keep(&answer) } else { None };
        let mut state = self.state.lock();
        if !matches!(*state, NextState::Failed(_)) {
            let failed = answer.is_err() || matches!(*state, NextState::Ended { failed: true, .. });
            *state = NextState::Ended { failed, kept };
        }
        answer
    }

    /// Ends when the handler has spent its limit outside `next`.
    async fn overrun(&self, limit: Option<Duration>) -> Duration {
        let (Some(limit), Some(runs)) = (limit, &self.runs) else {
            return std::future::pending().await;
        };
        let mut left = limit;
        loop {
            runs.idle().await;
            let since = Instant::now();
            if timeout(left, runs.wait_until(|count| count > 0)).await.is_err() {
                return limit;
            }
            left = left.saturating_sub(since.elapsed());
        }
    }
}

/// One run of `next`, which counts as under way until this is dropped.
struct UnderWay<'a>(&'a InFlight<()>, u32);

impl<'a> UnderWay<'a> {
    fn begin(runs: &'a InFlight<()>) -> Self {
        let mut wakers = Wakers::default();
        let key = runs.lock().enter((), &mut wakers);
        Self(runs, key)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.leave(self.1);
    }
}
