//! Where the patterns with a folder lead, found by listing only the folders on their way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::super::shape::{Reached, Shape};
use super::super::{fold, parts};
use super::{Denials, denies_reading};

/// The shapes that may match in a folder, each with how far the folder's path has led.
type Open<'a> = Vec<(&'a Shape, Reached)>;

/// The files that may be denied for reading, and the folders in which any may be.
pub(super) fn unreadable(denials: &Denials) -> Vec<PathBuf> {
    let folders = &denials.set.folders;
    let patterns = denials.rules().filter(|rule| denies_reading(rule));
    let shapes = patterns.flat_map(|rule| &rule.paths.patterns);
    let folded = |path: &Path| parts(path).map(|part| fold(&part)).collect::<Vec<_>>();
    // The folders above these two may be large, or closed to us.
    let mut known: Vec<_> = [&folders.root].into_iter().chain(&folders.home).collect();
    known.sort_by_key(|folder| std::cmp::Reverse(folder.as_os_str().len()));
    let known = known.into_iter().map(PathBuf::as_path).chain([Path::new("/")]);
    let known: Vec<_> = known.map(|folder| (folder, folded(folder))).collect();
    let moved: Vec<_> = folders.moved().map(|(place, usual)| (place, folded(&usual))).collect();

    let mut starts = BTreeMap::<&Path, Open<'_>>::new();
    for shape in shapes.flat_map(|named| named.pattern.anchored()) {
        let start = known.iter().find(|(_, names)| shape.begins_with(names));
        for (folder, names) in start.into_iter().chain(&moved) {
            starts.entry(folder).or_default().push((shape, shape.follow(names)));
        }
    }
    let mut found = Vec::new();
    starts.into_iter().for_each(|(folder, open)| descend(folder.into(), open, &mut found));
    found
}

fn descend(path: PathBuf, mut open: Open<'_>, found: &mut Vec<PathBuf>) {
    open.retain(|(_, reached)| reached.contains(&true));
    if open.is_empty() || is_the_sandboxes_own(&path) {
        return;
    } else if open.iter().any(|(shape, reached)| shape.is_at_any_depth(reached)) {
        return found.push(path);
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let name = fold(&entry.file_name().to_string_lossy());
        let next = open.iter().map(|(shape, reached)| (*shape, shape.step(reached, &name)));
        descend(entry.path(), next.filter(|(_, reached)| reached.contains(&true)).collect(), found);
    }
}

/// The command does not see the host's folders of these names.
pub(super) fn is_the_sandboxes_own(folder: &Path) -> bool {
    matches!(folder.as_os_str().as_encoded_bytes(), b"/proc" | b"/dev")
}
