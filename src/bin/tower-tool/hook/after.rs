//! The event after a call: the agent's result goes up through the layers that read results.

use std::future::ready;

use tower_tool::agents::{HookEvent, Reply};
use tower_tool::config::Config;
use tower_tool::{ToolCall, ToolResult, tool_fn};

use super::record::Recorder;

pub async fn review(
    config: &Config,
    event: &HookEvent,
    call: ToolCall,
    result: &ToolResult,
    mut recorder: Option<Recorder>,
) -> anyhow::Result<Reply> {
    let result = result.clone();
    let runtime =
        config.result_builder().fallback(tool_fn(move |_| ready(result.clone()))).start().await?;
    recorder.iter_mut().for_each(|recorder| recorder.listen(runtime.events()));

    let result = runtime.execute(call.clone()).await;
    if let Some(recorder) = recorder {
        let (record, events) = recorder.finish(&call, call.input());
        let record = record.with_context(&call, event.is_read_only());
        record.record_result(&events, event.duration())?;
    }
    Ok(event.conclude(&result))
}
