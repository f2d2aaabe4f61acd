//! Opens files for the command.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::listener::{Answer, Listener};
use super::names::NewMode;
use super::node::{Entry, Node};
use super::privilege::overriding;
use super::resolve::{Location, MAX_LINKS};
use super::{Supervise, fifo};

pub(crate) fn open(
    caller: &Caller<'_, impl Supervise>,
    mut location: Location,
    flags: u64,
    mode: u64,
) -> Result<Answer> {
    let flags = OFlags::from_bits_retain(flags as u32);
    let exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
    let follow = !exclusive && !flags.contains(OFlags::NOFOLLOW);
    for _ in 0..MAX_LINKS {
        match location.find(caller, follow) {
            Ok(_) if exclusive => return Err(Errno::EXIST),
            Ok(node) => return open_existing(caller, node, flags, mode),
            Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {}
            Err(errno) => return Err(errno),
        }
        let entry = location.entry(caller)?;
        if follow && let Ok(target) = fs::readlinkat(&entry.folder, &entry.name[..], Vec::new()) {
            // The file is made where the dangling link points.
            location = Location { base: Some(entry.folder), path: target.into_bytes() };
            continue;
        }
        match create(caller, &entry, flags, mode) {
            // Another process was first.
            Err(Errno::EXIST) if !exclusive => {}
            file => return hand_over(caller.supervisor.listener(), caller.id, file?, flags),
        }
    }
    Err(Errno::LOOP)
}

fn create(
    caller: &Caller<'_, impl Supervise>,
    entry: &Entry,
    flags: OFlags,
    mode: u64,
) -> Result<OwnedFd> {
    let _turn = caller.turn()?;
    caller.supervisor.check_creation(entry, false)?;
    // With `O_EXCL` the kernel neither follows a link nor opens a file that was not judged.
    create_at(caller, &entry.folder, &entry.name, flags | OFlags::EXCL, mode)
}

fn create_at(
    caller: &Caller<'_, impl Supervise>,
    folder: &Node,
    name: &[u8],
    flags: OFlags,
    mode: u64,
) -> Result<OwnedFd> {
    let mode = NewMode::new(caller, mode)?;
    let file = overriding(|| fs::openat(folder, name, flags | OFlags::CLOEXEC, mode.initial))?;
    if let Some(mode) = mode.correction {
        fs::fchmod(&file, mode)?;
    }
    Ok(file)
}

fn open_existing(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    flags: OFlags,
    mode: u64,
) -> Result<Answer> {
    match node.kind() {
        FileType::Symlink if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
        FileType::Symlink => return Err(Errno::LOOP),
        FileType::Directory if flags.contains(OFlags::CREATE) => return Err(Errno::ISDIR),
        _ => {}
    }
    let node = Supervise::check_open(caller, node, flags)?;
    if node.kind() == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) {
        let thread = caller.thread;
        return caller
            .in_background(move |listener, id| fifo::open(listener, id, thread, &node, flags));
    }
    let file = if flags.contains(OFlags::TMPFILE) {
        create_at(caller, &node, b".", flags, mode)?
    } else {
        match reopen(&node, flags) {
            // A stream or a device may be opened for writing too, but only as its mode allows.
            Err(Errno::ACCESS)
                if changes(flags)
                    && node.kind() == FileType::RegularFile
                    && Supervise::check_change(caller, &node).is_ok() =>
            {
                overriding(|| reopen(&node, flags))?
            }
            file => file?,
        }
    };
    hand_over(caller.supervisor.listener(), caller.id, file, flags)
}

pub(crate) fn changes(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

pub(super) fn reopen(node: &Node, flags: OFlags) -> Result<OwnedFd> {
    // A terminal must not become the host's.
    let flags = (flags - OFlags::CREATE - OFlags::NOFOLLOW) | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::io::retry_on_intr(|| fs::open(node.handle(), flags, Mode::empty()))
}

fn hand_over(listener: &Listener, id: u64, file: OwnedFd, flags: OFlags) -> Result<Answer> {
    let close_on_exec = flags.contains(OFlags::CLOEXEC);
    if changes(flags) {
        // Our copy is closed before the answer, since a file cannot be run while it is open for writing.
        listener.give(id, file.as_fd(), close_on_exec).map(Answer::Value)
    } else {
        listener.answer_with(id, file.as_fd(), close_on_exec)
    }
}
