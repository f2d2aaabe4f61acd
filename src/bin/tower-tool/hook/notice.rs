//! Telling the user, once in a session, what a level's file may not do.
//!
//! Agents show a hook's standard error only in a log, and a message at every call would be ignored.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::config::{Config, LevelFile, state_folder};

/// A session that lasts longer may be told again.
const MARK_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What is left out of the levels' files, unless the session of `call` has been told.
pub fn unheard(config: &Config, call: &ToolCall) -> Option<String> {
    let notices: Vec<_> = config.levels().iter().filter_map(LevelFile::notice).collect();
    if notices.is_empty() {
        return None;
    }
    let session = call.session_id().map(|id| id.as_str());
    let name = super::record::digest(json!([session, notices, config.policy_hash()]));
    let marked = state_folder().map(|state| mark(&state.join("told"), &name));
    let was_told = matches!(marked, Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists);
    (!was_told).then(|| notices.join(" "))
}

fn mark(folder: &Path, name: &str) -> io::Result<()> {
    crate::files::create_private_folder(folder)?;
    File::create_new(folder.join(name))?;
    for other in fs::read_dir(folder)? {
        let other = other?;
        if other.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MARK_LIFE) {
            fs::remove_file(other.path())?;
        }
    }
    Ok(())
}
