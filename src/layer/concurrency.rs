use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{Layer, Service};

use crate::service::{ResponseFuture, ready_then_call};
use crate::{ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Limits how many calls run at once, without a deadlock when a tool calls other tools.
///
/// ```
/// use std::time::{Duration, Instant};
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ToolCall, layer::ConcurrencyLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let tool = MockTool::new().delay(Duration::from_millis(10));
/// let service = ConcurrencyLayer::new(1).layer(tool);
///
/// let send = || service.clone().oneshot(ToolCall::from_json("build", "{}"));
/// let began = Instant::now();
/// tokio::try_join!(send(), send())?;
/// // The second call had to wait for the first.
/// assert!(began.elapsed() >= Duration::from_millis(20));
/// # Ok(()) }
/// ```
///
/// Under tower's `ConcurrencyLimitLayer`, a nested call can wait for ever for the permit that its
/// parent holds. Here a nested call borrows its parent's permit or takes a free one, whichever it
/// gets first.
///
/// Each service that the layer makes has a limit of its own, which its clones share. The service is
/// always ready, and calls wait in order of arrival.
#[derive(Clone, Debug)]
pub struct ConcurrencyLayer {
    calls: usize,
}

impl ConcurrencyLayer {
    /// Lets this many calls run at once. A limit of zero is taken as one.
    pub fn new(calls: usize) -> Self {
        Self { calls: calls.clamp(1, Semaphore::MAX_PERMITS) }
    }
}

impl<S> Layer<S> for ConcurrencyLayer {
    type Service = Concurrency<S>;

    fn layer(&self, inner: S) -> Concurrency<S> {
        Concurrency { inner, limit: Arc::new(Semaphore::new(self.calls)) }
    }
}

/// The service of [`ConcurrencyLayer`].
#[derive(Clone, Debug)]
pub struct Concurrency<S> {
    inner: S,
    limit: Arc<Semaphore>,
}

/// A running call's place under one limit.
struct Place {
    limit: Arc<Semaphore>,
    /// The one permit that the call lends to its nested calls.
    loan: Arc<Semaphore>,
    _permit: OwnedSemaphorePermit,
    /// Keeps a borrowed place taken if the lender ends first.
    _lender: Option<Arc<Place>>,
}

/// The places of the calls that a call is nested in, the nearest last.
#[derive(Clone, Default)]
struct Enclosing(Vec<Weak<Place>>);

tokio::task_local! {
    /// A child call finds the enclosing places in its extensions. A call that a tool sends straight
    /// to a runtime has no such extension, so it finds them here.
    static ENCLOSING: Enclosing;
}

impl Enclosing {
    fn of(call: &ToolCall) -> Self {
        call.extension().cloned().or_else(|| ENCLOSING.try_get().ok()).unwrap_or_default()
    }

    async fn take_place(&self, limit: Arc<Semaphore>) -> Place {
        let mut places = self.0.iter().rev().filter_map(Weak::upgrade);
        let lender = places.find(|place| Arc::ptr_eq(&place.limit, &limit));
        let borrowed = async { lender.as_ref()?.loan.clone().acquire_owned().await.ok() };
        let (permit, is_borrowed) = tokio::select! {
            biased;
            Some(permit) = borrowed => (permit, true),
            permit = limit.clone().acquire_owned() => (permit.expect("it is never closed"), false),
        };
        let loan = Arc::new(Semaphore::new(1));
        Place { limit, loan, _permit: permit, _lender: lender.filter(|_| is_borrowed) }
    }
}

async fn run<S: ToolService>(inner: S, limit: Arc<Semaphore>, call: ToolCall) -> ToolResult {
    let mut enclosing = Enclosing::of(&call);
    let place = tokio::select! {
        biased;
        () = call.cancelled() => return Err(call.complete_error(ToolError::cancelled().with_started(false))),
        place = enclosing.take_place(limit) => Arc::new(place),
    };
    enclosing.0.push(Arc::downgrade(&place));
    ENCLOSING.scope(enclosing.clone(), ready_then_call(inner, call.with_extension(enclosing))).await
}

impl<S: ToolService> Service<ToolCall> for Concurrency<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        // An external call takes a place until it is handed off, since a local tool may stand in.
        if call.has_run() {
            return ResponseFuture::when_ready(&mut self.inner, call);
        }
        ResponseFuture::deferred(run(self.inner.clone(), self.limit.clone(), call))
    }
}
