use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower::{Layer, Service};

use crate::service::{ResponseFuture, poll_ready};
use crate::util::unwind;
use crate::{
    ErrorKind, IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult, ToolService, Verdict,
};

/// Creates a layer from a function that lets a result pass, withholds it or replaces it.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ToolCall, Verdict, layer::after, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let layer = after(|call, result| match result {
///     Ok(output) if call.name() == "fetch" => {
///         let marked = output.clone().with_context("This text is from the web.");
///         Verdict::modify("mark as untrusted", Ok(marked))
///     }
///     _ => Verdict::pass(),
/// });
///
/// let output = layer.layer(MockTool::new()).oneshot(ToolCall::from_json("fetch", "{}")).await?;
/// assert_eq!(output.to_text(), "ok\nThis text is from the web.");
/// # Ok(()) }
/// ```
///
/// The function sees errors as well as successes. If it panics, the result is withheld.
///
/// The service passes backpressure on.
pub fn after<F>(f: F) -> AfterLayer<F>
where
    F: Fn(&ToolCall, &ToolResult) -> Verdict<ToolResult> + Send + Sync + 'static,
{
    AfterLayer { f: Arc::new(f) }
}

/// The layer that [`after`] returns.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{AfterLayer, after};
/// use tower_tool::{ToolCall, ToolOutput, ToolResult, Verdict, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// fn withhold(word: &'static str) -> AfterLayer<impl Fn(&ToolCall, &ToolResult) -> Verdict<ToolResult>> {
///     after(move |_call, result| match result {
///         Ok(output) if output.to_text().contains(word) => Verdict::block("You may not read this."),
///         _ => Verdict::pass(),
///     })
/// }
///
/// let tool = MockTool::answering(|_| Ok(ToolOutput::text("CONFIDENTIAL: the plan")));
/// let result = withhold("CONFIDENTIAL").layer(tool).oneshot(ToolCall::from_json("read", "{}")).await;
/// assert_eq!(result.unwrap_err().output().to_text(), "You may not read this.");
/// # Ok(()) }
/// ```
pub struct AfterLayer<F> {
    f: Arc<F>,
}

impl<S, F> Layer<S> for AfterLayer<F> {
    type Service = After<S, F>;

    fn layer(&self, inner: S) -> After<S, F> {
        After { inner, f: self.f.clone() }
    }
}

/// The service from [`after`].
pub struct After<S, F> {
    inner: S,
    f: Arc<F>,
}

impl<S: ToolService, F: Fn(&ToolCall, &ToolResult) -> Verdict<ToolResult>> Service<ToolCall>
    for After<S, F>
{
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = AfterFuture<S::Future, F>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        AfterFuture {
            inner: ResponseFuture::forward(&mut self.inner, call.clone()),
            call,
            f: self.f.clone(),
        }
    }
}

pin_project! {
    /// The future of [`After`].
    pub struct AfterFuture<Fut, F> {
        #[pin]
        inner: ResponseFuture<Fut>,
        call: ToolCall,
        f: Arc<F>,
    }
}

impl<Fut, E, F> Future for AfterFuture<Fut, F>
where
    Fut: Future<Output = Result<ToolOutput, E>>,
    E: IntoToolError,
    F: Fn(&ToolCall, &ToolResult) -> Verdict<ToolResult>,
{
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.project();
        let call = &*this.call;
        let result = ready!(this.inner.poll(cx)).map_err(|error| call.complete_error(error));
        let started = result.as_ref().err().is_none_or(ToolError::started);
        let (reason, changed) = match unwind::catch(|| (this.f)(call, &result)) {
            Ok(Verdict::Pass) => return Poll::Ready(result),
            Ok(Verdict::Modify { reason, value }) => (reason, value),
            Ok(Verdict::Block { reason }) => {
                (reason.clone(), Err(ToolError::new(ErrorKind::Denied, reason)))
            }
            Err(panic) => {
                let error = ToolError::new(
                    ErrorKind::InterceptorFailed,
                    "The result was withheld because a check on it failed.",
                );
                ("withheld: a check on it failed".to_owned(), Err(error.with_cause(panic)))
            }
        };
        call.explain_result(reason);
        Poll::Ready(changed.map_err(|error| call.complete_error(error.with_started(started))))
    }
}

impl<F> Clone for AfterLayer<F> {
    fn clone(&self) -> Self {
        Self { f: self.f.clone() }
    }
}

impl<S: Clone, F> Clone for After<S, F> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), f: self.f.clone() }
    }
}

opaque_debug!(AfterLayer<F>, After<S, F>, AfterFuture<Fut, F>);
