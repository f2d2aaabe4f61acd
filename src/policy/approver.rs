use std::sync::Arc;

use tower::BoxError;

use super::{Answer, ApprovalRequest};
use crate::call::ToolResult;

/// Puts a policy's question to a person. Any `Fn(ApprovalRequest) -> impl Future<Output = Answer>`
/// is one.
///
/// The future is dropped if the call is cancelled or the time for an answer runs out. An error or
/// a panic refuses the call, and the model reads the error only if it is a [`ToolError`](crate::ToolError).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an approver",
    note = "write a closure as `|request: ApprovalRequest| async move {{ Answer::Once }}`; it must be `Fn + Send + Sync`"
)]
pub trait Approver: Send + Sync + 'static {
    /// Asks, and waits for the answer.
    fn ask(
        &self,
        request: ApprovalRequest,
    ) -> impl Future<Output = Result<Answer, BoxError>> + Send;

    /// Hears how a call that it approved has ended, also if a check refused it after the answer.
    /// The result waits for this. It is not called if the call is dropped. Of a call that is
    /// [handed off](crate::Runtime::admit), only an approver that [parks](Self::parks) hears, when
    /// the call is completed. It knows the call by its [id](crate::ToolCall::id).
    fn call_ended(
        &self,
        request: &ApprovalRequest,
        result: &ToolResult,
    ) -> impl Future<Output = ()> + Send {
        let _ = (request, result);
        async {}
    }

    /// Whether it may answer [`Pending`](Answer::Pending), and keep a yes for one later call. Only
    /// one such approver can serve a call, since the second would use up the yes of the first.
    fn parks(&self) -> bool {
        false
    }
}

#[diagnostic::do_not_recommend]
impl<F, Fut> Approver for F
where
    F: Fn(ApprovalRequest) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Answer> + Send,
{
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        Ok(self(request).await)
    }
}

impl<A: Approver> Approver for Arc<A> {
    fn ask(
        &self,
        request: ApprovalRequest,
    ) -> impl Future<Output = Result<Answer, BoxError>> + Send {
        A::ask(self, request)
    }

    fn call_ended(
        &self,
        request: &ApprovalRequest,
        result: &ToolResult,
    ) -> impl Future<Output = ()> + Send {
        A::call_ended(self, request, result)
    }

    fn parks(&self) -> bool {
        A::parks(self)
    }
}
