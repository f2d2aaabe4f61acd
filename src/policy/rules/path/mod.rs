//! Where a path leads.

mod arguments;
#[cfg(feature = "sandbox")]
mod denied;
mod filter;
mod folders;
mod glob;
mod in_commands;
mod listing;
mod lookup;
mod moved;
mod packed;
mod pattern;
mod readings;
mod resolve;
mod shape;
#[cfg(feature = "sandbox")]
mod sieve;
mod subfolder;
mod systems;
mod tools;
mod worktree;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use unicode_normalization::UnicodeNormalization;

pub(super) use self::arguments::{Found, Paths, path_arguments};
use self::filter::Filter;
pub use self::folders::WorkingFolders;
#[cfg(all(feature = "config", feature = "agents"))]
pub(crate) use self::listing::is_replaceable;
use self::moved::Moved;
pub(super) use self::packed::PACKED;
pub(super) use self::pattern::{PathException, PathPattern};
use self::resolve::tidy;
#[cfg(feature = "journal")]
pub(super) use self::tools::{DeclaredReadOnly, has_plain_name};
use super::access::Action;

/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;

/// Reads the paths of one call.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    root: &'a Path,
    home: Option<&'a Path>,
    /// Where relative paths count from, resolved. Never empty.
    working: &'a [PathBuf],
    /// The folder that the call has to itself, resolved.
    subfolder: Option<&'a Path>,
    moved: &'a [Moved],
    pub(super) is_remote: bool,
}

/// Where one call's relative paths count from, resolved.
pub(super) enum Working<'a> {
    Shared(Cow<'a, [PathBuf]>),
    /// The call has it to itself, and it stands for the folder above.
    Subfolder(PathBuf),
    /// On another machine, and so not resolved.
    Remote(Vec<PathBuf>),
}

/// The root and the home folder, resolved.
#[derive(Debug, PartialEq)]
pub(super) struct Folders {
    root: PathBuf,
    home: Option<PathBuf>,
    /// Where relative paths count from, unless a call says otherwise. It is resolved too.
    base: PathBuf,
    moved: Vec<Moved>,
}

/// All that a path argument may stand for, since tools differ in how they read one.
#[derive(Default)]
pub(super) struct Target {
    pub(super) text: String,
    /// As written, and at each link on the way.
    names: Vec<Name>,
    /// Where it may end up.
    places: Vec<Place>,
    /// Why that cannot be told.
    pub(super) doubt: Option<&'static str>,
    pub(super) usage: Usage,
    /// The call's own folder, if it has one. No folder outside it is listed.
    subfolder: Option<PathBuf>,
    /// Set if the text selects the files of a search.
    filter: Option<Filter>,
    /// The files that are packed or copied with the folder.
    packed: Vec<Name>,
    /// What goes with a folder that is removed, each with its depth. Listed on demand.
    removed_entries: OnceCell<Option<Vec<(usize, Name)>>>,
    /// How many of those have been listed, for all the paths of the call.
    listed: Arc<AtomicUsize>,
}

/// What a call does with a path.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) action: Action,
    reach: Reach,
    /// It goes with all else in its folder, so a rule about that folder gives the better reason.
    is_one_of_all: bool,
    /// A link is itself removed, and its target stays.
    spares_link_target: bool,
    /// Why the call may not touch the path at all, as a clause.
    only_possible: Option<&'static str>,
    /// The file is only loaded as `--env-file`, or is new and copied from a sample.
    is_setup: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reach {
    #[default]
    Path,
    /// All that is in a folder goes with it.
    Tree,
    /// A folder is searched or packed, so whatever is in it now may be read.
    Scan,
    /// The folder is emptied, as by `rm *`. Each of its entries is a target too.
    Entries,
}

impl Usage {
    fn of(action: Action) -> Self {
        Self { action, ..Self::default() }
    }
}

/// A resolved path.
pub(super) struct Place {
    path: PathBuf,
    parts: Vec<String>,
    /// The same file in the root, if this one lies in a worktree of it.
    twin: Option<Box<Place>>,
}

/// An absolute path.
struct Name {
    path: PathBuf,
    /// In lower case.
    parts: Vec<String>,
    /// How many of the parts are the root's. None if it lies outside.
    in_root: usize,
}

impl Name {
    fn new(path: PathBuf, in_root: usize) -> Self {
        Self { parts: parts(&path).map(|part| fold(&part)).collect(), path, in_root }
    }
}

impl Place {
    fn new(path: PathBuf, twin: Option<Box<Self>>) -> Self {
        Self { parts: parts(&path).map(Into::into).collect(), path, twin }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Target {
    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        self.places.iter()
    }

    /// The entries of a folder in the root that is deleted or moved, unless it is replaceable. `None`
    /// if the call removes too many.
    fn removed_entries(&self) -> Option<&[(usize, Name)]> {
        let is_own = |folder: &&Name| {
            self.usage.action.removes()
                && folder.in_root > 0
                && self.places.iter().any(|place| place.path == folder.path)
                && !folder.path.iter().skip(folder.in_root).any(listing::is_replaceable)
                && !folder.path.is_symlink()
        };
        let list = || {
            let mut entries = Vec::new();
            for folder in self.names.iter().filter(is_own) {
                let top = subfolder::part_of(self.subfolder.as_deref(), &folder.path);
                let room = listing::MAX_WHOLE.checked_sub(self.listed.load(Relaxed))?;
                let skips = |path: &Path| path.file_name().is_some_and(listing::is_replaceable);
                let paths =
                    top.map_or(Vec::new(), |top| listing::nearest_entries(top, room + 1, skips));
                self.listed.fetch_add(paths.len(), Relaxed);
                if paths.len() > room {
                    return None;
                }
                let names = paths.into_iter().map(|path| Name::new(path, folder.in_root));
                entries.extend(names.map(|name| (name.parts.len() - folder.parts.len(), name)));
            }
            Some(entries)
        };
        self.removed_entries.get_or_init(list).as_deref()
    }
}

/// The path in a `file:` address.
fn local_file(text: &str) -> Option<&str> {
    let (_, rest) =
        text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    Some(rest.strip_prefix("//").map_or(rest, |path| path.trim_start_matches("localhost")))
}

/// Whether the text is the address of something other than a local file.
fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        && local_file(text).is_none()
}

fn goes_up(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}

fn parts(path: &Path) -> impl Iterator<Item = Cow<'_, str>> {
    path.iter().map(|part| part.to_string_lossy())
}

/// By way of upper case, so that `ſ` meets `s` as it does on file systems that ignore case. An
/// accent that is a separate character joins its letter, since macOS opens both as the same file.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.to_uppercase().to_lowercase().nfc().collect()
    }
}
