//! Where an agent keeps its settings, and what a hook looks like in them.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tower_tool::config::Level;

/// The keys that lead to a value in a settings file.
pub type Keys = &'static [&'static str];

/// An agent's settings. `project` is the project's folder, and each default is Claude Code's form.
pub trait Settings {
    /// Its folder for the user.
    fn home(&self) -> Option<PathBuf>;

    /// The file in which the hook is registered. It is JSON, unless its name ends in `.toml`.
    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf>;

    /// The file that holds the [switch](Self::switch).
    fn switch_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        self.hook_file(level, project)
    }

    /// The other files from which it takes hooks or switches.
    fn other_files(&self, _level: Level, _project: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Another agent's files whose hooks it runs, though no switch in them counts.
    fn borrowed_files(&self, _level: Level, _project: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The files that hold its own hooks or switches.
    fn files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        let own = self.hook_file(level, project);
        let switch = self.switch_file(level, project).filter(|file| Some(file) != own.as_ref());
        own.into_iter().chain(switch).chain(self.other_files(level, project)).collect()
    }

    /// The setting that turns all hooks on or off.
    fn switch(&self) -> Option<Switch> {
        None
    }

    /// One hook, with its command under `command` or `bash`.
    fn entry(&self, _event: &str, command: &str) -> Value {
        json!({ "type": "command", "command": command })
    }

    /// Whether an event has a list of groups, each with a `matcher` and `hooks`, and not of hooks.
    fn groups_hooks(&self) -> bool {
        true
    }

    /// What else a file with hooks must have, such as a version.
    fn required(&self, _level: Level, _program: &Path) -> Vec<(Keys, Value)> {
        Vec::new()
    }

    /// What ends the hook's command for `event`, where the usual ending would not do.
    fn ending(&self, _event: &str) -> Option<&'static str> {
        None
    }

    /// Whether the `settings` of all levels have it run every hook for `event`, one
    /// after the other and the project's first.
    fn runs_all_in_turn(&self, _event: &str, _settings: &dyn Fn() -> Vec<Value>) -> bool {
        false
    }

    /// Whether it has a shell prefix like Claude Code's.
    fn has_shell_prefix(&self) -> bool {
        false
    }

    /// Why it would pass over a JSON file with this text, which we can read.
    fn objection(&self, _json: &str) -> Option<&'static str> {
        None
    }

    /// Whether what `init` sets up in `project` holds for a session that begins in a folder beneath.
    fn holds_in_subfolders(&self, _project: &Path) -> bool {
        false
    }

    /// What the user must still do.
    fn next_step(&self, _level: Level) -> Option<&'static str> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Switch {
    pub keys: Keys,
    /// The value with which hooks run.
    pub on: bool,
}

impl Switch {
    /// Whether `settings` turn hooks on or off, if they do either.
    pub fn state(self, settings: &Value) -> Option<bool> {
        let value = self.keys.iter().fold(settings, |value, key| &value[key]);
        value.as_bool().map(|value| value == self.on)
    }
}

/// The folder that `variable` names, or else `name` in the home folder.
pub fn home_folder(variable: Option<&str>, name: &str) -> Option<PathBuf> {
    let named = variable.and_then(env::var_os).and_then(|path| std::path::absolute(path).ok());
    named.or_else(|| Some(env::home_dir()?.join(name)))
}

/// An administrator's folder on each system.
pub struct MachineFolder {
    pub linux: &'static str,
    pub macos: &'static str,
    pub windows: &'static str,
}

impl MachineFolder {
    pub fn here(&self) -> PathBuf {
        match env::consts::OS {
            "macos" => self.macos.into(),
            "windows" => self.windows.into(),
            _ => self.linux.into(),
        }
    }
}

pub(super) fn has_comments(json: &str) -> bool {
    crate::files::parse_json::<serde::de::IgnoredAny>(json).is_err()
}
