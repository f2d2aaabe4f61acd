//! Finding the other names of restricted files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Access, Layout, system};
use crate::linux::walk::walk;

/// Installers such as pnpm and uv link what is in these folders from a cache of their own. It was
/// published, so it is no secret that is lost through the name in the cache.
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];

/// A restricted file with several names.
struct Linked {
    access: Access,
    count: u64,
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
            found.extend(entry.kind.is_file().then(|| entry.path.to_owned()));
            true
        });
        let mut linked = BTreeMap::new();
        for path in files.into_iter().map(|(path, _)| path).chain(within) {
            let Ok(status) = path.symlink_metadata() else { continue };
            let (access, count) = (self.access(&path), status.nlink());
            if count > 1 && access != Access::Write {
                let file = Linked { access, count, names: BTreeSet::new() };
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

impl Linked {
    fn is_complete(&self) -> bool {
        self.names.len() as u64 >= self.count
    }

    fn check(&self) -> Result<(), String> {
        let is_published =
            |path: &Path| path.iter().any(|name| PACKAGES.iter().any(|it| name == *it));
        match self.names.iter().find(|name| !is_published(name)) {
            Some(name) if self.access == Access::Hidden && !self.is_complete() => Err(format!(
                "{} cannot be hidden, because it has a hard link in a folder that is not searched. \
                 Remove that link, or replace the file with a copy of it",
                name.display()
            )),
            _ => Ok(()),
        }
    }
}
