//! The event after a call: the agent's result goes up through the layers that read results.

use std::future::ready;

use tower_tool::config::Config;
use tower_tool::{ToolCall, ToolResult, tool_fn};

use super::record::Recorder;
use crate::agents::{HookEvent, Reply};
use crate::output::complain;

/// The call has run, so a journal that fails is no reason to keep its result from the model.
pub async fn review(
    config: &Config,
    event: &HookEvent,
    call: ToolCall,
    result: &ToolResult,
    mut recorder: anyhow::Result<Option<Recorder>>,
) -> anyhow::Result<Reply> {
    let result = result.clone();
    let runtime =
        config.result_builder().fallback(tool_fn(move |_| ready(result.clone()))).start().await?;
    if let Ok(Some(recorder)) = &mut recorder {
        recorder.listen(runtime.events());
    }

    let result = runtime.execute(call.clone()).await;
    let recorded = recorder.and_then(|recorder| {
        let Some(recorder) = recorder else { return Ok(()) };
        let (record, events) = recorder.finish(&call, call.input());
        let record = record.with_context(&call, event.is_read_only());
        Ok(record.record_result(&events, event.duration())?)
    });
    let reply = event.conclude(&result);
    let Err(why) = recorded else { return Ok(reply) };
    let warning = format!("the call ran, but its result was not recorded: {why:#}");
    complain(&warning);
    Ok(reply.with_warning(&warning))
}
