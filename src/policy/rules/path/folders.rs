//! The folders from which patterns and a call's paths count.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::resolve::{resolve, tidy};
use super::{Folders, Working};
use crate::ToolCall;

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
    /// from the root. For one folder, write `new([folder])`.
    ///
    /// ```compile_fail,E0277
    /// tower_tool::policy::rules::WorkingFolders::new(std::path::Path::new("app/config"));
    /// ```
    // No iterator will do, since a `&Path` is one over its parts.
    pub fn new<P: AsRef<Path>>(folders: impl AsRef<[P]>) -> Self {
        let folders = folders.as_ref().iter().map(|folder| folder.as_ref().into()).collect();
        Self { folders, is_remote: false }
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

impl Folders {
    pub(in super::super) fn new(root: &Path, home: Option<&Path>) -> io::Result<Self> {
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
    pub(in super::super) fn working_in(self, folder: Option<PathBuf>) -> Self {
        Self { base: folder.unwrap_or(self.base), ..self }
    }

    pub(in super::super) fn root(&self) -> &Path {
        &self.root
    }

    /// `/`, which on Windows is the top of the home folder's drive.
    pub(super) fn top(&self) -> PathBuf {
        self.home.as_ref().unwrap_or(&self.root).join(std::path::MAIN_SEPARATOR_STR)
    }

    pub(in super::super) fn working(&self, call: &ToolCall) -> Working<'_> {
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
    pub(super) fn real(&self, path: &Path) -> Option<PathBuf> {
        let mut known = [&self.root].into_iter().chain(&self.home);
        let start =
            known.find_map(|folder| Some((folder.clone(), path.strip_prefix(folder).ok()?)));
        let (from, rest) = start.unwrap_or((PathBuf::new(), path));
        resolve(from, rest, |_| {}).ok()
    }
}
