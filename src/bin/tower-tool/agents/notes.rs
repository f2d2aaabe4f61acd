//! What one event says and a later one leaves out, kept in the user's state folder.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_tool::config::state_folder;

use crate::hook::digest;

/// Longer than any call or subagent runs.
const LIFE: Duration = Duration::from_secs(24 * 60 * 60);

fn folder() -> Option<PathBuf> {
    Some(state_folder()?.join("notes"))
}

pub fn read<T: DeserializeOwned>(key: Value) -> Option<T> {
    serde_json::from_slice(&fs::read(folder()?.join(digest(key))).ok()?).ok()
}

pub fn write(key: Value, note: &impl Serialize) -> anyhow::Result<()> {
    let folder = folder().context("there is no state folder, since HOME is not set")?;
    let (name, json) = (digest(key), serde_json::to_vec(note)?);
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let written = builder.recursive(true).create(&folder);
    written
        .and_then(|()| fs::write(folder.join(&name), json))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    // One write in 256 pays for clearing up.
    if name.starts_with("00") {
        for entry in fs::read_dir(&folder)?.flatten() {
            // Another hook may be doing the same.
            let _ = remove_if_old(&entry);
        }
    }
    Ok(())
}

fn remove_if_old(entry: &fs::DirEntry) -> io::Result<()> {
    if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LIFE) {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}
