//! Small notes about approved calls, which one process leaves for the next.
//!
//! Each is a file, since `[team]` needs no store. The folder's name has the version of their format.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tower_tool::config::state_folder;

use crate::files::{self, Readers};
use crate::hook::digest;

/// No approval counts for longer.
const LIFE: Duration = Duration::from_secs(72 * 60 * 60);

/// The notes of one kind for one server. One that cannot be read counts as none.
pub struct Shelf {
    /// `None` if the user has no state folder.
    folder: Option<PathBuf>,
}

impl Shelf {
    pub fn of(url: &str, kind: &str) -> Self {
        let all = state_folder().map(|state| state.join("approved-1"));
        Self { folder: all.map(|all| all.join(digest(json!(url))).join(kind)) }
    }

    /// Also clears old notes away.
    pub fn put(&self, name: &str, note: &impl Serialize) -> anyhow::Result<()> {
        let folder = self.folder.as_ref().context("the user has no state folder")?;
        files::create_private_folder(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        for other in self.names() {
            let written = folder.join(&other).metadata().and_then(|found| found.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFE)) {
                self.remove(&other);
            }
        }
        files::put(&folder.join(name), Readers::OwnerOnly, &serde_json::to_vec(note)?)
    }

    /// As [`put`](Self::put), under a new name.
    pub fn add(&self, note: &impl Serialize) -> anyhow::Result<()> {
        self.put(&format!("{:016x}", getrandom::u64()?), note)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.as_ref()?.join(name)).ok()?).ok()
    }

    pub fn remove(&self, name: &str) {
        if let Some(folder) = &self.folder {
            let _ = fs::remove_file(folder.join(name));
        }
    }

    pub fn names(&self) -> Vec<String> {
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        // A note that is being written has a hidden name.
        names.filter(|name| !name.starts_with('.')).collect()
    }
}
