//! The `[store]` section.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Config;
use super::files::Files;
use super::format::Time;
use super::limit::Limit;
use super::source::{ConfigError, Source, Spanned};
use super::team::{TOKEN_VARIABLE, Team};
use crate::store::{ParkingApprover, Store};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[store]` section")]
pub(super) struct Section {
    /// "sqlite:FILE", from the root or from `~`, or "postgres://user@host/database". By default it
    /// is a SQLite file in the user's state folder.
    pub(super) url: Option<Spanned<String>>,
    /// The name of an environment variable that holds the address, in place of `url`.
    pub(super) url_env: Option<Spanned<String>>,
    /// A name that keeps this project apart from others in the same database.
    pub(super) scope: Option<String>,
    /// How long one operation on the database may take. "5s" by default.
    pub(super) time_limit: Option<Time>,
    /// Parks questions in the store, where `tower-tool approvals` answers them.
    #[serde(default)]
    pub(super) approvals: bool,
    /// How long a question and its answer count. "72h" by default.
    pub(super) expire_after: Option<Time>,
    /// How long a call waits for its answer, such as "30s". Not at all by default.
    pub(super) wait: Option<Time>,
    /// Lets an approval serve only the session that asked for it.
    #[serde(default)]
    pub(super) bind_to_session: bool,
}

/// What a [`Config`] keeps of the section.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    root: PathBuf,
    store: Option<Store>,
    approver: Option<ParkingApprover>,
    pub(super) team: Option<Team>,
    pub(super) variables: Vec<String>,
    /// No file names a database or a scope, so the root keeps projects apart.
    is_by_root: bool,
    /// The store, after `keep_state_in_store`.
    pub(super) for_state: Option<Store>,
}

impl Settings {
    pub(super) fn none(root: &Path) -> Self {
        let root = root.canonicalize().unwrap_or_else(|_| root.into());
        Self {
            root,
            store: None,
            approver: None,
            team: None,
            // Also where no team is in force, since the token works from anywhere.
            variables: Vec::from_iter(
                std::env::var_os(TOKEN_VARIABLE).map(|_| TOKEN_VARIABLE.into()),
            ),
            is_by_root: true,
            for_state: None,
        }
    }

    /// The file's store, or else the user's default one, which is the file's from then on.
    fn or_default(&mut self) -> Result<Store, ConfigError> {
        let store = match self.store.take() {
            Some(store) => store,
            None => default_store(&self.root).map_err(ConfigError::new)?,
        };
        Ok(self.store.insert(store).clone())
    }
}

impl Config {
    /// The store of `[store]`. Loading a file does not connect to it.
    pub fn store(&self) -> Option<&Store> {
        self.store.store.as_ref()
    }

    /// The approver that parks questions in the store, if `[store]` has `approvals = true`.
    ///
    /// It is in use already. Take it when you set another [`approver`](Self::approver) that should
    /// park some of its questions.
    pub fn parking_approver(&self) -> Option<ParkingApprover> {
        self.store.approver.clone()
    }

    /// Moves all that the layers remember into the store, for a host that runs one process for each
    /// call. That is each session's count of `[[limits]]`, the history of `[repeat]`, and every other
    /// [`SessionState`](crate::SessionState) in a runtime from [`builder`](Self::builder).
    ///
    /// Without `[store]`, a file with one of those two sections or `[flow]` takes the user's default store. Any
    /// other file has no store then, and its state stays in memory.
    ///
    /// # Errors
    ///
    /// If the default store is needed and the user has no state folder.
    pub fn keep_state_in_store(mut self) -> Result<Self, ConfigError> {
        if self.layers.limits.iter().any(Limit::has_budget) || self.layers.repeat.is_some() {
            let store = self.store.or_default()?;
            self.layers
                .limits
                .iter_mut()
                .for_each(|limit| limit.count_in(&store, self.store.is_by_root));
            self.layers.repeat = self.layers.repeat.map(|layer| layer.with_store(store));
        }
        #[cfg(feature = "flow")]
        if !self.flow().is_empty() {
            self.store.or_default()?;
        }
        self.store.for_state = self.store.store.clone();
        Ok(self)
    }

    /// Counts the `[[limits]]` that span sessions in the user's default store if the file has no
    /// `[store]`, for a host that runs one process for each session.
    ///
    /// # Errors
    ///
    /// If the default store is needed and the user has no state folder.
    pub fn keep_limits_in_store(mut self) -> Result<Self, ConfigError> {
        for limit in self.layers.limits.iter_mut().filter(|limit| limit.is_across_sessions()) {
            limit.count_in(&self.store.or_default()?, self.store.is_by_root);
        }
        Ok(self)
    }

    pub(super) fn with_store_of(mut self, files: &Files) -> Result<Self, ConfigError> {
        self.store.team = Team::of(files)?;
        let Some((written, source)) = files.first(|file| file.store.as_ref()) else {
            return self.with_idempotency_of(files);
        };
        let section = written.get_ref();
        let [url, url_env] =
            [&section.url, &section.url_env].map(|key| key.as_ref().map(Spanned::get_ref));
        self.store.variables.splice(..0, super::store_variables::of(url, url_env));
        self.store.is_by_root = url.or(url_env).or(section.scope.as_ref()).is_none();
        let mut store =
            open(written, source, files, &self.store.root)?.with_redactor(self.redactor());
        if let Some(scope) = &section.scope {
            store = store.with_scope(scope);
        }
        if let Some(limit) = section.time_limit {
            store = store.with_time_limit(limit.0);
        }

        if section.approvals {
            let mut approver = store.approver();
            if let Some(lifetime) = section.expire_after {
                approver = approver.expire_after(lifetime.0);
            }
            if let Some(wait) = section.wait {
                approver = approver.wait(wait.0);
            }
            if section.bind_to_session {
                approver = approver.bound_to_session();
            }
            self.store.approver = Some(approver.clone());
            self = self.approver(approver);
        } else if section.expire_after.is_some() || section.wait.is_some() {
            let why = "`expire_after` and `wait` go with `approvals = true`";
            return Err(source.error(written, why));
        } else if section.bind_to_session {
            return Err(source.error(written, "`bind_to_session` goes with `approvals = true`"));
        }
        self.store.store = Some(store);
        self.with_idempotency_of(files)?.keep_limits_in_store()
    }

    fn with_idempotency_of(mut self, files: &Files) -> Result<Self, ConfigError> {
        for (section, source) in files.each(|file| &file.idempotency) {
            let store = self.store.or_default()?.with_redactor(self.redactor());
            self.store.store = Some(store.clone());
            let layer = section.get_ref().layer(store).map_err(|why| source.error(section, why))?;
            self.layers.idempotency.push(layer);
        }
        Ok(self)
    }
}

/// The file of the SQLite database that `[store]` names.
pub(super) fn sqlite_file(files: &Files, root: &Path) -> Option<PathBuf> {
    let (written, source) = files.first(|file| file.store.as_ref())?;
    written.get_ref().url.as_ref().or(written.get_ref().url_env.as_ref())?;
    open(written, source, files, root).ok()?.file().map(Into::into)
}

fn open(
    written: &Spanned<Section>,
    source: &Source,
    files: &Files,
    root: &Path,
) -> Result<Store, ConfigError> {
    let (url, key) = match (&written.get_ref().url, &written.get_ref().url_env) {
        (None, None) => return default_store(root).map_err(|error| source.error(written, error)),
        (Some(url), None) => (url.get_ref().clone(), url),
        (None, Some(name)) => {
            (variable(name.get_ref()).map_err(|why| source.error(name, why))?, name)
        }
        (Some(_), Some(name)) => {
            return Err(source.error(name, "give `url` or `url_env`, not both"));
        }
    };
    let base = match &files.combined {
        // From the root, each repository could bring a higher level's database, with its approvals.
        Some(levels) if source.root.is_none() => {
            levels.state_folder.as_deref().or(source.file().parent()).unwrap_or(root)
        }
        _ => source.root_or(root),
    };
    Store::relative_to(&url, base).map_err(|error| source.error(key, error))
}

/// All projects of a user share that file, so the root keeps them apart.
fn default_store(root: &Path) -> Result<Store, crate::store::StoreError> {
    Ok(Store::in_state_folder()?.with_scope(root.to_string_lossy()))
}

fn variable(name: &str) -> Result<String, String> {
    // What is no name may be the address itself, with its password.
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err("`url_env` takes the name of an environment variable".into());
    }
    let value = crate::util::variables::text(name).filter(|value| !value.trim().is_empty());
    value.ok_or_else(|| format!("the variable {name}, which holds the store's address, is not set"))
}
