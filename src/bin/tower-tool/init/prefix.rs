//! Making this program Claude Code's shell prefix, which is the one way to redact what a failed
//! command prints. A prefix that is there already is kept, and runs behind ours.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::register::{PROGRAM, read};
use super::splice;
use crate::files::parse_json;

pub const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Holds the prefix that ours has displaced.
pub const INNER_PREFIX: &str = "TOWER_TOOL_SHELL_PREFIX";
/// One developer's settings for the project, which override the shared ones.
pub const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

pub fn is_this_program(prefix: &str) -> bool {
    Path::new(prefix).file_name() == Some(PROGRAM.as_ref())
        || env::current_exe().is_ok_and(|own| own == Path::new(prefix))
}

/// The prefix in the user's settings for all projects. It is looked up for each command, so that
/// it holds for a developer who has never run `init`.
pub fn users_prefix() -> Option<String> {
    let folder = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(env::home_dir()?.join(".claude")))?;
    let (_, settings) = read(&folder.join("settings.json")).ok()?;
    settings["env"][PREFIX].as_str().map(str::to_owned)
}

/// Sets `program` as the prefix in `shared`, which is the text of the project's settings. Gives the
/// new text of the developer's own settings, if those must change too.
pub fn set_up(shared: &mut String, program: &str) -> anyhow::Result<Option<String>> {
    ensure!(!program.contains(" -"), "Claude Code cannot start a program at {program:?}");
    let in_local = || format!("cannot change {LOCAL_SETTINGS}");
    let (old_local, _) = read(LOCAL_SETTINGS.as_ref()).with_context(in_local)?;
    let mut local = old_local.clone();

    // A path of this machine goes into the shared file only where the hook has it already.
    if program == PROGRAM || shared.contains(program) {
        take_over(shared, program)?;
    }
    let shared_prefix = variable(shared, PREFIX);
    let is_shared = shared_prefix.as_deref().is_some_and(is_this_program);
    if !is_shared || variable(&local, PREFIX).is_some() {
        take_over(&mut local, program).with_context(in_local)?;
    }
    if variable(&local, INNER_PREFIX).or_else(|| variable(shared, INNER_PREFIX)).is_none() {
        // The settings override the environment, which commands in the agent's sandbox cannot see.
        let exported = env::var(PREFIX).ok().filter(|_| users_prefix().is_none());
        let mut displaced = shared_prefix.into_iter().chain(exported);
        if let Some(prefix) =
            displaced.find(|prefix| !prefix.is_empty() && !is_this_program(prefix))
        {
            set(&mut local, INNER_PREFIX, &prefix).with_context(in_local)?;
        }
    }
    Ok((local != old_local).then_some(local))
}

/// Claude Code keeps the developer's own settings out of git only if it has created them itself.
pub fn ignore_file() -> Option<(&'static str, &'static str)> {
    let ignore = (".claude/.gitignore", "/settings.local.json\n/.gitignore\n");
    [LOCAL_SETTINGS, ignore.0]
        .iter()
        .all(|file| fs::symlink_metadata(file).is_err())
        .then_some(ignore)
}

fn take_over(settings: &mut String, program: &str) -> anyhow::Result<()> {
    match variable(settings, PREFIX) {
        Some(prefix) if is_this_program(&prefix) => return Ok(()),
        Some(prefix) => set(settings, INNER_PREFIX, &prefix)?,
        None => {}
    }
    set(settings, PREFIX, program)
}

fn variable(settings: &str, name: &str) -> Option<String> {
    let settings: Value = parse_json(settings).ok()?;
    settings["env"][name].as_str().map(str::to_owned)
}

fn set(settings: &mut String, name: &str, value: &str) -> anyhow::Result<()> {
    let changed = splice::set(settings, &["env", name], value.into());
    *settings = changed.ok().context("`env` must be an object")?;
    Ok(())
}
