mod git;
mod repository;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tower::BoxError;

use self::repository::Repository;
#[cfg(feature = "rules")]
use super::ProtectedFiles;
use crate::event::payload::Payload;
use crate::lifecycle::SESSION_SHUTDOWN;
use crate::{Plugin, Scope};

const NAME: &str = "auto-commit";

/// Commits the changes in a folder with `git` whenever a session ends, however it ends.
///
/// It takes all that `git add --all` would take there, whoever changed it, and publishes
/// [`Committed`]. In a clean tree it does nothing. A failure is a `hook.failed`, and leaves the
/// files, the index and the branch as they were.
///
/// Git runs the repository's hooks and obeys its configuration, outside any sandbox. So keep the
/// agent from writing to `.git`.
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
    #[cfg(feature = "rules")]
    protected: Vec<ProtectedFiles>,
}

impl AutoCommit {
    /// Commits what lies under `folder`, which is a repository or a part of one.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            message: "Save the agent's work".into(),
            #[cfg(feature = "rules")]
            protected: Vec::new(),
        }
    }

    /// Sets the commit message. A `Session:` line with the session's id follows it.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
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

    fn commit(&self, session: &str) -> Result<Option<Committed>, BoxError> {
        let repository = Repository::around(&self.folder)?;
        let (left_out, changes): (Vec<_>, Vec<_>) = repository
            .changes()?
            .into_iter()
            .partition(|change| self.leaves_out(&repository.path_of(change)));
        let message = format!("{}\n\nSession: {}\n", self.message, session.escape_debug());
        let commit = repository.commit(&changes, &message)?;
        Ok(commit.map(|commit| Committed { commit, left_out: left_out.len() as u64 }))
    }
}

impl Plugin for AutoCommit {
    fn name(&self) -> &str {
        NAME
    }

    async fn setup(mut self, scope: Scope) -> Result<(), BoxError> {
        self.folder = std::path::absolute(&self.folder)?;
        // Sessions that end together take turns.
        let plugin = Arc::new(Mutex::new(self));
        SESSION_SHUTDOWN.on(&scope, NAME, |shutdown| async move {
            let session = shutdown.session().id().clone();
            let (done, outcome) = oneshot::channel();
            // A git that is killed leaves its locks behind, so one that overruns may finish. On
            // tokio's blocking pool it would keep the program from ending.
            thread::Builder::new()
                .spawn(move || done.send(plugin.lock().commit(session.as_str())))?;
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
}

impl Committed {
    /// The commit's full hash.
    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// How many changes were left out because their files are protected.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }
}

impl Payload for Committed {
    const NAME: &'static str = "auto-commit.committed";
}
