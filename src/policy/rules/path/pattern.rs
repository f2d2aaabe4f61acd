//! Patterns over paths: read narrowly to allow, and widely to deny.

use std::path::{Path, PathBuf};

use super::super::Fit;
use super::super::access::{Access, Action};
use super::filter::Filter;
use super::shape::{Part, Shape, beneath, is_glob};
use super::{Folders, Name, PACKED, Place, Reach, Target, fold, parts, tidy};

/// A project or a home folder may lie in one of these, and is no scratch file for that.
const TEMPORARY_FOLDERS: [&str; 6] = [
    "/tmp",
    "/var/tmp",
    "/var/folders",
    "/private/tmp",
    "/private/var/tmp",
    "/private/var/folders",
];

#[derive(Debug)]
pub(in super::super) struct PathPattern {
    /// What it may mean, each from the top of the file system.
    anchored: Vec<Shape>,
    /// A bare name, which is denied in any folder.
    anywhere: Option<Shape>,
    /// Its text, if that is one name with no folder.
    file_name: Option<String>,
    /// It is `/**`, so only where a path leads can matter.
    is_everything: bool,
    /// It begins with `~`, and so names no file of the project even if the root holds that file.
    is_from_home: bool,
    pub(super) access: Option<Access>,
    /// The rule's `except_setup`.
    spares_setup: bool,
    /// A folder that is deleted is not searched for a name that holds in any folder.
    spares_deleted: bool,
}

/// What `except` takes out of a rule. It is read the other way: narrowly in a deny rule.
#[derive(Debug)]
pub(in super::super) struct PathException {
    pattern: PathPattern,
    /// A bare name is also taken out where it lies outside the root, if it is the file's own.
    file_name: Option<Part>,
    /// The root and the home folder, if it is for a temporary folder that holds them.
    spared: Vec<PathBuf>,
}

impl PathException {
    /// `access` is that of the rule.
    pub(in super::super) fn new(
        text: &str,
        folders: &Folders,
        wide: bool,
        access: Option<Access>,
    ) -> Result<Self, String> {
        let mut pattern = PathPattern::new(text, folders, wide, None)?;
        let file_name = (!text.contains('/')).then(|| Part::new(text, wide)).transpose()?;
        let mut spared = Vec::new();
        if !wide {
            pattern.anchored.extend(absolute_shapes(text, folders, access.is_some())?);
        }
        if !wide && access.is_some() {
            let folder = text.trim_end_matches(['/', '*']);
            if TEMPORARY_FOLDERS.contains(&folder)
                && let Some(folder) = folders.real(folder.as_ref())
            {
                let own = [&folders.root].into_iter().chain(&folders.home);
                spared
                    .extend(own.filter(|own| own.starts_with(&folder) && **own != folder).cloned());
            }
            // Whoever may delete a folder may delete what is in it.
            if access == Some(Access::Delete) {
                pattern.anchored.iter_mut().for_each(Shape::open_end);
            }
        }
        Ok(Self { pattern, file_name, spared })
    }

    /// For a deny or ask rule: whether this one spelling of a path is taken out.
    pub(super) fn holds(&self, path: &Path) -> bool {
        let parts: Vec<_> = parts(path).collect();
        (self.pattern.anchored.iter().any(|shape| shape.matches(&parts)) && !self.spares(path))
            || self.file_name.iter().zip(parts.last()).any(|(wanted, name)| wanted.matches(name))
    }

    /// Whether all that is beneath the place is taken out.
    pub(super) fn holds_beneath(&self, place: &Place) -> bool {
        let mut shapes = self.pattern.anchored.iter().filter(|shape| shape.is_open_ended());
        shapes.any(|shape| place.has_shape(shape)) && !self.spares(&place.path)
    }

    /// False if nothing in `folder` is taken out.
    #[cfg(feature = "sandbox")]
    pub(super) fn may_hold_in(&self, folder: &Path) -> bool {
        let may_match = |shape: &Shape| shape.follow(parts(folder)).contains(&true);
        self.file_name.is_some()
            || (self.pattern.anchored.iter().any(may_match) && !self.spares(folder))
    }

    fn spares(&self, path: &Path) -> bool {
        self.spared.iter().any(|folder| path.starts_with(folder))
    }

    /// For an allow rule: whether any reading of a path may be taken out.
    pub(in super::super) fn may_hold(&self, target: &Target) -> bool {
        self.pattern.catches(target, &[]) != Fit::No
    }
}

