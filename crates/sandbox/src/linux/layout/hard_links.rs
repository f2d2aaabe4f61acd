//! Finding the other names of restricted files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Access, Layout, system};
use crate::linux::walk::walk;

/// Installers link what is in these folders between their caches and each project, as git does
/// between local clones. Each link stands for a copy, which would not be hidden either.
const SHARED: [&str; 8] = [
    "node_modules",
    "site-packages",
    "pnpm/store",
    ".pnpm-store",
    ".bun/install",
    ".cache/uv",
    "nix/store",
    ".git/objects",
];

/// A restricted file with several names.
struct Linked {
    access: Access,
    names: BTreeSet<PathBuf>,
}

impl Layout {
    /// Restricts the other names of these files, and of the files in these folders. They are sought
    /// in the writable folders and where the patterns are. A name elsewhere is read-only already,
    /// but would show a hidden file, which is an error.
    pub(super) fn add_hard_links(
        &mut self,
        restricted: Vec<(PathBuf, Access)>,
    ) -> Result<(), String> {
        let (folders, files): (Vec<_>, Vec<_>) =
            restricted.into_iter().partition(|(path, _)| path.is_dir());
        let folders = folders.into_iter().filter(|(path, access)| {
            *access == Access::Hidden || self.access_around(path) == Access::Write
        });
        let (within, _) = walk(folders.map(|(path, _)| path).collect(), |entry, found| {
            found.extend(entry.kind.is_file().then(|| with_other_names(entry.path)).flatten());
            entry.kind.is_dir()
                && !system::is_backends_own(entry.path)
                && !(is_shared(entry.path) && self.access(entry.path) == Access::Hidden)
        });
        let mut linked = BTreeMap::new();
        let files = files.iter().filter_map(|(path, _)| with_other_names(path));
        for (path, status) in files.chain(within) {
            let access = self.access(&path);
            if access != Access::Write {
                let file = Linked { access, names: BTreeSet::new() };
                let file = linked.entry((status.ino(), status.dev())).or_insert(file);
                file.access = access.max(file.access);
                file.names.insert(path);
            }
        }
        if linked.values().any(|file| !file.is_complete()) {
            let (names, _) = walk(self.searched_folders(), |entry, found| {
                let mut alike = linked.range((entry.inode, 0)..=(entry.inode, u64::MAX));
                found.extend(alike.next().map(|_| entry.path.to_owned()));
                entry.kind.is_dir() && !system::is_backends_own(entry.path)
            });
            for name in names {
                if let Ok(status) = name.symlink_metadata()
                    && let Some(file) = linked.get_mut(&(status.ino(), status.dev()))
                {
                    file.names.insert(name);
                }
            }
        }
        for file in linked.into_values() {
            file.check()?;
            file.names.into_iter().for_each(|name| self.tighten(name, file.access));
        }
        Ok(())
    }

    fn searched_folders(&self) -> Vec<PathBuf> {
        let writable = self.paths.iter().filter(|(_, access)| **access == Access::Write);
        let roots = self.patterns.iter().flat_map(|patterns| patterns.roots());
        let mut folders: Vec<_> = roots.filter_map(|root| root.canonicalize().ok()).collect();
        folders.extend(writable.map(|(path, _)| path.clone()));
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }
}

fn is_shared(path: &Path) -> bool {
    path.ancestors().any(|above| SHARED.iter().any(|it| above.ends_with(it)))
}

fn with_other_names(path: &Path) -> Option<(PathBuf, Metadata)> {
    let status = path.symlink_metadata().ok().filter(|it| it.is_file() && it.nlink() > 1)?;
    Some((path.to_owned(), status))
}

impl Linked {
    /// This counts anew, since GnuPG and others make and remove links to take a lock.
    fn is_complete(&self) -> bool {
        let counts: Vec<_> = self.names.iter().filter_map(|name| with_other_names(name)).collect();
        counts.iter().all(|(_, status)| status.nlink() <= counts.len() as u64)
    }

    fn check(&self) -> Result<(), String> {
        match self.names.iter().find(|name| !is_shared(name)) {
            Some(name) if self.access == Access::Hidden && !self.is_complete() => Err(format!(
                "{} cannot be hidden, because it has a hard link in a folder that is not searched. \
                 Remove that link, or replace the file with a copy of it",
                name.display()
            )),
            _ => Ok(()),
        }
    }
}
