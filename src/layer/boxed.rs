use std::sync::Arc;

use tower::Layer;

use crate::ToolService;
use crate::service::Next;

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

opaque_debug!(BoxLayer);
