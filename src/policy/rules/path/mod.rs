//! Where a path leads.

mod arguments;
#[cfg(feature = "sandbox")]
mod denied;
mod filter;
mod glob;
mod in_commands;
mod listing;
mod moved;
mod pattern;
mod readings;
mod resolve;
mod shape;
#[cfg(feature = "sandbox")]
mod sieve;
mod subfolder;
mod tools;
mod worktree;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

pub(super) use self::arguments::{Found, Paths, path_arguments};
use self::filter::Filter;
use self::moved::Moved;
pub(super) use self::pattern::{PathException, PathPattern};
use self::resolve::{resolve, resolve_without, tidy};
#[cfg(feature = "journal")]
pub(super) use self::tools::{DeclaredReadOnly, has_plain_name};
use super::access::Action;
use crate::ToolCall;

/// Linux opens no longer path.
const MAX_PATH_BYTES: usize = 4096;

/// The folders from which one call's relative paths count, in place of the rules' root.
///
/// Attach it with [`ToolCall::with_extension`](crate::ToolCall::with_extension) where the tool does
/// not work in the root. Patterns still count from the root. With several folders, one reading of a
/// path is enough to deny it, and all must be allowed.
///
/// ```
/// use serde_json::json;
/// use tower_tool::ToolCall;
/// use tower_tool::policy::rules::{Rule, Rules, WorkingFolders};
/// use tower_tool::policy::{Effect, Policy};
///
/// let rules = Rules::builder(Effect::Allow).rule(Rule::deny().paths("config/prod.yml")).build()?;
/// let call = ToolCall::new("read", json!({"path": "prod.yml"}))
///     .with_extension(WorkingFolders::new(["config"]));
/// assert_eq!(rules.decide(&call).effect(), Effect::Deny);
/// # Ok::<(), tower_tool::policy::rules::RulesError>(())
/// ```
#[derive(Clone, Debug)]
pub struct WorkingFolders {
    folders: Vec<PathBuf>,
    is_remote: bool,
}

impl WorkingFolders {
    /// Takes folders that are absolute or that count from the root. If there are none, paths count
    /// from the root.
    pub fn new(folders: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self { folders: folders.into_iter().map(Into::into).collect(), is_remote: false }
    }

    /// Says that the files are on another machine. Paths then count as they are written, and this
    /// machine's links and files say nothing of them.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { is_remote: true, ..self }
    }

    #[cfg(any(feature = "journal", feature = "store"))]
    pub(crate) fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// The folders, as they were given.
    pub fn iter(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(PathBuf::as_path)
    }
}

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
    /// What goes with a folder that is removed, each with its depth. Listed on demand.
    removed_entries: OnceCell<Vec<(usize, Name)>>,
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

impl Folders {
    pub(super) fn new(root: &Path, home: Option<&Path>) -> io::Result<Self> {
        let real = |folder| {
            resolve(PathBuf::new(), &std::path::absolute(folder)?, |_| {}).map_err(io::Error::other)
        };
        if !root.metadata()?.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let (root, home) = (real(root)?, home.and_then(|home| real(home).ok()));
        let folders = Self { base: root.clone(), root, home, moved: Vec::new() };
        Ok(Self { moved: folders.find_moved(), ..folders })
    }

    /// Counts relative paths from `folder`, which is resolved, in place of the root.
    pub(super) fn working_in(self, folder: Option<PathBuf>) -> Self {
        Self { base: folder.unwrap_or(self.base), ..self }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn working(&self, call: &ToolCall) -> Working<'_> {
        // A folder that cannot be resolved is kept as it is, and leaves the paths beneath it in doubt.
        let real = |folder: &PathBuf| {
            self.real(&self.base.join(folder)).unwrap_or_else(|| self.base.join(folder))
        };
        if let Some(subfolder) = call.subfolder() {
            return Working::Subfolder(real(&subfolder));
        }
        match call.extension::<WorkingFolders>().filter(|given| !given.folders.is_empty()) {
            Some(given) if given.is_remote => {
                Working::Remote(given.iter().map(|folder| tidy(&self.root.join(folder))).collect())
            }
            Some(given) => Working::Shared(given.folders.iter().map(real).collect()),
            None => Working::Shared(std::slice::from_ref(&self.base).into()),
        }
    }

