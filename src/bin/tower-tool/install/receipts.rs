//! What each settings file was before `install`, so that `uninstall` can give it back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tower_tool::config::Level;

use super::revert::revert;
use super::stored;
use crate::agents::Agent;
use crate::settings::Document;

const FILE: &str = "installed.json";

pub struct Receipts {
    level: Level,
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
        Ok(Self { level, by_path: stored::read(level, FILE)?, is_changed: false })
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
        if self.is_changed { stored::save(self.level, FILE, &self.by_path) } else { Ok(()) }
    }
}
