//! The two Landlock rulesets. Both use the rights of Linux 5.19 and no later ones, so that every
//! kernel enforces the same.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use landlock::{ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath};
use landlock::{Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr};
use rustix::fs::{CWD, FileType, OFlags};

use super::temporary::Folders;
use super::view::DEVICES;
use crate::linux::{Access, Layout};
use crate::supervise::node::Node;
use crate::supervise::sys;

const VERSION: ABI = ABI::V2;

/// A hidden folder with more entries than this is taken to hold a program.
const SEARCHED_ENTRIES: usize = 2000;

struct Rules(RulesetCreated);

impl Rules {
    fn new(handled: BitFlags<AccessFs>) -> io::Result<Self> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(handled).and_then(Ruleset::create).map(Self).map_err(|_| {
            io::Error::other(
                "Landlock is missing or too old. It needs Linux 5.19 with `landlock` in the boot \
                 parameter `lsm`, and in a container a seccomp profile that allows it",
            )
        })
    }

    /// What cannot be opened gets no rights.
    fn grant(&mut self, path: &Path, mut rights: BitFlags<AccessFs>) -> io::Result<()> {
        let Ok(node) = Node::open(CWD, path.as_os_str().as_bytes(), OFlags::NOFOLLOW) else {
            return Ok(());
        };
        match node.kind() {
            FileType::Symlink => return Ok(()),
            FileType::Directory => {}
            _ => rights &= AccessFs::from_file(VERSION),
        }
        (&mut self.0).add_rule(PathBeneath::new(node, rights)).map(drop).map_err(io::Error::other)
    }

    fn finish(self) -> io::Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| io::Error::other("Landlock is not available"))
    }
}

/// The supervisor writes only in the writable folders, whatever it is tricked into.
pub(super) fn for_supervisor(
    layout: &Layout,
    temporary: &Folders,
    streams: &[OwnedFd],
) -> io::Result<OwnedFd> {
    let rights = AccessFs::from_write(VERSION);
    let mut rules = Rules::new(rights)?;
    let writable = layout.paths.iter().filter(|(_, access)| **access == Access::Write);
    for path in writable.map(|(path, _)| path).chain([&temporary.root]) {
        rules.grant(path, rights)?;
    }
    for device in DEVICES.iter().chain(&["/dev/pts"]) {
        rules.grant(Path::new(device), AccessFs::WriteFile.into())?;
    }
    rules.grant(&layout.lock_file, AccessFs::WriteFile.into())?;
    for stream in streams {
        // Landlock takes no rule for a pipe or a socket, and needs none.
        if rustix::fs::fcntl_getfl(stream)?.intersects(OFlags::WRONLY | OFlags::RDWR) {
            let _ = (&mut rules.0).add_rule(PathBeneath::new(stream, AccessFs::WriteFile));
        }
    }
    rules.finish()
}

/// The command itself can only run programs, which the supervisor cannot do for it. Landlock grants
/// that for whole folders, so the rules go around each hidden path that may hold a program.
pub(super) fn for_command(layout: &Layout, temporary: &Folders) -> io::Result<OwnedFd> {
    let run = AccessFs::Execute | AccessFs::ReadFile;
    let mut rules = Rules::new(AccessFs::from_all(VERSION))?;
    rules.grant(&temporary.root, run)?;
    // `openpty` opens its terminal by an ioctl.
    rules.grant(Path::new("/dev/pts"), AccessFs::ReadFile | AccessFs::WriteFile)?;

    let (hidden, shown): (Vec<_>, Vec<_>) =
        layout.paths.iter().partition(|(_, access)| **access == Access::Hidden);
    // Going around has a price in a writable folder: a program that is made there cannot be run yet.
    let in_writable =
        |path: &Path| path.ancestors().any(|above| layout.paths.get(above) == Some(&Access::Write));
    let avoided = hidden.iter().map(|(path, _)| path);
    let avoided = avoided.filter(|path| !in_writable(path) || holds_program(path));
    let split: HashSet<&Path> = avoided.flat_map(|path| path.ancestors()).collect();
    let tops = shown
        .iter()
        .map(|(path, _)| path)
        .filter(|path| layout.access_around(path) == Access::Hidden);
    let mut pending: Vec<_> = tops.map(|path| path.to_path_buf()).collect();
    while let Some(path) = pending.pop() {
        if split.contains(&*path) {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            let entries =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            pending.extend(
                entries
                    .map(|entry| entry.path())
                    .filter(|path| layout.access(path) != Access::Hidden),
            );
        } else {
            rules.grant(&path, run)?;
        }
    }
    rules.finish()
}

fn holds_program(path: &Path) -> bool {
    let mut pending = vec![path.to_owned()];
    for _ in 0..SEARCHED_ENTRIES {
        let Some(path) = pending.pop() else { return false };
        let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
        if metadata.is_dir() {
            let Ok(entries) = fs::read_dir(&path) else { return true };
            pending.extend(entries.flatten().take(SEARCHED_ENTRIES).map(|entry| entry.path()));
        } else if metadata.is_file()
            && metadata.permissions().mode() & 0o111 != 0
            && is_program(&path)
        {
            return true;
        }
    }
    true
}

/// Some mounts mark every file as executable, so the mode does not settle it.
fn is_program(path: &Path) -> bool {
    let read_start = || -> io::Result<Vec<u8>> {
        // SAFETY: this thread uses only the descriptor that it opens next.
        let _stderr = unsafe { sys::leave_descriptor_table(io::stderr().as_fd()) }?;
        let mut start = Vec::new();
        File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?
            .take(4)
            .read_to_end(&mut start)?;
        Ok(start)
    };
    let start = std::thread::scope(|scope| scope.spawn(read_start).join());
    !matches!(start, Ok(Ok(start)) if !start.starts_with(b"\x7fELF") && !start.starts_with(b"#!"))
}
