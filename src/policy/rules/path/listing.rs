//! A quick look at what a folder holds, for the files that a call reaches without naming them.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The hook does this on its way to an answer, so a large tree is listed in part.
pub(super) const MAX_ENTRIES: usize = 1000;

/// To remove or pack a folder is rare and cannot be undone, so it is listed whole, or needs a person.
pub(super) const MAX_WHOLE: usize = 100_000;

/// As many as Gemini CLI searches in all.
const MAX_BULK_FOLDERS: usize = 50;

/// Whether a folder of this name holds only what a package manager or a build puts there.
pub(super) fn is_generated(name: &OsStr) -> bool {
    ["node_modules", "target", "venv", ".venv", "__pycache__"].iter().any(|known| name == *known)
}

/// Whether a folder of this name can be fetched or built again. Other people's packages lie in it,
/// with a `.git`, a `.claude` or an `.envrc` of their own.
pub(crate) fn is_replaceable(name: &OsStr) -> bool {
    const NAMES: &str =
        "vendor deps _deps Pods site-packages .build .gradle .next .nox .terraform .tox";
    is_generated(name) || NAMES.split(' ').any(|known| name == known)
}

/// Up to `most` entries beneath `folder`, nearest first. It enters no link, and no folder that `skips`.
pub(super) fn nearest_entries(
    folder: &Path,
    most: usize,
    skips: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([folder.to_owned()]);
    while let Some(folder) = folders.pop_front().filter(|_| found.len() < most) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.take(most - found.len()) {
            let path = entry.path();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder && !skips(&path) && !path.ends_with(".git/objects") {
                folders.push_back(path.clone());
            }
            found.push(path);
        }
    }
    found
}

/// `top` and the folders beneath it, nearest first. Git's folder and the generated ones have a
/// share of their own, so that they crowd no other out.
pub(super) fn nearest_folders(top: &Path) -> Vec<PathBuf> {
    let (mut own, mut bulk) = (vec![top.to_owned()], Vec::new());
    let mut next = 0;
    while next < own.len() && own.len() < MAX_ENTRIES {
        for folder in folders_in(&own[next]) {
            let is_bulk = folder.ends_with(".git") || folder.file_name().is_some_and(is_generated);
            if is_bulk { bulk.push(folder) } else { own.push(folder) }
        }
        next += 1;
    }
    next = 0;
    while next < bulk.len().min(MAX_BULK_FOLDERS) {
        bulk.extend(folders_in(&bulk[next]));
        next += 1;
    }
    own.extend(bulk.into_iter().take(MAX_ENTRIES));
    own
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<_> = folders.map(|entry| entry.path()).collect();
    folders.sort();
    folders.truncate(MAX_ENTRIES);
    folders
}
