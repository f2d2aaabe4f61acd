//! Where calls are made: on which machine, in which folder and in which repository.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;

use crate::ToolCall;
use crate::redact::Redactor;
use crate::util::repository;

/// Past this many folders, all are looked at afresh.
const MAX_FOLDERS: usize = 1024;

/// What one journal has found out, so that no call but a folder's first reads the disk.
pub(super) struct Sites {
    host: Option<String>,
    /// That of the process when the journal was opened.
    own_folder: Option<PathBuf>,
    own: OnceLock<Option<Folder>>,
    others: Mutex<HashMap<PathBuf, Arc<Folder>>>,
}

struct Folder {
    path: String,
    repository: Option<String>,
}

/// The fields that a line gets, so that it tells where its call was made without any other line.
#[derive(Serialize)]
pub(super) struct Site<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
    version: &'static str,
}

impl Sites {
    pub(super) fn new() -> Self {
        let (own, others) = Default::default();
        Self {
            host: whoami::hostname().ok(),
            own_folder: std::env::current_dir().ok(),
            own,
            others,
        }
    }

    pub(super) fn of_process(&self, redactor: &Redactor) -> Site<'_> {
        let own = self.own.get_or_init(|| self.own_folder.as_deref().map(Folder::at));
        self.site(own.as_ref(), redactor)
    }

    pub(super) fn of_folder(&self, path: &Path, redactor: &Redactor) -> Site<'_> {
        let known = self.others.lock().get(path).cloned();
        let folder = known.unwrap_or_else(|| {
            let whole = self.own_folder.as_deref().unwrap_or("".as_ref()).join(path);
            let folder = Arc::new(Folder::at(&PathBuf::from_iter(whole.components())));
            let mut others = self.others.lock();
            if others.len() >= MAX_FOLDERS {
                others.clear();
            }
            others.insert(path.into(), folder.clone());
            folder
        });
        self.site(Some(&folder), redactor)
    }

    #[cfg(feature = "rules")]
    pub(super) fn of_call(&self, call: &ToolCall, redactor: &Redactor) -> Site<'_> {
        let folders = call.extension::<crate::policy::rules::WorkingFolders>();
        match folders.and_then(|folders| Some((folders.iter().next()?, folders.is_remote()))) {
            None => self.of_process(redactor),
            Some((path, false)) => self.of_folder(path, redactor),
            // This machine's files say nothing of a folder on another.
            Some((path, true)) => {
                let folder = Folder { path: path.to_string_lossy().into(), repository: None };
                self.site(Some(&folder), redactor)
            }
        }
    }

    #[cfg(not(feature = "rules"))]
    pub(super) fn of_call(&self, _: &ToolCall, redactor: &Redactor) -> Site<'_> {
        self.of_process(redactor)
    }

    /// Redacts each time, since a redactor can learn a secret at any time.
    fn site(&self, folder: Option<&Folder>, redactor: &Redactor) -> Site<'_> {
        let redact = |text: &str| redactor.redact(text).into();
        Site {
            host: self.host.as_deref(),
            cwd: folder.map(|folder| redact(&folder.path)),
            repository: folder.and_then(|folder| folder.repository.as_deref()).map(redact),
            version: env!("CARGO_PKG_VERSION"),
        }
    }
}

impl Folder {
    fn at(path: &Path) -> Self {
        Self { path: path.to_string_lossy().into(), repository: repository::around(path) }
    }
}
