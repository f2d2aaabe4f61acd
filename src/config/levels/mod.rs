//! The machine's, the user's and the project's file, as one configuration.

mod cost;
mod roots;
mod rules;
mod tighten;
mod trust;

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use self::roots::Roots;
use self::rules::Sets;
pub(super) use self::rules::{guard_of, pattern_of};
use super::files::Files;
use super::reload::Origin;
use super::source::Source;
use super::{Config, ConfigError, journal};
use crate::policy::rules::Rules;
use crate::util::folders;

pub(super) const FILE_NAME: &str = "tower-tool.toml";
/// No variable moves it, since a user or a repository could set that.
const MACHINE_FOLDER: &str = if cfg!(windows) {
    // Every user may create folders in `ProgramData`.
    r"C:\Program Files\tower-tool"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/tower-tool"
} else {
    "/etc/tower-tool"
};

/// The user's folder for the default journal, the default store and the record of trust.
///
/// It is `tower-tool` in `$XDG_STATE_HOME`, or else in `~/.local/state`, or in
/// `~/Library/Application Support` on macOS. On Windows it is in `%LOCALAPPDATA%`. `None` if the user
/// has no home folder.
pub fn state_folder() -> Option<PathBuf> {
    folders::state()
}

/// Whose policy a file is. A later level is a lower one, and can only tighten the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// `tower-tool/tower-tool.toml` in `/etc`, `/Library/Application Support` or `C:\Program Files`.
    Machine,
    /// `tower-tool/tower-tool.toml` in the user's configuration folder.
    User,
    /// The nearest `tower-tool.toml` at or above the working folder.
    Project,
}

impl Level {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::User => "user",
            Self::Project => "project",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The policy that holds in a folder: that of each [`Level`], where the strictest answer wins.
///
/// ```
/// use serde_json::json;
/// use tower_tool::{ToolCall, config::Levels, policy::Effect};
///
/// # let scratch = tempfile::tempdir()?;
/// # let [project, machine, user, state] = ["p", "m", "u", "s"].map(|name| scratch.path().join(name));
/// # for folder in [&project, &user] { std::fs::create_dir(folder)? }
/// std::fs::write(user.join("tower-tool.toml"), "permission.default = 'ask'")?;
/// std::fs::write(project.join("tower-tool.toml"), "[[permission.allow]]\ntool = '*'")?;
///
/// // `Levels::of(".")` looks in the usual places.
/// let config = Levels::with_folders(project, machine, user, state).load()?;
/// let answer = config.rules().explain(&ToolCall::new("deploy", json!({})));
/// assert_eq!((answer.decision().effect(), answer.level()), (Effect::Ask, Some("user")));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Levels {
    folder: PathBuf,
    machine: PathBuf,
    user: Option<PathBuf>,
    state: Option<PathBuf>,
    assumes_trust: bool,
}

/// A level that is in force, from [`Config::levels`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LevelFile {
    /// Whose it is.
    pub level: Level,
    /// The level's own file, and then those that it includes.
    pub files: Vec<PathBuf>,
    /// Always true of the machine's and the user's.
    pub is_trusted: bool,
    /// The keys of a project's file that count only if it is trusted.
    pub needs_trust: Vec<&'static str>,
    /// The keys that are left out because they could loosen a higher level.
    pub overruled: Vec<&'static str>,
}

/// What the levels' files come to, beside their sections.
pub(super) struct Combined {
    pub(super) rules: Rules,
    pub(super) journal: journal::Settings,
    #[cfg(feature = "sandbox")]
    pub(super) sandbox: Option<super::sandbox::Settings>,
    pub(super) working_folder: PathBuf,
    #[cfg(feature = "store")]
    pub(super) state_folder: Option<PathBuf>,
    pub(super) in_force: Vec<LevelFile>,
    /// The files whose coming or going changes the policy.
    pub(super) watched: Vec<PathBuf>,
    /// What the record of trust must say of the project's file, as it was read.
    record: Option<trust::Record>,
}

impl Levels {
    /// The levels for work in `folder`. Nothing is read yet.
    pub fn of(folder: impl AsRef<Path>) -> Self {
        let (user, state) = (folders::configuration(), folders::state());
        let folder = folder.as_ref();
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        Self { folder, machine: MACHINE_FOLDER.into(), user, state, assumes_trust: false }
    }

    /// As [`of`](Self::of), with other absolute folders for the machine's file, the user's file and
    /// the user's state.
    pub fn with_folders(
        folder: impl AsRef<Path>,
        machine: impl Into<PathBuf>,
        user: impl Into<PathBuf>,
        state: impl Into<PathBuf>,
    ) -> Self {
        let (user, state) = (Some(user.into()), Some(state.into()));
        Self { machine: machine.into(), user, state, ..Self::of(folder) }
    }

    /// Takes the project's file for trusted, whatever it holds, and records nothing.
    #[must_use]
    pub fn assume_trusted(self) -> Self {
        Self { assumes_trust: true, ..self }
    }

    /// Where the machine's or the user's file is or would be, or the project's if there is one.
    pub fn file(&self, level: Level) -> Option<PathBuf> {
        let folder = match level {
            Level::Machine => &self.machine,
            Level::User => self.user.as_deref()?,
            Level::Project => self.folder.ancestors().find(|folder| self.is_project(folder))?,
        };
        Some(folder.join(FILE_NAME))
    }

    /// The default journal, in the [state folder](state_folder).
    pub fn journal(&self) -> Option<PathBuf> {
        Some(self.state.as_ref()?.join("journal.jsonl"))
    }

