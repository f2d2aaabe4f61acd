//! The folders that this program has for each user.

use std::env;
use std::path::PathBuf;

/// The variable that names the user's state folder.
pub(crate) const STATE_VARIABLE: &str =
    if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" };

/// `tower-tool` in the user's state folder.
pub(crate) fn state() -> Option<PathBuf> {
    const LINUX: &str = ".local/state";
    // A store of schema version 1 lies there on macOS too, and its counts and questions still hold.
    let has_store = |home: PathBuf| home.join(LINUX).join("tower-tool/state.db").exists();
    let stays = cfg!(target_os = "macos") && env::home_dir().is_some_and(has_store);
    ours_in(STATE_VARIABLE, if stays { LINUX } else { usual(LINUX, r"AppData\Local") })
}

/// `tower-tool` in the user's configuration folder.
#[cfg(feature = "config")]
pub(crate) fn configuration() -> Option<PathBuf> {
    let variable = if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" };
    ours_in(variable, usual(".config", r"AppData\Roaming"))
}

/// This system's folder, from the home folder. The packs `self` and `secrets` name them all.
fn usual(linux: &'static str, windows: &'static str) -> &'static str {
    match env::consts::OS {
        "macos" => "Library/Application Support",
        "windows" => windows,
        _ => linux,
    }
}

/// A relative path counts for nothing, since it would lead into whatever project is at hand.
fn ours_in(variable: &str, from_home: &str) -> Option<PathBuf> {
    let named =
        super::variables::get(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = named.or_else(|| Some(env::home_dir()?.join(from_home)))?;
    folder.is_absolute().then(|| folder.join("tower-tool"))
}

/// Creates `folder` and those above it, for their owner alone.
#[cfg(feature = "config")]
pub(crate) fn create_private(folder: &std::path::Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Whether it is the top of a git checkout. A repository of dotfiles does not make the whole home
/// folder one project.
#[cfg(any(feature = "config", all(feature = "rules", feature = "sandbox")))]
pub(crate) fn is_checkout(folder: &std::path::Path) -> bool {
    // In a folder like `/tmp`, anybody can make a `.git`.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        const STICKY: u32 = 0o1000;
        if folder.metadata().is_ok_and(|found| found.mode() & STICKY != 0) {
            return false;
        }
    }
    let home = || env::home_dir()?.canonicalize().ok();
    folder.join(".git").symlink_metadata().is_ok()
        && folder.parent().is_some()
        && home().is_none_or(|home| home != folder)
}
