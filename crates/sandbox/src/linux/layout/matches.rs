//! Finding what the patterns match.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{Access, Layout, system};
use crate::linux::walk::walk_filtered;
use crate::supervise::privilege;
use crate::{Creation, Patterns};

enum Found {
    Restricted(PathBuf, Access),
    /// A link whose name leads to a reserved one, as `.claude` does to `.claude/settings.json`.
    Alias(PathBuf),
}

impl Layout {
    /// Restricts all that matches, and returns the real paths of that.
    pub(super) fn add_matches(
        &mut self,
        patterns: &dyn Patterns,
    ) -> Result<Vec<(PathBuf, Access)>, String> {
        let judge = |path: &Path, is_folder: bool, is_link: bool, found: &mut Vec<Found>| {
            let mut restriction = patterns.restriction(path, is_folder);
            // A link counts as what it leads to, which is looked up only where that matters.
            if is_link && patterns.restriction(path, true) != restriction && path.is_dir() {
                restriction = patterns.restriction(path, true);
            }
            if let Some(restriction) = restriction {
                found.push(Found::Restricted(path.to_owned(), restriction.into()));
                // What is in a read-only folder may still have to be hidden.
                return is_folder
                    && Access::from(restriction) == Access::Read
                    && patterns.enters(path);
            }
            if is_link && patterns.creation(path) == Creation::FolderOnly {
                found.push(Found::Alias(path.to_owned()));
            }
            is_folder && !system::is_backends_own(path) && patterns.enters(path)
        };

        let (mut found, mut roots) = (Vec::new(), patterns.roots());
        roots.sort();
        roots.dedup();
        roots.retain(|root| {
            root.metadata().is_ok_and(|status| judge(root, status.is_dir(), false, &mut found))
        });
        let (mut restricted, filter) = (Vec::new(), |folder: &Path| patterns.filter(folder));
        while !(roots.is_empty() && found.is_empty()) {
            // Each root is searched once, also where it lies in another.
            let (more, unlisted) = walk_filtered(roots.clone(), filter, |entry, found| {
                judge(entry.path, entry.kind.is_dir(), entry.kind.is_symlink(), found)
                    && !roots.iter().any(|root| root.as_os_str() == entry.path.as_os_str())
            });
            found.extend(more);
            for (folder, error) in unlisted {
                found.extend(unsearchable(folder, error)?);
            }
            roots.clear();
            for item in found.drain(..) {
                match item {
                    Found::Restricted(path, access) => {
                        restricted.extend(self.resolve(&path).map(|real| (real, access)));
                    }
                    Found::Alias(link) => {
                        let real = self.follow(&link);
                        // A link to a folder above itself would be followed without end.
                        if !self.aliases.iter().any(|it| it.0 == real && link.starts_with(&it.1)) {
                            self.aliases.push((real, link.clone()));
                            roots.push(link);
                        }
                    }
                }
            }
        }
        // Outer folders go first. A match never shows what is hidden without it.
        restricted.sort();
        for (real, access) in &restricted {
            if *access > self.access(real) {
                self.tighten(real.clone(), *access);
            }
        }
        Ok(restricted)
    }
}

/// A folder that cannot be listed may hold a match. The command could open one by its name, or
/// first change the folder's mode as its owner or as root, so all of the folder is hidden.
fn unsearchable(folder: PathBuf, error: Errno) -> Result<Option<Found>, String> {
    if error != Errno::ACCESS {
        return Err(format!("{} cannot be searched: {error}", folder.display()));
    }
    // If not even its status can be read, the folder above it is the one that is closed.
    let closed = folder.ancestors().find_map(|path| Some((path, path.metadata().ok()?)));
    Ok(closed.and_then(|(path, status)| {
        let can_open = status.uid() == rustix::process::geteuid().as_raw() || privilege::is_held();
        let can_enter = rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        (can_open || can_enter).then(|| Found::Restricted(path.to_owned(), Access::Hidden))
    }))
}
