//! What each settings file was before `install`, so that `uninstall` can give it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use tower_tool::config::Level;

use super::revert::revert;
use crate::agents::Agent;
use crate::files::{self, Readers};
use crate::settings::Document;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    files: T,
}

/// Only their owner can read them, since settings may hold secrets.
pub struct Receipts {
    level: Level,
    file: PathBuf,
    by_path: BTreeMap<PathBuf, Receipt>,
    is_changed: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    agent: String,
    /// `None` if there was no file.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The folders that were made for the file, innermost first.
    pub folders: Vec<PathBuf>,
}

impl Receipts {
    pub fn read(level: Level) -> anyhow::Result<Self> {
        let file = super::own_folder(level)?.join("installed.json");
        let read = || match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            text => {
                let stored: Stored<BTreeMap<PathBuf, Receipt>> = serde_json::from_str(&text?)?;
                ensure!(stored.version == VERSION, "a newer release has written it");
                Ok(stored.files)
            }
        };
        let by_path = read().with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self { level, file, by_path, is_changed: false })
    }

    /// The files of `agent`, even if a variable has moved its folder since.
    pub fn files(&self, agent: Agent) -> impl Iterator<Item = PathBuf> {
        let own = self.by_path.iter().filter(move |(_, receipt)| receipt.agent == agent.command());
        own.map(|(path, _)| path.clone())
    }

    pub fn note(&mut self, agent: Agent, old: &Document, new: &Document) -> anyhow::Result<()> {
        let earlier = self.take(old.path());
        let mut before = old.clone();
        revert(agent, self.level, &mut before, earlier.as_ref())?;
        let missing = old.path().ancestors().skip(1).take_while(|folder| !folder.exists());
        let receipt = Receipt {
            agent: agent.command().into(),
            before: before.text().map(Into::into),
            after: new.text().map(Into::into),
            folders: match earlier {
                Some(earlier) => earlier.folders,
                None => missing.map(Into::into).collect(),
            },
        };
        self.by_path.insert(old.path().into(), receipt);
        self.is_changed = true;
        Ok(())
    }

    pub fn take(&mut self, path: &Path) -> Option<Receipt> {
        self.by_path.remove(path).inspect(|_| self.is_changed = true)
    }

    pub fn save(&self) -> anyhow::Result<()> {
        if !self.is_changed {
            return Ok(());
        } else if self.by_path.is_empty() {
            let removed = fs::remove_file(&self.file);
            return removed.with_context(|| format!("cannot remove {}", self.file.display()));
        }
        if let Some(state) = self.file.parent().filter(|_| self.level == Level::User) {
            files::create_private_folder(state)
                .with_context(|| format!("cannot create {}", state.display()))?;
        }
        let stored = Stored { version: VERSION, files: &self.by_path };
        files::put(&self.file, Readers::OwnerOnly, &serde_json::to_vec_pretty(&stored)?)
    }
}
