//! A profile's paths and patterns, turned into the real paths that a backend restricts.

mod hard_links;
mod matches;
mod mounts;
mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::walk::walk;
use crate::supervise::turns;
use crate::{Creation, Network, Patterns, Profile, Restriction};

/// Ordered from the most access to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Write,
    Read,
    Hidden,
}

impl From<Restriction> for Access {
    fn from(restriction: Restriction) -> Self {
        match restriction {
            Restriction::ReadOnly => Self::Read,
            Restriction::Hidden => Self::Hidden,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// Paths that exist and pass no link, with `/` among them. The nearest one above a file decides.
    pub(crate) paths: BTreeMap<PathBuf, Access>,
    /// The folders and links that lead to one of `paths`, and that could otherwise be moved.
    pub(crate) pinned: BTreeSet<PathBuf>,
    /// The links that lead to a path of the profile, for a backend that builds folders anew.
    pub(crate) links: BTreeSet<PathBuf>,
    /// By this file the supervisors take [`turns`].
    pub(crate) lock_file: PathBuf,
    /// Restricted paths that do not exist, and the missing folders above them.
    missing: BTreeMap<PathBuf, Creation>,
    /// Real folders, each with a name by which the patterns know it.
    aliases: Vec<(PathBuf, PathBuf)>,
    patterns: Option<Arc<dyn Patterns>>,
}

impl Layout {
    /// `folder` is the real path of the working folder, if one was asked for.
    pub(super) fn new(profile: &Profile, folder: Option<&Path>) -> Result<Self, String> {
        let mut named =
            [&profile.writable, &profile.read_only, &profile.hidden].into_iter().flatten();
        if let Some(path) = named.find(|path| !path.is_absolute()) {
            return Err(format!("{} is not an absolute path", path.display()));
        }
        let mut layout = Self { patterns: profile.patterns.clone(), ..Self::default() };
        for path in &profile.writable {
            match path.canonicalize() {
                Ok(real) if real == *path => layout.paths.insert(real, Access::Write),
                Ok(_) => return Err(format!("{} has become a link", path.display())),
                Err(error) => return Err(format!("{} must exist: {error}", path.display())),
            };
        }
        // Such a folder is a home or holds other tenants, and is too large to search for hard links.
        let tenants = profile.read_only.iter().filter(|_| profile.system_only);
        let inner = || profile.writable.iter().chain(tenants.clone()).map(|it| &**it).chain(folder);
        let surrounds_work = |real: &Path| inner().any(|it| it != real && it.starts_with(real));
        let mut restricted = Vec::new();
        for (paths, access) in
            [(&profile.read_only, Access::Read), (&profile.hidden, Access::Hidden)]
        {
            for path in paths {
                if let Some(real) = layout.resolve(path) {
                    layout.tighten(real.clone(), access);
                    restricted.extend((!surrounds_work(&real)).then_some((real, access)));
                }
            }
        }
        layout.add_system(profile, folder);
        layout.add_lock_file()?;
        if let Some(patterns) = &profile.patterns {
            restricted.extend(layout.add_matches(&**patterns)?);
        }
        layout.add_hard_links(restricted)?;
        layout.add_mounts()?;
        layout.pin();
        Ok(layout)
    }

    pub(crate) fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|above| self.paths.get(above)).copied().unwrap_or(Access::Hidden)
    }

