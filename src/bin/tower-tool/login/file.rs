//! The file that holds the login to one server.
//!
//! It is replaced as a whole, so a reader needs no lock. Each server has a file and a lock of its
//! own, so that a slow authorization server holds up no other.
//!
//! A change is announced by a further file, [`NOTICE`] ahead. So those who redact the tokens need not
//! look at the folder more often than that while nothing is announced.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use tower_tool::config::state_folder;

use super::address::Address;
use crate::files::{self, Readers};
use crate::hex::hex;

pub const VERSION: u32 = 1;
/// The `secrets` pack denies files with this ending, wherever they are.
pub const EXTENSION: &str = "tower-tool-login";
const ANNOUNCEMENT: &str = "changing";
pub const NOTICE: Duration = Duration::from_millis(100);

/// Longer than a refresh may take.
const LOCK_WITHIN: Duration = Duration::from_secs(45);
const TRY_LOCK_EVERY: Duration = Duration::from_millis(20);
const MAX_REPLACED: usize = 8;

/// It has no `Debug`, since most of it is secret.
#[derive(Serialize, Deserialize)]
pub struct Login {
    pub version: u32,
    /// The [key](Address::key) of the only address that gets the access token.
    pub server: String,
    /// The `resource` of RFC 8707, as the server spells it.
    pub resource: String,
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: Client,
    pub scopes: Vec<String>,
    pub grant: Grant,
    /// The latest tokens that others have replaced. They may still work, so they are still redacted.
    pub replaced: Vec<String>,
}

/// This program, as the authorization server knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// The secret goes into a request's body, and not into its header.
    pub posts_secret: bool,
    /// Somebody registered it by hand, so the next login uses it again.
    pub is_registered_ahead: bool,
    /// The `--redirect-uri` that was given with it.
    pub redirect_uri: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub received_at: Timestamp,
    /// In seconds, if the server has said.
    pub expires_in: Option<u64>,
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.grant.tokens().chain(&self.replaced).chain(&self.client.secret)
    }

    pub fn remember_tokens_of(&mut self, earlier: &Self) {
        self.remember(earlier.grant.tokens().chain(&earlier.replaced).cloned().collect());
    }

    /// A server that does not rotate refresh tokens sends none.
    pub fn renew(&mut self, mut grant: Grant) {
        grant.refresh_token = grant.refresh_token.or(self.grant.refresh_token.clone());
        let earlier = std::mem::replace(&mut self.grant, grant);
        self.remember(earlier.tokens().chain(&self.replaced).cloned().collect());
    }

    fn remember(&mut self, mut newest_first: Vec<String>) {
        newest_first.retain(|token| !self.grant.tokens().any(|current| current == token));
        newest_first.truncate(MAX_REPLACED);
        self.replaced = newest_first;
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        read_versioned(path, VERSION)
    }
}

impl Grant {
    /// Covers the way to the server, and a clock that runs a little differently.
    const MARGIN_SECONDS: u64 = 60;

    fn tokens(&self) -> impl Iterator<Item = &String> {
        [&self.access_token].into_iter().chain(&self.refresh_token)
    }

    fn age_in_seconds(&self) -> u64 {
        Timestamp::now().duration_since(self.received_at).as_secs().try_into().unwrap_or(0)
    }

    pub fn has_expired(&self) -> bool {
        self.expires_in.is_some_and(|life| self.age_in_seconds() >= life)
    }

    pub fn expires_soon(&self) -> bool {
        let due = |life: u64| life - Self::MARGIN_SECONDS.min(life / 2);
        self.expires_in.is_some_and(|life| self.age_in_seconds() >= due(life))
    }
}

/// Reads a file of version `known`. `None` if there is no such file.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> anyhow::Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let read = || {
        let text = match fs::read_to_string(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
            text => text?,
        };
        // The parser's own message may quote a token.
        let broken = |error: serde_json::Error| anyhow!("line {} is broken", error.line());
        let Versioned { version } = files::parse_json(&text).map_err(broken)?;
        ensure!(version == known, "it has version {version}, and this program reads {known}");
        files::parse_json(&text).map(Some).map_err(broken)
    };
    read().with_context(|| format!("cannot read the login in {}", path.display()))
}

pub fn folder() -> Option<PathBuf> {
    Some(state_folder()?.join("logins"))
}

/// The files of one kind in `folder`, in a fixed order.
pub fn ending_in(extension: &str, folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths =
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|own| own == extension)));
    paths.sort();
    paths
}

/// Each login, or why its file cannot be read.
pub fn logins_in(folder: &Path) -> Vec<anyhow::Result<Login>> {
    ending_in(EXTENSION, folder).iter().filter_map(|path| Login::read(path).transpose()).collect()
}

pub fn is_change_announced(folder: &Path) -> bool {
    !ending_in(ANNOUNCEMENT, folder).is_empty()
}

pub struct LoginFile {
    path: PathBuf,
    server: String,
}

/// The right to change a file, which ends when this is dropped or the process dies.
pub struct Lock<'a> {
    path: &'a Path,
    _held: File,
}

/// The right to write new tokens.
pub struct Change<'a>(Lock<'a>);

impl LoginFile {
    pub fn of(address: &Address) -> anyhow::Result<Self> {
        let folder = folder().context("there is no state folder for the tokens: set HOME")?;
        let server = address.key();
        let hash = Sha256::digest(&server);
        let name = hex(&hash[..16]);
        Ok(Self { path: folder.join(name).with_extension(EXTENSION), server })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("the file is in a folder")
    }

    pub fn read(&self) -> anyhow::Result<Option<Login>> {
        Ok(Login::read(&self.path)?.filter(|login| login.server == self.server))
    }

    pub async fn lock(&self) -> anyhow::Result<Lock<'_>> {
        let path = self.path.with_extension("lock");
        let failed = || format!("cannot lock {}", path.display());
        let held = files::create_private_folder(self.folder()).and_then(|()| File::create(&path));
        let (held, deadline) = (held.with_context(failed)?, Instant::now() + LOCK_WITHIN);
        // A blocking wait could not give up on a holder that has been suspended.
        loop {
            match held.try_lock() {
                Ok(()) => return Ok(Lock { path: &self.path, _held: held }),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
                Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                    bail!("{}: another process holds it", failed())
                }
                Err(TryLockError::WouldBlock) => sleep(TRY_LOCK_EVERY).await,
            }
        }
    }
}

impl<'a> Lock<'a> {
    /// Call this before asking for tokens, so that none has to wait in memory.
    pub async fn announce(self) -> anyhow::Result<Change<'a>> {
        let path = self.path.with_extension(ANNOUNCEMENT);
        File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        let change = Change(self);
        sleep(NOTICE).await;
        Ok(change)
    }

    pub fn delete(&self) -> anyhow::Result<()> {
        // A process that was killed may have left it.
        self.end_announcement();
        fs::remove_file(self.path).with_context(|| format!("cannot delete {}", self.path.display()))
    }

    fn end_announcement(&self) {
        let _ = fs::remove_file(self.path.with_extension(ANNOUNCEMENT));
    }
}

impl Change<'_> {
    pub fn write(self, login: &Login) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(login)? + "\n";
        files::put(self.0.path, Readers::OwnerOnly, text.as_bytes())
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.0.end_announcement();
    }
}
