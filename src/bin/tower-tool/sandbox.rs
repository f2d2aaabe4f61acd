//! What `run` and `proxy` add to the sandbox of `[sandbox]`.

use std::fs::{self, DirBuilder};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tower_tool::config::state_folder;
use tower_tool::layer::SandboxLayer;

use crate::hex::hex;

/// How many refused hosts the model is told of at once.
pub const MAX_NOTES: usize = 10;

/// The folder in the state folder that has a link to each journal that a flag has named.
const JOURNAL_LINKS: &str = "named-journals";

/// Also hides `journal` and those that other processes have [noted](note_journal), each with its
/// rotated files.
pub fn hiding(sandbox: SandboxLayer, journal: Option<&Path>) -> SandboxLayer {
    let noted = journal_links().filter_map(|link| link.canonicalize().ok());
    let journals = noted.chain(journal.and_then(|file| std::path::absolute(file).ok()));
    journals.flat_map(with_rotated).fold(sandbox, SandboxLayer::hide)
}

/// Leaves a link to an open journal, since a command's sandbox cannot see the flags of the hook or
/// the proxy. With no state folder, neither a sandbox nor the shell prefix has ever run here.
pub fn note_journal(journal: Option<&Path>) {
    let file = journal.and_then(|file| file.canonicalize().ok()).filter(|file| file.is_file());
    let Some((file, folder)) = file.zip(links_folder()) else { return };
    let digest = Sha256::digest(file.as_os_str().as_encoded_bytes());
    let link = folder.join(hex(&digest[..8]));
    if link.is_symlink() {
        return;
    }
    journal_links().filter(|old| !old.exists()).for_each(|old| _ = fs::remove_file(old));
    let _ = fs::create_dir(folder);
    #[cfg(unix)]
    let _ = std::os::unix::fs::symlink(file, link);
}

fn links_folder() -> Option<PathBuf> {
    Some(state_folder()?.join(JOURNAL_LINKS))
}

fn journal_links() -> impl Iterator<Item = PathBuf> {
    links_folder().into_iter().flat_map(|folder| entries(&folder))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A rotated file has a number after the journal's name, and may have been compressed.
fn with_rotated(journal: PathBuf) -> Vec<PathBuf> {
    let is_rotated = |file: &PathBuf| {
        let plain = if file.extension() == Some("gz".as_ref()) {
            file.with_extension("")
        } else {
            file.clone()
        };
        let number = plain.extension().and_then(|number| number.to_str()?.parse::<u32>().ok());
        number.is_some() && plain.with_extension("") == journal
    };
    let beside = journal.parent().into_iter().flat_map(entries);
    beside.filter(is_rotated).chain([journal.clone()]).collect()
}

/// Only what exists can be hidden, and a login may be stored there while the command runs.
pub fn create_state_folder() {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // If this process cannot make it, nor can one that would store something.
    let _ = state_folder().map(|folder| builder.recursive(true).create(folder));
}
