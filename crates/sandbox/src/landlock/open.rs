//! Opens files for the command.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::listener::{Answer, Listener};
use super::names::NewMode;
use super::node::{Entry, Identity, Node, identity};
use super::resolve::{Location, MAX_LINKS};
use super::sys;
use super::view::DEVICES;

/// The standard streams that the command was started with. It may open them again, as `/dev/stderr`
/// does, wherever they lie.
pub(super) struct Streams(Vec<(Identity, OFlags)>);

impl Streams {
    pub fn new(streams: &[OwnedFd]) -> Result<Self> {
        let describe = |stream| {
            Ok((identity(&fs::fstat(stream)?), fs::fcntl_getfl(stream)? & OFlags::ACCMODE))
        };
        streams.iter().map(describe).collect::<Result<_>>().map(Self)
    }

    fn allow(&self, node: &Node, flags: OFlags) -> bool {
        let wanted = flags & OFlags::ACCMODE;
        let covers =
            |mode| mode == OFlags::RDWR || mode == wanted && changes(mode) == changes(flags);
        self.0.iter().any(|&(stream, mode)| stream == identity(&node.stat) && covers(mode))
    }
}

pub(super) fn open(
    caller: &Caller<'_>,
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
            file => return hand_over(&caller.supervisor.listener, caller.id, file?, flags),
        }
    }
    Err(Errno::LOOP)
}

fn create(caller: &Caller<'_>, entry: &Entry, flags: OFlags, mode: u64) -> Result<OwnedFd> {
    caller.supervisor.view.check_creation(entry, false)?;
    // With `O_EXCL` the kernel neither follows a link nor opens a file that was not judged.
    create_at(caller, &entry.folder, &entry.name, flags | OFlags::EXCL, mode)
}

fn create_at(
    caller: &Caller<'_>,
    folder: &Node,
    name: &[u8],
    flags: OFlags,
    mode: u64,
) -> Result<OwnedFd> {
    let mode = NewMode::new(caller, mode)?;
    let file = fs::openat(folder, name, flags | OFlags::CLOEXEC, mode.initial)?;
    if let Some(mode) = mode.correction {
        fs::fchmod(&file, mode)?;
    }
    Ok(file)
}

fn open_existing(caller: &Caller<'_>, node: Node, flags: OFlags, mode: u64) -> Result<Answer> {
    let view = &caller.supervisor.view;
    match node.kind() {
        FileType::Symlink if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
        FileType::Symlink => return Err(Errno::LOOP),
        FileType::Directory if flags.contains(OFlags::CREATE) => return Err(Errno::ISDIR),
        _ if caller.supervisor.streams.allow(&node, flags) => {}
        FileType::CharacterDevice | FileType::BlockDevice => check_device(caller, &node)?,
        _ if changes(flags) => view.check_write(caller, &node)?,
        _ => view.check_read(caller, &node)?,
    }
    if node.kind() == FileType::Fifo && !flags.contains(OFlags::NONBLOCK) {
        return caller.in_background(move |listener, id| open_fifo(listener, id, &node, flags));
    }
    let file = if flags.contains(OFlags::TMPFILE) {
        create_at(caller, &node, b".", flags, mode)?
    } else {
        reopen(&node, flags)?
    };
    hand_over(&caller.supervisor.listener, caller.id, file, flags)
}

fn changes(flags: OFlags) -> bool {
    flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC)
}

fn reopen(node: &Node, flags: OFlags) -> Result<OwnedFd> {
    // A terminal must not become the host's.
    let flags = (flags - OFlags::CREATE - OFlags::NOFOLLOW) | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::io::retry_on_intr(|| fs::open(node.handle(), flags, Mode::empty()))
}

fn hand_over(listener: &Listener, id: u64, file: OwnedFd, flags: OFlags) -> Result<Answer> {
    let close_on_exec = flags.contains(OFlags::CLOEXEC);
    if changes(flags) {
        // Our copy is closed before the answer, since a file cannot be run while it is open for writing.
        listener.give(id, file.as_fd(), close_on_exec).map(Answer::Descriptor)
    } else {
        listener.answer_with(id, file.as_fd(), close_on_exec)
    }
}

/// Waits for the other end, or until the caller is gone.
fn open_fifo(listener: &Listener, id: u64, fifo: &Node, flags: OFlags) -> Result<Answer> {
    let (sender, opened) = mpsc::channel();
    std::thread::scope(|scope| {
        let opener = move || drop(sender.send(reopen(fifo, flags)));
        std::thread::Builder::new().spawn_scoped(scope, opener).map_err(sys::errno)?;
        loop {
            match opened.recv_timeout(Duration::from_millis(100)) {
                Ok(file) => {
                    return listener.give(id, file?.as_fd(), flags.contains(OFlags::CLOEXEC));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(Errno::IO),
                Err(RecvTimeoutError::Timeout) if listener.is_waiting(id) => {}
                // Being the other end for a moment releases the opener.
                Err(RecvTimeoutError::Timeout) => drop(reopen(fifo, OFlags::RDWR)),
            }
        }
    })
    .map(Answer::Descriptor)
}

fn check_device(caller: &Caller<'_>, device: &Node) -> Result<()> {
    let path = device.path()?;
    if path == Path::new("/dev/tty") {
        // To the supervisor this is the host's terminal.
        return Err(Errno::NXIO);
    }
    let allowed = DEVICES.iter().any(|allowed| path == Path::new(allowed))
        || path.strip_prefix("/dev/pts").is_ok_and(|number| holds_master(caller, number))
        || caller.supervisor.view.lists_device(&path);
    if allowed { Ok(()) } else { Err(Errno::ACCESS) }
}

/// Whether the caller has the master side of the terminal with this number.
fn holds_master(caller: &Caller<'_>, number: &Path) -> bool {
    let master = format!("tty-index:\t{}", number.display());
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", caller.thread));
    descriptors.into_iter().flatten().flatten().any(|descriptor| {
        std::fs::read_to_string(descriptor.path())
            .is_ok_and(|info| info.lines().any(|line| line == master))
    })
}
