use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::Either;
use pin_project_lite::pin_project;
use tower::{Layer, Service};

use crate::service::{ResponseFuture, poll_ready};
use crate::{IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Applies a layer if there is one, and otherwise passes calls on unchanged.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{BudgetLayer, OptionLayer};
/// use tower_tool::{ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let send = |max_calls: Option<u32>| {
///     let layer = OptionLayer::new(max_calls.map(BudgetLayer::total));
///     layer.layer(MockTool::new()).oneshot(ToolCall::from_json("search", "{}"))
/// };
/// assert!(send(Some(0)).await.is_err());
/// assert!(send(None).await.is_ok());
/// # Ok(()) }
/// ```
///
/// Unlike tower's `option_layer`, this accepts a layer that changes the error type.
///
/// The service passes backpressure on.
#[derive(Clone, Debug)]
pub struct OptionLayer<L>(Option<L>);

impl<L> OptionLayer<L> {
    /// Applies the layer if there is one.
    pub fn new(layer: Option<L>) -> Self {
        Self(layer)
    }
}

impl<S, L: Layer<S>> Layer<S> for OptionLayer<L> {
    type Service = Optional<L::Service, S>;

    fn layer(&self, inner: S) -> Self::Service {
        Optional(match &self.0 {
            Some(layer) => Either::Left(layer.layer(inner)),
            None => Either::Right(inner),
        })
    }
}

/// The service of [`OptionLayer`].
#[derive(Clone, Debug)]
pub struct Optional<With, Without>(Either<With, Without>);

impl<With: ToolService, Without: ToolService> Service<ToolCall> for Optional<With, Without> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = OptionalFuture<With::Future, Without::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        match &mut self.0 {
            Either::Left(with) => poll_ready(with, cx),
            Either::Right(without) => poll_ready(without, cx),
        }
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let inner = match &mut self.0 {
            Either::Left(with) => Either::Left(ResponseFuture::forward(with, call)),
            Either::Right(without) => Either::Right(ResponseFuture::forward(without, call)),
        };
        OptionalFuture { inner }
    }
}

pin_project! {
    /// The future of [`Optional`].
    pub struct OptionalFuture<A, B> {
        #[pin]
        inner: Either<ResponseFuture<A>, ResponseFuture<B>>,
    }
}

impl<A, B, EA: IntoToolError, EB: IntoToolError> Future for OptionalFuture<A, B>
where
    A: Future<Output = Result<ToolOutput, EA>>,
    B: Future<Output = Result<ToolOutput, EB>>,
{
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        self.project().inner.poll(cx)
    }
}

opaque_debug!(OptionalFuture<A, B>);
