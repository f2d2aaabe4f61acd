//! The paths that shell commands name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tower_tool_bash::{Access, Form, Mention, Mentions, Setup, WorkingFolder};

use super::super::access::Action;
use super::super::arguments::{Kind, Names};
use super::super::names;
use super::arguments::{MAX_LISTINGS, add_filter};
use super::glob::NameGlob;
use super::packed::Packing;
use super::{Lookup, Paths, Place, Reach, Usage, subfolder};

const UNKNOWN_NAME: &str = "a file's name is only known when the command runs";

const UNCLEAR_WILDCARD: &str = "it is unclear which files a wildcard stands for";

/// Past so many entries, to delete them all is judged as deleting their folder.
const MAX_DELETED: usize = 1000;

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
        let starts = self.working_folders(lookup, given.filter_map(|one| one.value.as_str()));
        let at_start = Lookup { working: &starts, ..lookup };
        let folders = self.working_folders(at_start, mentions.folders.iter().map(String::as_str));
        let anywhere = Lookup { working: &folders, ..lookup };
        let removed = mentions.files().filter(|one| one.access == Access::Delete);
        let removed: HashSet<_> = removed.filter_map(|one| last_name(&one.text)).collect();
        let mut resolved = HashMap::new();
        let mut search =
            Search { entries_left: MAX_ENTRIES, hidden_files: mentions.globs_hidden_files };
        let sources =
            || mentions.files().filter(|one| one.with_contents && one.access == Access::Read);
        let carried: HashSet<_> = sources().filter_map(|one| last_name(&one.text)).collect();
        let is_folder = |text: &str| {
            anywhere.target(text, Usage::default()).places().any(|place| place.path.is_dir())
        };
        let carries_folder = sources().take(MAX_FOLDERS).any(|source| is_folder(&source.text));
        let mut filters = 0;
        for mention in mentions.files() {
            let Some(mut usage) = usage_of(mention) else { continue };
            let text = &mention.text;
            // A folder that is copied or moved brings along what is in it, under its own name or a new one.
            if usage.action == Action::Write
                && (last_name(text).is_some_and(|name| carried.contains(name))
                    || (carries_folder && mention.is_destination && !is_folder(text)))
            {
                usage.reach = Reach::Tree;
            }
            // `cd build && rm -rf *` leaves the project alone, so a change counts only where it is made.
            let is_change = matches!(usage.action, Action::Write | Action::Delete);
            // A program that is given a folder to read is there to read all of it.
            let may_scan = (usage.action, usage.reach) == (Action::Read, Reach::Path)
                && mention.is_sure
                && matches!(mention.form, Form::Path | Form::Glob);
            let is_packed = matches!(mention.form, Form::Packed { .. });
            let own = mention
                .folder
                .as_ref()
                .filter(|_| (is_change || may_scan || is_packed) && folders.len() > starts.len());
            let own = own.and_then(|folder| {
                resolved
                    .entry(folder)
                    .or_insert_with(|| places_of(folder, &removed, at_start))
                    .as_deref()
            });
            let own = own.map(|working| Lookup { working, ..anywhere });
            let lookup = own.filter(|_| is_change || is_packed).unwrap_or(anywhere);
            // So does a scan, or any `cd ..` would make `grep -r a .` a search of the home folder.
            match own.filter(|_| may_scan) {
                Some(own) => self.add_scan(mention, &mut search, own),
                None if may_scan => usage.reach = Reach::Scan,
                None => {}
            }
            usage.is_setup = match mention.setup {
                Some(Setup::FromSample { replaces: true }) => {
                    let is_new = |place: &Place| place.path.symlink_metadata().is_err();
                    mention.form == Form::Path && lookup.target(text, usage).places().all(is_new)
                }
                other => other.is_some(),
            };
            match &mention.form {
                // `rm -rf "$DIR"/*` names no more than `rm -rf "$DIR"` does.
                Form::Path
                    if usage.action == Action::Delete
                        && mention.is_sure
                        && matches!(&**text, "*/" | "*/*")
                        && !mentions
                            .files()
                            .any(|one| one.form == Form::Glob && one.text == *text) =>
                {
                    self.add_unnamed(usage, UNKNOWN_NAME);
                }
                Form::Path => self.suspect(|| lookup.target(text, usage)),
                Form::InFolder => {
                    let folder = text.rsplit_once('/').map_or(".", |(folder, _)| folder);
                    let places = lookup.target(folder, Usage::default()).places;
                    if places.iter().any(|place| place.path.is_dir()) {
                        self.suspect(|| lookup.target(text, usage));
                    }
                }
                Form::Glob => self.add_glob(text, usage, &mut search, lookup),
                Form::Filter { .. } if text == "*" => {}
                Form::Filter { folder } => self.suspect(|| {
                    let usage = Usage { reach: Reach::Path, ..usage };
                    let mut target = lookup.target(&format!("{folder}/{text}"), usage);
                    filters += 1;
                    add_filter(&mut target, lookup, filters <= MAX_LISTINGS);
                    target
                }),
                Form::Packed { .. } if lookup.is_remote => {}
                Form::Packed { except, follows_links } => {
                    let packing = Packing::new(text, except, *follows_links);
                    match search.matches(text, lookup) {
                        Some(sources) => sources
                            .iter()
                            .filter(|source| source.is_dir())
                            .for_each(|source| self.add_packed(source, &packing, usage, lookup)),
                        None => self.add_unnamed(usage, UNCLEAR_WILDCARD),
                    }
                }
                Form::Unknown => {
                    self.add_unnamed(usage, UNKNOWN_NAME);
                }
            }
        }
    }

    fn add_scan(&mut self, mention: &Mention, search: &mut Search, lookup: Lookup<'_>) {
        let usage = Usage { reach: Reach::Scan, ..Usage::of(Action::Read) };
        let paths = match mention.form {
            Form::Glob => search.matches(&mention.text, lookup).unwrap_or_default(),
            _ => vec![mention.text.clone().into()],
        };
        for path in paths {
            let target = lookup.target(&path.to_string_lossy(), usage);
            if target.usage.reach == Reach::Scan {
                self.suspect(|| target);
            }
        }
    }

    fn add_glob(&mut self, glob: &str, usage: Usage, search: &mut Search, lookup: Lookup<'_>) {
        let folder =
            glob.trim_end_matches('/').strip_suffix('*').map(|rest| rest.trim_end_matches('*'));
        let emptied = folder.filter(|folder| {
            usage.action == Action::Delete
                && (folder.is_empty() || folder.ends_with('/'))
                && !folder.contains(['*', '?', '[', '\\'])
        });
        let emptied = emptied.map(|folder| if folder.is_empty() { "./" } else { folder });
        match (search.matches(glob, lookup), emptied) {
            (Some(paths), _) if emptied.is_none() || paths.len() <= MAX_DELETED => {
                let slash = if glob.ends_with('/') { "/" } else { "" };
                let each = Usage { is_one_of_all: emptied.is_some(), ..usage };
                for path in paths {
                    self.suspect(|| lookup.target(&format!("{}{slash}", path.display()), each));
                }
                if let Some(folder) = emptied {
                    self.suspect(|| {
                        lookup.target(folder, Usage { reach: Reach::Entries, ..usage })
                    });
                }
            }
            (_, Some(folder)) => self.suspect(|| lookup.target(folder, usage)),
            (_, None) => self.add_unnamed(usage, UNCLEAR_WILDCARD),
        }
    }

    pub(super) fn add_unnamed(&mut self, usage: Usage, why: &'static str) {
        if self.unnamed.iter().all(|(known, _)| *known != usage.action) {
            self.unnamed.push((usage.action, why));
        }
    }

    /// Each folder that the line may be in at some point, since any `cd` may fail or be undone.
    fn working_folders<'t>(
        &mut self,
        lookup: Lookup<'_>,
        changes: impl Iterator<Item = &'t str>,
    ) -> Vec<PathBuf> {
        let mut folders = lookup.working.to_vec();
        for change in changes {
            let places =
                Lookup { working: &folders, ..lookup }.target(change, Usage::default()).places;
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

/// Where a command runs. `removed` are the last names of what the line deletes.
fn places_of(
    folder: &WorkingFolder,
    removed: &HashSet<&str>,
    lookup: Lookup<'_>,
) -> Option<Vec<PathBuf>> {
    let resolve = |texts: &[String]| {
        let targets: Vec<_> =
            texts.iter().map(|text| lookup.target(text, Usage::default())).collect();
        let is_clear = targets.iter().all(|target| target.doubt.is_none());
        let places = targets.into_iter().flat_map(|target| target.places).map(|place| place.path);
        Some(places.collect::<Vec<_>>())
            .filter(|all| is_clear && (1..=MAX_FOLDERS).contains(&all.len()))
    };
    let stays = |text: &String| !text.split('/').any(|name| removed.contains(name));
    // To look up `.` in a folder needs the same right as to change to it.
    let can_enter = |place: &PathBuf| place.join(".").is_dir();
    resolve(&folder.expected)
        .filter(|places| folder.expected.iter().all(stays) && places.iter().all(can_enter))
        .or_else(|| resolve(&folder.possible))
}

/// `None` if the file is only named.
fn usage_of(mention: &Mention) -> Option<Usage> {
    let action = match mention.access {
        Access::Name => return None,
        Access::Read => Action::Read,
        Access::Write => Action::Write,
        Access::Delete => Action::Delete,
        Access::Any => Action::Any,
    };
    Some(Usage {
        action,
        reach: if mention.with_contents { Reach::Tree } else { Reach::Path },
        is_setup: false,
        spares_link_target: action == Action::Delete,
        is_one_of_all: false,
        only_possible: (!mention.is_sure).then_some("the command may use a protected path"),
    })
}

fn last_name(path: &str) -> Option<&str> {
    path.trim_end_matches('/').rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."))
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
            _ if glob == "~" => (vec![lookup.home?.to_owned()], ""),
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
            if !paths.iter().all(|path| subfolder::may_list(lookup.subfolder, path)) {
                return None;
            }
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
