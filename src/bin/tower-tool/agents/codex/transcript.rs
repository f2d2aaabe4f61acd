//! What Codex writes to its transcript about a command, and leaves out of the event.

use std::path::Path;

use serde_json::{Map, Value};
use tower_tool_text::json::{field, unquote};

use crate::agents::session::string;
use crate::agents::transcript::find_recent;

/// `None` also for a command that a script of Codex's code mode starts, which has no row.
pub fn arguments_of(transcript: &Path, call_id: &str) -> Option<Map<String, Value>> {
    find_recent(transcript, call_id, |row| {
        let payload = field(row, "payload")?;
        let is_call =
            string(payload, "type")? == "function_call" && string(payload, "call_id")? == call_id;
        serde_json::from_str(&unquote(field(payload, "arguments").filter(|_| is_call)?)).ok()
    })
}

pub fn exit_code_of(transcript: &Path, call_id: &str) -> Option<i64> {
    find_recent(transcript, call_id, |row| {
        let item = field(field(row, "payload")?, "item")?;
        (string(item, "id")? == call_id).then(|| field(item, "exit_code")?.parse().ok())?
    })
}
