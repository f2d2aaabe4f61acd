//! The program that is measured, and its server on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use reqwest::Url;
use tempfile::TempDir;

/// The one that `TOWER_TOOL` names, or else this build's.
pub fn program() -> Command {
    Command::new(env::var_os("TOWER_TOOL").unwrap_or(env!("CARGO_BIN_EXE_tower-tool").into()))
}

/// Ends when it is dropped.
pub struct Replica {
    process: Child,
    /// With which its owner logs in.
    pub link: Url,
    _folder: TempDir,
}

impl Replica {
    pub fn start(database: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("serve.toml");
        fs::write(&file, "database.url_env = 'DATABASE_URL'")?;
        let mut command = program();
        command.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(file);
        let mut process = command.env("DATABASE_URL", database).stdout(Stdio::piped()).spawn()?;
        let mut said = BufReader::new(process.stdout.as_mut().context("no output")?).lines();
        let line = said.find_map(|line| line.ok().filter(|line| line.contains("token=")));
        let link = line.as_deref().and_then(|line| line.split_whitespace().last());
        let link = link.context("the server printed no link")?.parse()?;
        Ok(Self { process, link, _folder: folder })
    }

    pub fn url(&self) -> String {
        self.link.origin().ascii_serialization()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
