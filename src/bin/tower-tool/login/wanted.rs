//! The logins that proxies have lacked lately.
//!
//! A person often cannot read the proxy's error. When a server fails to start, Codex and Gemini CLI
//! show no cause, and Claude Code takes the server's arguments out of it, and so the address. So the
//! proxy also leaves the advice in a note, which `tower-tool login` and `doctor` show.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::file::{self, LoginFile};
use crate::files;

const EXTENSION: &str = "wanted";
/// A server that is still in use gets a new note at each start.
const SHOWN_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// The error has the same advice, so a note that cannot be written is no fault.
pub(super) fn note(file: &LoginFile, advice: &str) {
    let _ = files::create_private_folder(file.folder())
        .and_then(|()| fs::write(file.path().with_extension(EXTENSION), advice));
}

pub(super) fn forget(file: &LoginFile) {
    let _ = fs::remove_file(file.path().with_extension(EXTENSION));
}

/// For each server that wants a login, the words that say how to make it.
pub fn wanted_logins() -> Vec<String> {
    let is_recent = |note: &Path| {
        let written = note.metadata().and_then(|found| found.modified());
        written.is_ok_and(|time| time.elapsed().unwrap_or_default() < SHOWN_FOR)
    };
    let notes =
        file::folder().map(|folder| file::ending_in(EXTENSION, &folder)).unwrap_or_default();
    notes
        .iter()
        .filter(|note| is_recent(note))
        .filter_map(|note| fs::read_to_string(note).ok())
        .collect()
}
