//! How Copilot CLI's user answered a hook's question. Only its transcript says so.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tower_tool_text::json::field;

use super::Copilot;
use crate::agents::session::string;
use crate::agents::{Rows, Settings};

/// How much of a transcript's end is read. A call that is under way began there.
const TAIL: u64 = 16 << 20;
/// It saves the answer as it sends the call.
const PATIENCE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(10);

/// The text of the question that a person has approved for a call with `input`, which is under way
/// in a session of the process `agent`. `is_tool` is given Copilot's name for the tool.
pub fn approved_question(
    agent: u32,
    session: &str,
    is_tool: impl Fn(&str) -> bool,
    input: &Value,
) -> Option<String> {
    // Any other id could lead to a file that the model may write.
    session.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then_some(())?;
    let folder = Copilot.home()?.join("session-state").join(session);
    folder.join(format!("inuse.{agent}.lock")).exists().then_some(())?;
    let transcript = folder.join("events.jsonl");
    let mut offset = transcript.metadata().ok()?.len().saturating_sub(TAIL);
    if offset > 0 {
        // The rest of a row may begin with an object from a tool's input, which would pass for a row.
        let mut rows = Rows::open(&transcript, offset);
        rows.next()?;
        offset = rows.offset();
    }

    // A question by its id, with that of its call.
    let mut asked = HashMap::<String, (String, String)>::new();
    let (mut approved, deadline) = (HashSet::new(), Instant::now() + PATIENCE);
    loop {
        let mut rows = Rows::open(&transcript, offset);
        for row in &mut rows {
            let Some((kind, data)) = string(&row, "type").zip(field(&row, "data")) else {
                continue;
            };
            match &*kind {
                "permission.requested" => asked.extend(question(data, &is_tool, input)),
                "permission.completed" if is_yes(data) => {
                    approved.extend(string(data, "requestId"))
                }
                "tool.execution_complete" => {
                    let ended = string(data, "toolCallId");
                    asked.retain(|_, (call, _)| Some(&*call) != ended.as_ref());
                }
                _ => {}
            }
        }
        let found = asked.iter().find(|(id, _)| approved.contains(*id));
        if found.is_some() || Instant::now() > deadline {
            return found.map(|(_, (_, text))| text.clone());
        }
        offset = rows.offset();
        thread::sleep(POLL);
    }
}

fn question(
    data: &str,
    is_tool: impl Fn(&str) -> bool,
    input: &Value,
) -> Option<(String, (String, String))> {
    let request = field(data, "permissionRequest")?;
    let is_about_call = string(request, "kind")? == "hook"
        && is_tool(&string(request, "toolName")?)
        && serde_json::from_str::<Value>(field(request, "toolArgs")?).ok()? == *input;
    let question = (string(request, "toolCallId")?, string(request, "hookMessage")?);
    string(data, "requestId").filter(|_| is_about_call).map(|id| (id, question))
}

fn is_yes(data: &str) -> bool {
    let answer = field(data, "result").and_then(|result| string(result, "kind"));
    answer.as_deref() == Some("approved")
        && string(data, "decisionSource").as_deref() == Some("human_response")
}
