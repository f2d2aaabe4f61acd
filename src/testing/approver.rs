use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tower::BoxError;

use crate::policy::{Answer, ApprovalRequest, Approver};

/// An [`Approver`] that gives prepared answers in order, and records what it was asked. Clones
/// share both. Once the answers have run out, a call that asks is denied.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::policy::{Answer, Decision};
/// use tower_tool::testing::{MockTool, ScriptedApprover};
/// use tower_tool::{ToolCall, layer::PermissionLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let person = ScriptedApprover::new([Answer::Once]);
/// let layer = PermissionLayer::new(|_: &ToolCall| Decision::ask("it pays")).approver(person.clone());
/// let result = layer.layer(MockTool::new()).oneshot(ToolCall::from_json("refund", "{}")).await;
/// assert!(result.is_ok());
/// assert_eq!(person.requests()[0].reason(), "it pays");
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ScriptedApprover(Arc<Mutex<Script>>);

#[derive(Debug)]
struct Script {
    answers: VecDeque<Answer>,
    requests: Vec<ApprovalRequest>,
}

impl ScriptedApprover {
    /// An approver that gives these answers.
    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        let script = Script { answers: answers.into_iter().collect(), requests: Vec::new() };
        Self(Arc::new(Mutex::new(script)))
    }

    /// What it has been asked, in order.
    pub fn requests(&self) -> Vec<ApprovalRequest> {
        self.0.lock().requests.clone()
    }
}

impl Approver for ScriptedApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let mut script = self.0.lock();
        script.requests.push(request);
        let no_answer = || Answer::Unavailable("the test's script has no answer left".into());
        Ok(script.answers.pop_front().unwrap_or_else(no_answer))
    }
}