/// `/tmp/**` as the machine's folder, which it also means in a project that has a `tmp` if
/// `despite_root` is set. Where that is a link, as on macOS, a path has two names, and both must be
/// taken out.
fn absolute_shapes(
    text: &str,
    folders: &Folders,
    despite_root: bool,
) -> Result<Vec<Shape>, String> {
    let pieces: Vec<_> = text.split('/').filter(|piece| !piece.is_empty()).collect();
    let Some(first) = pieces.first().filter(|_| text.starts_with('/')) else {
        return Ok(Vec::new());
    };
    let is_in_root = folders.root.join(first).exists();
    let (fixed, open) = pieces.split_at(pieces.iter().take_while(|piece| !is_glob(piece)).count());
    let written = tidy(&folders.top().join(fixed.join("/")));
    let Some(real) = folders.real(&written).filter(|_| despite_root || !is_in_root) else {
        return Ok(Vec::new());
    };
    let starts = [(written != real).then_some(&written), is_in_root.then_some(&real)];
    let shapes = starts.into_iter().flatten().map(|start| {
        let start = parts(start).map(|part| Ok(Part::Name(part.into())));
        let open = open.iter().map(|piece| Part::new(piece, false));
        let beneath = (!is_in_root && fixed.len() == pieces.len()).then_some(Ok(Part::Folders));
        start.chain(open).chain(beneath).collect::<Result<_, String>>().map(Shape::new)
    });
    shapes.collect()
}

impl Place {
    fn has_shape(&self, shape: &Shape) -> bool {
        shape.matches(&self.parts) || self.twin.as_ref().is_some_and(|twin| twin.has_shape(shape))
    }
}

