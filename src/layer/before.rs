use std::sync::Arc;
use std::task::{Context, Poll};

use serde_json::Value;
use tower::{Layer, Service};

use crate::hook::Action;
use crate::service::{ResponseFuture, poll_ready};
use crate::util::unwind;
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService, Verdict};

/// A layer that lets a call pass, blocks it, or gives it another input.
///
/// It runs once, where it stands, so it may have side effects; a rule that must hold whatever
/// happens further in is a [`Policy`](crate::policy::Policy). A panic refuses the call, and an input
/// that is no JSON object goes on only if it is replaced. The service passes backpressure on.
///
/// ```
/// use tower_tool::Verdict;
/// use tower_tool::layer::before;
///
/// let layer = before(|call| match call.name() {
///     "deploy" => Verdict::block("No deploys on Fridays."),
///     _ => Verdict::pass(),
/// });
/// ```
pub fn before<F>(f: F) -> BeforeLayer<F>
where
    F: Fn(&ToolCall) -> Verdict<Value> + Send + Sync + 'static,
{
    BeforeLayer { f: Arc::new(f) }
}

/// The layer from [`before`].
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
        let refusal = match unwind::catch(|| (self.f)(&call).into_action()) {
            // The function cannot have seen what a broken input means, so its pass does not count.
            Ok(Action::Pass) => match call.check_input() {
                Ok(()) => return ResponseFuture::forward(&mut self.inner, call),
                Err(error) => error,
            },
            Ok(Action::Modify { reason, value }) => {
                call.replace_input(reason, value);
                return ResponseFuture::forward(&mut self.inner, call);
            }
            Ok(Action::Block { reason }) => ToolError::new(ErrorKind::Denied, reason),
            Err(panic) => ToolError::new(
                ErrorKind::InterceptorFailed,
                "The call was refused because a check on it failed.",
            )
            .with_cause(panic),
        };
        ResponseFuture::refuse(&mut self.inner, call.stamp(refusal.with_started(false)))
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
