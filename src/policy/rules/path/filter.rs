//! The wildcards by which a search selects its files.

use std::path::Path;

use super::glob::NameGlob;
use super::listing::{MAX_ENTRIES, is_generated, nearest_entries};
use super::{Lookup, Name, Usage, fold, subfolder};

pub(super) struct Filter {
    glob: NameGlob,
    /// As `*.json`, which is about a kind of file and not about any one name.
    is_for_any_name: bool,
    /// The files near the top of the search that it selects.
    pub(super) selected: Vec<Name>,
}

impl Filter {
    /// `None` if it selects no more than a search without a filter does.
    pub(super) fn new(text: &str, lookup: Lookup<'_>) -> Option<Self> {
        let (folder, last) = text.rsplit_once('/').unwrap_or(("", text));
        let is_for_all = last.starts_with('*') && last.chars().all(|c| matches!(c, '*' | '.'));
        if is_for_all || text.starts_with('!') {
            return None;
        }
        let glob = NameGlob::new(&fold(&last_names(text).unwrap_or_else(|| last.into()))).ok()?;
        let fixed = folder.split(['*', '?', '[', '{']).next().unwrap_or(folder);
        let start = if fixed == folder { fixed } else { &fixed[..fixed.rfind('/').unwrap_or(0)] };
        let is_selected = |path: &Path| {
            path.file_name().is_some_and(|name| glob.matches(&fold(&name.to_string_lossy())))
        };
        let start = lookup.target(start, Usage::default());
        let skips = |folder: &Path| folder.file_name().is_some_and(is_generated);
        let entries = start
            .places()
            .filter_map(|place| subfolder::part_of(lookup.subfolder, &place.path))
            .flat_map(|folder| nearest_entries(folder, MAX_ENTRIES, skips));
        let selected =
            entries.filter(|path| is_selected(path)).map(|path| lookup.name(&path)).collect();
        Some(Self { glob, is_for_any_name: last.starts_with("*."), selected })
    }

    /// Whether it is aimed at the names that `pattern` stands for, even if no file has one yet.
    pub(super) fn aims_at(&self, pattern: &str) -> bool {
        (!self.is_for_any_name || pattern.starts_with(['*', '.']))
            && self.glob.matches(&pattern.replace('*', ""))
    }
}

/// `{a,c}` for `{x/a,y/c}`, whose last slash lies within the braces.
fn last_names(text: &str) -> Option<String> {
    let (list, after) = text.rsplit_once('{')?.1.split_once('}')?;
    let names: Vec<_> = list.split(',').filter_map(|choice| choice.rsplit('/').next()).collect();
    (list.contains('/') && !after.contains('/')).then(|| format!("{{{}}}{after}", names.join(",")))
}
