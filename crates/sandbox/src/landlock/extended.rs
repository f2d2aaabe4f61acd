//! Reads extended attributes for the command. Those of a hidden file may be secret too, such as the
//! address that it was downloaded from.

use rustix::fs;
use rustix::io::{Errno, Result};

use super::supervisor::Caller;
use crate::supervise::attributes::XATTR_SIZE_MAX;
use crate::supervise::listener::Answer;
use crate::supervise::node::Node;

pub(super) fn get(
    caller: &Caller<'_>,
    node: Node,
    name: u64,
    to: u64,
    room: u64,
) -> Result<Answer> {
    let name = caller.string(name)?;
    read(caller, &node, to, room, |buffer| fs::getxattr(node.handle(), name, buffer))
}

pub(super) fn list(caller: &Caller<'_>, node: Node, to: u64, room: u64) -> Result<Answer> {
    read(caller, &node, to, room, |buffer| fs::listxattr(node.handle(), buffer))
}

/// With no `room`, the caller asks only for the length.
fn read(
    caller: &Caller<'_>,
    node: &Node,
    to: u64,
    room: u64,
    fill: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result<Answer> {
    // `ls -l` would complain of each hidden file, so it appears to be on a file system without any.
    caller.supervisor.view.check_read(caller, node).map_err(|_| Errno::NOTSUP)?;
    let mut buffer = vec![0; room.min(XATTR_SIZE_MAX) as usize];
    let length = fill(&mut buffer)?;
    buffer.truncate(length);
    caller.write(to, &buffer).map(|()| Answer::Value(length as i32))
}
