//! What hangs on the loop's own hook points: compaction and retries.

use std::time::Duration;

use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::Runtime;
use tower_tool::event::payload::{CompactFailed, ContextCompacted, LlmRetry};
use tower_tool::lifecycle::{BEFORE_COMPACTION, Compaction};

use crate::agent::{Agent, MODEL_REQUEST, PRE_STEP};
use crate::model::{Busy, FORMAT, Request};

/// Low, so that a short run compacts. A real loop would count tokens.
const COMPACT_AT_MESSAGES: usize = 10;
/// The rules and the task are never summarized.
const KEPT_MESSAGES: usize = 2;
const ATTEMPTS: u32 = 3;

pub fn register(runtime: &Runtime) {
    PRE_STEP.on(runtime, "compact", |(agent, mut messages), next| async move {
        if messages.len() >= COMPACT_AT_MESSAGES {
            match compact(&agent, &mut messages).await {
                Ok(compacted) => agent.session.events().publish(compacted),
                Err(error) => agent.session.events().publish(CompactFailed::new(error.to_string())),
            }
        }
        next.run((agent, messages)).await
    });

    MODEL_REQUEST.on(runtime, "retry", |(agent, request), next| async move {
        for attempt in 2..=ATTEMPTS {
            match next.run((agent.clone(), request.clone())).await {
                Err(error) if error.is::<Busy>() => {
                    let delay = Duration::from_millis(10) * 5_u32.pow(attempt);
                    agent.session.events().publish(LlmRetry::new(
                        attempt,
                        delay,
                        error.to_string(),
                    ));
                    tokio::time::sleep(delay).await;
                }
                outcome => return outcome,
            }
        }
        next.run((agent, request)).await
    });
}

async fn compact(agent: &Agent, messages: &mut Vec<Value>) -> Result<ContextCompacted, BoxError> {
    let old = &messages[KEPT_MESSAGES..];
    let turns = old.iter().filter(|message| message["role"] == "assistant").count() as u64;
    let transcript = serde_json::to_string(old)?;
    let chars = transcript.chars().count() as u64;
    // Plugins may block this, or add instructions.
    let plan =
        BEFORE_COMPACTION.dispatch(&agent.session, Compaction::new(turns, chars, true)).await?;

    let prompt = format!(
        "Summarize this work of yours, to go on from the summary.\n{}\n\n{transcript}",
        plan.instructions().join("\n")
    );
    let request = Request {
        messages: vec![json!({"role": "user", "content": prompt})],
        tools: FORMAT.tool_set(&[]),
    };
    let summary = agent.ask(request).await?;
    if summary.text().trim().is_empty() {
        return Err("the model wrote no summary".into());
    }
    messages.truncate(KEPT_MESSAGES);
    messages.push(json!({"role": "assistant", "content": summary.text()}));
    messages.push(json!({"role": "user", "content": "Go on."}));
    Ok(ContextCompacted::new(turns, chars, true))
}
