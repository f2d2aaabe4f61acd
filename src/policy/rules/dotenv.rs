//! The dotenv files that the rules deny.
//!
//! A rule stops a call that names such a file, but `grep -r` or a script prints it without naming
//! it. So its secrets are given to the redactor.

use std::collections::VecDeque;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::redact::{Redactor, Secret, add_secrets, dotenv_secrets};

/// The hook searches once for each event, so a large tree is searched only in part, nearest first.
const MAX_FOLDERS: usize = 500;
const MAX_ENTRIES: usize = 20_000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// They hold other people's code or a build's output, and would use up the limits.
const SKIPPED_FOLDERS: [&str; 7] =
    ["node_modules", "target", "vendor", "venv", ".venv", ".git", "__pycache__"];
/// The values in these files are made up, and are meant to be read.
const SAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];

/// How long a new file can go unnoticed in a folder that had none.
const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// The time of a change is recorded with a coarse clock, so it may seem earlier than it was.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// The outcome of the last search, which is repeated when it may be out of date.
#[derive(Default)]
pub(super) struct DotenvFiles(Mutex<Option<Search>>);

struct Search {
    began: SystemTime,
    /// The root, the files that were read, and their folders.
    watched: Vec<PathBuf>,
    secrets: Vec<Secret>,
}

impl DotenvFiles {
    pub(super) fn add_secrets_to(
        &self,
        redactor: &Redactor,
        root: &Path,
        is_denied: impl Fn(&Path) -> bool,
    ) {
        let mut last = self.0.lock();
        last.take_if(|search| search.is_stale());
        add_secrets(redactor, &last.get_or_insert_with(|| Search::new(root, is_denied)).secrets);
    }
}

impl Search {
    fn new(root: &Path, is_denied: impl Fn(&Path) -> bool) -> Self {
        let mut search =
            Self { began: SystemTime::now(), watched: vec![root.into()], secrets: Vec::new() };
        for file in find(root).into_iter().filter(|file| is_denied(file)) {
            let mut bytes = Vec::new();
            // What we cannot read, a tool with our rights cannot print.
            let _ = File::open(&file)
                .and_then(|open| open.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
            search.secrets.extend(dotenv_secrets(&searchable_text(&bytes)));
            search.watched.extend(file.parent().filter(|folder| *folder != root).map(Into::into));
            search.watched.push(file);
        }
        search.watched.sort();
        search.watched.dedup();
        search
    }

    fn is_stale(&self) -> bool {
        let now = SystemTime::now();
        let has_changed =
            |path: &PathBuf| match fs::metadata(path).and_then(|found| found.modified()) {
                // A time in the future would ask for a search at every call.
                Ok(changed) => changed + CLOCK_TICK >= self.began && changed <= now + CLOCK_TICK,
                Err(_) => true,
            };
        now.duration_since(self.began).is_ok_and(|age| age > SEARCH_AGAIN_AFTER)
            || self.watched.iter().any(has_changed)
    }
}

/// A file's text, to search for secrets. Without its zero bytes, a key in UTF-16 reads as it does
/// in UTF-8.
pub(crate) fn searchable_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}

/// The dotenv files at or under `root`. Links to folders are not followed, as in `grep -r`.
fn find(root: &Path) -> Vec<PathBuf> {
    let (mut files, mut entries_left) = (Vec::new(), MAX_ENTRIES);
    let mut folders = VecDeque::from([root.to_owned()]);
    // A client may start the proxy in `/`, which is no project.
    let most_folders = if root.parent().is_some() { MAX_FOLDERS } else { 1 };
    for _ in 0..most_folders {
        let Some(folder) = folders.pop_front() else { break };
        for entry in folder.read_dir().into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !SKIPPED_FOLDERS.contains(&&*name) {
                    folders.push_back(entry.path());
                }
            } else if is_dotenv(&name) && entry.path().is_file() {
                files.push(entry.path());
            }
        }
    }
    files
}

/// `.env`, `.env.local`, `.envrc`, `prod.env` and the like.
fn is_dotenv(name: &str) -> bool {
    (name.starts_with(".env") || name.ends_with(".env") || name == ".dev.vars")
        && !name.split(['.', '-', '_']).any(|part| SAMPLES.contains(&part))
}

/// Shows nothing of the secrets.
impl fmt::Debug for DotenvFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DotenvFiles").finish_non_exhaustive()
    }
}
