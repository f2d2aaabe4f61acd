//! Making this program Claude Code's shell prefix, which is the one way to redact what a failed
//! command prints. A prefix that is there already is kept, and runs behind ours.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;
use tower_tool::config::Level;

use super::{Document, PROGRAM};
use crate::agents::{Claude, Finding, Settings};

pub const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Holds the prefix that ours has displaced.
pub const INNER_PREFIX: &str = "TOWER_TOOL_SHELL_PREFIX";

pub fn is_this_program(prefix: &str) -> bool {
    Path::new(prefix).file_name() == Some(PROGRAM.as_ref())
        || env::current_exe().is_ok_and(|own| own == Path::new(prefix))
}

/// Where a shell looks for `prefix`, up to the place that has it whatever the working folder is.
pub fn places(prefix: &str) -> Vec<PathBuf> {
    if prefix.contains('/') {
        return vec![prefix.into()];
    }
    let search = env::var_os("PATH").unwrap_or_default();
    let mut places = Vec::from_iter(env::split_paths(&search).map(|folder| folder.join(prefix)));
    let own = env::current_exe().and_then(|own| own.canonicalize()).ok();
    let found =
        places.iter().position(|place| place.is_absolute() && place.canonicalize().ok() == own);
    places.truncate(found.map_or(usize::MAX, |at| at + 1));
    places
}

/// Set if a command could choose the program that `prefix` names, by the folder that it changes to.
/// No sandbox can keep that name free in every folder.
pub fn loophole(prefix: &str) -> Option<Finding> {
    let place = places(prefix).into_iter().find(|place| place.is_relative())?;
    Some(Finding::new(
        format!(
            "Claude Code looks for its shell prefix at `{}` in the working folder, where a command \
             could put a program that has no sandbox.",
            place.display()
        ),
        "run `tower-tool init --agent claude` with this PATH, or take its relative and empty entries \
         out, and start Claude Code anew",
    ))
}

/// The user's own prefix, in the settings for all projects. It is looked up for each command, so
/// that it holds for a developer who has never run `init`.
pub fn users_prefix() -> Option<String> {
    let settings = Document::read(&Claude.hook_file(Level::User, ".".as_ref())?).ok()?;
    displaced(settings.value())
}

/// The prefix of `settings` that is not ours, whether or not ours has taken its place.
pub fn displaced(settings: &Value) -> Option<String> {
    let own = variable(settings, PREFIX).filter(|prefix| !is_this_program(prefix));
    own.or_else(|| variable(settings, INNER_PREFIX))
}

pub fn variable(settings: &Value, name: &str) -> Option<String> {
    settings["env"][name].as_str().map(str::to_owned)
}

/// The prefix in this process's environment, unless the user's settings override it.
pub fn exported() -> Option<String> {
    let is_other = |prefix: &String| !prefix.is_empty() && !is_this_program(prefix);
    env::var(PREFIX).ok().filter(is_other).filter(|_| users_prefix().is_none())
}

/// Sets `program` as the prefix.
pub fn take_over(settings: &mut Document, program: &str) -> anyhow::Result<()> {
    ensure!(!program.contains(" -"), "Claude Code cannot start a program at {program:?}");
    if let Some(prefix) = displaced(settings.value()) {
        settings.set(&["env", INNER_PREFIX], prefix.into())?;
    }
    settings.set(&["env", PREFIX], program.into())
}

/// Has `prefix` run behind ours, unless another does. The settings override the environment, which
/// commands in the agent's sandbox cannot see.
pub fn keep_behind(settings: &mut Document, prefix: Option<String>) -> anyhow::Result<()> {
    match prefix.filter(|_| variable(settings.value(), INNER_PREFIX).is_none()) {
        Some(prefix) => settings.set(&["env", INNER_PREFIX], prefix.into()),
        None => Ok(()),
    }
}
