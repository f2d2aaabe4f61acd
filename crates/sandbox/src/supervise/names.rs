//! Makes, moves and removes names for the command. None of these calls follows a link in the last
//! component, so each acts on the entry that was judged.

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};

use super::Supervise;
use super::caller::Caller;
use super::listener::Answer;
use super::node::{Entry, Node};
use super::privilege::overriding;
use super::resolve::Location;

/// The mode of a new file, under the caller's umask and not the host's.
pub(crate) struct NewMode {
    pub initial: Mode,
    /// To be set afterwards, where the host's umask takes away too much.
    pub correction: Option<Mode>,
}

impl NewMode {
    pub fn new(caller: &Caller<'_, impl Supervise>, mode: u64) -> Result<Self> {
        let (mode, host) = (Mode::from_raw_mode(mode as u32), caller.supervisor.umask());
        let umask = caller.umask()?;
        // The kernel knows when a default ACL takes the place of the umask.
        if umask == host {
            return Ok(Self { initial: mode, correction: None });
        }
        let mode = mode - umask;
        Ok(Self { initial: mode, correction: mode.intersects(host).then_some(mode) })
    }

    fn correct(&self, entry: &Entry) -> Result<Answer> {
        if let Some(mode) = self.correction {
            let node = entry.node()?;
            fs::chmod(node.handle(), mode | (Mode::from_raw_mode(node.stat.st_mode) & Mode::SGID))?;
        }
        Ok(Answer::Done)
    }
}

/// That a name exists is said before that it is protected, as `mkdir -p` expects. The answer holds
/// for as long as the caller has its [turn](Caller::turn).
pub(crate) fn vacant<S: Supervise>(
    caller: &Caller<'_, S>,
    location: &Location,
    is_folder: bool,
) -> Result<(Entry, S::Area)> {
    let entry = location.entry(caller)?;
    match entry.node() {
        Ok(_) => Err(Errno::EXIST),
        Err(Errno::NOENT) => {
            caller.supervisor.check_creation(&entry, is_folder).map(|area| (entry, area))
        }
        Err(errno) => Err(errno),
    }
}

pub(crate) fn make_folder(
    caller: &Caller<'_, impl Supervise>,
    location: Location,
    mode: u64,
) -> Result<Answer> {
    let _turn = caller.turn()?;
    let (entry, _) = vacant(caller, &location, true)?;
    let mode = NewMode::new(caller, mode)?;
    overriding(|| fs::mkdirat(&entry.folder, &entry.name[..], mode.initial))?;
    mode.correct(&entry)
}

pub(crate) fn make_node(
    caller: &Caller<'_, impl Supervise>,
    location: Location,
    mode: u64,
) -> Result<Answer> {
    let kind = match mode as u32 & libc::S_IFMT {
        0 | libc::S_IFREG => FileType::RegularFile,
        libc::S_IFIFO => FileType::Fifo,
        _ => return Err(Errno::PERM),
    };
    let _turn = caller.turn()?;
    let (entry, _) = vacant(caller, &location, false)?;
    let mode = NewMode::new(caller, mode)?;
    overriding(|| fs::mknodat(&entry.folder, &entry.name[..], kind, mode.initial, 0))?;
    mode.correct(&entry)
}

pub(crate) fn symlink(
    caller: &Caller<'_, impl Supervise>,
    target: u64,
    location: Location,
) -> Result<Answer> {
    let target = caller.string(target)?;
    let _turn = caller.turn()?;
    let (entry, _) = vacant(caller, &location, false)?;
    overriding(|| fs::symlinkat(&target[..], &entry.folder, &entry.name[..])).map(|()| Answer::Done)
}

pub(crate) fn link(
    caller: &Caller<'_, impl Supervise>,
    from: Location,
    to: Location,
    flags: u64,
) -> Result<Answer> {
    let flags = flags as i32;
    let no_follow =
        if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
    let node = from.target(caller, flags | no_follow)?;
    let _turn = caller.turn()?;
    let (entry, area) = vacant(caller, &to, false)?;
    if Supervise::check_link(caller, &node)? != area {
        return Err(Errno::XDEV);
    }
    check_socket(caller, &node)?;
    let flags = AtFlags::SYMLINK_FOLLOW;
    overriding(|| fs::linkat(CWD, node.handle(), &entry.folder, &entry.name[..], flags))
        .map(|()| Answer::Done)
}

pub(crate) fn remove(
    caller: &Caller<'_, impl Supervise>,
    location: Location,
    flags: u64,
) -> Result<Answer> {
    let entry = location.entry(caller)?;
    entry.node()?;
    caller.supervisor.check_removal(&entry)?;
    let flags = AtFlags::from_bits_retain(flags as u32);
    overriding(|| fs::unlinkat(&entry.folder, &entry.name[..], flags)).map(|()| Answer::Done)
}

pub(crate) fn rename(
    caller: &Caller<'_, impl Supervise>,
    from: Location,
    to: Location,
    flags: u64,
) -> Result<Answer> {
    let flags = RenameFlags::from_bits_retain(flags as u32);
    if !(RenameFlags::EXCHANGE | RenameFlags::NOREPLACE).contains(flags) {
        return Err(Errno::INVAL);
    }
    let _turn = caller.turn()?;
    let (from, to) = (from.entry(caller)?, to.entry(caller)?);
    if flags.contains(RenameFlags::NOREPLACE) && to.node().is_ok() {
        return Err(Errno::EXIST);
    }
    check_move(caller, &from, &to)?;
    if flags.contains(RenameFlags::EXCHANGE) {
        check_move(caller, &to, &from)?;
    }
    overriding(|| fs::renameat_with(&from.folder, &from.name[..], &to.folder, &to.name[..], flags))
        .map(|()| Answer::Done)
}

fn check_move(caller: &Caller<'_, impl Supervise>, from: &Entry, to: &Entry) -> Result<()> {
    let (supervisor, node) = (caller.supervisor, from.node()?);
    check_socket(caller, &node)?;
    if supervisor.check_removal(from)? != supervisor.check_creation(to, false)? {
        return Err(Errno::XDEV);
    }
    if node.kind() == FileType::Directory { supervisor.check_contents(&node, to) } else { Ok(()) }
}

/// A socket of the host could be put where the command has just bound one, and be taken for that.
fn check_socket(caller: &Caller<'_, impl Supervise>, node: &Node) -> Result<()> {
    let is_foreign = node.kind() == FileType::Socket && !caller.supervisor.unix().owns(node);
    if is_foreign { Err(Errno::ACCESS) } else { Ok(()) }
}
