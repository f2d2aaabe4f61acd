//! The event after a call: the runtime completes it with the agent's result.

use tower_tool::config::Config;
use tower_tool::policy::flow::Unwrapped;
use tower_tool::{ToolCall, ToolResult};

use super::Args;
use super::record::Recorder;
use crate::agents::{HookEvent, Reply};
use crate::output::complain;
use crate::passes::was_reviewed;

/// The call has run, so a journal that fails is no reason to keep its result from the model.
pub async fn complete(
    args: &Args,
    config: &Config,
    event: &HookEvent,
    mut call: ToolCall,
    result: &ToolResult,
    mut recorder: anyhow::Result<Recorder>,
) -> anyhow::Result<Reply> {
    let output = event.mcp_output();
    let was_reviewed = output.as_ref().is_some_and(|output| was_reviewed(config, &call, output));
    if let Some(output) = output.filter(|_| !config.flow().is_empty()) {
        call = call.with_extension(Unwrapped(output));
    }
    let builder = match args.parking(config) {
        Some(parking) => config.clone().approver(parking).builder(),
        None => config.builder(),
    };
    let runtime = builder.tool(super::tool_of(event)).start().await?;
    let mut ticket = None;
    if let Ok(open) = &mut recorder {
        open.listen(runtime.events());
        match open.take_ticket(&call).await {
            Ok(found) => ticket = found,
            Err(why) => recorder = Err(why),
        }
    }
    let mut ticket = ticket.unwrap_or_default();
    if was_reviewed {
        ticket = ticket.trusted();
    }
    if let Some(time) = event.duration() {
        ticket = ticket.ran_for(time);
    }

    let result = runtime.complete(call.clone(), ticket, result.clone()).await;
    if let Err(error) = &result {
        super::log_store_fault(error);
    }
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
