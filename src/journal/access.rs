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
    let planted = [file].into_iter().chain(&name).find(|found| may_be_planted(found, &folder));
    let (owner, remedy) = match planted {
        Some(found) => (found.uid(), "root or the folder's owner make it"),
        None if may_be_planted_with_folder(file, path) => (file.uid(), "root make its folder"),
        None => return Ok(()),
    };
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!(
            "it belongs to user {owner}, in a folder that others can write to; remove it, or have \
             {remedy}"
        ),
    ))
}

/// Whether another user has opened it to everyone, below a folder of theirs in a place like `/tmp`.
fn may_be_planted_with_folder(file: &Metadata, path: &Path) -> bool {
    let is_foreign = |found: &Metadata| ![0, geteuid().as_raw()].contains(&found.uid());
    let is_planted = |folder: &Path| {
        fs::symlink_metadata(folder).is_ok_and(|folder| is_foreign(&folder))
            && fs::metadata(folder_of(folder)).is_ok_and(|above| above.mode() & OTHERS_WRITE != 0)
    };
    is_foreign(file) && file.mode() & OTHERS != 0 && path.ancestors().skip(1).any(is_planted)
}

/// The mode that `file` should have. That everyone can read it is what `touch` leaves, and no choice.
fn settled_mode(file: &Metadata) -> u32 {
    let mode = file.mode() & 0o777;
    if mode & OTHERS != 0 && file.uid() == geteuid().as_raw() {
        0o600
    } else if mode & OTHERS_WRITE == 0 && geteuid().is_root() {
        mode & !OTHERS
    } else {
        mode
    }
}

/// Makes the file private if everyone can read it, and a new one's name safe from a power cut.
pub(super) fn settle(file: &File, metadata: &Metadata, path: &Path) -> io::Result<()> {
    let mode = settled_mode(metadata);
    if mode != metadata.mode() & 0o777 {
        file.set_permissions(Permissions::from_mode(mode)).map_err(|error| {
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
    let Some(rotated) = predecessor(path) else { return Ok(()) };
    let (old, folder) = (fs::metadata(&rotated)?, fs::metadata(folder_of(path))?);
    let mode = settled_mode(&old) & 0o666;
    let is_private = mode & GROUP == 0 && old.uid() == geteuid().as_raw();
    if is_private || may_be_planted(&old, &folder) || may_be_planted_with_folder(&old, path) {
        return Ok(());
    }
    // It gets its name last, since another user's writer may be about to open it.
    let new = tempfile::NamedTempFile::new_in(folder_of(path))?;
    fchown(&new, geteuid().is_root().then(|| old.uid()), Some(old.gid()))?;
    #[cfg(target_os = "linux")]
    copy_acl(&rotated, new.as_file())?;
    new.as_file().set_permissions(Permissions::from_mode(mode))?;
    new.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}

/// With an ACL, a mode's middle digit is a mask. Alone, it would open the file to its whole group.
#[cfg(target_os = "linux")]
fn copy_acl(from: &Path, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr};
    use rustix::io::Errno;

    const ACL: &str = "system.posix_acl_access";
    let mut acl = [0; 4096];
    match getxattr(from, ACL, &mut acl[..]) {
        Ok(length) => Ok(fsetxattr(to, ACL, &acl[..length], XattrFlags::empty())?),
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
