//! When an agent runs a hook that its settings name, and how it starts one. `doctor` asks this.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;
use serde_json::Value;
use tower_tool::config::Level;

use super::settings::Switch;
use super::{Agent, Settings};
use crate::settings::{Document, Registration};

/// `folder` is where a session starts.
pub trait Checkup: Settings {
    /// The files that it reads. Where two differ, the earlier one wins.
    fn files_for(&self, folder: &Path) -> Vec<(Level, PathBuf)> {
        let of = |level| at(level, self.files(level, folder));
        [Level::Machine, Level::Project, Level::User].into_iter().flat_map(of).collect()
    }

    /// The variable that moves the user's settings.
    fn home_variable(&self) -> Option<&'static str> {
        None
    }

    /// Why it would not run `hook`, or would not obey it.
    fn obstacle(&self, hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle>;

    /// The process in which it runs `hook`. That has no obstacle.
    fn launch(&self, hook: &FoundHook<'_>, survey: &Survey) -> Command;

    /// What it sends before it runs a shell command.
    fn shell_event(&self, session: &str, folder: &Path, command: &str) -> Value;

    /// What a user should know even while the hook is on.
    fn caveat(&self) -> Option<&'static str> {
        None
    }

    /// Whether its settings have it confine its commands by itself, where we know how to tell.
    fn has_sandbox_on(&self, _survey: &Survey) -> Option<bool> {
        None
    }

    /// In the hook's process: fails if a repository has chosen where the levels are looked for.
    fn check_variables(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// The settings that an agent has in one folder, in the order of [`Checkup::files_for`].
pub struct Survey {
    pub agent: Agent,
    pub folder: PathBuf,
    pub files: Vec<SettingsFile>,
}

pub struct SettingsFile {
    pub level: Level,
    pub document: Document,
}

pub struct FoundHook<'a> {
    pub file: &'a SettingsFile,
    pub registration: Registration,
}

/// Something that is wrong, and what to do about it.
#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    pub problem: String,
    pub mend: String,
}

pub struct Obstacle {
    pub finding: Finding,
    /// False if the hook may run all the same.
    pub is_certain: bool,
}

impl Finding {
    pub fn new(problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { problem: problem.into(), mend: mend.into() }
    }
}

impl Obstacle {
    pub fn certain(problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { finding: Finding::new(problem, mend), is_certain: true }
    }

    pub fn possible(problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { finding: Finding::new(problem, mend), is_certain: false }
    }
}

impl SettingsFile {
    pub fn value(&self) -> &Value {
        self.document.value()
    }

    pub fn name(&self) -> std::path::Display<'_> {
        self.document.path().display()
    }
}

impl FoundHook<'_> {
    pub fn level(&self) -> Level {
        self.file.level
    }

    /// Its object in the settings.
    pub fn entry(&self) -> &Value {
        self.file.document.get(&self.registration.keys()).unwrap_or(&Value::Null)
    }

    /// For the first of `keys` that its entry has, each of which lets some calls go unjudged.
    pub(super) fn weakened_by(&self, keys: &[&str]) -> Option<Obstacle> {
        let key = keys.iter().find(|key| is_set(&self.entry()[**key]))?;
        let problem =
            format!("In {} the hook has `{key}`, so calls go unjudged.", self.file.name());
        Some(Obstacle::certain(problem, "remove that key"))
    }
}

impl Survey {
    pub fn at(&self, level: Level) -> impl Iterator<Item = &SettingsFile> {
        self.files.iter().filter(move |file| file.level == level)
    }

    /// The command that registers the hook at `level`.
    pub fn install(&self, level: Level) -> String {
        let agent = self.agent.command();
        match level {
            Level::Machine => format!("sudo tower-tool install --managed --agent {agent}"),
            Level::User => format!("tower-tool install --agent {agent}"),
            _ => format!("tower-tool init --agent {agent}"),
        }
    }

    pub(super) fn switched_off(&self, file: &SettingsFile, switch: Switch) -> Obstacle {
        let problem = format!("{} turns hooks off with `{}`.", file.name(), switch.keys.join("."));
        let mend = match file.level {
            Level::Machine => "have an administrator remove that setting".into(),
            _ => format!("remove that setting, or overrule it: {}", self.install(Level::Machine)),
        };
        Obstacle::certain(problem, mend)
    }

    /// For a hook below the machine's level, if an administrator's file has `key`.
    pub(super) fn only_managed(&self, hook: &FoundHook<'_>, key: &str) -> Option<Obstacle> {
        let covers_hooks = |value: &Value| match value {
            Value::Array(kinds) => kinds.contains(&"hooks".into()),
            value => is_set(value),
        };
        let file = self.at(Level::Machine).find(|file| covers_hooks(&file.value()[key]))?;
        let problem = format!("{} lets only its own hooks run, with `{key}`.", file.name());
        (hook.level() != Level::Machine)
            .then(|| Obstacle::certain(problem, self.install(Level::Machine)))
    }
}

pub(super) fn at(level: Level, files: Vec<PathBuf>) -> impl Iterator<Item = (Level, PathBuf)> {
    files.into_iter().map(move |file| (level, file))
}

pub(super) fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

/// The first of `files` that has `switch`, unless it turns hooks on. An agent may take a value of
/// another type for either.
pub(super) fn first_off<'a>(
    files: impl IntoIterator<Item = &'a SettingsFile>,
    switch: Switch,
) -> Option<&'a SettingsFile> {
    let first = files.into_iter().find(|file| file.document.get(switch.keys).is_some());
    first.filter(|file| switch.state(file.value()) != Some(true))
}

pub(super) fn shell(program: impl AsRef<std::ffi::OsStr>, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-c", line]);
    command
}

/// Whether the variable has a shell, or any program, run other code than it was asked to.
pub(super) fn injects_code(name: &str) -> bool {
    matches!(name, "BASH_ENV" | "SHELLOPTS" | "LD_PRELOAD" | "LD_AUDIT" | "DYLD_INSERT_LIBRARIES")
        || name.starts_with("BASH_FUNC_")
}

/// The top of the git checkout that holds `folder`.
pub(super) fn checkout(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// As [`checkout`], but for a worktree the checkout that it was added to. This does not run git,
/// which would obey a stranger's settings.
pub(super) fn main_checkout(folder: &Path) -> Option<PathBuf> {
    let top = checkout(folder)?;
    let linked = || {
        let link = small_text(&top.join(".git"))?;
        let own = top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        let list = own.parent().filter(|list| list.ends_with(".git/worktrees"))?;
        Some(list.parent()?.parent()?.to_owned())
    };
    Some(linked().unwrap_or_else(|| top.into()))
}

/// The text of a regular file of at most 1 MiB.
pub(super) fn small_text(file: &Path) -> Option<String> {
    fs::metadata(file).ok().filter(|found| found.is_file() && found.len() <= 1 << 20)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into())
}

/// For the first of `places` that another user than root can change, since the agent then skips
/// the administrator's `file`.
pub(super) fn not_roots<'a>(
    file: &SettingsFile,
    mut places: impl Iterator<Item = &'a Path>,
) -> Option<Obstacle> {
    let place = places.find(|place| !is_roots(place))?.to_string_lossy();
    let problem = format!("It skips {}, since others than root can change {place}.", file.name());
    let place = shlex::try_quote(&place).unwrap_or_default();
    Some(Obstacle::certain(problem, format!("sudo chown root {place} && sudo chmod go-w {place}")))
}

#[cfg(unix)]
fn is_roots(place: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(place).is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0)
}

#[cfg(not(unix))]
fn is_roots(_: &Path) -> bool {
    true
}