    /// The access that a path would have if it were not named itself.
    pub(crate) fn access_around(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Hidden, |parent| self.access(parent))
    }

    /// Whether a real path, in a writable folder, may be created.
    pub(crate) fn creation(&self, path: &Path) -> Creation {
        let missing = self.missing.get(path).copied().unwrap_or(Creation::Allowed);
        let Some(patterns) = &self.patterns else { return missing };
        let aliases = self.aliases.iter().filter_map(|(real, alias)| {
            Some(patterns.creation(&alias.join(path.strip_prefix(real).ok()?)))
        });
        aliases.fold(missing.max(patterns.creation(path)), Creation::max)
    }

    /// Whether a real path in a writable folder must stay as it is. This also holds for a file that
    /// the user makes or replaces while the command runs.
    pub(crate) fn is_guarded(&self, path: &Path) -> bool {
        match self.access(path) {
            Access::Write => self.creation(path) == Creation::Refused,
            _ => {
                let mut above = path.ancestors().filter_map(|above| self.paths.get(above));
                above.find(|access| **access != Access::Read) == Some(&Access::Write)
            }
        }
    }

    /// Whether moving a folder would turn a name in it into a reserved one. `handle` leads to it.
    pub(crate) fn moves_reserved(&self, handle: &Path, from: &Path, to: &Path) -> bool {
        if self.patterns.is_none() {
            return false;
        }
        let (found, unlisted) = walk(vec![handle.to_owned()], |entry, found| {
            let name = entry.path.strip_prefix(handle).unwrap_or(entry.path);
            let most = if entry.kind.is_dir() { Creation::FolderOnly } else { Creation::Allowed };
            let after = self.creation(&to.join(name));
            found.extend((after > most && after > self.creation(&from.join(name))).then_some(()));
            true
        });
        !(found.is_empty() && unlisted.is_empty())
    }

    /// Whether a real path must be neither moved, removed nor replaced.
    pub(crate) fn is_fixed(&self, path: &Path) -> bool {
        self.pinned.contains(path) || self.paths.contains_key(path)
    }

    fn tighten(&mut self, real: PathBuf, access: Access) {
        let strictest = self.paths.entry(real).or_insert(access);
        *strictest = access.max(*strictest);
    }

    /// The real path of something to restrict. Notes the links on the way, and what is missing.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.follow(path);
        match real.symlink_metadata() {
            // A credential may be a link to `/dev/null`, and each backend has a `/proc` of its own.
            _ if system::is_backends_own(&real) => None,
            Ok(status) => (!status.is_symlink()).then_some(real),
            Err(_) => {
                for above in real.ancestors().skip(1).take_while(|above| !above.exists()) {
                    self.missing.entry(above.to_owned()).or_insert(Creation::FolderOnly);
                }
                self.missing.insert(real, Creation::Refused);
                None
            }
        }
    }

    /// Resolves the links of a path whose end may be missing, and adds them to `links`.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let (mut real, mut rest, mut links_left) = (PathBuf::new(), path.to_owned(), 40);
        loop {
            let mut components = rest.components();
            match components.next() {
                None => return real,
                Some(Component::ParentDir) => drop(real.pop()),
                Some(Component::CurDir) => {}
                Some(component) => real.push(component),
            }
            rest = components.as_path().to_owned();
            if links_left > 0
                && let Ok(target) = real.read_link()
            {
                self.links.insert(real.clone());
                real.pop();
                rest = target.join(rest);
                links_left -= 1;
            }
        }
    }

    fn add_system(&mut self, profile: &Profile, folder: Option<&Path>) {
        let is_named = |path: &Path| path.ancestors().any(|above| self.paths.contains_key(above));
        let unnamed_folder = folder.filter(|folder| !is_named(folder));
        let root = if profile.system_only { Access::Hidden } else { Access::Read };
        self.paths.entry("/".into()).or_insert(root);
        let mut shown: Vec<PathBuf> = system::PROGRAMS_IN_RUN.map(PathBuf::from).into();
        shown.extend(profile.system_only.then(system::paths).into_iter().flatten());
        shown.extend(matches!(profile.network, Network::All).then(|| "/etc/resolv.conf".into()));
        let mut emptied = Vec::new();
        for private in system::PRIVATE.iter().filter_map(|name| Path::new(name).canonicalize().ok())
        {
            let beneath = unnamed_folder.filter(|it| *it != private && it.starts_with(&private));
            shown.extend(beneath.map(Path::to_owned));
            if !self.paths.contains_key(&private) {
                self.paths.insert(private.clone(), Access::Hidden);
                emptied.push(private);
            }
        }
        for path in shown.into_iter().filter(|path| path.exists()) {
            let real = self.follow(&path);
            // What the profile says of a path stands.
            let nearest = real.ancestors().find(|above| self.paths.contains_key(*above));
            let is_default = |above: &Path| {
                emptied.iter().any(|it| it == above) || profile.system_only && above == "/"
            };
            if nearest.is_some_and(is_default) {
                self.paths.insert(real, Access::Read);
            }
        }
    }

    /// A command that could open it could hold up all others, and one that could replace it would
    /// let them act at once.
    fn add_lock_file(&mut self) -> Result<(), String> {
        self.lock_file = turns::lock_file().map_err(|error| error.to_string())?;
        // Otherwise the command has a `/dev/shm` of its own.
        if self.lock_file.ancestors().any(|above| above != "/" && self.paths.contains_key(above)) {
            self.tighten(self.lock_file.clone(), Access::Hidden);
        }
        Ok(())
    }

    /// Drops what changes nothing, and fixes the way to the rest.
    fn pin(&mut self) {
        let is_idle = |(path, access): &(&PathBuf, &Access)| {
            *path != Path::new("/")
                && **access != Access::Write
                && self.access_around(path) == **access
        };
        let idle: Vec<_> =
            self.paths.iter().filter(is_idle).map(|(path, _)| path.clone()).collect();
        idle.iter().for_each(|path| _ = self.paths.remove(path));

        let mut missing = std::mem::take(&mut self.missing);
        missing.retain(|path, _| self.access(path) == Access::Write);
        let aliased = self.aliases.iter().map(|(real, _)| real);
        let ends = self.paths.keys().chain(&self.links).chain(missing.keys()).chain(aliased);
        let ways: BTreeSet<&Path> = ends.flat_map(|path| path.ancestors()).collect();
        let movable = ways.into_iter().filter(|path| {
            !self.paths.contains_key(*path)
                && self.access(path) == Access::Write
                && path.symlink_metadata().is_ok()
        });
        self.pinned = movable.map(Path::to_owned).collect();
        self.missing = missing;
    }
}
