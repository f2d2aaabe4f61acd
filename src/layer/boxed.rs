use std::sync::Arc;

use tower::Layer;

use crate::ToolService;
use crate::service::Next;

/// Erases the type of a layer, so that a stack can be chosen at run time.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{BoxLayer, BudgetLayer, RedactLayer};
/// use tower_tool::{ErrorKind, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let chosen = vec![BoxLayer::new(RedactLayer::new()), BoxLayer::new(BudgetLayer::total(1))];
/// let service = BoxLayer::from_iter(chosen).layer(MockTool::new());
///
/// let send = || service.clone().oneshot(ToolCall::from_json("search", "{}"));
/// assert!(send().await.is_ok());
/// assert_eq!(send().await.unwrap_err().kind(), ErrorKind::Denied);
/// # Ok(()) }
/// ```
///
/// Collecting several boxed layers gives one layer, in which the first is outermost.
///
/// The service is always ready, which hides a limit from a `LoadShed` above it. Put those two into
/// the same box.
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

opaque_debug!(BoxLayer);
