use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::{Layer, Service};

use super::{ResponseFuture, ToolService, poll_ready};
use crate::call::{Keys, Origin, ToolCall, ToolError, ToolOutput, ToolResult};
use crate::event::Events;
use crate::util::unwind;
use crate::util::wakers::Wakers;

/// Publishes `tool.requested` for each call and one `tool.finished` or `tool.failed`, also if the
/// call is dropped. Lends its channel and its redactor to the layers beneath it.
///
/// For stacks without a [`Runtime`](crate::Runtime), which does this itself: put it outermost. Among
/// a runtime's layers it would begin a new call, which the toolbox refuses. The service passes
/// backpressure on.
///
/// ```
/// use tower_tool::{event::Events, layer::ObserveLayer, testing::MockTool};
///
/// let events = Events::default();
/// let endings = events.subscribe(["tool.finished", "tool.failed"]);
/// let stack = tower::ServiceBuilder::new().layer(ObserveLayer::new(events)).service(MockTool::new());
/// ```
#[derive(Clone, Debug)]
pub struct ObserveLayer {
    events: Arc<Events>,
}

impl ObserveLayer {
    /// Publishes on `events`.
    pub fn new(events: Events) -> Self {
        Self { events: Arc::new(events) }
    }
}

impl<S> Layer<S> for ObserveLayer {
    type Service = Observe<S>;

    fn layer(&self, inner: S) -> Observe<S> {
        Observe { inner, events: self.events.clone() }
    }
}

/// The service of [`ObserveLayer`].
#[derive(Clone, Debug)]
pub struct Observe<S> {
    inner: S,
    events: Arc<Events>,
}

impl<S: ToolService> Service<ToolCall> for Observe<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ObserveFuture<ResponseFuture<S::Future>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let origin = Origin::Observer(self.events.clone());
        let call = call.enter(origin, Keys::default(), &mut Wakers::default());
        ObserveFuture { inner: Some(ResponseFuture::forward(&mut self.inner, call.clone())), call }
    }
}

pin_project! {
    /// The future of [`Observe`].
    pub struct ObserveFuture<F> {
        // `None` once the call has ended.
        #[pin]
        inner: Option<F>,
        call: ToolCall,
    }

    impl<F> PinnedDrop for ObserveFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            if this.inner.is_some() {
                this.call.cancel_scope();
                let _ = this.end(Err(ToolError::dropped()));
            }
        }
    }
}

impl<F> ObserveFuture<F> {
    fn end(self: Pin<&mut Self>, result: ToolResult) -> ToolResult {
        let mut this = self.project();
        // The work goes first, so that what it says on being dropped comes before the last event.
        let _ = unwind::catch(|| this.inner.set(None));
        this.call.end(result, &mut Wakers::default())
    }
}

impl<F: Future<Output = ToolResult>> Future for ObserveFuture<F> {
    type Output = ToolResult;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.as_mut().project();
        let inner = this.inner.as_pin_mut().expect("polled after completion");
        let poll = this.call.nested(|| unwind::catch(|| inner.poll(cx)));
        // A panic that no supervisor caught is an ending too.
        let result = ready!(poll.unwrap_or_else(|panic| Poll::Ready(Err(panic.into()))));
        Poll::Ready(self.end(result))
    }
}

opaque_debug!(ObserveFuture<F>);
