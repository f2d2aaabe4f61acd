//! Finding the project whose policy holds for a command of Claude Code's.
//!
//! Claude Code names the project to hooks but not to commands, and the model may have changed to
//! another folder. Both know the session, though, and our hook runs before each command. So the
//! prefix of a hook leaves a link to the project, under the session's id.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use crate::agents::Claude;
use crate::init::POLICY;

const PROJECT: &str = "CLAUDE_PROJECT_DIR";
/// A session that lasts longer gets a new link from its next hook.
const LINK_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The folder in which `init` set up the prefix. `agent` is where Linux describes Claude Code.
pub fn find(agent: &Path) -> Option<PathBuf> {
    let starts = [
        env::var_os(PROJECT).map(PathBuf::from),
        sessions_link().and_then(|link| fs::read_link(link).ok()),
        // There is no link if the state folder cannot be written.
        env::var_os("CLAUDE_PID").and_then(|_| fs::read_link(agent.join("cwd")).ok()),
        env::current_dir().ok(),
    ];
    starts.into_iter().flatten().find_map(|start| {
        // A worktree under `.claude` has a copy of the policy, but the hook reads the project's.
        let outside = start.ancestors().find(|folder| folder.ends_with(".claude/worktrees"));
        let mut folders = outside.unwrap_or(&start).ancestors();
        let is_set_up = |folder: &&Path| {
            [POLICY, Claude::SETTINGS].iter().all(|file| folder.join(file).exists())
        };
        folders.find(is_set_up).map(Path::to_owned)
    })
}

/// Leaves the session's link, if this process has been told the project.
pub fn remember() -> io::Result<()> {
    let (Some(project), Some(link)) = (env::var_os(PROJECT), sessions_link()) else {
        return Ok(());
    };
    match fs::read_link(&link) {
        Ok(known) if known == project => return Ok(()),
        Ok(_) => fs::remove_file(&link)?,
        Err(_) => {}
    }
    let folder = link.parent().expect("the link is in a folder");
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    symlink(project, &link)?;
    for other in fs::read_dir(folder)? {
        let other = other?;
        if other.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LINK_LIFE) {
            fs::remove_file(other.path())?;
        }
    }
    Ok(())
}

fn sessions_link() -> Option<PathBuf> {
    let is_plain =
        |id: &String| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let session = env::var("CLAUDE_CODE_SESSION_ID").ok().filter(is_plain)?;
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?;
    Some(state.join("tower-tool/projects").join(session))
}
