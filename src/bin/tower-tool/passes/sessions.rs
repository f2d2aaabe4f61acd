//! Telling the hook's `[flow]` of a call that only the proxy sees, as when the user mentions a resource.
//!
//! The model goes on knowing what it read when the proxy is started again, or the session is resumed.
//! Only the hook's state lasts that long, so the hook notes its sessions and the proxy marks them.
//! A note that is made up can only bring more questions.

use std::fs;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::config::Config;
use tower_tool::store::Store;

use super::sender::Sender;
use super::{VERSION, digest, entries, folder_of, is_older_than};
use crate::files::{self, Readers};
use crate::flags::PrincipalFlags;

const SESSIONS: &str = "agent-sessions";
/// An agent that runs for longer notes its session again at the next prompt.
const LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    session_id: String,
    principal: PrincipalFlags,
    store: String,
}

/// Notes that the agent which has sent the hook its event has this session.
pub fn note_session(config: &Config, id: &str, principal: &PrincipalFlags) -> anyhow::Result<()> {
    let folder = Sender::of_stdin().and_then(|agent| folder_of(&agent, SESSIONS));
    let Some((folder, store)) = folder.zip(config.store()) else { return Ok(()) };
    let (session_id, principal, store) = (id.into(), principal.clone(), store.to_string());
    let note = serde_json::to_string(&Note { version: VERSION, session_id, principal, store })?;
    let file = folder.join(digest(json!(note)));
    if file.exists() {
        return Ok(());
    }
    for old in folder.parent().into_iter().flat_map(entries) {
        if is_older_than(LIFE, &old) {
            let _ = fs::remove_dir_all(old);
        }
    }
    // Without a state folder there are no passes either, and each door goes by what it has seen.
    if files::create_private_folder(&folder).is_err() {
        return Ok(());
    }
    files::put(&file, Readers::OwnerOnly, note.as_bytes())
}

/// Marks each session that `agent` has in `store`, since a request does not say whose it is.
pub async fn mark(
    agent: &Sender,
    config: &Config,
    store: &Store,
    call: &ToolCall,
) -> anyhow::Result<()> {
    for file in folder_of(agent, SESSIONS).iter().flat_map(|folder| entries(folder)) {
        let note =
            fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Note>(&bytes).ok());
        let is_ours = |note: &Note| note.version == VERSION && note.store == store.to_string();
        let Some(Note { session_id, principal, .. }) = note.filter(is_ours) else { continue };
        let history = config.flow().history(session_id, Some(principal.or_login()));
        let marked = history.in_store(store.clone()).ran(call).await;
        marked.map_err(|why| anyhow!(why)).context("the hook's [flow] has not heard of a call")?;
    }
    Ok(())
}