impl PathPattern {
    /// `wide` is for deny and ask rules.
    pub(in super::super) fn new(
        text: &str,
        folders: &Folders,
        wide: bool,
        access: Option<Access>,
    ) -> Result<Self, String> {
        check_spelling(text)?;
        let (home, relative) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (Some(folders.home.as_ref().ok_or("the home folder is not known")?), rest)
            }
            Some(rest) if rest.contains('/') => {
                return Err("only `~/` stands for a home folder".into());
            }
            _ => (None, text),
        };
        let pieces: Vec<_> =
            relative.split('/').filter(|piece| !matches!(*piece, "" | ".")).collect();
        let is_bare = home.is_none()
            && (text.starts_with("**/") || !text.trim_end_matches('/').contains('/'))
            && !matches!(text.trim_end_matches('/'), "" | "." | "..");
        let (fixed, open) =
            pieces.split_at(pieces.iter().take_while(|piece| !is_glob(piece)).count());
        if open.contains(&"..") {
            return Err("`..` cannot follow a wildcard".into());
        }
        let mut tail =
            open.iter().map(|piece| Part::new(piece, wide)).collect::<Result<Vec<_>, _>>()?;
        // An allowed `src/*` stops at that level, where gitignore would go on.
        if wide || text.ends_with('/') || pieces.last().is_none_or(|last| !is_glob(last)) {
            tail.push(Part::Folders);
        }
        let name = |part: &str| Part::Name(if wide { fold(part) } else { part.into() });
        let shape = |start: &Path, rest: &[Part]| {
            Shape::new(parts(start).map(|part| name(&part)).chain(rest.iter().cloned()).collect())
        };
        let floating = || -> Vec<_> {
            [Part::Folders]
                .into_iter()
                .chain(fixed.iter().map(|part| name(part)))
                .chain(tail.clone())
                .collect()
        };

        // Pushed one by one, `C:` and `Users` would make a relative path on Windows.
        let fixed_path =
            PathBuf::from(String::from_iter(fixed.iter().flat_map(|&part| [part, "/"])));
        let from_base = tidy(&home.unwrap_or(&folders.root).join(&fixed_path));
        let absolute = text.starts_with('/').then(|| tidy(&folders.top().join(&fixed_path)));
        let real = |path: &Path| folders.real(path);
        if !wide {
            // Links under the root are not followed here, or whoever makes one would widen the rule.
            let is_outside = |first: &&str| {
                !folders.root.join(first).exists() && Path::new("/").join(first).exists()
            };
            let only = match absolute.filter(|_| fixed.first().is_some_and(is_outside)) {
                Some(start) => shape(&real(&start).unwrap_or(start), &tail),
                None if is_bare => shape(&folders.root, &floating()),
                None => shape(&from_base, &tail),
            };
            let anchored = vec![only];
            return Ok(Self {
                anchored,
                anywhere: None,
                file_name: None,
                is_everything: false,
                is_from_home: false,
                spares_setup: false,
                spares_deleted: false,
                access,
            });
        }
        let written: Vec<_> = [from_base].into_iter().chain(absolute).collect();
        // If the denied path is a link, so is denied what it points to.
        let linked = written.iter().filter_map(|start| real(start).filter(|real| real != start));
        let starts = written.iter().filter(|_| !is_bare).cloned().chain(linked);
        let mut anchored: Vec<_> = starts.map(|start| shape(&start, &tail)).collect();
        // `/etc/shadow` is also read from the root, but not every project holds one for that.
        if text.starts_with('/') && !fixed.is_empty() {
            anchored[0].presumed_from = folders.root.iter().count() + 1;
        }
        let file_name = match pieces[..] {
            [name] | ["**", name] if is_bare => Some(fold(name)),
            _ => None,
        };
        let is_everything = matches!(text, "/" | "/**");
        let anywhere = is_bare.then(|| Shape::new(floating()));
        Ok(Self {
            anchored,
            anywhere,
            file_name,
            is_everything,
            is_from_home: home.is_some(),
            access,
            spares_setup: false,
            spares_deleted: false,
        })
    }

    pub(in super::super) fn sparing(self, setup: bool, deleted: bool) -> Self {
        Self { spares_setup: setup, spares_deleted: deleted, ..self }
    }

    /// Whether an allow rule's pattern matches a resolved path.
    pub(in super::super) fn covers(&self, place: &Place) -> bool {
        self.anchored.iter().any(|shape| place.has_shape(shape))
    }

    /// Whether a deny rule's pattern matches any reading of a path.
    pub(in super::super) fn catches(&self, target: &Target, except: &[PathException]) -> Fit {
        let usage = target.usage;
        if !usage.action.is_caught_by(self.access)
            || (usage.is_setup && self.spares_setup)
            || (usage.reach == Reach::Entries && self.access != Some(Access::Delete))
        {
            return Fit::No;
        }
        let is_excepted = |path: &Path| except.iter().any(|exception| exception.holds(path));
        let is_caught = |name: &Name| self.matches(name) && !is_excepted(&name.path);
        let is_named = if self.is_everything {
            let is_spared = |place: &Place| {
                is_excepted(&place.path) || place.twin.iter().any(|twin| is_excepted(&twin.path))
            };
            !target.places().all(is_spared)
        } else {
            target.names.iter().any(is_caught)
        };
        let fit = match &target.filter {
            _ if is_named && usage.is_one_of_all => beneath(1),
            _ if is_named => Fit::Yes,
            Some(filter) if self.is_selected_by(filter, usage.action, &is_excepted) => {
                Fit::Unknown("a search's filter can select a protected file")
            }
            _ if target.packed.iter().any(is_caught) => Fit::Unknown(PACKED),
            _ if usage.reach == Reach::Tree => self.lies_in(target, except),
            _ if usage.reach == Reach::Scan && self.is_found_in(target, except) => {
                Fit::Unknown("any file may be read from a folder that holds protected ones")
            }
            _ => Fit::No,
        };
        match usage.only_possible {
            Some(why) if fit != Fit::No => Fit::Unknown(why),
            Some(_) => Fit::No,
            None => fit.max(target.doubt.map_or(Fit::No, Fit::Unknown)),
        }
    }

    fn matches(&self, name: &Name) -> bool {
        self.anchored.iter().any(|shape| shape.matches(&name.parts))
            || self.anywhere.iter().any(|shape| shape.matches(&name.parts[name.in_root..]))
    }

    /// A search that only reads may pass through a denied folder, as one without a filter does.
    fn is_selected_by(
        &self,
        filter: &Filter,
        action: Action,
        is_excepted: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let is_denied = |name: &Name| {
            let mut shapes = self.anchored.iter().chain(&self.anywhere);
            let by_name = |last: &String| shapes.any(|shape| shape.ends_at(last));
            (action != Action::Read || name.parts.last().is_some_and(by_name))
                && self.matches(name)
                && !is_excepted(&name.path)
        };
        self.file_name.as_ref().is_some_and(|name| filter.aims_at(name))
            || filter.selected.iter().any(is_denied)
    }

    /// Whether a scan of the target meets a path that the pattern fixes. To search or pack the
    /// project is everyday work, so its own files do not count, and nor does a bare name.
    fn is_found_in(&self, target: &Target, except: &[PathException]) -> bool {
        let is_excepted = |path: &Path| except.iter().any(|exception| exception.holds(path));
        let is_own = |place: &Place| {
            let path = &place.twin.as_deref().unwrap_or(place).path;
            target.names.iter().any(|name| name.in_root > 0 && name.path == *path)
        };
        let is_spared = |place| except.iter().any(|exception| exception.holds_beneath(place));
        target.places().filter(|place| self.is_from_home || !is_own(place)).any(|place| {
            let is_met = |shape: &Shape| shape.exists_in(&place.path, target, &is_excepted);
            !is_spared(place) && self.anchored.iter().any(is_met)
        })
    }

    /// Whether the target is a folder that takes a matching path along.
    fn lies_in(&self, target: &Target, except: &[PathException]) -> Fit {
        let is_spared = |place| except.iter().any(|exception| exception.holds_beneath(place));
        if target.places().all(is_spared) {
            return Fit::No;
        }
        let is_excepted = |path: &Path| except.iter().any(|exception| exception.holds(path));
        let from_top = self.anchored.iter().map(|shape| shape.lies_in(target, &is_excepted));
        let fit = from_top.max().unwrap_or(Fit::No);
        let Some(shape) = &self.anywhere else { return fit };
        let fit = match self.file_name {
            // Any folder may hold a `.env`, and to remove the folder gives no secret away.
            Some(_) if self.access != Some(Access::Write) => return fit,
            Some(_) => fit,
            None => fit.max(shape.begins_in(target, &is_excepted)),
        };
        if matches!(fit, Fit::Beneath(_))
            || (self.spares_deleted && target.usage.action == Action::Delete)
        {
            return fit;
        }
        let Some(inside) = target.removed_entries() else {
            return Fit::Unknown("the call removes more than 100000 entries");
        };
        let found = inside.iter().find(|(_, name)| self.matches(name) && !is_excepted(&name.path));
        found.map_or(fit, |(depth, _)| beneath(*depth))
    }
}

