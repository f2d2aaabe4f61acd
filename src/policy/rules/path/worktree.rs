//! Where a path in a git worktree lies in the root.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::resolve::resolve;
use super::{Lookup, MAX_PATH_BYTES};

/// Where Claude Code makes its worktrees.
const USUAL_FOLDER: &str = ".claude/worktrees";

impl Lookup<'_> {
    /// The same file in the root's own checkout, if `place` lies in another worktree of it.
    pub(super) fn twin(&self, place: &Path) -> Option<PathBuf> {
        self.folders_around(place).find_map(|folder| {
            let repository = repository_of_worktree(folder)?;
            let top = self.root.ancestors().find(|top| top.join(".git").exists())?;
            let is_ours =
                repository == top.join(".git") || Some(repository) == repository_of_worktree(top);
            is_ours.then_some(top.join(place.strip_prefix(folder).ok()?))
        })
    }

    /// As [`twin`](Self::twin) for a worktree that the call itself may make.
    pub(super) fn expected_twin(&self, place: &Path) -> Option<PathBuf> {
        let mut rest = place.strip_prefix(self.root).ok()?.strip_prefix(USUAL_FOLDER).ok()?.iter();
        rest.next()?;
        let rest = rest.as_path();
        (rest.iter().next().is_some() || self.works_in(place)).then(|| self.root.join(rest))
    }

    /// To remove a worktree from outside is to tidy up, and from inside to remove the project.
    fn folders_around<'p>(&self, place: &'p Path) -> impl Iterator<Item = &'p Path> {
        let folders = place.ancestors().skip(usize::from(!self.works_in(place)));
        folders.take_while(|folder| !self.root.starts_with(folder))
    }

    fn works_in(&self, folder: &Path) -> bool {
        self.working.iter().any(|working| working.starts_with(folder))
    }
}

/// A worktree's `.git` is a file that says `gitdir: REPOSITORY/worktrees/NAME`.
fn repository_of_worktree(folder: &Path) -> Option<PathBuf> {
    // To open a pipe of that name would block.
    let file = Some(folder.join(".git")).filter(|file| file.is_file())?;
    let mut text = String::new();
    File::open(file).ok()?.take(MAX_PATH_BYTES as u64).read_to_string(&mut text).ok()?;
    let own = Path::new(text.strip_prefix("gitdir:")?.trim());
    let own = resolve(folder.into(), own, |_| {}).ok()?;
    own.parent().filter(|all| all.ends_with("worktrees"))?.parent().map(Into::into)
}
