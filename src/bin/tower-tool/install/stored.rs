//! A file of receipts, each under the path of the file that it is for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, anyhow, ensure};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tower_tool::config::Level;

use super::own_folder;
use crate::files::{self, Readers, parse_json};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    files: T,
}

pub fn read<T: DeserializeOwned>(level: Level, name: &str) -> anyhow::Result<BTreeMap<PathBuf, T>> {
    let file = own_folder(level)?.join(name);
    let damaged = |why: serde_json::Error| {
        anyhow!("it is damaged: {why}. Correct it, or move it away to go on without it")
    };
    let read = || match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
        text => {
            let text = text?;
            // Another version may have another shape.
            let outline: Stored<Option<IgnoredAny>> = parse_json(&text).map_err(damaged)?;
            ensure!(outline.version == VERSION, "a newer release has written it");
            Ok(parse_json::<Stored<_>>(&text).map_err(damaged)?.files)
        }
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

/// Only their owner can read them, since settings may hold secrets.
pub fn save<T: Serialize>(
    level: Level,
    name: &str,
    files: &BTreeMap<PathBuf, T>,
) -> anyhow::Result<()> {
    let folder = own_folder(level)?;
    let file = folder.join(name);
    if files.is_empty() {
        let removed = if file.exists() { fs::remove_file(&file) } else { Ok(()) };
        return removed.with_context(|| format!("cannot remove {}", file.display()));
    }
    if level == Level::User {
        files::create_private_folder(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let json = serde_json::to_vec_pretty(&Stored { version: VERSION, files })?;
    files::put(&file, Readers::OwnerOnly, &json)
}
