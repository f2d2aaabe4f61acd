//! The git repository in which the agent works.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tower::BoxError;

pub fn create(folder: &Path) -> Result<(), BoxError> {
    fs::create_dir(folder)?;
    fs::write(folder.join("README.md"), "# Greeter\n")?;
    git(folder, &["init"])?;
    git(folder, &["config", "user.name", "Example agent"])?;
    git(folder, &["config", "user.email", "agent@example.invalid"])?;
    git(folder, &["config", "commit.gpgSign", "false"])?;
    git(folder, &["add", "README.md"])?;
    git(folder, &["commit", "--message", "Begin"])?;
    // Git is not told to ignore it, so only the protection keeps it out of the commit.
    Ok(fs::write(folder.join(".env"), "DEBUG=1\n")?)
}

pub fn git(folder: &Path, args: &[&str]) -> Result<String, BoxError> {
    let mut git = Command::new("git");
    // No `GIT_DIR` may point this at a repository of yours.
    git.env_clear()
        .envs(env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("GIT_")));
    let output = git
        .current_dir(folder)
        .args(args)
        .output()
        .map_err(|error| format!("cannot start git: {error}"))?;
    if !output.status.success() {
        return Err(format!("git failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
