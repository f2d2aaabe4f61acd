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

use tower_tool::config::state_folder;

use crate::agents::Claude;
use crate::init::POLICY;

const PROJECT: &str = "CLAUDE_PROJECT_DIR";
/// A session that lasts longer gets a new link from its next hook.
const LINK_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The folder from which the hook finds the levels. `agent` is where Linux describes Claude Code.
pub fn find(agent: &Path) -> PathBuf {
    let told = [
        env::var_os(PROJECT).map(PathBuf::from),
        sessions_link().and_then(|link| fs::read_link(link).ok()),
    ];
    if let Some(folder) = told.into_iter().flatten().find(|folder| folder.is_dir()) {
        return folder;
    }
    // There is no link if the state folder cannot be written.
    let agents = env::var_os("CLAUDE_PID").and_then(|_| fs::read_link(agent.join("cwd")).ok());
    let starts =
        Vec::from_iter(agents.into_iter().chain(env::current_dir()).filter(|start| start.is_dir()));
    let set_up = starts.iter().find_map(|start| {
        // A worktree under `.claude` has a copy of the policy, but the hook reads the project's.
        let outside = start.ancestors().find(|folder| folder.ends_with(".claude/worktrees"));
        let is_set_up = |folder: &&Path| {
            [POLICY, Claude::SETTINGS].iter().all(|file| folder.join(file).exists())
        };
        outside.unwrap_or(start).ancestors().find(is_set_up)
    });
    // A command must run even if its folder has been deleted.
    set_up.or(starts.first().map(PathBuf::as_path)).unwrap_or("/".as_ref()).into()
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

/// The id of Claude Code's session.
pub fn session() -> Option<String> {
    let is_plain =
        |id: &String| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    env::var("CLAUDE_CODE_SESSION_ID").ok().filter(is_plain)
}

fn sessions_link() -> Option<PathBuf> {
    Some(links_folder()?.join(session()?))
}

pub fn links_folder() -> Option<PathBuf> {
    Some(state_folder()?.join("projects"))
}
