//! Following `..` and links.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::util::path::simplified;

/// Linux follows no more.
const MAX_LINKS: usize = 40;

/// Drops `.` and `..` without looking at the disk.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in simplified(path).components() {
        match part {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy
}

/// Follows `path` from the resolved folder `at`. Unlike `canonicalize` it goes on past what does
/// not exist yet, and tells `on_link` what the path is called at each link.
pub(super) fn resolve(
    at: PathBuf,
    path: &Path,
    on_link: impl FnMut(&Path),
) -> Result<PathBuf, &'static str> {
    resolve_without(|_| false, at, path, on_link)
}

/// As [`resolve`], as if the hidden paths did not exist.
pub(super) fn resolve_without(
    is_hidden: impl Fn(&Path) -> bool,
    mut at: PathBuf,
    path: &Path,
    mut on_link: impl FnMut(&Path),
) -> Result<PathBuf, &'static str> {
    let backwards =
        |path: &Path| simplified(path).iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut ahead = backwards(path);
    let mut links = 0;
    // How many of the last parts of `at` do not exist. Nothing beneath them does.
    let mut missing = 0_usize;
    while let Some(part) = ahead.pop() {
        if part == ".." {
            at.pop();
            missing = missing.saturating_sub(1);
            continue;
        } else if part == "." {
            continue;
        }
        at.push(part);
        if missing > 0 || is_hidden(&at) {
            missing += 1;
            continue;
        }
        match at.symlink_metadata().map_err(|error| error.kind()) {
            Ok(found) if found.is_symlink() => {
                links += 1;
                if links > MAX_LINKS {
                    return Err("a path leads through a loop of links");
                }
                on_link(&tidy(&ahead.iter().rev().fold(at.clone(), |path, part| path.join(part))));
                ahead.extend(backwards(&at.read_link().map_err(|_| UNREADABLE)?));
                at.pop();
            }
            Ok(_) => {}
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => missing = 1,
            // One name is too long to exist. A whole path that is may still be reached by a link.
            Err(ErrorKind::InvalidFilename)
                if at.file_name().is_some_and(|name| name.len() > 255) =>
            {
                missing = 1
            }
            Err(_) => return Err(UNREADABLE),
        }
    }
    Ok(at)
}

const UNREADABLE: &str = "a path cannot be looked up";
