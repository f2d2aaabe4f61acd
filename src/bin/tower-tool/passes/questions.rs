//! The questions that the hook has put, which the proxy does not put again.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower::BoxError;
use tower_tool::ToolResult;
use tower_tool::policy::{Answer, ApprovalRequest, Approver, DecisionSource};

use super::{as_agents_spell, digest};

/// A question that a person has approved, or that was left to the agent's own prompt.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    concerns: Vec<String>,
    pub is_of_flow: bool,
    /// `None` if it was left to the agent.
    pub approved_by: Option<String>,
    unverified_login: Option<String>,
    /// Whether `approved_by` may be the caller under another name.
    #[serde(default)]
    may_be_own: bool,
}

/// The hashes of the reasons that a person reads, which may quote the input. Two questions about one
/// call are the same if they say the same, whichever file asks.
fn concerns(request: &ApprovalRequest) -> impl Iterator<Item = String> {
    concerns_in(request.reason())
}

fn concerns_in(text: &str) -> impl Iterator<Item = String> {
    text.split("; ").map(|reason| digest(as_agents_spell(reason).into()))
}

impl Question {
    /// Whether a person who has read `text` has read all of this question.
    pub fn is_within(&self, text: &str) -> bool {
        self.concerns.iter().all(|own| concerns_in(text).any(|read| read == *own))
    }
}

/// Collects the hook's questions.
#[derive(Default)]
pub struct Witness(Arc<Mutex<Vec<Question>>>);

pub struct Watching<A> {
    approver: A,
    questions: Arc<Mutex<Vec<Question>>>,
}

impl Witness {
    pub fn watching<A>(&self, approver: A) -> Watching<A> {
        Watching { approver, questions: self.0.clone() }
    }

    /// A team's server knows the caller by another id than this machine does.
    pub fn questions(&self, is_of_team: bool) -> Vec<Question> {
        let mut questions = self.0.lock().clone();
        questions.iter_mut().for_each(|question| question.may_be_own &= is_of_team);
        questions
    }
}

impl<A: Approver> Approver for Watching<A> {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let concerns = concerns(&request).collect();
        let is_of_flow = request.decision().source() == DecisionSource::Flow;
        let may_be_own = !request.decision().needs_another_person();
        let answer = self.approver.ask(request).await?;
        let approved_by = answer.person().map(Into::into);
        if approved_by.is_some() || matches!(answer, Answer::Deferred) {
            // Any answer but a yes ends the call, which then gets no pass.
            let unverified_login = answer.unverified_login().map(Into::into);
            self.questions.lock().push(Question {
                concerns,
                is_of_flow,
                approved_by,
                unverified_login,
                may_be_own,
            });
        }
        Ok(answer)
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        self.approver.call_ended(request, result).await;
    }

    fn parks(&self) -> bool {
        self.approver.parks()
    }
}

/// The questions of a call's pass that the proxy believes to be approved. It travels as an extension.
pub struct Answered(pub Vec<Question>);

/// The proxy's approver, which is asked only what the hook has not asked.
pub struct UnlessAnswered<A>(pub A);

/// The yes of someone who has approved all that `request` asks.
fn earlier_yes(request: &ApprovalRequest) -> Option<Answer> {
    let call = request.call();
    // A script or a route of the proxy may have changed what was approved.
    if call.name() != call.original_name() || call.input() != call.original_input() {
        return None;
    }
    let (Answered(questions), caller) = (call.extension::<Answered>()?, call.principal()?.id());
    questions.iter().find_map(|question| {
        let person = question.approved_by.as_deref().unwrap_or(caller);
        let is_own_login = question.unverified_login.as_deref() == Some(caller);
        let is_another = person != caller && !is_own_login && !question.may_be_own;
        let may_answer = is_another || !request.decision().needs_another_person();
        let is_whole = concerns(request).all(|concern| question.concerns.contains(&concern));
        (may_answer && is_whole).then(|| match &question.unverified_login {
            Some(login) => Answer::Once.by_unverified(person, login),
            None => Answer::Once.by(person),
        })
    })
}

impl<A: Approver> Approver for UnlessAnswered<A> {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        if let Some(yes) = earlier_yes(&request) {
            return Ok(yes.with_comment("approved at the hook"));
        }
        self.0.ask(request).await
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        if earlier_yes(request).is_none() {
            self.0.call_ended(request, result).await;
        }
    }

    fn parks(&self) -> bool {
        self.0.parks()
    }
}
