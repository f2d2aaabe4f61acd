//! A quick look at what a folder holds, for the files that a call reaches without naming them.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The hook does this on its way to an answer, so a large tree is listed in part.
const MAX_ENTRIES: usize = 1000;

/// Whether a folder of this name holds only what a package manager or a build puts there.
pub(super) fn is_generated(name: &OsStr) -> bool {
    ["node_modules", "target", "venv", ".venv", "__pycache__"].iter().any(|known| name == *known)
}

/// The entries beneath `folder`, nearest first. Links to folders are not followed.
pub(super) fn nearest_entries(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([folder.to_owned()]);
    while let Some(folder) = folders.pop_front().filter(|_| found.len() < MAX_ENTRIES) {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.take(MAX_ENTRIES - found.len()) {
            let name = entry.file_name();
            let is_bulk = is_generated(&name) || (name == "objects" && folder.ends_with(".git"));
            if !is_bulk && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            }
            found.push(entry.path());
        }
    }
    found
}
