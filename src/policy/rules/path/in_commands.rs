//! The paths that shell commands name.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tower_tool_bash::{Access, Form, Mention, Mentions};

use super::super::arguments::{Kind, Names};
use super::super::names;
use super::glob::NameGlob;
use super::{Lookup, Paths};

/// From how many folders the paths of one line are counted.
const MAX_FOLDERS: usize = 16;

/// How many entries of folders are compared with the wildcards of one line.
const MAX_ENTRIES: usize = 10_000;

impl Paths<'_> {
    pub(in super::super) fn add_mentions(
        &mut self,
        mentions: &Mentions,
        input: &Value,
        lookup: Lookup<'_>,
    ) {
        self.doubt = self.doubt.or(mentions.doubt);
        let arguments = Names::USUAL.find(Kind::Path, input);
        let given = arguments.iter().filter(|one| names::is_base_folder(one.name));
        let changes = given
            .filter_map(|one| one.value.as_str())
            .chain(mentions.folders.iter().map(String::as_str));
        let folders = self.working_folders(lookup, changes);
        let lookup = Lookup { working: &folders, ..lookup };
        let mut search =
            Search { entries_left: MAX_ENTRIES, hidden_files: mentions.globs_hidden_files };
        for Mention { text, form, access, with_contents, .. } in mentions.files() {
            match form {
                _ if *access == Access::Name => {}
                Form::Path => self.suspect(|| lookup.target(text, *with_contents)),
                Form::Filter { .. } => {}
                Form::Unknown => {
                    self.doubt.get_or_insert("a file's name is only known when the command runs");
                }
                Form::Glob => match search.matches(text, lookup) {
                    Some(paths) => {
                        paths.iter().for_each(|path| {
                            self.suspect(|| lookup.target(&path.to_string_lossy(), false))
                        });
                    }
                    None => self.doubt = Some("it is unclear which files a wildcard stands for"),
                },
            }
        }
    }

    /// Any `cd` may fail or be undone, so each folder that the line may be in counts for all of it.
    fn working_folders<'t>(
        &mut self,
        lookup: Lookup<'_>,
        changes: impl Iterator<Item = &'t str>,
    ) -> Vec<PathBuf> {
        let mut folders = lookup.working.to_vec();
        for change in changes {
            let places = Lookup { working: &folders, ..lookup }.target(change, false).places;
            let last = places.len().saturating_sub(1);
            // The line may make the folder that it changes to.
            let likely = places
                .into_iter()
                .enumerate()
                .filter(|(at, place)| *at == last || place.path.is_dir());
            for (_, place) in likely {
                if !folders.contains(&place.path) {
                    folders.push(place.path);
                }
            }
            if folders.len() > MAX_FOLDERS {
                self.doubt = Some("the command line changes its folder too often");
                break;
            }
        }
        folders
    }
}

struct Search {
    entries_left: usize,
    hidden_files: bool,
}

impl Search {
    /// The files that the shell would put in place of `glob`. `None` if that cannot be told.
    fn matches(&mut self, glob: &str, lookup: Lookup<'_>) -> Option<Vec<PathBuf>> {
        let (mut paths, rest) = match (glob.strip_prefix("~/"), glob.strip_prefix('/')) {
            (Some(rest), _) => (vec![lookup.home?.to_owned()], rest),
            (_, Some(rest)) => (vec![PathBuf::from("/")], rest),
            _ => (lookup.working.to_vec(), glob),
        };
        for piece in rest.split('/').filter(|piece| !piece.is_empty()) {
            if !piece.contains(['*', '?', '[', '\\']) {
                self.entries_left = self.entries_left.checked_sub(paths.len())?;
                paths.iter_mut().for_each(|path| path.push(piece));
                continue;
            }
            // A class such as `[[:alpha:]]` is not known here, so it stands for anything.
            let known = piece
                .split_once("[:")
                .map(|(start, _)| format!("{}*", start.split('[').next().unwrap_or(start)));
            let wanted = NameGlob::new(known.as_deref().unwrap_or(piece)).ok()?;
            let hidden = self.hidden_files || piece.starts_with('.');
            let mut found = Vec::new();
            for entry in
                paths.iter().filter_map(|path| Path::read_dir(path).ok()).flatten().flatten()
            {
                self.entries_left = self.entries_left.checked_sub(1)?;
                let name = entry.file_name();
                let name = name.to_string_lossy();
                if (hidden || !name.starts_with('.')) && wanted.matches(&name) {
                    found.push(entry.path());
                }
            }
            paths = found;
        }
        Some(paths)
    }
}
