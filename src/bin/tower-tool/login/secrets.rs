//! The tokens of all logins, for the redactor.
//!
//! A rule stops a call that names their files, but `grep -r` or a script prints them without.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use tower_tool::redact::Redactor;

use super::file::{self, Login};

/// A server could otherwise have a common word removed from every result, by issuing it as a token.
const SHORTEST: usize = 8;
/// Two changes within this time may leave a folder with the same time of change.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// Finds the secrets of the logins, and later those that a login or a refresh has brought.
pub struct LoginSecrets {
    folder: Option<PathBuf>,
    /// The folder's time of change when it was read, once a later change is sure to alter that.
    read_at: Option<SystemTime>,
    /// Whether a change was announced then.
    expects_change: bool,
    /// No file can get a new token before this time.
    quiet_until: Option<Instant>,
}

impl LoginSecrets {
    pub fn new() -> Self {
        Self { folder: file::folder(), read_at: None, expects_change: false, quiet_until: None }
    }

    /// Call this between reading a text and redacting it. A token is in its file before any process
    /// can print it, so none is missed. Most calls of a busy process only read the clock.
    pub fn add_to(&mut self, redactor: &Redactor) {
        let now = Instant::now();
        if self.quiet_until.is_none_or(|end| now >= end) {
            add(&self.changed(), redactor);
            self.quiet_until = (!self.expects_change).then(|| now + file::NOTICE);
        }
    }

    /// As [`add_to`](Self::add_to), for a redactor that is costly to get.
    pub fn add_once(redactor: impl FnOnce() -> Redactor) {
        let secrets = file::folder().map(|folder| secrets_in(&folder)).unwrap_or_default();
        if !secrets.is_empty() {
            add(&secrets, &redactor());
        }
    }

    fn changed(&mut self) -> Vec<String> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let changed_at = fs::metadata(folder).and_then(|found| found.modified()).ok();
        let Some(changed_at) = changed_at.filter(|&time| Some(time) != self.read_at) else {
            return Vec::new();
        };
        let is_recent = changed_at.elapsed().is_ok_and(|age| age < CLOCK_TICK);
        self.read_at = (!is_recent).then_some(changed_at);
        // In this order, a change that ends meanwhile is seen by one of the two.
        self.expects_change = file::is_change_announced(folder);
        secrets_in(folder)
    }
}

fn secrets_in(folder: &Path) -> Vec<String> {
    let of_file = |path: PathBuf| match Login::read(&path) {
        Ok(login) => login.iter().flat_map(Login::secrets).cloned().collect(),
        Err(_) => possible_secrets(&fs::read(path).unwrap_or_default()),
    };
    file::ending_in(file::EXTENSION, folder).into_iter().flat_map(of_file).collect()
}

/// The tokens in a damaged or newer file still work, and there is no telling which words they are.
/// So every word counts, apart from the names of fields and addresses.
fn possible_secrets(file: &[u8]) -> Vec<String> {
    // Without its zeros, UTF-16 reads as ASCII.
    let text = String::from_utf8_lossy(file).replace('\0', "").replace("\":", ": ");
    let words = text.split(|c: char| !c.is_ascii_graphic() || "\",[]{}".contains(c));
    let is_address = |word: &str| word.starts_with("http://") || word.starts_with("https://");
    words.filter(|word| !word.ends_with(':') && !is_address(word)).map(Into::into).collect()
}

pub(super) fn add<'a>(secrets: impl IntoIterator<Item = &'a String>, redactor: &Redactor) {
    let secrets = secrets.into_iter().filter(|secret| secret.len() >= SHORTEST);
    secrets.for_each(|secret| redactor.add_secret(secret));
}
