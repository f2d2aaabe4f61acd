//! From a path's text to all that it may stand for.

use std::path::{Path, PathBuf};

use super::resolve::{resolve_without, tidy};
use super::{
    Folders, Lookup, MAX_PATH_BYTES, Name, Place, Reach, Target, Usage, Working, goes_up, is_url,
    local_file, subfolder,
};
use crate::util::path::simplified;

impl<'a> Lookup<'a> {
    pub(in super::super) fn new(folders: &'a Folders, working: &'a Working<'_>) -> Self {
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

    pub(super) fn target(&self, text: &str, usage: Usage) -> Target {
        let subfolder = self.subfolder.map(Path::to_owned);
        let mut target = Target { text: text.into(), usage, subfolder, ..Target::default() };
        self.read(text, &mut target);
        // Most that is read is a file, and then no pattern need be looked for beneath it.
        if usage.reach == Reach::Scan && !target.places().any(|place| place.path.is_dir()) {
            target.usage.reach = Reach::Path;
        }
        target
    }

    /// Adds what `text` may stand for.
    pub(super) fn read(&self, text: &str, target: &mut Target) {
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
            let path = simplified(Path::new(reading));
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
    pub(super) fn looks_like_path(&self, text: &str) -> bool {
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

    pub(super) fn follow(&self, from: &Path, path: &Path, target: &mut Target) {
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
                    let usual = super::systems::usual_name(&place);
                    let moved = self.usual_names(usual.as_ref().unwrap_or(&place));
                    moved.iter().chain(&usual).for_each(|name| self.add_name(name, target));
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

    pub(super) fn name(&self, path: &Path) -> Name {
        let in_root = if path.starts_with(self.root) { self.root.iter().count() } else { 0 };
        Name::new(path.into(), in_root)
    }
}