    /// Reads the files that exist. With none, every call is allowed that leaves the levels alone.
    ///
    /// # Errors
    ///
    /// If one of them cannot be read or has any fault, or the folder is none.
    pub fn load(&self) -> Result<Config, ConfigError> {
        let root = self.root();
        Config::of(Origin::Levels(self.clone()), &self.read()?, &root)
    }

    /// Records that the user trusts the project's file, and all that it includes, as they are now.
    /// Gives the configuration of that very reading.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load), and if there is no such file or the record cannot be written.
    pub fn trust(&self) -> Result<Config, ConfigError> {
        let files = self.clone().assume_trusted().read()?;
        let config = Config::of(Origin::Levels(self.clone()), &files, &self.root())?;
        let record = files.combined.as_ref().and_then(|combined| combined.record.as_ref());
        let record = record.ok_or_else(|| {
            ConfigError::new(match (self.file(Level::Project), self.folder.display()) {
                (None, folder) => format!("there is no {FILE_NAME} at or above {folder}"),
                (Some(_), _) => {
                    format!("there is no state folder: set {}", folders::STATE_VARIABLE)
                }
            })
        })?;
        record.write().map(|()| config)
    }

    fn root(&self) -> PathBuf {
        Roots::new(&self.folder, None).main
    }

    fn is_project(&self, folder: &Path) -> bool {
        let mut higher = [&self.machine].into_iter().chain(&self.user);
        folder.join(FILE_NAME).symlink_metadata().is_ok()
            && higher.all(|own| own.canonicalize().ok().is_none_or(|own| own != folder))
    }

    /// The files of all levels, highest first, without what they may not say.
    pub(super) fn read(&self) -> Result<Files, ConfigError> {
        let project = self.file(Level::Project);
        let roots = Roots::new(&self.folder, project.as_deref().and_then(Path::parent));
        let (mut all, mut sets) = (Files::none(), Sets::new(&self.folder, &roots));
        let (mut in_force, mut watched) = (Vec::new(), Vec::new());
        let (mut journal, mut record) = (None, None);
        #[cfg(feature = "sandbox")]
        let mut sandbox = None;
        for (level, file) in [
            (Level::Machine, self.file(Level::Machine)),
            (Level::User, self.file(Level::User)),
            (Level::Project, project.clone()),
        ] {
            watched.extend(file.clone());
            let Some(file) = file.filter(|file| !is_absent(file)) else { continue };
            let (mut files, is_trusted) = if level == Level::Project {
                let files = Files::read_foreign(&file)?;
                record = self.state.as_ref().map(|state| trust::Record::new(state, &file, &files));
                let is_trusted =
                    self.assumes_trust || record.as_ref().is_some_and(trust::Record::is_kept);
                if !is_trusted {
                    cost::check(&files)?;
                }
                (files, is_trusted)
            } else {
                (Files::read(&file)?, true)
            };
            let paths = files.iter().map(|(_, source)| source.file().to_owned()).collect();
            let (needs_trust, overruled) = (Vec::new(), Vec::new());
            let mut report = LevelFile { level, files: paths, is_trusted, needs_trust, overruled };
            files.iter_mut().for_each(|(_, source)| place(source, level, &file));
            sets.add(&files, &report)?;
            let own = journal::Settings::new(&files)?;
            journal = Some(tighten::journal(own, journal, &mut report));
            #[cfg(feature = "sandbox")]
            if let Some(own) = super::sandbox::Settings::new(&files, &roots.main)? {
                sandbox = Some(tighten::sandbox(own, sandbox, &mut report));
            }
            tighten::level(&mut files, &mut all, &mut report);
            all.append(files);
            in_force.push(report);
        }
        if in_force.is_empty() {
            all = Files::beginning_with(
                Source::new(FILE_NAME.as_ref(), String::new()),
                &self.folder,
            )?;
        }
        watched.extend(in_force.iter().flat_map(|level| &level.files[1..]).cloned());
        watched.extend(record.as_ref().map(|record| record.file.clone()));

        let above_project = in_force.iter().filter(|level| level.level != Level::Project);
        let folders = [&self.machine].into_iter().chain(&self.user).chain(&self.state);
        let rules =
            sets.protecting(folders.chain(above_project.flat_map(|level| &level.files[1..])))?;
        let journal =
            journal::Settings { default_file: self.journal(), ..journal.unwrap_or_default() };
        all.combined = Some(Combined {
            rules,
            journal,
            #[cfg(feature = "sandbox")]
            sandbox,
            working_folder: self.folder.clone(),
            #[cfg(feature = "store")]
            state_folder: self.state.clone(),
            in_force,
            watched,
            record,
        });
        Ok(all)
    }
}

/// A file that is there and cannot be read is a fault, and so is a link that leads nowhere.
fn is_absent(file: &Path) -> bool {
    fs::symlink_metadata(file).is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

/// All three files have one name, so the higher ones are told apart in the names of their rules.
fn place(source: &mut Source, level: Level, top: &Path) {
    source.level = Some(level);
    match level {
        Level::Project => source.root = top.parent().map(Into::into),
        _ => source.label = format!("the {level}'s {}", source.label),
    }
}

impl LevelFile {
    /// If any of its keys are left out, sentences that say which and why. Show them to the user.
    pub fn notice(&self) -> Option<String> {
        let (file, mut sentences) = (self.files[0].display(), Vec::new());
        if !self.is_trusted && !self.needs_trust.is_empty() {
            sentences.push(format!(
                "{file} is new or has changed, so it can only deny and ask. Left out: {}. Read it, \
                 and then run `tower-tool trust` in its folder.",
                self.needs_trust.join(", ")
            ));
        }
        if !self.overruled.is_empty() {
            let keys = self.overruled.join(", ");
            sentences.push(format!("A higher level than {file} decides these: {keys}."));
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}
