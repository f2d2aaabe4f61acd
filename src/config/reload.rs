//! The rules in force, and replacing them.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::files::Files;
use super::own_files::Guard;
use super::source::{ConfigError, Source};
use super::{Config, LevelFile, Levels, journal, permission};
use crate::journal::PolicyHash;
use crate::policy::rules::Rules;
use crate::policy::{Policy, Replaceable};

/// What a [`Config`] and its clones share.
#[derive(Debug)]
pub(super) struct InForce {
    origin: Origin,
    root: PathBuf,
    pub(super) policy: Replaceable,
    pub(super) guard: Replaceable,
    #[cfg(feature = "flow")]
    pub(super) flow: crate::policy::flow::Flow,
    pub(super) hash: PolicyHash,
    /// Held throughout a reload, so that an older reading never replaces a newer one.
    loaded: Mutex<Loaded>,
}

#[derive(Clone)]
pub(super) enum Origin {
    File(PathBuf),
    Text(String),
    Levels(Levels),
}

// The text stays out of `Debug`, since a store's address can hold a password.
opaque_debug!(Origin);

#[derive(Debug)]
struct Loaded {
    rules: Rules,
    files: Vec<PathBuf>,
    notice: Option<String>,
    levels: Vec<LevelFile>,
    own: Option<Guard>,
    /// Those that have been opened by their path.
    journals: Vec<PathBuf>,
}

/// The process may change its working folder between a load and a reload.
fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

impl Origin {
    pub(super) fn read(&self, root: &Path) -> Result<Files, ConfigError> {
        match self {
            Self::File(file) => Files::read(file),
            Self::Levels(levels) => levels.read(),
            Self::Text(text) => {
                Files::beginning_with(Source::new("configuration".as_ref(), text.clone()), root)
            }
        }
    }
}

impl Loaded {
    fn of(files: &Files, origin: &Origin, root: &Path, rules: Rules) -> Self {
        let on_disk = files.iter().skip(usize::from(matches!(origin, Origin::Text(_))));
        let (paths, levels) = match &files.combined {
            Some(levels) => (levels.watched.clone(), levels.in_force.clone()),
            None => (on_disk.map(|(_, source)| absolute(source.file())).collect(), Vec::new()),
        };
        let (notice, own) = (permission::enforcement_notice(files), Guard::of(files, root));
        Self { rules, files: paths, notice, levels, own, journals: Vec::new() }
    }

    fn add_journal(&mut self, path: PathBuf) -> Result<(), ConfigError> {
        if self.journals.contains(&path) {
            return Ok(());
        }
        if let Some(own) = &self.own {
            self.rules = own.of_journal(self.rules.clone(), &path)?;
        }
        self.journals.push(path);
        Ok(())
    }
}

impl InForce {
    pub(super) fn new(
        origin: Origin,
        root: &Path,
        files: &Files,
        rules: &Rules,
    ) -> Result<Self, ConfigError> {
        #[cfg(not(feature = "flow"))]
        if let Some((section, source)) = files.first(|file| file.flow.as_ref()) {
            return Err(source.error(section, "`[flow]` needs tower-tool's feature `flow`"));
        }
        Ok(Self {
            #[cfg(feature = "flow")]
            flow: super::flow::flow(files, root)?,
            loaded: Mutex::new(Loaded::of(files, &origin, root, rules.clone())),
            origin: match origin {
                Origin::File(file) => Origin::File(absolute(&file)),
                other => other,
            },
            root: absolute(root),
            policy: Replaceable::new(rules.clone()),
            guard: Replaceable::new(rules.to_guard()),
            hash: PolicyHash::new(journal::hash(files)),
        })
    }

    /// Has the pack `self`, if it is in force, guard the journal at `path` from now on.
    pub(super) fn add_journal(&self, path: &Path) -> Result<(), ConfigError> {
        let mut loaded = self.loaded.lock();
        loaded.add_journal(absolute(path))?;
        self.enforce(&loaded.rules);
        Ok(())
    }

    fn enforce(&self, rules: &Rules) {
        self.guard.replace(rules.to_guard());
        self.policy.replace(rules.clone());
    }
}

impl Config {
    /// Reads the files again and puts their rules and `[flow]` in force, in the layers and guards of every
    /// runtime that was built from this value or a clone. The other sections stay as they were.
    ///
    /// # Errors
    ///
    /// If a file cannot be read or has any fault. The rules in force then stay.
    pub fn reload(&self) -> Result<(), ConfigError> {
        let InForce { origin, root, hash, loaded, .. } = &*self.in_force;
        let mut loaded = loaded.lock();
        let files = origin.read(root)?;
        // All of it is checked, so that a file that passes here would also pass at the next start.
        let new = Self::of(origin.clone(), &files, root)?;
        let mut reloaded = Loaded::of(&files, origin, root, new.rules());
        loaded.journals.iter().try_for_each(|path| reloaded.add_journal(path.clone()))?;
        #[cfg(feature = "flow")]
        self.flow().replace(&new.flow());
        self.in_force.enforce(&reloaded.rules);
        hash.replace(journal::hash(&files));
        *loaded = reloaded;
        Ok(())
    }

    /// The rules of `[permission]` that are in force at this moment, to [explain](Rules::explain) a
    /// call. Give a layer or a guard the [`policy`](Self::policy).
    pub fn rules(&self) -> Rules {
        self.in_force.loaded.lock().rules.clone()
    }

    /// The rules as a policy that follows each [`reload`](Self::reload).
    pub fn policy(&self) -> impl Policy + Clone + use<> {
        self.in_force.policy.clone()
    }

    /// The files that the rules in force were read from, for a host that watches them. Under
    /// [`Levels`], they include the record of trust and the places of levels that do not exist.
    pub fn files(&self) -> Vec<PathBuf> {
        self.in_force.loaded.lock().files.clone()
    }

    /// The levels that are in force, highest first, if this is from [`Levels`].
    pub fn levels(&self) -> Vec<LevelFile> {
        self.in_force.loaded.lock().levels.clone()
    }

    /// If a file has `enforce = false`, a sentence that says so. Show it at start-up.
    pub fn enforcement_notice(&self) -> Option<String> {
        self.in_force.loaded.lock().notice.clone()
    }
}
