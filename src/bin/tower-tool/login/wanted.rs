//! The logins that proxies have lacked lately.
//!
//! A person often cannot read the proxy's error. When a server fails to start, Codex and Gemini CLI
//! show no cause, and Claude Code takes the server's arguments out of it, and so the address. So the
//! proxy also leaves the advice in a note, which `tower-tool login` and `doctor` show.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::address::Address;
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

/// The words that say how to log in, if the server at `url` wants that.
pub fn wanted_login(url: &str) -> Option<String> {
    let file = LoginFile::of(&Address::parse(url).ok()?).ok()?;
    read_recent(&file.path().with_extension(EXTENSION))
}

/// The same for every server.
pub(super) fn all() -> Vec<String> {
    let notes = file::folder().map(|folder| file::ending_in(EXTENSION, &folder));
    notes.iter().flatten().filter_map(|note| read_recent(note)).collect()
}

fn read_recent(note: &Path) -> Option<String> {
    let age = note.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    fs::read_to_string(note).ok().filter(|_| age < SHOWN_FOR)
}
