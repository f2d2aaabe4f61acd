//! Policies that await.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::timeout;
use tower::BoxError;

use crate::call::{ToolCall, ToolError};
use crate::policy::{Decision, enforce};
use crate::util::depth::Depth;
use crate::util::unwind;

/// What an [async policy](super::PermissionLayer::from_async) may return: a [`Decision`], or a
/// `Result<Decision, BoxError>` so that it can use `?`.
#[diagnostic::on_unimplemented(
    message = "an async policy cannot return `{Self}`",
    note = "return a `Decision`, or `Ok(decision)` with any error converted by `?`"
)]
pub trait IntoDecision: sealed::Sealed {}

impl IntoDecision for Decision {}
impl IntoDecision for Result<Decision, BoxError> {}

mod sealed {
    use super::{BoxError, Decision};

    pub trait Sealed {
        fn into_result(self) -> Result<Decision, BoxError>;
    }

    impl Sealed for Decision {
        fn into_result(self) -> Result<Decision, BoxError> {
            Ok(self)
        }
    }

    impl Sealed for Result<Decision, BoxError> {
        fn into_result(self) -> Self {
            self
        }
    }
}

type Function = dyn Fn(ToolCall) -> BoxFuture<'static, Result<Decision, BoxError>> + Send + Sync;

/// An async policy with its type erased.
#[derive(Clone)]
pub(super) struct Lookup(Arc<Function>);

impl Lookup {
    pub(super) fn new<F, Fut>(decide: F) -> Self
    where
        F: FnOnce(ToolCall) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output: IntoDecision> + Send + 'static,
    {
        Self(Arc::new(move |call| {
            let deciding = decide.clone()(call);
            Box::pin(async move { sealed::Sealed::into_result(deciding.await) })
        }))
    }

    /// An error, a panic or an overrun refuses the call.
    pub(super) async fn decide(
        &self,
        call: &ToolCall,
        limit: Duration,
    ) -> Result<Decision, ToolError> {
        let level = super::nested_level(call)?;
        let deciding = unwind::catch_async(async { (self.0)(call.clone()).await });
        let outcome = tokio::select! {
            biased;
            () = call.cancelled() => return Err(enforce::cancelled(call)),
            outcome = timeout(limit, Depth::Calls.around(level, deciding)) => outcome,
        };
        let decided = match outcome {
            Ok(decided) => decided.unwrap_or_else(|panic| Err(panic.into())),
            Err(_) => Err(format!("it overran its time limit of {limit:?}").into()),
        };
        decided.map_err(|error| enforce::decider_failed(call, "policy", error))
    }
}
