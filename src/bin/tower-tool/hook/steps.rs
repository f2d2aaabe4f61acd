//! A patch that is sent through Codex's shell has two events: the command's, and then the patch's.
//!
//! Both are judged. But an approval serves once, so if each needed its own, the command's would be
//! used up while the patch waits for the other. The person has seen the patch in the command.

use serde_json::json;
use tower_tool::config::Config;
use tower_tool::{SessionState, ToolCall, ToolError};

use crate::output::complain;
use crate::team::approver::Shelf;

/// The patch's event follows at once, so few commands are kept.
const KEPT: usize = 16;

fn approved_commands() -> SessionState<Vec<String>> {
    SessionState::new("tower_tool.approved_patches").expendable()
}

/// Where the command `id` is noted under `[team]`, and by which name.
fn on_shelf(config: &Config, call: &ToolCall, id: &str) -> Option<(Shelf, String)> {
    let shelf = Shelf::of(&config.host_settings().team?.url, "patches");
    let user = call.principal().map(|user| user.id());
    Some((shelf, super::digest(json!([user, call.session_id(), id]))))
}

/// Notes that a person has approved `call`, if a patch may follow from it.
pub async fn note_approval(config: &Config, call: &ToolCall) -> Result<(), ToolError> {
    let has_patch = call.input()["command"].as_str().is_some_and(|line| line.contains("*** Begin"));
    let Some(id) = call.model_call_id().filter(|_| has_patch) else { return Ok(()) };
    if let Some((shelf, name)) = on_shelf(config, call, id) {
        if let Err(why) = shelf.put(&name, &()) {
            complain(&format!("the patch may be asked about too: {why:#}"));
        }
        return Ok(());
    }
    let Some(store) = config.store() else { return Ok(()) };
    let add = |ids: &mut Vec<String>| {
        ids.truncate(KEPT - 1);
        ids.insert(0, id.into());
    };
    approved_commands().update(&call.clone().with_state_store(store.clone()), add).await
}

/// Whether a person has approved the command `parent`, of which `call` is a step.
pub async fn is_approved(config: &Config, call: &ToolCall, parent: &str) -> bool {
    if let Some((shelf, name)) = on_shelf(config, call, parent) {
        return shelf.get::<()>(&name).is_some();
    }
    let Some(store) = config.parking_approver().and(config.store()) else { return false };
    let call = call.clone().with_state_store(store.clone());
    let found = approved_commands().read(&call, |ids| ids.iter().any(|id| id == parent)).await;
    // A store that is down then refuses the question itself.
    found.unwrap_or(false)
}
