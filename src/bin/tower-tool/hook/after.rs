//! The event after a call: the runtime completes it with the agent's result.

use futures_util::future::BoxFuture;
use tower::BoxError;
use tower_tool::config::Config;
use tower_tool::id::SessionId;
use tower_tool::service::{StateKey, StateStore};
use tower_tool::store::Store;
use tower_tool::{ToolCall, ToolResult};

use super::record::Recorder;
use crate::agents::{HookEvent, Reply};
use crate::output::complain;

/// The call has run, so a journal that fails is no reason to keep its result from the model.
pub async fn complete(
    config: &Config,
    event: &HookEvent,
    call: ToolCall,
    result: &ToolResult,
    mut recorder: anyhow::Result<Recorder>,
) -> anyhow::Result<Reply> {
    let mut builder = config.builder().tool(super::tool_of(event));
    if let Some(store) = config.store() {
        builder = builder.state_store(BestEffort(store.clone()));
    }
    let runtime = builder.start().await?;
    let mut ticket = None;
    if let Ok(open) = &mut recorder {
        open.listen(runtime.events());
        match open.take_ticket(&call).await {
            Ok(found) => ticket = found,
            Err(why) => recorder = Err(why),
        }
    }
    let mut ticket = ticket.unwrap_or_default();
    if let Some(time) = event.duration() {
        ticket = ticket.ran_for(time);
    }

    let result = runtime.complete(call.clone(), ticket, result.clone()).await;
    let reply = event.conclude(&result);
    let recorded = match recorder {
        Ok(recorder) => recorder.record(&call, call.input(), None).await,
        Err(why) => Err(why),
    };
    let Err(why) = recorded else { return Ok(reply) };
    let warning = format!("the call ran, but its result was not recorded: {why:#}");
    complain(&warning);
    Ok(reply.with_warning(&warning))
}

/// Lets a result go on if its redaction markers cannot be saved. A write of one is then checked
/// against its file, as it is in a hook that has no store.
struct BestEffort(Store);

impl StateStore for BestEffort {
    fn load<'a>(&'a self, key: StateKey<'a>) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        self.0.load(key)
    }

    fn update<'a>(
        &'a self,
        key: StateKey<'a>,
        change: Box<dyn FnOnce(Option<&str>) -> Result<String, BoxError> + Send + 'a>,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move {
            let mut unused = Some(change);
            let apply = |json: Option<&str>| unused.take().expect("it is called once")(json);
            if let Err(why) = self.0.update(key, Box::new(apply)).await {
                complain(&format!("the result's markers were not saved: {why}"));
            }
            // The caller waits for what its change returns.
            unused.map_or(Ok(()), |change| change(None).map(drop))
        })
    }

    fn fork<'a>(
        &'a self,
        parent: &'a SessionId,
        fork: &'a SessionId,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        self.0.fork(parent, fork)
    }
}
