use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::util::BoxCloneSyncService;
use tower::{Layer, Service, ServiceExt};

use super::Next;
use crate::{IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Any layer with its type erased, for stacks that are chosen at run time.
///
/// Its service is always ready, so box a `LoadShed` together with the limit beneath it. Collecting
/// several gives one, with the first outermost.
///
/// ```
/// use std::time::Duration;
/// use tower_tool::layer::{BoxLayer, TimeoutLayer};
///
/// let chosen = vec![
///     BoxLayer::new(TimeoutLayer::new(Duration::from_secs(5))),
///     BoxLayer::new(tower::limit::ConcurrencyLimitLayer::new(4)),
/// ];
/// let builder = tower_tool::Runtime::builder().layer(BoxLayer::from_iter(chosen));
/// ```
#[derive(Clone)]
pub struct BoxLayer(Arc<dyn Fn(Next) -> Next + Send + Sync>);

impl BoxLayer {
    /// Erases the type of `layer`.
    pub fn new<L>(layer: L) -> Self
    where
        L: Layer<Next, Service: ToolService> + Send + Sync + 'static,
    {
        Self(Arc::new(move |inner| Next::new(layer.layer(inner))))
    }
}

impl<S: ToolService> Layer<S> for BoxLayer {
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        (self.0)(Next::new(inner))
    }
}

impl FromIterator<BoxLayer> for BoxLayer {
    fn from_iter<I: IntoIterator<Item = BoxLayer>>(layers: I) -> Self {
        let layers: Vec<_> = layers.into_iter().collect();
        Self(Arc::new(move |inner| {
            layers.iter().rev().fold(inner, |inner, layer| (layer.0)(inner))
        }))
    }
}

/// What a [tool's own layer](crate::Tool::layer) wraps. Unlike [`Next`], it passes backpressure on.
#[derive(Clone)]
pub struct BoxService(BoxCloneSyncService<ToolCall, ToolOutput, ToolError>);

impl BoxService {
    pub(crate) fn new(service: impl ToolService) -> Self {
        Self(BoxCloneSyncService::new(service.map_err(IntoToolError::into_tool_error)))
    }
}

impl Service<ToolCall> for BoxService {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        self.0.call(call)
    }
}

opaque_debug!(BoxLayer, BoxService);
