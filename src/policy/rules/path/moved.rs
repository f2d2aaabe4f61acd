//! The agents' own folders and the one for programs' state, where a variable has moved one out of the home folder.

use std::path::{Path, PathBuf};

use super::{Folders, Lookup};
use crate::util::variables;

/// Each variable, the way from its value to the folder, and the folder's usual name.
const VARIABLES: [(&str, &str, &str); 5] = [
    ("CLAUDE_CONFIG_DIR", "", ".claude"),
    ("CODEX_HOME", "", ".codex"),
    ("COPILOT_HOME", "", ".copilot"),
    ("GEMINI_CLI_HOME", ".gemini", ".gemini"),
    ("XDG_STATE_HOME", "", ".local/state"),
];

#[derive(Debug, PartialEq)]
pub(super) struct Moved {
    /// Resolved.
    place: PathBuf,
    usual_name: &'static str,
}

impl Folders {
    pub(super) fn find_moved(&self) -> Vec<Moved> {
        let moved = VARIABLES.iter().filter_map(|&(variable, rest, usual_name)| {
            let value = variables::get(variable).filter(|value| !value.is_empty())?;
            let place = self.real(&std::path::absolute(Path::new(&value).join(rest)).ok()?)?;
            Some(Moved { place, usual_name })
        });
        moved.collect()
    }

    /// Where each folder is, and where it usually would be.
    #[cfg(feature = "sandbox")]
    pub(super) fn moved(&self) -> impl Iterator<Item = (&Path, PathBuf)> {
        let usual = |moved: &Moved| Some(self.home.as_ref()?.join(moved.usual_name));
        self.moved.iter().filter_map(move |moved| Some((&*moved.place, usual(moved)?)))
    }
}

impl Lookup<'_> {
    /// What `place` would be called if no folder were moved, which is how rules name it.
    pub(super) fn usual_names(&self, place: &Path) -> Vec<PathBuf> {
        let names = self.moved.iter().filter_map(|moved| {
            let rest = place.strip_prefix(&moved.place).ok()?;
            // Claude Code moves this file along, though it usually lies beside the folder.
            let folder = (rest != Path::new(".claude.json")).then_some(moved.usual_name);
            Some(self.home?.iter().chain(folder.map(AsRef::as_ref)).chain(rest).collect())
        });
        names.collect()
    }
}
