//! Which existing files the command may open.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, OFlags};
use rustix::io::{Errno, Result};

use super::supervisor::Caller;
use super::view::DEVICES;
use crate::supervise::node::Node;
use crate::supervise::open::changes;

/// Returns the file to open for `node`.
pub(super) fn check(caller: &Caller<'_>, node: Node, flags: OFlags) -> Result<Node> {
    let view = &caller.supervisor.view;
    match node.kind() {
        // To the supervisor this is the host's terminal.
        FileType::CharacterDevice if node.is_any_terminal() => return own_terminal(caller),
        _ if caller.supervisor.streams.allow(&node, flags) => {}
        FileType::CharacterDevice | FileType::BlockDevice => check_device(caller, &node)?,
        _ if changes(flags) => view.check_write(caller, &node)?,
        _ => view.check_read(caller, &node)?,
    }
    Ok(node)
}

/// What `/dev/tty` means to the caller. A prompt for a password opens it.
fn own_terminal(caller: &Caller<'_>) -> Result<Node> {
    let path = caller.terminal().or_else(|| caller.supervisor.terminal.clone());
    Node::open(CWD, path.ok_or(Errno::NXIO)?.as_os_str().as_bytes(), OFlags::NOFOLLOW)
}

fn check_device(caller: &Caller<'_>, device: &Node) -> Result<()> {
    let path = device.path()?;
    let allowed = DEVICES.iter().any(|allowed| path == Path::new(allowed))
        || path.strip_prefix("/dev/pts").is_ok_and(|number| holds_master(caller, number))
        || caller.terminal().as_ref() == Some(&path)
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
