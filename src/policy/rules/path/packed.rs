//! The files that go along when a folder is packed, copied or sent. Nothing redacts them there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::super::access::Action;
use super::listing::{MAX_WHOLE, is_replaceable, nearest_entries};
use super::shape::{Part, Shape};
use super::{Lookup, Paths, Reach, Usage, parts, subfolder};

/// Why a call that packs a denied file needs a person.
pub(in super::super) const PACKED: &str =
    "a folder is packed or copied with a protected file that no `--exclude` leaves out";

/// What a command does as it goes through a folder.
pub(super) struct Packing {
    except: Vec<Shape>,
    follows_links: bool,
    /// The names of the source as it is written, from which `except` counts.
    depth: usize,
}

impl Packing {
    pub(super) fn new(source: &str, except: &[String], follows_links: bool) -> Self {
        let shape = |glob: &String| {
            let parts = glob.split('/').map(|piece| Part::new(piece, false).ok());
            parts.collect::<Option<_>>().map(Shape::new)
        };
        let depth = source.split('/').filter(|name| !matches!(*name, "" | ".")).count();
        Self { except: except.iter().filter_map(shape).collect(), follows_links, depth }
    }

    /// Whether it leaves out all of `path`, which is spelled from the source on.
    fn leaves_out(&self, path: &Path, is_folder: bool) -> bool {
        let names = Vec::from_iter(parts(path));
        let mut shapes = self.except.iter().filter(|shape| !is_folder || shape.is_open_ended());
        shapes.any(|shape| shape.matches(&names))
    }
}

impl Paths<'_> {
    /// `source` is one of the absolute paths that the source stands for.
    pub(super) fn add_packed(
        &mut self,
        source: &Path,
        packing: &Packing,
        usage: Usage,
        lookup: Lookup<'_>,
    ) {
        let usage = Usage { reach: Reach::Path, action: Action::Read, ..usage };
        let above = source.components().count().saturating_sub(packing.depth);
        let spelled = PathBuf::from_iter(source.components().skip(above));
        let (mut open, mut seen) = (vec![(source.to_owned(), spelled)], HashSet::new());
        while let Some((path, spelled)) = open.pop() {
            let mut target = lookup.target(&path.to_string_lossy(), usage);
            let Some(place) = target.places().next().map(|place| place.path.clone()) else {
                continue;
            };
            let top = subfolder::part_of(lookup.subfolder, &place);
            let Some(top) = top.filter(|_| seen.insert(place.clone())) else { continue };
            let rest = |entry: &Path| entry.strip_prefix(&place).unwrap_or(entry).to_owned();
            // Other people's packages come with the keys of their tests.
            let skips = |folder: &Path| {
                folder.file_name().is_some_and(is_replaceable)
                    || packing.leaves_out(&spelled.join(rest(folder)), true)
            };
            if skips(top) {
                continue;
            }
            let room = MAX_WHOLE.saturating_sub(self.listed.load(Relaxed));
            let entries = nearest_entries(top, room + 1, skips);
            self.listed.fetch_add(entries.len(), Relaxed);
            if entries.len() > room {
                return self
                    .add_unnamed(usage, "the call packs or copies more than 100000 entries");
            }
            for entry in entries {
                let within = rest(&entry);
                if packing.leaves_out(&spelled.join(&within), false) {
                    continue;
                }
                let names = target.names.iter().map(|name| lookup.name(&name.path.join(&within)));
                let names = Vec::from_iter(names);
                match entry.symlink_metadata() {
                    Ok(found) if found.is_file() => target.packed.extend(names),
                    Ok(found) if found.is_symlink() && packing.follows_links => {
                        open.push((entry, spelled.join(within)));
                    }
                    _ => {}
                }
            }
            // The file behind a link goes along too. One that the command names is judged elsewhere.
            let own = std::mem::take(&mut target.names);
            if path != source && place.is_file() {
                target.packed.extend(own);
            }
            target.places.clear();
            if !target.packed.is_empty() {
                self.suspect(|| target);
            }
        }
    }
}
