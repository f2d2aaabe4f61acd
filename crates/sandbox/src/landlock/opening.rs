//! Which existing files the command may open.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, FileType, OFlags};
use rustix::io::{Errno, Result};

use super::supervisor::Caller;
use super::view::DEVICES;
use crate::supervise::node::{Identity, Node, identity};
use crate::supervise::open::changes;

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

pub(super) fn check(caller: &Caller<'_>, node: &Node, flags: OFlags) -> Result<()> {
    let view = &caller.supervisor.view;
    match node.kind() {
        _ if caller.supervisor.streams.allow(node, flags) => Ok(()),
        FileType::CharacterDevice | FileType::BlockDevice => check_device(caller, node),
        _ if changes(flags) => view.check_write(caller, node),
        _ => view.check_read(caller, node),
    }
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
