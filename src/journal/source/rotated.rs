//! The names of a journal's rotated files, which a writer may be changing while we look.
//!
//! A rotation only ever moves a file to a higher number. So a walk from the lowest number upward
//! misses no file, and it leaves the files behind in their order, the newest first. It may meet a
//! file more than once, and then the last meeting counts.

use std::fs;
use std::path::{Path, PathBuf};

use crate::journal::rotation::numbered;

/// Bounds a walk through the numbers.
const MAX_NUMBER: u32 = 99_999;

pub(super) fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The journal that a file was rotated from, and the file's number. For any other file it is the
/// file itself, and 0.
pub(super) fn origin(path: &Path) -> (PathBuf, u32) {
    let is_journal =
        |journal: &Path| journal.exists() || (journal.extension().is_some() && exists(journal, 1));
    split(path)
        .filter(|(journal, number)| is_journal(journal) && rotation_reaches(journal, *number))
        .unwrap_or_else(|| (path.into(), 0))
}

/// A rotation fills the numbers from 1 upward, which tells them from a year or a process id, as in
/// `run.jsonl.2026`. Two places are sampled, and either may be free while a rotation is under way.
fn rotation_reaches(journal: &Path, number: u32) -> bool {
    [1, number / 2].into_iter().all(|lower| exists(journal, lower) || exists(journal, lower + 1))
}

fn split(path: &Path) -> Option<(PathBuf, u32)> {
    let plain = if is_compressed(path) { path.with_extension("") } else { path.into() };
    let digits = plain.extension()?.to_str().filter(|digits| !digits.starts_with(['0', '+']))?;
    let number = digits.parse().ok().filter(|number| *number <= MAX_NUMBER)?;
    Some((plain.with_extension(""), number))
}

/// The names that the file with this number may have.
pub(super) fn names(journal: &Path, number: u32) -> Vec<PathBuf> {
    if number == 0 {
        return vec![journal.into()];
    }
    let plain = numbered(journal, number);
    let compressed = plain.with_added_extension("gz");
    vec![plain, compressed]
}

fn exists(journal: &Path, number: u32) -> bool {
    names(journal, number).iter().any(|name| name.exists())
}

/// Each number and name that may hold a file, from `first` to `last` and on to the oldest file.
pub(super) fn upward(
    journal: &Path,
    first: u32,
    mut last: u32,
) -> impl Iterator<Item = (u32, PathBuf)> {
    let has_more = move |number: &u32| {
        // One number is free while a rotation is under way.
        if *number <= last || exists(journal, *number) || exists(journal, number + 1) {
            return true;
        }
        // A folder may hold thousands of journals that were never rotated.
        last = if *number > 1 { highest(journal) } else { 0 };
        *number <= last
    };
    let names = |number| names(journal, number).into_iter().map(move |name| (number, name));
    (first..).take_while(has_more).flat_map(names)
}

fn highest(journal: &Path) -> u32 {
    let entries = fs::read_dir(journal.with_file_name(".")).into_iter().flatten().flatten();
    let rotated = entries.filter_map(|entry| split(entry.file_name().as_ref()));
    let ours = rotated.filter(|(name, _)| name.file_name() == journal.file_name());
    let numbers = ours.map(|(_, number)| number);
    numbers.filter(|number| rotation_reaches(journal, *number)).max().unwrap_or(0)
}
