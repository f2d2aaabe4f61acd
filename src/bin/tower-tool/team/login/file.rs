//! The file that holds the login to a team's server.
//!
//! It is replaced as a whole and never renewed, so it needs no lock. The redactor finds its token by
//! the prefix.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::files::{self, Readers};
use crate::login::{self, EXTENSION};
use crate::team::token;

const VERSION: u32 = 1;

/// It has no `Debug`, since the token is secret.
#[derive(Serialize, Deserialize)]
pub struct Login {
    version: u32,
    /// The only address that gets the token.
    pub server: String,
    pub user: String,
    pub token: String,
}

pub struct LoginFile {
    path: PathBuf,
    server: String,
}

impl LoginFile {
    pub fn of(server: &str) -> anyhow::Result<Self> {
        let folder = folder().context("there is no state folder for the token: set HOME")?;
        let path = folder.join(token::short_hash(server)).with_extension(EXTENSION);
        Ok(Self { path, server: server.into() })
    }

    pub fn read(&self) -> anyhow::Result<Option<Login>> {
        Ok(read(&self.path)?.filter(|login| login.server == self.server))
    }

    /// Fails if [`write`](Self::write) would find no place for the file.
    pub fn prepare(&self) -> anyhow::Result<()> {
        let folder = self.path.parent().expect("the file is in a folder");
        let tried =
            files::create_private_folder(folder).and_then(|()| tempfile::tempfile_in(folder));
        tried.map(drop).with_context(|| format!("cannot write to {}", folder.display()))
    }

    pub fn write(&self, user: &str, token: &str) -> anyhow::Result<()> {
        let (server, user, token) = (self.server.clone(), user.into(), token.into());
        let text = serde_json::to_string_pretty(&Login { version: VERSION, server, user, token })?;
        files::put(&self.path, Readers::OwnerOnly, (text + "\n").as_bytes())
    }

    pub fn delete(&self) -> anyhow::Result<()> {
        let path = &self.path;
        fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))
    }
}

/// Each login, or why its file cannot be read.
pub fn all() -> Vec<anyhow::Result<Login>> {
    let paths = folder().map(|folder| login::ending_in(EXTENSION, &folder)).unwrap_or_default();
    paths.iter().filter_map(|path| read(path).transpose()).collect()
}

fn folder() -> Option<PathBuf> {
    Some(login::folder()?.join("team"))
}

fn read(path: &Path) -> anyhow::Result<Option<Login>> {
    let login: Option<Login> = login::read_versioned(path, VERSION)?;
    let is_whole = login.as_ref().is_none_or(|login| token::is_well_formed(&login.token));
    ensure!(is_whole, "cannot read the login in {}: its token is broken", path.display());
    Ok(login)
}
