//! What a command may do, in terms that no backend owns.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Hosts;

/// What a command may do.
///
/// By default it reads the file system, writes only in its own `$TMPDIR`, and has no network. It
/// cannot see what is in `/tmp` and `/run`, apart from its working folder and the paths named here.
/// It can never connect to a Unix socket of the host, or make a user namespace. It has no
/// capabilities, so root too is bound by the modes of files, except that it may change what is in
/// the writable folders.
///
/// Paths are absolute. The nearest one at or above a file decides, and of two for the same file the
/// stricter. A read-only or hidden path cannot be moved or removed, and nor can the folders above
/// it. If it does not exist, the command cannot create it.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Folders and files that may be changed. Each must exist and be named without a link, which an
    /// earlier command could have pointed elsewhere.
    pub writable: Vec<PathBuf>,
    /// Folders and files that may only be read.
    pub read_only: Vec<PathBuf>,
    /// Folders and files that may not be read either.
    pub hidden: Vec<PathBuf>,
    /// Finds more read-only and hidden paths, each time that a command starts.
    pub patterns: Option<Arc<dyn Patterns>>,
    /// Shows only the system's programs and the paths named here, in place of all files.
    pub system_only: bool,
    /// The variables that are passed on. `TMPDIR` and those that name the proxy are added.
    pub env: Env,
    /// Where the command may connect to. Its own loopback servers always work.
    pub network: Network,
    /// Limits on the command together with all that it starts.
    pub limits: Limits,
    /// The only backend to try. By default it is bubblewrap, or Landlock where that cannot run.
    pub backend: Option<Backend>,
    /// The path of `bwrap`. By default it is looked up in those folders of the `PATH` that are
    /// absolute and not [`writable`](Self::writable).
    pub bubblewrap: Option<PathBuf>,
}

/// Restricts files by their names.
///
/// The folders are searched when a command starts. A match that appears later is restricted from
/// the next command on. The exception is a name that [`creation`](Self::creation) refuses: the
/// command cannot make it, nor change it if the user makes it meanwhile. Under bubblewrap a hidden
/// file that the user replaces, as some editors do, counts as one that appears.
pub trait Patterns: fmt::Debug + Send + Sync {
    /// The folders to search, or single files. Those that are missing are skipped.
    fn roots(&self) -> Vec<PathBuf>;

    /// How a path is restricted. The answer for a folder covers all that is in it, and that for a
    /// link covers its target. This is asked of every file that passes the
    /// [`filter`](Self::filter).
    fn restriction(&self, path: &Path, is_folder: bool) -> Option<Restriction>;

    /// A quick test for the names of the plain files in a folder. It must pass each that is restricted.
    fn filter(&self, _folder: &Path) -> Box<dyn Fn(&OsStr) -> bool + '_> {
        Box::new(|_| true)
    }

    /// Whether anything in a folder could match.
    fn enters(&self, _folder: &Path) -> bool {
        true
    }

    /// Whether the command may create a path. This is asked on a thread that does not share the
    /// open files of this process, so it must use none, not even to log.
    fn creation(&self, _path: &Path) -> Creation {
        Creation::Allowed
    }
}

/// What is kept from a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restriction {
    /// Changing the path.
    ReadOnly,
    /// Changing and reading it.
    Hidden,
}

/// Whether a command may create a path. The later of two is the stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Creation {
    /// It may.
    Allowed,
    /// Only as a new, empty folder. This is for a name that leads to a refused one, such as `.git`
    /// to `.git/hooks`, where a link or a renamed folder could bring the refused one along.
    FolderOnly,
    /// It may not.
    Refused,
}

/// The environment variables that a command gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Env {
    /// Those with these names. The default is `PATH`, `HOME` and `LANG`.
    Only(Vec<OsString>),
    /// All of them.
    All,
}

impl Default for Env {
    fn default() -> Self {
        Self::Only(["PATH", "HOME", "LANG"].map(OsString::from).into())
    }
}

/// Where a command may connect to.
#[derive(Clone, Debug, Default)]
pub enum Network {
    /// Nowhere.
    #[default]
    None,
    /// To these hosts, through a proxy that the usual variables name.
    Hosts(Hosts),
    /// Anywhere.
    All,
}

/// Limits on a command together with all that it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of memory, swap included. The kernel kills a process to stay below it.
    pub memory: Option<u64>,
    /// Processes and threads at one time.
    pub processes: Option<u32>,
}

/// A means of confinement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Namespaces, made by [bubblewrap](https://github.com/containers/bubblewrap).
    Bubblewrap,
    /// Landlock and seccomp, which need no namespaces.
    Landlock,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock",
        })
    }
}
