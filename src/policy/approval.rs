use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tower::BoxError;

use super::Decision;
use crate::call::ToolCall;

/// Puts a policy's question to a person. Any `Fn(ApprovalRequest) -> impl Future<Output = Answer>`
/// is one.
///
/// The future is dropped if the call is cancelled or the time for an answer runs out. An error or
/// a panic refuses the call.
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
}

/// A call that waits for approval.
#[derive(Clone, Debug)]
pub struct ApprovalRequest {
    pub(crate) call: ToolCall,
    pub(crate) decision: Decision,
}

impl ApprovalRequest {
    /// The call, with the input that will run. Nothing in it is redacted.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// Why the policy asks.
    pub fn reason(&self) -> &str {
        self.decision.reason()
    }

    /// The rule that asks.
    pub fn rule(&self) -> Option<&str> {
        self.decision.rule()
    }
}

/// What a person says to an [`ApprovalRequest`].
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Answer {
    /// Run this call.
    Once,
    /// Run this call, and any other of this session with the same tool and input. Calls with no
    /// session count as one session, which is their runtime's.
    ForSession,
    /// Run the call with this input instead, unless the policy denies that.
    Edit(Value),
    /// Do not run it. The model reads the message, which may be empty.
    Decline(String),
    /// Nobody can be asked, so the call is denied. The text ends "the call needs approval, but ...".
    Unavailable(String),
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Once => f.write_str("Once"),
            Self::ForSession => f.write_str("ForSession"),
            Self::Edit(input) => write!(f, "Edit({} bytes)", crate::util::json::size(input)),
            Self::Decline(message) => f.debug_tuple("Decline").field(message).finish(),
            Self::Unavailable(why) => f.debug_tuple("Unavailable").field(why).finish(),
        }
    }
}