    /// Resolves an absolute path, without looking up the root or the home folder again.
    fn real(&self, path: &Path) -> Option<PathBuf> {
        let mut known = [&self.root].into_iter().chain(&self.home);
        let start =
            known.find_map(|folder| Some((folder.clone(), path.strip_prefix(folder).ok()?)));
        let (from, rest) = start.unwrap_or((PathBuf::new(), path));
        resolve(from, rest, |_| {}).ok()
    }
}

impl<'a> Lookup<'a> {
    pub(super) fn new(folders: &'a Folders, working: &'a Working<'_>) -> Self {
        let is_remote = matches!(working, Working::Remote(_));
        let (working, subfolder) = match working {
            Working::Shared(shared) => (&shared[..], None),
            Working::Remote(remote) => (&remote[..], None),
            Working::Subfolder(own) => (std::slice::from_ref(own), Some(own.as_path())),
        };
        let Folders { root, home, moved, .. } = folders;
        Self { root, home: home.as_deref(), working, subfolder, moved, is_remote }
    }

    /// The same file in the folder above, if `place` lies in the call's subfolder. So one pattern
    /// holds in each tenant's folder.
    fn above_subfolder(&self, place: &Path) -> Option<PathBuf> {
        let own = self.subfolder?;
        Some(own.parent()?.iter().chain(place.strip_prefix(own).ok()?).collect())
    }

    fn is_hidden(&self, place: &Path) -> bool {
        self.subfolder.is_some_and(|own| subfolder::hides(own, place))
    }

