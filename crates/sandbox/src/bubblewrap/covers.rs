//! The mounts that take access away.
//!
//! Bubblewrap could make them, but it takes about 3,000 at most, cannot mount on a link, and creates
//! a path that has just been removed. So it mounts only what gives access, and the rest is made here.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::io::{Errno, Result};
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::linux::{Access, Layout};
use crate::supervise::sys::checked;

/// An empty folder, which covers the hidden ones.
pub(super) const BLANK: &str = "/dev/.blank";
/// A folder that is the mount point of anything cannot be moved. A mount in the command's own view
/// would also keep files from being renamed into and out of it. So those mounts are made on a second
/// view of the files, here, and that view is then covered.
pub(super) const PINS: &str = "/dev/.pins";

/// Half of the kernel's default for all mounts of a namespace.
const MAX_COVERS: usize = 50_000;

/// What bubblewrap mounts, outer folders first.
pub(super) struct Mounts<'a> {
    pub(super) paths: Vec<(&'a Path, Access)>,
    /// Links in hidden folders, with their targets.
    pub(super) links: Vec<(&'a Path, PathBuf)>,
}

/// Mounts to make, in order. The paths are ready for a process that must not allocate.
pub(super) struct Covers {
    steps: Vec<(CString, Step)>,
    blank: CString,
}

#[derive(Clone, Copy)]
enum Step {
    SecondView,
    Hide,
    ReadOnly,
}

pub(super) fn divide(layout: &Layout) -> std::result::Result<(Mounts<'_>, Covers), String> {
    let is_shown =
        |link: &Path| link.canonicalize().is_ok_and(|it| layout.access(&it) != Access::Hidden);
    let links = layout.links.iter().filter(|link| layout.access(link) == Access::Hidden);
    let links = links.filter(|link| is_shown(link));
    let links: Vec<_> = links.filter_map(|link| Some((&**link, link.read_link().ok()?))).collect();

    let all = || layout.paths.iter().map(|(path, access)| (&**path, *access));
    let giving = all().filter(|(path, access)| *access < layout.access_around(path));
    let giving = giving.map(|(path, _)| path).chain(links.iter().map(|(link, _)| *link));
    let ways: BTreeSet<_> = giving.flat_map(Path::ancestors).chain([Path::new("/")]).collect();
    let (paths, taking): (Vec<_>, Vec<_>) = all().partition(|(path, _)| ways.contains(path));

    let mut steps = Vec::new();
    let nested =
        taking.iter().filter(|(_, access)| *access == Access::Write).map(|(path, _)| *path);
    let pinned: BTreeSet<&Path> = layout.pinned.iter().map(|path| &**path).chain(nested).collect();
    if !pinned.is_empty() {
        steps.push((text(PINS.as_bytes()), Step::SecondView));
        // Inner paths go first, while they can still be reached.
        for path in pinned.iter().rev() {
            steps
                .push((text(&[PINS.as_bytes(), path.as_os_str().as_bytes()].concat()), Step::Hide));
        }
        steps.push((text(PINS.as_bytes()), Step::Hide));
    }
    for (path, access) in taking {
        let step = match access {
            Access::Hidden => Step::Hide,
            Access::Read => Step::ReadOnly,
            // It lies in a writable folder, and has been pinned.
            Access::Write => continue,
        };
        steps.push((text(path.as_os_str().as_bytes()), step));
    }
    if steps.len() > MAX_COVERS {
        return Err(format!(
            "it would take {} mounts, and {MAX_COVERS} is the most. Restrict the folders of \
             those files as a whole",
            steps.len()
        ));
    }
    Ok((Mounts { paths, links }, Covers { steps, blank: text(BLANK.as_bytes()) }))
}

fn text(path: &[u8]) -> CString {
    CString::new(path).expect("a path that exists has no zero byte")
}

impl Covers {
    /// Makes the mounts in the caller's namespace. An error has the path that failed.
    pub(super) fn mount(&self) -> std::result::Result<(), (&CStr, Errno)> {
        for (path, step) in &self.steps {
            match self.take(path, *step) {
                // A file that has gone needs no cover.
                Err(Errno::NOENT) if rustix::fs::lstat(&**path).is_err() => {}
                result => result.map_err(|error| (&**path, error))?,
            }
        }
        Ok(())
    }

    fn take(&self, path: &CStr, step: Step) -> Result<()> {
        let mount = match step {
            Step::SecondView => copy(c"/")?,
            Step::ReadOnly => sealed(copy(path)?)?,
            Step::Hide if FileType::from_raw_mode(rustix::fs::lstat(path)?.st_mode).is_dir() => {
                copy(&self.blank)?
            }
            // A device on a mount without devices cannot be opened, so nobody takes it for empty.
            Step::Hide => sealed(copy(c"/dev/null")?)?,
        };
        move_mount(mount, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
    }
}

/// A mount of what is at `path` and beneath it, which is not yet attached anywhere.
fn copy(path: &CStr) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    open_tree(CWD, path, flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)
}

/// Makes a mount read-only and without devices.
fn sealed(mount: OwnedFd) -> Result<OwnedFd> {
    // The fields of `struct mount_attr`, of which the first holds the flags to set.
    let change: [u64; 4] = [libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0, 0, 0];
    let (fd, flags) = (mount.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: The kernel only reads the string and `change`, whose size it is given.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    checked(result).map(|_| mount)
}
