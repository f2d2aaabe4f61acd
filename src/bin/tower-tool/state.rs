//! Where the command keeps what outlasts a process.

use std::path::PathBuf;

use tower_tool::config::Levels;

/// The user's state folder, which is that of the default journal.
pub fn folder() -> Option<PathBuf> {
    Levels::of("/").journal()?.parent().map(Into::into)
}
