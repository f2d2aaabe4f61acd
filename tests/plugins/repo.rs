//! A real git repository to test in.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

pub struct Repo(TempDir);

impl Repo {
    pub fn without_commits() -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        // The last three undo what the settings of the person who runs the tests may say.
        repo.sh("git init -b main
                 git config user.name Test; git config user.email test@example.invalid
                 git config commit.gpgSign false; git config core.hooksPath .git/hooks; git config core.excludesFile /dev/null");
        repo
    }

    /// With `a.txt` and `b.txt` committed.
    pub fn new() -> Self {
        let repo = Self::without_commits();
        repo.sh("echo a > a.txt; echo b > b.txt; git add .; git commit -m Begin");
        repo
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let Output { status, stdout, stderr } =
            isolated("sh").current_dir(self.path()).args(["-ec", script]).output().unwrap();
        assert!(status.success(), "{script}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// What the last commit changed.
    pub fn last_commit(&self) -> String {
        self.sh("git show --format= --name-status --no-renames")
    }

    pub fn status(&self) -> String {
        self.sh("git status --porcelain --no-renames")
    }

    /// All that a failure must leave as it was.
    pub fn snapshot(&self) -> (String, Vec<u8>) {
        let state = self.sh("git rev-parse HEAD; ls -A . .git; cat *.txt");
        (state, fs::read(self.path().join(".git/index")).unwrap())
    }
}

/// A command that knows nothing of the user's git settings.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command
}
