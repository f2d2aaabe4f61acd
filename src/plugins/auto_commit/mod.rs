mod git;
mod repository;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tower::BoxError;

use self::git::Git;
use self::repository::Repository;
use self::trust::{GitHooks, Programs};
#[cfg(feature = "rules")]
use super::ProtectedFiles;
use crate::event::payload::Payload;
use crate::lifecycle::SESSION_SHUTDOWN;
use crate::redact::Redactor;
use crate::{Plugin, Scope};

const NAME: &str = "auto-commit";

/// Commits the changes in a folder with `git` whenever a session ends, however it ends.
///
/// It takes all that `git add --all` would take there, whoever changed it, and publishes
/// [`Committed`]. A file that gains a secret which the runtime's redactor finds is left out. In a
/// clean tree it does nothing. A failure is a `hook.failed`, and leaves the files, the index and the
/// branch as they were.
///
/// Git runs hooks outside any sandbox. So they are skipped if one lies in the work tree, or if they
/// have changed since the plugin started, and [`Committed::hooks_skipped`] says so. A hook that passes
/// may still run the project's files, as a test suite does: then use [`without_hooks`](Self::without_hooks).
///
/// ```
/// use tower_tool::{Runtime, plugins::AutoCommit};
///
/// let builder = Runtime::builder().plugin(AutoCommit::new("project").message("Work of the night shift"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoCommit {
    folder: PathBuf,
    message: String,
    runs_hooks: bool,
    #[cfg(feature = "rules")]
    protected: Vec<ProtectedFiles>,
}

impl AutoCommit {
    /// Commits what lies under `folder`, which is a repository or a part of one.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            message: "Save the agent's work".into(),
            runs_hooks: true,
            #[cfg(feature = "rules")]
            protected: Vec::new(),
        }
    }

    /// Sets the commit message. A `Session:` line with the session's id follows it.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// Runs none of git's hooks.
    pub fn without_hooks(mut self) -> Self {
        self.runs_hooks = false;
        self
    }

    /// Commits no change to these files, even if it is staged.
    #[cfg(feature = "rules")]
    pub fn leave_out(mut self, files: ProtectedFiles) -> Self {
        self.protected.push(files);
        self
    }

    #[cfg(feature = "rules")]
    fn leaves_out(&self, path: &Path) -> bool {
        self.protected.iter().any(|files| files.covers(path))
    }

    #[cfg(not(feature = "rules"))]
    fn leaves_out(&self, _: &Path) -> bool {
        false
    }

    fn commit(
        &self,
        session: &str,
        at_start: &Programs,
        redactor: &Redactor,
    ) -> Result<Option<Committed>, BoxError> {
        let git_hooks = at_start.check(&self.folder)?;
        let (hooks, hooks_skipped) = match &git_hooks {
            GitHooks::RunFrom(folder) if self.runs_hooks => (folder.as_path(), false),
            _ => (Path::new("/dev/null"), !matches!(git_hooks, GitHooks::NoHooks)),
        };
        let repository = Repository::around(Git::new(&self.folder, hooks))?;
        let (left_out, changes): (Vec<_>, Vec<_>) =
            repository.changes()?.into_iter().partition(|change| {
                self.leaves_out(&repository.path_of(change))
                    || repository.adds_secret(change, redactor)
            });
        let message = format!("{}\n\nSession: {}\n", self.message, session.escape_debug());
        let commit = repository.commit(&changes, &message)?;
        Ok(commit.map(|commit| Committed {
            commit,
            left_out: left_out.len() as u64,
            hooks_skipped,
        }))
    }
}

impl Plugin for AutoCommit {
    fn name(&self) -> &str {
        NAME
    }

    async fn setup(mut self, scope: Scope) -> Result<(), BoxError> {
        self.folder = std::path::absolute(&self.folder)?;
        let folder = self.folder.clone();
        let at_start = Arc::new(tokio::task::spawn_blocking(move || Programs::of(&folder)).await?);
        // Sessions that end together take turns.
        let plugin = Arc::new(Mutex::new(self));
        SESSION_SHUTDOWN.on(&scope, NAME, |shutdown| async move {
            let session = shutdown.session().id().clone();
            let redactor = shutdown.session().events().redactor();
            let (done, outcome) = oneshot::channel();
            // A git that is killed leaves its locks behind, so one that overruns may finish. On
            // tokio's blocking pool it would keep the program from ending.
            thread::Builder::new().spawn(move || {
                done.send(plugin.lock().commit(session.as_str(), &at_start, &redactor))
            })?;
            if let Some(committed) = outcome.await?? {
                shutdown.session().events().publish(committed);
            }
            Ok(())
        });
        Ok(())
    }
}

/// `auto-commit.committed`: [`AutoCommit`] made a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Committed {
    commit: String,
    left_out: u64,
    #[serde(default)]
    hooks_skipped: bool,
}

impl Committed {
    /// The commit's full hash.
    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// How many changes were left out because their files are protected or gained a secret.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    /// Whether the repository has hooks that were not run.
    pub fn hooks_skipped(&self) -> bool {
        self.hooks_skipped
    }
}

impl Payload for Committed {
    const NAME: &'static str = "auto-commit.committed";
}
