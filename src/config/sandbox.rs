//! The `[sandbox]` section.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tower_tool_sandbox::Hosts;

use super::Config;
use super::files::{Files, from_folder};
use super::format::Texts;
use super::source::{ConfigError, Source, Spanned};
use crate::layer::SandboxLayer;
use crate::layer::sandbox::{credentials, resolved};
use crate::policy::rules::Rules;
use crate::util::text::quoted;

/// They say who and where the user is, and where the toolchains are. None holds a secret.
const USUAL_ENV: &str = "USER LOGNAME SHELL TERM COLORTERM NO_COLOR TZ LANGUAGE LC_ALL LC_CTYPE CI \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH GOROOT JAVA_HOME NVM_DIR VIRTUAL_ENV CONDA_PREFIX \
    GIT_EDITOR GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";

/// The folder that `init` makes for a journal or a store of the project's own.
const RECORDS: &str = ".tower-tool";

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[sandbox]` section")]
pub(super) struct Section {
    /// More folders in which a command may write, from the root or from `~`.
    writable: Option<Spanned<Texts>>,
    /// Paths to show that are hidden by default, such as "~/.npmrc". What the rules deny stays hidden.
    readable: Option<Spanned<Texts>>,
    /// The hosts that a command may reach, such as "*.crates.io" or "example.com:443". None by default.
    hosts: Option<Spanned<Texts>>,
    /// More environment variables that a command gets.
    env: Option<Spanned<Texts>>,
    /// Also confines the servers that `tower-tool proxy` starts.
    #[serde(default)]
    servers: bool,
    /// How much memory a command may use. No limit by default.
    max_memory_bytes: Option<NonZeroU64>,
    /// How many processes and threads a command may have at once. No limit by default.
    max_processes: Option<NonZeroU32>,
}

/// What the files of a level allow, or what all levels do. The paths are resolved.
#[derive(Clone, Debug)]
pub(super) struct Settings {
    /// It is writable too.
    pub(super) root: Option<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) hosts: Vec<String>,
    pub(super) env: Vec<String>,
    pub(super) servers: bool,
    pub(super) max_memory: Option<NonZeroU64>,
    pub(super) max_processes: Option<NonZeroU32>,
}

impl Settings {
    /// `None` if no file has the section.
    pub(super) fn new(files: &Files, root: &Path) -> Result<Option<Self>, ConfigError> {
        let sections = || files.each(|file| &file.sandbox);
        let Some((_, first)) = sections().next() else { return Ok(None) };
        let root = resolved(first.root_or(root).into());
        let list = |pick: fn(&Section) -> &Option<Spanned<Texts>>, check: Check| {
            let lists = sections().filter_map(|(all, source)| Some((pick(all).as_ref()?, source)));
            let lists = lists.map(|(texts, source)| checked(texts, source, check));
            lists.collect::<Result<Vec<_>, _>>().map(|lists| lists.concat())
        };
        let paths = |texts: Vec<String>| -> Vec<_> {
            texts.iter().map(|text| from_folder(&root, text.as_ref())).collect()
        };
        let writable = paths(list(|section| &section.writable, check_path)?);
        let readable = paths(list(|section| &section.readable, check_path)?);
        // A client may start the proxy in `/`, which is no project.
        let own = Some(root.clone()).filter(|root| root.parent().is_some());
        // A command could make a link of a path in a writable folder, and so choose what it names.
        let open: Vec<_> = writable.iter().cloned().map(resolved).chain(own.clone()).collect();
        let fixed = |paths: &[PathBuf]| {
            paths
                .iter()
                .filter(|path| !passes_through(path, &open))
                .cloned()
                .map(resolved)
                .collect()
        };
        Ok(Some(Self {
            writable: fixed(&writable),
            readable: fixed(&readable),
            root: own,
            hosts: list(|section| &section.hosts, check_host)?,
            env: list(|section| &section.env, check_variable)?,
            servers: sections().any(|(section, _)| section.servers),
            max_memory: sections().filter_map(|(section, _)| section.max_memory_bytes).min(),
            max_processes: sections().filter_map(|(section, _)| section.max_processes).min(),
        }))
    }

    pub(super) fn all_writable(&self) -> Vec<PathBuf> {
        self.root.iter().chain(&self.writable).cloned().collect()
    }
}

/// Whether one of the names in `path` is looked up at or beneath one of `folders`.
fn passes_through(path: &Path, folders: &[PathBuf]) -> bool {
    let steps = path.ancestors().filter(|step| step.file_name().is_some());
    let mut parents = steps.filter_map(|step| step.parent()?.canonicalize().ok());
    parents.any(|parent| folders.iter().any(|folder| parent.starts_with(folder)))
}

/// Says what is wrong with an entry of a list.
type Check = fn(&str) -> Result<(), String>;

fn checked(
    texts: &Spanned<Texts>,
    source: &Source,
    check: Check,
) -> Result<Vec<String>, ConfigError> {
    for text in &texts.get_ref().items {
        check(text).map_err(|why| source.error_at(Texts::offset_of(texts, text), why))?;
    }
    Ok(texts.get_ref().items.clone())
}

fn check_path(text: &str) -> Result<(), String> {
    if text.trim().is_empty() || text.contains(['*', '?']) || text.starts_with('$') {
        let text = quoted(text);
        return Err(format!(
            "{text} is no path: name a file or a folder, with no wildcard or variable"
        ));
    }
    Ok(())
}

fn check_host(text: &str) -> Result<(), String> {
    Hosts::new([text]).map(drop).map_err(|why| why.to_string())
}

/// The error does not quote it, since a value may have been put there.
fn check_variable(text: &str) -> Result<(), String> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(()).ok_or_else(|| "`env` takes the names of environment variables".into())
}

impl Config {
    /// The sandbox of `[sandbox]`, for the tool that runs commands. It enforces the rules in force at
    /// each call, and keeps the command from changing the policy and from reading its records.
    ///
    /// The file's [`layer`](Self::layer) does not hold it, since it cannot know which tool is a shell.
    pub fn sandbox(&self) -> Option<SandboxLayer> {
        self.sandbox_beside(&[])
    }

    /// As [`sandbox`](Self::sandbox), for a command that is under `others` too. It may do only what
    /// each `[sandbox]` allows, and the rules and the guards of all count. `None` if none has the section.
    pub fn sandbox_beside(&self, others: &[Self]) -> Option<SandboxLayer> {
        let mut all = Vec::from_iter([self].into_iter().chain(others).cloned());
        // The first one's root says which repository the command commits to.
        all.sort_by_key(|config| config.sandbox.is_none());
        let settings =
            all.iter().filter_map(|config| config.sandbox.clone()).reduce(Settings::within)?;
        let configs = all.clone();
        let mut sandbox = SandboxLayer::new()
            .enforcing(move || {
                Rules::strictest_of(&Vec::from_iter(configs.iter().map(Self::rules)))
            })
            .guarding_policies(super::levels::FILE_NAME)
            .allow_hosts(&settings.hosts)
            .pass_env(USUAL_ENV.split(' '))
            .pass_env(&settings.env);
        if let Some(bytes) = settings.max_memory {
            sandbox = sandbox.max_memory(bytes.get());
        }
        if let Some(count) = settings.max_processes {
            sandbox = sandbox.max_processes(count.get());
        }

        let roots = all.iter().map(|config| config.rules().root().to_owned());
        let roots =
            roots.chain(all.iter().filter_map(|config| config.sandbox.as_ref()?.root.clone()));
        let records_folders = Vec::from_iter(roots.map(|root| root.join(RECORDS)));
        let mut records = Vec::from_iter(all.iter().flat_map(|one| one.records(&records_folders)));
        records.sort();
        records.dedup();
        let is_usable = |path: &&PathBuf| path.exists() && !lies_in(path, &records);
        let writable = Vec::from_iter(settings.all_writable().iter().filter(is_usable).cloned());
        sandbox = writable.iter().fold(sandbox, SandboxLayer::writable);
        sandbox = settings.readable.iter().filter(is_usable).fold(sandbox, SandboxLayer::protect);
        sandbox = records.iter().fold(sandbox, SandboxLayer::hide);

        // To protect a path also shows it, so this is only for those that could be changed.
        let hidden = [credentials(), records].concat();
        let policy = all.iter().flat_map(Self::policy_files).chain(records_folders);
        let is_at_risk = |file: &PathBuf| {
            let real = resolved(file.clone());
            (passes_through(file, &writable) || lies_in(&real, &writable))
                && !lies_in(&real, &hidden)
        };
        Some(policy.filter(is_at_risk).fold(sandbox, SandboxLayer::protect))
    }

    /// The files, the pins and the scripts.
    fn policy_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.files().into_iter().chain(self.tools.pin.clone());
        #[cfg(feature = "agents")]
        let files = files.chain(self.script_files.iter().cloned());
        files.filter_map(|file| std::path::absolute(file).ok())
    }

    /// The state folder, the store, and what `folders` hold.
    fn records(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let state = self.journal.default_file.as_deref().and_then(Path::parent).map(PathBuf::from);
        let mut all = Vec::from_iter(state.or_else(crate::util::folders::state));
        let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten());
        // Git tracks that one, and would take it for changed.
        all.extend(
            entries.flatten().map(|one| one.path()).filter(|one| !one.ends_with(".gitignore")),
        );
        #[cfg(feature = "store")]
        if let Some(file) = self.store().and_then(|store| store.file()) {
            let file = resolved(file.into());
            all.extend(["", "-wal", "-shm", "-journal"].map(|suffix| {
                let mut name = file.clone().into_os_string();
                name.push(suffix);
                name.into()
            }));
        }
        all.into_iter().map(resolved).collect()
    }
}

fn lies_in(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}
