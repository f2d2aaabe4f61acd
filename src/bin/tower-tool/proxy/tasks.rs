//! Calls that the server turns into tasks. Such a call runs until its task ends.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower::Layer;
use tower_tool::event::Events;
use tower_tool::layer::Next;
use tower_tool::layer::ObserveLayer;
use tower_tool::mcp::OutputSchema;
use tower_tool::{ToolCall, ToolError, ToolOutput, ToolResult, tool_fn};
use tower_tool_mcp_transport::OnDrop;
use tower_tool_mcp_transport::jsonrpc::{Message, raw};
use tower_tool_mcp_transport::peer::Failure;

use super::request::Request;
use super::session::Session;

/// How many tasks are remembered. Beyond that, the oldest is given up.
const MAX_TASKS: usize = 10_000;

/// Oldest first. One that has ended stays, since the client may fetch its result again.
#[derive(Default)]
pub(super) struct Tasks(IndexMap<String, Task>);

struct Task {
    call: Option<oneshot::Sender<ToolResult>>,
    /// What its status says of its ending, until the client fetches the result.
    ending: Option<ToolResult>,
    schema: Option<Arc<OutputSchema>>,
    answered_rule: Option<String>,
}

impl Task {
    fn end(&mut self, result: Option<ToolResult>) {
        if let (Some(call), Some(result)) = (self.call.take(), result.or(self.ending.take())) {
            let _ = call.send(result);
        }
    }
}

impl Tasks {
    pub(super) fn end_all(&mut self) {
        self.0.values_mut().for_each(|task| task.end(None));
    }

    fn note_status(&mut self, state: &raw::Object<'_>) {
        let Some(task) = state.string("taskId").and_then(|id| self.0.get_mut(&id)) else { return };
        match state.string("status").as_deref() {
            Some("cancelled") => task.end(Some(Err(ToolError::cancelled()))),
            Some("failed") => {
                let why = state.string("statusMessage").unwrap_or("The task failed.".into());
                task.end(Some(Err(ToolError::failed(why))));
            }
            Some("completed") => {
                task.ending = Some(Ok(ToolOutput::text("The task's result was not fetched.")));
            }
            _ => {}
        }
    }
}

impl Session {
    /// Waits for the ending of the task that `created` announces. If the call is stopped first, as
    /// by its timeout, so is the task.
    pub(super) async fn follow_task(
        &self,
        id: String,
        created: &Message,
        request: &Request,
        call: &ToolCall,
    ) -> ToolResult {
        let (sender, ending) = oneshot::channel();
        let schema = self.catalog.lock().output_schema(call.original_name());
        let answered_rule = self.answered_rule(call);
        {
            let tasks = &mut self.state.lock().tasks;
            tasks.0.insert(
                id.clone(),
                Task { call: Some(sender), ending: None, schema, answered_rule },
            );
            if tasks.0.len() > MAX_TASKS {
                tasks.0.shift_remove_index(0).into_iter().for_each(|(_, mut task)| task.end(None));
            }
            let result = created.fields();
            tasks.note_status(&result);
            tasks.note_status(&result.object("task"));
        }
        let _stop = OnDrop(|| {
            if self.state.lock().tasks.0.get_mut(&id).and_then(|task| task.call.take()).is_some() {
                let mut params = json!({ "taskId": id });
                request.meta().into_iter().for_each(|meta| params["_meta"] = meta);
                self.server.outbox.send(Message::request(
                    self.server.new_id(),
                    "tasks/cancel",
                    params,
                ));
            }
        });
        ending.await.map_err(|_| ToolError::failed(Failure::Closed.consequence(true).text))?
    }

    /// Takes note of the task's state in a message, and puts any result in it through the layers.
    pub(super) async fn task_state(&self, message: &mut Message) -> Result<(), String> {
        let state = message.fields();
        if state.present("result").or(state.present("error")).is_none() {
            self.state.lock().tasks.note_status(&state);
        } else {
            let id = state.string("taskId").unwrap_or_default();
            let holder = Message::parse(message.body()).map_err(|error| error.to_string())?;
            let holder = self.task_result(&id, holder).await?;
            message.set_body(holder.text());
        }
        Ok(())
    }

    /// Ends the task's call, and gives the result as the client may have it. The client can fetch it
    /// any number of times, so that copy passes the output layers by itself.
    pub(super) async fn task_result(
        &self,
        id: &str,
        mut holder: Message,
    ) -> Result<Message, String> {
        // `[flow]` cannot know which tool it is from.
        if self.settings.has_flow && !self.state.lock().tasks.0.contains_key(id) {
            return Err("no call of this session has started that task".into());
        }
        let answered =
            self.state.lock().tasks.0.get(id).and_then(|task| task.answered_rule.clone());
        // The events come when the whole message is screened.
        self.withhold_resources(&mut holder, None, || answered.clone());
        let reply = self.read_reply(holder)?;
        let schema = self.state.lock().tasks.0.get_mut(id).and_then(|task| {
            task.end(Some(reply.result.clone()));
            task.schema.clone()
        });
        let result = reply.result.clone();
        let layers = self.settings.output_layer.layer(tool_fn(|_| async { result }));
        let unrecorded = ObserveLayer::new(Events::new(self.redactor.clone())).layer(layers);
        let call = self.describe(ToolCall::new("task", Value::Null));
        let shown = reply.revise(Next::new(unrecorded).run(call).await, schema.as_deref());
        self.state.lock().answered_for_task = answered;
        Ok(shown)
    }
}
