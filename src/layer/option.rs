use tower::Layer;
use tower::util::{Either, MapErr};

use crate::error::{IntoToolError, ToolError};
use crate::service::ToolService;

/// The layer from [`RuntimeBuilder::option_layer`](crate::RuntimeBuilder::option_layer). Unlike
/// tower's, it takes a layer that changes the error type. The service passes backpressure on.
#[derive(Clone, Debug)]
pub struct OptionLayer<L>(Option<L>);

impl<L> OptionLayer<L> {
    pub(crate) fn new(layer: Option<L>) -> Self {
        Self(layer)
    }
}

type Unified<S> = MapErr<S, fn(<S as tower::Service<crate::ToolCall>>::Error) -> ToolError>;

fn unify<S: ToolService>(service: S) -> Unified<S> {
    MapErr::new(service, IntoToolError::into_tool_error)
}

impl<S: ToolService, L: Layer<S, Service: ToolService>> Layer<S> for OptionLayer<L> {
    type Service = Either<Unified<L::Service>, Unified<S>>;

    fn layer(&self, inner: S) -> Self::Service {
        match &self.0 {
            Some(layer) => Either::Left(unify(layer.layer(inner))),
            None => Either::Right(unify(inner)),
        }
    }
}
