//! The git repository of the root, which may lie outside it.
//!
//! This does not run git, which would obey the settings of a repository that may be a stranger's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tower_tool_sandbox::{Creation, Patterns, Profile};

use crate::util::folders::is_checkout;

/// What in a git folder is a program, names one, or ties a worktree to the folder that does.
const CHOOSES_PROGRAMS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
const MAX_LINK_BYTES: u64 = 4096;

/// All paths are resolved.
pub(super) struct Repository {
    checkout: PathBuf,
    /// The git folder with the objects and the branches.
    common: PathBuf,
}

impl Repository {
    pub(super) fn of(root: &Path) -> Option<Self> {
        let checkout = root.ancestors().find(|folder| is_checkout(folder))?;
        let entry = checkout.join(".git");
        let common = match entry.symlink_metadata().ok()?.is_dir() {
            true => entry,
            false => linked_from(&entry)?,
        };
        common.join("config").is_file().then(|| Self { checkout: checkout.into(), common })
    }

    /// Where the project's denied files may lie: the checkout, the one that it was added to as a
    /// worktree, and the repository.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let main =
            self.common.parent().filter(|main| self.common.ends_with(".git") && is_checkout(main));
        [&*self.checkout, &self.common].into_iter().chain(main).map(Into::into)
    }

    /// Lets a command that may write in the checkout commit, as it could if `.git` lay in `root`.
    /// It never gains a say in what git runs.
    pub(super) fn add_to(&self, profile: &mut Profile, root: &Path, denied: &impl Patterns) {
        let holds = |paths: &[PathBuf], path: &Path| paths.iter().any(|one| path.starts_with(one));
        let is_refused = |name| denied.creation(&root.join(name)) == Creation::Refused;
        let is_closed = [&self.common, &root.join(".git")].into_iter().any(|path| {
            holds(&profile.read_only, path)
                || holds(&profile.hidden, path)
                || denied.restriction(path, true).is_some()
        });
        if is_closed || is_refused(".git/index.lock") {
            return;
        }
        let has_work = profile.writable.iter().any(|folder| folder.starts_with(&self.checkout));
        // If its `.git` could be removed, the next command would get the checkout further out.
        let is_nested = self.checkout.ancestors().skip(1).any(is_checkout);
        if has_work && !holds(&profile.writable, &self.common) {
            profile.writable.push(self.common.clone());
        } else if !is_nested && !is_refused(".git/hooks") {
            return;
        }
        let mut guarded = vec![self.checkout.join(".git")];
        guarded.retain(|entry| entry.is_file());
        add_guarded(&self.common, &mut guarded);
        // To make a path read-only also shows it.
        let is_at_risk =
            |path: &PathBuf| holds(&profile.writable, path) && !holds(&profile.hidden, path);
        guarded.retain(is_at_risk);
        profile.read_only.extend(guarded);
    }
}

/// The repository that a `.git` file leads to. A command or an archive may have made that file, so it
/// counts only where the repository knows of the checkout.
fn linked_from(entry: &Path) -> Option<PathBuf> {
    let own = follow(entry, "gitdir:")?;
    if let Some(list) = own.parent().filter(|list| list.ends_with("worktrees")) {
        let leads_back = follow(&own.join("gitdir"), "")? == entry;
        return list.parent().filter(|_| leads_back).map(Into::into);
    }
    let outer = Repository::of(entry.parent()?.parent()?)?;
    let is_submodule = own.strip_prefix(&outer.common).ok()?.iter().any(|name| name == "modules");
    is_submodule.then_some(own)
}

/// The path that `file` holds after `label`.
fn follow(file: &Path, label: &str) -> Option<PathBuf> {
    // To open a pipe of that name would block.
    let opened = file.is_file().then(|| File::open(file))?.ok()?;
    let mut text = String::new();
    opened.take(MAX_LINK_BYTES).read_to_string(&mut text).ok()?;
    file.parent()?.join(text.strip_prefix(label)?.trim()).canonicalize().ok()
}

/// Adds what chooses programs in a git folder, and in those of its worktrees and submodules.
fn add_guarded(git_folder: &Path, guarded: &mut Vec<PathBuf>) {
    guarded.extend(CHOOSES_PROGRAMS.map(|name| git_folder.join(name)));
    let mut lists = vec![git_folder.join("worktrees"), git_folder.join("modules")];
    while let Some(list) = lists.pop() {
        let entries = list.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            // `HEAD` would not tell a git folder, since a command can remove it.
            let signs = ["config", "commondir"].map(|name| entry.path().join(name));
            if signs.iter().any(|sign| sign.is_file()) {
                add_guarded(&entry.path(), guarded);
            } else {
                // A submodule's name may have slashes. No command may end the next search here.
                guarded.extend(signs.into_iter().filter(|sign| !sign.exists()));
                lists.push(entry.path());
            }
        }
    }
}
