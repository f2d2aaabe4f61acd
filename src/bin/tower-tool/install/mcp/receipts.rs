//! What each client's file was before `install --mcp`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_tool::config::Level;

use crate::files::{self, Readers};
use crate::install::own_folder;

const VERSION: u32 = 1;

/// They are apart from the hook's, since one file may have both and each is undone alone.
#[derive(Serialize, Deserialize)]
pub struct Receipts {
    version: u32,
    /// By the path behind all links.
    pub files: BTreeMap<PathBuf, Receipt>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub before: String,
    pub after: String,
    pub entries: Vec<EntryReceipt>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryReceipt {
    pub keys: Vec<String>,
    pub before: Value,
    pub after: Value,
}

impl Receipts {
    pub fn read(level: Level) -> anyhow::Result<Self> {
        let file = file(level)?;
        let read = || {
            let receipts: Self = match fs::read_to_string(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Self { version: VERSION, files: BTreeMap::new() }
                }
                text => serde_json::from_str(&text?)?,
            };
            ensure!(receipts.version == VERSION, "a newer release has written it");
            Ok(receipts)
        };
        read().with_context(|| format!("cannot read {}", file.display()))
    }

    /// Only their owner can read them, since they hold the headers.
    pub fn save(&self, level: Level) -> anyhow::Result<()> {
        let (file, folder) = (file(level)?, own_folder(level)?);
        if self.files.is_empty() {
            let removed = if file.exists() { fs::remove_file(&file) } else { Ok(()) };
            return removed.with_context(|| format!("cannot remove {}", file.display()));
        }
        if level == Level::User {
            files::create_private_folder(&folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        files::put(&file, Readers::OwnerOnly, &serde_json::to_vec_pretty(self)?)
    }
}

fn file(level: Level) -> anyhow::Result<PathBuf> {
    Ok(own_folder(level)?.join("installed-mcp.json"))
}
