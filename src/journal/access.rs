//! Who may read and write a journal's file, on Unix.
//!
//! A new journal is private. Its owner may share it with a group, or an administrator may make one
//! for others to write to, and each later file is then shared in the same way.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::process::{getegid, geteuid, getgroups};

use super::head::predecessor;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
/// New files in such a folder get its group.
const SET_GROUP: u32 = 0o2000;

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether another user may have put it into `folder` to get our records.
fn may_be_planted(file: &Metadata, folder: &Metadata) -> bool {
    let is_for_group = is_for_group(folder)
        && file.gid() == folder.gid()
        && file.is_file()
        && file.mode() & OTHERS == 0;
    !(is_for_group || is_trusted(file.uid(), folder) || file.uid() == geteuid().as_raw())
}

/// Whether every writer accepts a file of `owner` in `folder`.
fn is_trusted(owner: u32, folder: &Metadata) -> bool {
    owner == 0 || owner == folder.uid() || folder.mode() & (GROUP_WRITES | OTHERS_WRITE) == 0
}

/// Whether `folder` was set up for the members of one group to share its files.
fn is_for_group(folder: &Metadata) -> bool {
    folder.mode() & (SET_GROUP | OTHERS_WRITE) == SET_GROUP
}

/// Refuses a file, a pipe or a link that someone else could have put at `path`.
pub(super) fn refuse_planted(file: &Metadata, path: &Path) -> io::Result<()> {
    let folder = fs::metadata(folder_of(path))?;
    let name = fs::symlink_metadata(path).ok();
    match [file].into_iter().chain(&name).find(|found| may_be_planted(found, &folder)) {
        None => Ok(()),
        Some(found) => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!(
                "it belongs to user {}, in a folder that others can write to; remove it, or have \
                 root or the folder's owner make it",
                found.uid()
            ),
        )),
    }
}

/// Makes the file private if everyone can read it, and a new one's name safe from a power cut.
pub(super) fn settle(file: &File, metadata: &Metadata, path: &Path) -> io::Result<()> {
    // That is what `touch` leaves, and its group is then no more a choice than the rest.
    if metadata.mode() & OTHERS != 0 && metadata.uid() == geteuid().as_raw() {
        file.set_permissions(Permissions::from_mode(0o600)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make it private to its owner: {error}"))
        })?;
    }
    if metadata.len() == 0 {
        // Not every folder that can be written to can be opened or synced.
        let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
    }
    Ok(())
}

/// Fails if a file that we made in place of `file` would shut someone out.
pub(super) fn check_successor(file: &File, path: &Path) -> io::Result<()> {
    let (file, folder) = (file.metadata()?, fs::metadata(folder_of(path))?);
    let gets_group = folder.mode() & SET_GROUP != 0 && folder.gid() == file.gid();
    let groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
    let keeps_group = file.mode() & GROUP == 0
        || gets_group
        || groups.map(|group| group.as_raw()).any(|group| group == file.gid());
    let is_accepted = file.uid() == geteuid().as_raw()
        || (gets_group && is_for_group(&folder) && file.mode() & OTHERS == 0);
    if geteuid().is_root() || (keeps_group && is_accepted) {
        return Ok(());
    }
    Err(io::Error::other(
        "a new file would not keep its owner or group; give the folder that group, and `chmod g+s`",
    ))
}

/// Makes a file at `path` that is shared as the rotated one is. If that one is private or cannot be
/// trusted, it does nothing.
pub(super) fn create_as_predecessor(path: &Path) -> io::Result<()> {
    let Some(old) = predecessor(path) else { return Ok(()) };
    let (old, folder) = (fs::metadata(old)?, fs::metadata(folder_of(path))?);
    let is_private = old.mode() & GROUP == 0 && old.uid() == geteuid().as_raw();
    if is_private || may_be_planted(&old, &folder) {
        return Ok(());
    }
    // It gets its name last, since another user's writer may be about to open it.
    let new = tempfile::NamedTempFile::new_in(folder_of(path))?;
    fchown(&new, geteuid().is_root().then(|| old.uid()), Some(old.gid()))?;
    new.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o666))?;
    new.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}
