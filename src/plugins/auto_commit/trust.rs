//! Which programs git may run for us. They run outside any sandbox, so none may come from the agent.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use tower::BoxError;

use super::git::Git;

/// The sections of git's configuration that name programs which a commit runs.
const PROGRAM_SECTIONS: [&str; 3] = ["filter.", "gpg.", "hook."];

/// What git would run, as it stood at one moment.
#[derive(Debug)]
pub(super) struct Programs {
    settings: Vec<String>,
    /// `None` if there is no repository, or its hooks cannot be read.
    hooks: Option<Hooks>,
}

#[derive(Debug, PartialEq)]
struct Hooks {
    folder: PathBuf,
    /// The real path, mode and content of every file there, since hooks load their neighbours.
    files: BTreeMap<PathBuf, (PathBuf, Permissions, Vec<u8>)>,
    /// Whether one of them lies where the agent works.
    in_work_tree: bool,
}

/// Whether hooks run.
pub(super) enum GitHooks {
    RunFrom(PathBuf),
    NoHooks,
    Skip,
}

impl Programs {
    pub(super) fn of(folder: &Path) -> Self {
        // The folder may be made later. The user's own settings are known already.
        let git =
            Git::for_reading(folder.ancestors().find(|above| above.is_dir()).unwrap_or(folder));
        let all = git.run(&["config", "--list", "-z"]).unwrap_or_default();
        let all = String::from_utf8_lossy(&all);
        let names_program =
            |setting: &&str| PROGRAM_SECTIONS.iter().any(|name| setting.starts_with(name));
        let settings = all.split('\0').filter(names_program).map(str::to_owned).collect();
        Self { settings, hooks: Hooks::of(&git).ok() }
    }

    /// Compares today's programs with these.
    pub(super) fn check(&self, folder: &Path) -> Result<GitHooks, BoxError> {
        let now = Self::of(folder);
        // A commit without its filter or its signature would be wrong, so these are not skipped.
        if let Some(setting) = now.settings.iter().find(|setting| !self.settings.contains(setting))
        {
            let key = crate::Printable(setting.lines().next().unwrap_or_default());
            let why = format!("git's setting `{key}` changed since the plugin started");
            return Err(format!("{why}, so nothing was committed").into());
        }
        let has_none =
            |programs: &Self| programs.hooks.as_ref().is_some_and(|hooks| hooks.files.is_empty());
        Ok(match &now.hooks {
            _ if has_none(&now) && (self.hooks.is_none() || has_none(self)) => GitHooks::NoHooks,
            Some(hooks) if !hooks.in_work_tree && now.hooks == self.hooks => {
                GitHooks::RunFrom(hooks.folder.clone())
            }
            _ => GitHooks::Skip,
        })
    }
}

impl Hooks {
    fn of(git: &Git<'_>) -> Result<Self, BoxError> {
        let top = git.path("--show-toplevel")?.canonicalize()?;
        let git = Git::for_reading(&top);
        let git_dir = top.join(git.path("--git-common-dir")?).canonicalize()?;
        let folder = top.join(git.line(&["rev-parse", "--git-path", "hooks"])?);
        let mut hooks = Self { folder, files: BTreeMap::new(), in_work_tree: false };
        if hooks.folder.is_dir() {
            hooks.folder = hooks.folder.canonicalize()?;
            let is_exposed = |path: &Path| path.starts_with(&top) && !path.starts_with(&git_dir);
            hooks.add(&hooks.folder.clone(), &is_exposed)?;
        }
        Ok(hooks)
    }

    fn add(&mut self, folder: &Path, is_exposed: &impl Fn(&Path) -> bool) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            if path.extension().is_some_and(|extension| extension == "sample") {
                continue;
            }
            let real = path.canonicalize()?;
            self.in_work_tree |= is_exposed(&path) || is_exposed(&real);
            let metadata = fs::metadata(&real)?;
            // Exposed hooks never run, so there is no need to read what may be a whole project.
            let content = match (self.in_work_tree, metadata.is_file()) {
                (false, true) => fs::read(&real)?,
                (false, false) if entry.file_type()?.is_dir() => {
                    self.add(&path, is_exposed)?;
                    Vec::new()
                }
                _ => Vec::new(),
            };
            self.files.insert(path, (real, metadata.permissions(), content));
        }
        Ok(())
    }
}
