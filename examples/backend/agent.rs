//! The agent's loop, which any replica can take up where another left it.

use std::{sync::LazyLock, time::Duration};

use futures::TryFutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::ErrorKind::{InterceptorFailed, Pending};
use tower_tool::layer::KeyRefusal::{InUse, OutcomeUnknown};
use tower_tool::{Runtime, SessionState, ToolCall, store::Resumption, store::Store};

use crate::stand_ins::{Directory, FORMAT, Model, User};

static SAVED: LazyLock<SessionState<Run>> = LazyLock::new(|| SessionState::new("run"));

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    messages: Vec<Value>,
    /// The model's last reply, until all of its calls have ended.
    step: Option<Value>,
    answer: Option<String>,
}

#[derive(Clone)]
pub struct Agent {
    pub store: Store,
    pub runtime: Runtime,
    pub users: Directory,
    pub model: Model,
}

impl Agent {
    /// Goes on with a run until it ends or waits for a person. A new run begins with `request`.
    pub async fn advance(self, user: User, id: String, request: String) -> Result<Run, BoxError> {
        let own = |call: ToolCall| call.with_principal(user.principal()).with_session_id(&*id);
        let owner = own(ToolCall::from_json("run", "{}")).with_state_store(self.store.clone());
        let mut saved = SAVED.read(&owner, Run::clone).await?;
        while saved.answer.is_none() {
            let mut next = saved.clone();
            if next.messages.is_empty() {
                next.messages.push(json!({"role": "user", "content": request}));
            } else if let Some(step) = next.step.take() {
                let reply = FORMAT.read(step)?;
                let calls = reply.calls().iter().cloned().map(own);
                let results = self.runtime.batch(calls).stop_on_refusal().await;
                for error in results.iter().filter_map(|result| result.as_ref().err()) {
                    let key = error.cause().and_then(|cause| cause.downcast_ref());
                    match (error.kind(), key) {
                        (Pending, _) | (_, Some(OutcomeUnknown { .. })) => return Ok(saved),
                        // The step is sent again later, so the model need not hear of these.
                        (InterceptorFailed, _) | (_, Some(InUse)) => Err(error.clone())?,
                        _ if error.is_fatal() => Err(error.clone())?,
                        _ => {}
                    }
                }
                next.messages.extend([reply.messages(), &reply.answer(&results)].concat());
                next.answer = reply.is_final().then(|| reply.text().to_owned());
            } else {
                next.step = Some(self.model.ask(&next.messages).await);
            }
            // If another replica has got further, go on from there.
            let save = |stored: &mut Run| {
                if *stored == saved {
                    *stored = next;
                }
                stored.clone()
            };
            saved = SAVED.update(&owner, save).await?;
        }
        Ok(saved)
    }

    /// Takes up each run whose question was answered, unless another replica does. A question
    /// that has expired is asked again.
    pub async fn resume_all(self, lease: Duration) -> Result<(), BoxError> {
        loop {
            let resumption = self.store.approvals().with_lease(lease).next_answered().await?;
            tokio::spawn(self.clone().resume(resumption).inspect_err(|why| eprintln!("{why}")));
        }
    }

    /// If this fails or the process dies, a replica is given the run again.
    async fn resume(self, resumption: Resumption) -> Result<(), BoxError> {
        let approval = resumption.approval();
        let user = self.users.by_id(approval.user().unwrap_or_default()).await?;
        if let (Some(user), Some(id)) = (user, approval.session_id()) {
            self.advance(user, id.into(), String::new()).await?;
        }
        Ok(resumption.done().await?)
    }
}