    fn resolve(
        &self,
        from: &Path,
        path: &Path,
        on_link: impl FnMut(&Path),
    ) -> Result<PathBuf, &'static str> {
        resolve_without(|place| self.is_hidden(place), from.into(), path, on_link)
    }

    fn target(&self, text: &str, usage: Usage) -> Target {
        let subfolder = self.subfolder.map(Path::to_owned);
        let mut target = Target { text: text.into(), usage, subfolder, ..Target::default() };
        self.read(text, &mut target);
        target
    }

    /// Adds what `text` may stand for.
    fn read(&self, text: &str, target: &mut Target) {
        if text.len() > MAX_PATH_BYTES {
            target.doubt = Some("a path is longer than 4096 bytes");
            return;
        }
        let tidied = text.trim().trim_matches(['"', '\'']);
        let local = local_file(tidied).map(|path| path.replace("%20", " "));
        // A parser of addresses reads a backslash as a slash, and drops tabs and line breaks.
        let is_escaped = |path: &String| path.contains(['%', '?', '#', '\\', '\t', '\n', '\r']);
        if text.contains('\0') || local.as_ref().is_some_and(is_escaped) {
            target.doubt = Some("a path has an escape or a zero byte in it");
        }
        let from_home = ["$HOME", "${HOME}"].iter().find_map(|home| tidied.strip_prefix(home));
        let from_home = from_home.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let expanded = local.or(from_home.map(|rest| format!("~{rest}")));
        let tidied = expanded.as_deref().unwrap_or(tidied);
        for reading in [text].into_iter().chain((tidied != text).then_some(tidied)) {
            let path = Path::new(reading);
            match (path.strip_prefix("~"), self.home) {
                (Ok(rest), Some(home)) => self.follow(home, rest, target),
                (Ok(_), None) => target.doubt = Some("the home folder is not known"),
                _ if reading
                    .strip_prefix('~')
                    .is_some_and(|name| name.starts_with(char::is_alphabetic)) =>
                {
                    target.doubt = Some("a path may begin at another user's home");
                }
                _ => {}
            }
            // To a tool that does not expand it, `~` is a folder, which matters once `..` leaves it.
            if let Ok(rest) = path.strip_prefix(self.root) {
                self.follow(self.root, rest, target);
            } else if let Ok(rest) = path.strip_prefix("/") {
                self.follow(self.root, path, target);
                self.read_from_own_root(rest, target);
            } else if !path.starts_with("~") || goes_up(path) {
                self.working.iter().for_each(|folder| self.follow(folder, path, target));
            }
        }
    }

    /// A server for a repository or a bucket reads `/a/b` from its own root. That is the likely
    /// meaning unless only this machine has such a folder. It counts for deny and ask rules alone.
    fn read_from_own_root(&self, rest: &Path, target: &mut Target) {
        let rest = tidy(rest);
        let Some(first) = rest.iter().next() else { return };
        let has_it = |folder: &Path| folder.join(first).symlink_metadata().is_ok();
        let places = target.places.len();
        for folder in self.working.iter().filter(|folder| has_it(folder) || !has_it("/".as_ref())) {
            self.follow(folder, &rest, target);
        }
        target.places.truncate(places);
    }

    /// Whether text that need not be a path is written like one, or names something that exists.
    fn looks_like_path(&self, text: &str) -> bool {
        let text = text.trim();
        if text.is_empty() || text.contains('\n') || is_url(text) {
            return false;
        }
        let is_word = text.len() <= 255 && !text.contains(|c: char| c.is_whitespace() || c == '@');
        let first = text.split('/').next().unwrap_or(text);
        matches!(first, "~" | "file:")
            || goes_up(Path::new(text))
            || (is_word && text.contains(['/', '.']))
            || self.working.iter().any(|folder| folder.join(first).symlink_metadata().is_ok())
    }

    fn follow(&self, from: &Path, path: &Path, target: &mut Target) {
        let written = tidy(&from.join(path));
        // A final slash makes the system follow the link all the same.
        let link = path.file_name().filter(|_| {
            let text = target.text.trim_end_matches('.');
            target.usage.spares_link_target && !text.ends_with('/')
        });
        self.add_name(&written, target);
        // The system takes `link/..` for the parent of the link's target. Many tools drop both.
        for path in [path].into_iter().chain(goes_up(path).then_some(&*written)) {
            let place = match link.zip(path.parent()) {
                _ if self.is_remote => Ok(written.clone()),
                Some((name, folder)) => self
                    .resolve(from, folder, |link| self.add_name(&link.join(name), target))
                    .map(|folder| folder.join(name)),
                None => self.resolve(from, path, |link| self.add_name(link, target)),
            };
            match place {
                // The command will find nothing there.
                Ok(place) if self.is_hidden(&place) => {}
                Ok(place) if target.places.iter().any(|known| known.path == place) => {}
                Ok(place) => {
                    self.add_name(&place, target);
                    self.usual_names(&place).iter().for_each(|name| self.add_name(name, target));
                    let twin = self.above_subfolder(&place).or_else(|| self.twin(&place));
                    if let Some(twin) = twin.clone().or_else(|| self.expected_twin(&place)) {
                        self.add_name(&twin, target);
                    }
                    let twin = twin.map(|twin| Place::new(twin, None).into());
                    target.places.push(Place::new(place, twin));
                }
                Err(why) => target.doubt = Some(why),
            }
        }
    }

    fn add_name(&self, path: &Path, target: &mut Target) {
        if !target.names.iter().any(|name| name.path == path) {
            target.names.push(self.name(path));
        }
    }

    fn name(&self, path: &Path) -> Name {
        let in_root = if path.starts_with(self.root) { self.root.iter().count() } else { 0 };
        Name::new(path.into(), in_root)
    }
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

    /// The nearest entries of a folder in the root that is deleted or moved, unless it is generated.
    fn removed_entries(&self) -> &[(usize, Name)] {
        let is_own = |folder: &&Name| {
            self.usage.action.removes()
                && folder.in_root > 0
                && self.places.iter().any(|place| place.path == folder.path)
                && !folder.path.iter().skip(folder.in_root).any(listing::is_generated)
                && !folder.path.is_symlink()
        };
        self.removed_entries.get_or_init(|| {
            let entries = self.names.iter().filter(is_own).flat_map(|folder| {
                let top = subfolder::part_of(self.subfolder.as_deref(), &folder.path);
                top.into_iter().flat_map(listing::nearest_entries).map(|path| {
                    let name = Name::new(path, folder.in_root);
                    (name.parts.len() - folder.parts.len(), name)
                })
            });
            entries.collect()
        })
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
