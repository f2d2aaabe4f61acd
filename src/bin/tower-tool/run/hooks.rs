//! Telling the shell prefix the flags of Claude Code's hooks.
//!
//! The prefix can have no flags of its own, and the settings do not show each hook: one may come
//! from a plugin, from `--settings` or from a script. But every hook runs before the command, so each
//! leaves a note of its flags beside the session's link. One with none does too, or another hook
//! could choose the user for it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::prefix::IS_IN_USE;
use super::project;
use crate::files::{self, Readers};
use crate::flags::PrincipalFlags;
use crate::hook::digest;

const VERSION: u32 = 1;

/// The flags of one hook that bear on a command.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct HookFlags {
    pub config: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub journal: Option<PathBuf>,
    pub principal: PrincipalFlags,
}

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    /// A session that is resumed may have other hooks than it had.
    process: Option<String>,
    flags: HookFlags,
}

impl HookFlags {
    /// Does nothing unless Claude Code has started this process.
    pub fn leave_for(self, session: &str) -> anyhow::Result<()> {
        if self != Self::default() {
            return self.write(session);
        }
        // If this fails, a hook with flags fails too, and the prefix needs no note to do without.
        if env::var_os(IS_IN_USE).is_some() {
            let _ = self.write(session);
        }
        Ok(())
    }

    fn write(mut self, session: &str) -> anyhow::Result<()> {
        if project::session().is_none() {
            return Ok(());
        }
        for path in [&mut self.config, &mut self.root, &mut self.journal].into_iter().flatten() {
            *path = std::path::absolute(&path)?;
        }
        let note = Note { version: VERSION, process: process(), flags: self };
        let note = serde_json::to_string(&note)?;
        let folder = project::links_folder().context("there is no state folder")?;
        let file = folder.join(start_of_name(session) + &digest(json!(note)));
        if file.exists() {
            return Ok(());
        }
        files::create_private_folder(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        files::put(&file, Readers::OwnerOnly, note.as_bytes())
    }

    /// Those of the session's hooks, in a fixed order.
    pub fn of_session() -> anyhow::Result<Vec<Self>> {
        let Some((folder, session)) = project::links_folder().zip(project::session()) else {
            return Ok(Vec::new());
        };
        let start = start_of_name(&session);
        // Where there is no folder, a hook with flags has blocked the command.
        let entries = folder.read_dir().into_iter().flatten().collect::<io::Result<Vec<_>>>()?;
        let own =
            entries.iter().filter(|one| one.file_name().to_string_lossy().starts_with(&start));
        let mut files = Vec::from_iter(own.map(|entry| entry.path()));
        files.sort();
        let mut all = Vec::new();
        for file in files {
            let note = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            if note.process.zip(process()).is_none_or(|(theirs, ours)| theirs == ours) {
                all.push(note.flags);
            }
        }
        Ok(all)
    }
}

fn read(file: &Path) -> anyhow::Result<Note> {
    let note: Note = serde_json::from_slice(&fs::read(file)?)?;
    ensure!(note.version == VERSION, "the hook is another version of this program");
    Ok(note)
}

fn start_of_name(session: &str) -> String {
    digest(json!(session)) + "."
}

fn process() -> Option<String> {
    env::var("CLAUDE_PID").ok()
}