#[cfg(feature = "sandbox")]
impl PathPattern {
    pub(super) fn anchored(&self) -> &[Shape] {
        &self.anchored
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.anchored.iter().chain(&self.anywhere)
    }

    /// Whether it holds in any folder.
    pub(super) fn is_bare(&self) -> bool {
        self.anywhere.is_some()
    }

    /// Whether it is one name with no folder, such as `*.pem`.
    pub(super) fn is_one_name(&self) -> bool {
        self.file_name.is_some()
    }

    /// Whether the target is a folder that it names on the way, as `**/.git/hooks` names `.git`.
    pub(super) fn leads_through(&self, target: &Target) -> bool {
        target.names.iter().any(|name| {
            self.anchored.iter().any(|shape| shape.leads_through(&name.parts))
                || self
                    .anywhere
                    .iter()
                    .any(|shape| shape.leads_through(&name.parts[name.in_root..]))
        })
    }
}

fn check_spelling(text: &str) -> Result<(), &'static str> {
    let is_escape =
        |rest: &str| rest.starts_with(['*', '?', '[', ']', '{', '}', '!', '$', '#', ' ']);
    if text.trim().is_empty() {
        Err("it is empty")
    } else if text.trim() != text {
        Err("it begins or ends with white space")
    } else if text.starts_with('!') {
        Err("there are no exceptions with `!`: write a narrower pattern")
    } else if text.starts_with('$') || (text.starts_with('%') && text[1..].contains('%')) {
        Err("variables are not expanded: write `~` for the home folder, or `\\$` for a dollar sign")
    } else if !text.split('\\').skip(1).all(is_escape) {
        Err("folders are separated by `/`")
    } else if text.contains('|')
        || (!text.contains('{') && [", ", ",.", ",*"].iter().any(|comma| text.contains(comma)))
    {
        Err("it looks like several patterns: give a list of them, or write `[,]` for a comma")
    } else if text.starts_with(['^', '"', '\'', '`', '“', '”', '„', '‘', '’', '‚', '«', '»'])
        || (text.ends_with(')')
            && ["Read(", "Edit(", "Write("].iter().any(|tool| text.starts_with(tool)))
    {
        Err("write the bare pattern, as in gitignore")
    } else if text.contains('/')
        && text.split('/').any(|piece| piece.contains("**") && piece != "**")
    {
        Err("`**` spans folders only on its own, as in `src/**/*.rs`")
    } else {
        Ok(())
    }
}
