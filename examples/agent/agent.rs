//! The loop. It knows nothing of logging, protection, retries or commits: those hang on its hook points.

use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::Session;
use tower_tool::event::payload::{AgentFinished, AssistantStream};
use tower_tool::hook::Waterfall;
use tower_tool::wire::Reply;

use crate::model::{FORMAT, Model, Request};

const MAX_STEPS: usize = 30;

/// Before each step: the conversation goes in, and comes out as the model will see it.
pub const PRE_STEP: Waterfall<(Agent, Vec<Value>), Vec<Value>> = Waterfall::new("agent.pre-step");

/// Around each request to the model.
pub const MODEL_REQUEST: Waterfall<(Agent, Request), Reply> = Waterfall::new("agent.model-request");

#[derive(Clone)]
pub struct Agent {
    pub session: Session,
    pub model: Model,
}

impl Agent {
    pub async fn run(&self, rules: &str, task: &str) -> Result<AgentFinished, BoxError> {
        let session = &self.session;
        let mut messages = vec![
            json!({"role": "system", "content": rules}),
            json!({"role": "user", "content": task}),
        ];
        let _turn = session.turn();
        for _ in 0..MAX_STEPS {
            let _step = session.step();
            let unchanged = |(_, messages)| async { Ok(messages) };
            messages = PRE_STEP.dispatch(session, (self.clone(), messages), unchanged).await?;

            let tools = FORMAT.tool_set(&session.offered_tools());
            let reply = self.ask(Request { messages: messages.clone(), tools }).await?;
            if reply.is_final() {
                return Ok(AgentFinished::new(
                    reply.text(),
                    reply.finish_reason().unwrap_or("stop"),
                ));
            }
            if !reply.text().is_empty() {
                session.events().publish(AssistantStream::new(reply.text()));
            }

            let results = session.batch(reply.calls().to_vec()).await;
            if let Some(error) = results
                .iter()
                .filter_map(|result| result.as_ref().err())
                .find(|error| error.is_fatal())
            {
                return Err(error.clone().into());
            }
            messages.extend_from_slice(reply.messages());
            messages.extend(reply.answer(&results));
        }
        Err(format!("the task was not done after {MAX_STEPS} steps").into())
    }

    pub async fn ask(&self, request: Request) -> Result<Reply, BoxError> {
        let send = |(agent, request): (Agent, Request)| async move {
            agent.model.ask(request, &agent.session.events()).await
        };
        MODEL_REQUEST.dispatch(&self.session, (self.clone(), request), send).await
    }
}
