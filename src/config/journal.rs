//! The `[journal]` section, and the hash by which records name the policy.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexSet;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::files::Files;
use super::format::Time;
use super::source::Spanned;
use super::{Config, ConfigError, packs};
use crate::journal::{AuditLayer, Journal};
use crate::layer::BoxLayer;
use crate::util::folders;

const DEFAULT_KEEP: u32 = 10;
/// With the files that are kept, the default journal takes 220 MB at most.
const DEFAULT_MAX_BYTES: u64 = 20_000_000;
const DEFAULT_KEEP_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[journal]` section")]
pub(super) struct Section {
    /// Makes the proxy and the hook need a journal, and sync each call's record before it runs.
    #[serde(default)]
    required: bool,
    /// Records in the database of `[store]`, in place of any file that `--journal` names.
    store: Option<Spanned<bool>>,
    /// How long the store keeps each line. "90d" by default.
    keep_for: Option<Spanned<Time>>,
    /// The size in bytes at which the file is rotated. By default that is 20 MB for the journal in
    /// the state folder, and any other file never is.
    max_bytes: Option<NonZeroU64>,
    /// How many rotated files stay. 10 by default.
    keep: Option<Spanned<NonZeroU32>>,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) required: bool,
    /// For a file that the caller names.
    pub(super) max_bytes: Option<NonZeroU64>,
    /// For `default_file`.
    pub(super) default_max_bytes: u64,
    pub(super) keep: u32,
    pub(super) in_store: bool,
    pub(super) keep_for: Option<Duration>,
    /// Where levels record if the caller names no file.
    pub(super) default_file: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            required: false,
            max_bytes: None,
            default_max_bytes: DEFAULT_MAX_BYTES,
            keep: DEFAULT_KEEP,
            in_store: false,
            keep_for: None,
            default_file: None,
        }
    }
}

impl Settings {
    /// How long the store keeps a line.
    pub(super) fn lifetime(&self) -> Duration {
        self.keep_for.unwrap_or(DEFAULT_KEEP_FOR)
    }

    pub(super) fn new(files: &Files) -> Result<Self, ConfigError> {
        let max_bytes = files.first(|file| file.journal.as_ref()?.max_bytes).map(|(size, _)| size);
        let keep = files.first(|file| file.journal.as_ref()?.keep.as_ref());
        if let (Some((keep, source)), None) = (keep, max_bytes) {
            return Err(source.error(keep, "`keep` needs `max_bytes`, the size at which to rotate"));
        }
        let store = files.first(|file| file.journal.as_ref()?.store.as_ref());
        let store = store.filter(|(is_on, _)| *is_on.get_ref());
        if let (Some((store, source)), None) = (store, files.first(|file| file.store.as_ref())) {
            return Err(source.error(store, "`store = true` needs a `[store]` section"));
        }
        if let (Some((store, source)), Some(_)) = (store, max_bytes) {
            let why = "`max_bytes` is for a file, and with `store = true` it is `keep_for`";
            return Err(source.error(store, why));
        }
        let keep_for = files.first(|file| file.journal.as_ref()?.keep_for.as_ref());
        if let (Some((keep_for, source)), None) = (keep_for, store) {
            return Err(source.error(keep_for, "`keep_for` goes with `store = true`"));
        }
        Ok(Self {
            in_store: store.is_some(),
            keep_for: keep_for.map(|(time, _)| time.get_ref().0),
            // No file can lift what another requires.
            required: files.each(|file| &file.journal).any(|(section, _)| section.required),
            max_bytes,
            default_max_bytes: max_bytes.map_or(DEFAULT_MAX_BYTES, NonZeroU64::get),
            default_file: None,
            keep: keep.map_or(DEFAULT_KEEP, |(keep, _)| keep.get_ref().get()),
        })
    }
}

/// The first 16 digits of what `cat` of the files and then of their packs, piped to `sha256sum`, prints.
pub(super) fn hash(files: &Files) -> String {
    let packs = files.iter().flat_map(|(file, source)| packs::of(file, source).unwrap_or_default());
    let mut packs: Vec<_> = packs.collect();
    if files.combined.is_some() {
        // Levels often have the same packs, which the hook would hash again for each.
        packs = Vec::from_iter(IndexSet::<_>::from_iter(packs));
    }
    let texts =
        files.iter().map(|(_, source)| &*source.text).chain(packs.iter().map(|pack| pack.toml()));
    let digest = texts.fold(Sha256::new(), Sha256::chain_update);
    digest.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Config {
    /// Opens the store's journal if `[journal]` has `store = true`, and else the one at `path`.
    /// Without that, [levels](super::Levels) have a default one, and so has a file with `[team]`. It is
    /// kept as that section says, and its records name the [policy in force](Self::policy_hash).
    /// From now on, the pack `self` guards the file at `path`.
    ///
    /// # Errors
    ///
    /// If it cannot be opened, or the file requires one and there is none.
    pub fn open_journal(&self, path: Option<&Path>) -> Result<Option<Journal>, ConfigError> {
        let Settings { required, max_bytes, default_max_bytes, keep, in_store, .. } = self.journal;
        let labelled =
            |journal: Journal| journal.with_policy(self.in_force.hash.clone()).synced(required);
        if in_store {
            return Ok(self.journal_in_store().map(labelled));
        }
        let default_file = self.journal.default_file.clone().or_else(|| self.team_journal());
        let (file, max_bytes) = match (path, &default_file) {
            (Some(path), _) => (path, max_bytes.map(NonZeroU64::get)),
            (None, Some(default)) => {
                let folder = default.parent().expect("it is in the state folder");
                folders::create_private(folder).map_err(|why| {
                    ConfigError::new(format!("cannot create {}: {why}", folder.display()))
                })?;
                (&**default, Some(default_max_bytes))
            }
            (None, None) if required => {
                return Err(ConfigError::new(
                    "`[journal]` has `required = true`, and no journal is given: add --journal FILE",
                ));
            }
            (None, None) => return Ok(None),
        };
        let mut journal = labelled(Journal::open(file).map_err(ConfigError::new)?);
        // Commands may go on writing to a device, such as `/dev/stderr`.
        if let Some(path) = path.filter(|path| path.is_file() && !path.starts_with("/dev")) {
            self.in_force.add_journal(path)?;
        }
        if let Some(size) = max_bytes {
            journal = journal.rotate(size, keep);
        }
        Ok(Some(journal))
    }

    /// A team gets a record of each call, also where `--config` names no journal.
    fn team_journal(&self) -> Option<PathBuf> {
        #[cfg(feature = "store")]
        if self.store.team.is_some() {
            return super::Levels::of("/").journal();
        }
        None
    }

    #[cfg(feature = "store")]
    fn journal_in_store(&self) -> Option<Journal> {
        Some(Journal::in_store(self.store()?).keep_for(self.journal.lifetime()))
    }

    /// A file with `[store]` does not load.
    #[cfg(not(feature = "store"))]
    fn journal_in_store(&self) -> Option<Journal> {
        None
    }

    /// Makes the innermost of the file's [layers](Self::layer) record each call before it goes on,
    /// with a sync if `[journal]` has `required = true`.
    ///
    /// This is for a stack without a runtime. A runtime does the same once it is
    /// [given the journal](crate::RuntimeBuilder::journal).
    #[must_use]
    pub fn audited(mut self, journal: Option<&Journal>) -> Self {
        let journal = journal.map(|journal| journal.clone().synced(self.journal.required));
        self.layers.audit = journal.map(|journal| BoxLayer::new(AuditLayer::of(journal)));
        self
    }

    /// The first 16 digits of the SHA-256 of the files in force, read one after the other, and then
    /// of their packs. It follows each [`reload`](Self::reload).
    pub fn policy_hash(&self) -> String {
        self.in_force.hash.current().to_string()
    }
}
