//! Naming this program so that an agent finds it from any folder, with any `PATH`, and next month.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use tower_tool::config::state_folder;

use crate::files::{self, Readers};

pub const PROGRAM: &str = "tower-tool";

/// The folder in the state folder for the copy that projects name.
const FOR_PROJECTS: &str = "for-projects";

/// What a registration names.
pub struct Program {
    path: String,
    /// Set if `path` is to be a copy of this file.
    original: Option<PathBuf>,
}

impl Program {
    /// Its place on the `PATH`, which an upgrade keeps even where the file behind a link changes.
    /// A program that is elsewhere, as in a cache or a download, is copied into `folder`.
    pub fn for_user(folder: &Path) -> anyhow::Result<Self> {
        match installed()? {
            Some(path) => Self::at(&path, None),
            None => Self::copy_in(folder),
        }
    }

    /// As [`for_user`](Self::for_user), but no user can replace it.
    pub fn for_machine(folder: &Path) -> anyhow::Result<Self> {
        match installed()?.filter(|path| only_root_can_replace(path)) {
            Some(path) => Self::at(&path, None),
            None => Self::copy_in(folder),
        }
    }

    /// The bare name where the shell finds it, so that the settings can be shared. `uninstall`
    /// knows of no project, so its copy is another than the user's.
    pub fn for_project(state: Option<&Path>) -> anyhow::Result<Self> {
        if on_path(PROGRAM).next().is_some() {
            return Self::at(PROGRAM.as_ref(), None);
        }
        let own = own_path()?;
        match state.filter(|_| own.parent().is_some_and(is_temporary)) {
            Some(state) => Self::copy_in(&state.join(FOR_PROJECTS)),
            None => Self::at(&own, None),
        }
    }

    /// Where the copy in `folder` is or would be.
    pub fn copy_path(folder: &Path) -> PathBuf {
        folder.join("bin").join(file_name(PROGRAM))
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_copy(&self) -> bool {
        self.original.is_some()
    }

    /// Whether a copy had to be made or renewed.
    pub fn save(&self) -> anyhow::Result<bool> {
        let Some(original) = &self.original else { return Ok(false) };
        let bytes = fs::read(original).context("cannot read this program")?;
        if fs::read(&self.path).is_ok_and(|copy| copy == bytes) {
            return Ok(false);
        }
        files::create_folder_of(self.path.as_ref())?;
        files::put(self.path.as_ref(), Readers::AllMayRun, &bytes).map(|()| true)
    }

    fn copy_in(folder: &Path) -> anyhow::Result<Self> {
        Self::at(&Self::copy_path(folder), Some(own_path()?))
    }

    fn at(path: &Path, original: Option<PathBuf>) -> anyhow::Result<Self> {
        let path = path.to_str().with_context(|| format!("the path {path:?} is not UTF-8"))?;
        Ok(Self { path: path.into(), original })
    }
}

/// Whether a project that names `program` has named one of ours, and not one that it brought along.
/// The name is not resolved, since its links, or `/proc/self`, may lead elsewhere for another process.
pub fn is_our_program(program: &str) -> bool {
    let folders = state_folder().into_iter();
    let folders = folders.flat_map(|state| [state.clone(), state.join(FOR_PROJECTS)]);
    let copies = folders.map(|folder| Program::copy_path(&folder));
    let ours = on_path(PROGRAM).chain(own_path().ok()).chain(copies);
    let mut names = ours.flat_map(|path| [path.canonicalize().ok(), Some(path)]).flatten();
    program == PROGRAM || names.any(|name| name == Path::new(program))
}

/// The files called `name` in the lasting folders of the `PATH`.
pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let (path, name) = (env::var_os("PATH").unwrap_or_default(), file_name(name));
    let folders: Vec<_> = env::split_paths(&path).collect();
    let lasting =
        folders.into_iter().filter(|folder| folder.is_absolute() && !is_temporary(folder));
    lasting.map(move |folder| folder.join(&name)).filter(|file| file.is_file())
}

fn installed() -> anyhow::Result<Option<PathBuf>> {
    let own = own_path()?.canonicalize().ok();
    // Claude Code would take the rest of such a path for the flags of its shell prefix.
    let mut usable = on_path(PROGRAM).filter(|path| !path.to_string_lossy().contains(" -"));
    Ok(usable.find(|path| path.canonicalize().ok() == own))
}

fn own_path() -> anyhow::Result<PathBuf> {
    env::current_exe().context("cannot find this program's path")
}

fn file_name(program: &str) -> String {
    format!("{program}{}", env::consts::EXE_SUFFIX)
}

/// Whether it is the folder for programs of a Python virtual environment, such as that of `uvx`.
fn is_temporary(folder: &Path) -> bool {
    folder.with_file_name("pyvenv.cfg").exists()
}

/// That holds of the file, of each link that leads to it, and of every folder above those.
#[cfg(unix)]
fn only_root_can_replace(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    const WRITE_FOR_OTHERS: u32 = 0o022;
    const RUN_FOR_OTHERS: u32 = 0o001;
    path.ancestors().all(|place| match (fs::read_link(place), place.parent()) {
        (Ok(target), Some(folder)) => only_root_can_replace(&folder.join(target)),
        _ => fs::metadata(place).is_ok_and(|found| {
            found.uid() == 0 && found.mode() & (WRITE_FOR_OTHERS | RUN_FOR_OTHERS) == RUN_FOR_OTHERS
        }),
    })
}

#[cfg(not(unix))]
fn only_root_can_replace(_: &Path) -> bool {
    false
}
