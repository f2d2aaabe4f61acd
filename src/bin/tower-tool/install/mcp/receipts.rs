//! What each client's file was before `install --mcp`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_tool::config::Level;

use crate::install::stored;

const FILE: &str = "installed-mcp.json";

/// They are apart from the hook's, since one file may have both and each is undone alone.
pub struct Receipts {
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
        Ok(Self { files: stored::read(level, FILE)? })
    }

    pub fn save(&self, level: Level) -> anyhow::Result<()> {
        stored::save(level, FILE, &self.files)
    }
}
