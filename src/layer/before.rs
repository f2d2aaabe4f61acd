use std::sync::Arc;
use std::task::{Context, Poll};

use serde_json::Value;
use tower::{Layer, Service};

use crate::service::{ResponseFuture, poll_ready};
use crate::util::unwind;
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService, Verdict};

/// Creates a layer from a function that lets a call pass, blocks it or replaces its input.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ToolCall, Verdict, layer::before, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let layer = before(|call| match call.name() {
///     "deploy" => Verdict::block("No deploys this week."),
///     _ => Verdict::pass(),
/// });
///
/// let tool = MockTool::new();
/// let result = layer.layer(tool.clone()).oneshot(ToolCall::from_json("deploy", "{}")).await;
/// assert_eq!(result.unwrap_err().to_string(), "No deploys this week.");
/// assert_eq!(tool.call_count(), 0);
/// # Ok(()) }
/// ```
///
/// The function runs once, at this place in the stack, so it may have side effects. It does not see
/// what later layers do to the call. For a rule that must hold whatever they do, write a
/// [`Policy`](crate::policy::Policy).
///
/// If the function panics, the call is refused. An input that is not a JSON object is refused too,
/// unless the function replaces it.
///
/// The service passes backpressure on.
pub fn before<F>(f: F) -> BeforeLayer<F>
where
    F: Fn(&ToolCall) -> Verdict<Value> + Send + Sync + 'static,
{
    BeforeLayer { f: Arc::new(f) }
}

/// The layer that [`before`] returns.
///
/// ```
/// use serde_json::{Value, json};
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{BeforeLayer, before};
/// use tower_tool::{ToolCall, Verdict, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// fn default_path(path: &'static str) -> BeforeLayer<impl Fn(&ToolCall) -> Verdict<Value>> {
///     before(move |call| match call.input().get("path") {
///         None => Verdict::modify("default path", json!({"path": path})),
///         Some(_) => Verdict::pass(),
///     })
/// }
///
/// let tool = MockTool::new();
/// default_path("src").layer(tool.clone()).oneshot(ToolCall::from_json("list", "{}")).await?;
/// assert_eq!(tool.inputs(), [json!({"path": "src"})]);
/// # Ok(()) }
/// ```
pub struct BeforeLayer<F> {
    f: Arc<F>,
}

impl<S, F> Layer<S> for BeforeLayer<F> {
    type Service = Before<S, F>;

    fn layer(&self, inner: S) -> Before<S, F> {
        Before { inner, f: self.f.clone() }
    }
}

/// The service from [`before`].
pub struct Before<S, F> {
    inner: S,
    f: Arc<F>,
}

impl<S: ToolService, F: Fn(&ToolCall) -> Verdict<Value>> Service<ToolCall> for Before<S, F> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        if call.has_run() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let refusal = match unwind::catch(|| (self.f)(&call)) {
            // The function cannot have seen what a broken input means, so its pass does not count.
            Ok(Verdict::Pass) => match call.check_input() {
                Ok(()) => return ResponseFuture::forward(&mut self.inner, call),
                Err(error) => error,
            },
            Ok(Verdict::Modify { reason, value }) => {
                call.replace_input(reason, value);
                return ResponseFuture::forward(&mut self.inner, call);
            }
            Ok(Verdict::Block { reason }) => ToolError::new(ErrorKind::Denied, reason),
            Err(panic) => ToolError::new(
                ErrorKind::InterceptorFailed,
                "The call was refused because a check on it failed.",
            )
            .with_cause(panic),
        };
        ResponseFuture::refuse(&mut self.inner, call.complete_error(refusal.with_started(false)))
    }
}

impl<F> Clone for BeforeLayer<F> {
    fn clone(&self) -> Self {
        Self { f: self.f.clone() }
    }
}

impl<S: Clone, F> Clone for Before<S, F> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), f: self.f.clone() }
    }
}

opaque_debug!(BeforeLayer<F>, Before<S, F>);
