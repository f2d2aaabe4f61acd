//! Running git.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use tower::BoxError;

/// Set when the host itself runs in a git hook. They would point git at another repository.
const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

/// Git in one folder, perhaps with an index other than the repository's own.
#[derive(Clone, Copy)]
pub(super) struct Git<'a> {
    pub(super) folder: &'a Path,
    pub(super) index: Option<&'a Path>,
    pub(super) hooks: Option<&'a Path>,
}

impl<'a> Git<'a> {
    /// Git that takes its hooks from the folder `hooks`, whatever its configuration says.
    pub(super) fn new(folder: &'a Path, hooks: &'a Path) -> Self {
        Self { folder, index: None, hooks: Some(hooks) }
    }

    /// Git with its own setting for hooks, for the commands that run none.
    pub(super) fn for_reading(folder: &'a Path) -> Self {
        Self { folder, index: None, hooks: None }
    }

    pub(super) fn run(&self, args: &[&str]) -> Result<Vec<u8>, BoxError> {
        self.feed(args, &[])
    }

    /// The one line that git prints.
    pub(super) fn line(&self, args: &[&str]) -> Result<String, BoxError> {
        Ok(String::from_utf8(self.run(args)?)?.trim_end_matches('\n').to_owned())
    }

    pub(super) fn path(&self, option: &str) -> Result<PathBuf, BoxError> {
        self.line(&["rev-parse", option]).map(PathBuf::from)
    }

    /// File names and messages go in as `input`, where none can be taken for an option.
    pub(super) fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, BoxError> {
        // A file, since writing to a pipe while git writes to another could block both.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;

        let mut git = Command::new("git");
        // Without an identity, git would make one up from the names of the account and the machine.
        git.args(["--no-optional-locks", "-c", "user.useConfigOnly=true", "-C"]).arg(self.folder);
        // This names a hook too, which git would run just to read the index.
        git.args(["-c", "core.fsmonitor="]);
        if let Some(hooks) = self.hooks {
            let mut setting = OsString::from("core.hooksPath=");
            setting.push(hooks);
            git.arg("-c").arg(setting);
        }
        for name in INHERITED {
            git.env_remove(name);
        }
        git.envs(self.index.map(|index| ("GIT_INDEX_FILE", index)));
        let output = git
            .args(args)
            .stdin(stdin)
            .output()
            .map_err(|error| format!("cannot start git: {error}"))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(format!("`git {}` failed ({}): {}", args[0], output.status, said.trim()).into())
    }
}
