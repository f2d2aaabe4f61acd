//! The standard streams that the command was started with.

use std::os::fd::OwnedFd;

use rustix::fs::{self, OFlags};
use rustix::io::Result;

use super::node::{Identity, Node, identity};
use super::open::changes;

/// The command may open them again, as `/dev/stderr` does, wherever they lie. That gives it no more
/// access than it has.
pub(crate) struct Streams(Vec<(Identity, OFlags)>);

impl Streams {
    pub fn new(streams: &[OwnedFd]) -> Result<Self> {
        let describe = |stream| {
            Ok((identity(&fs::fstat(stream)?), fs::fcntl_getfl(stream)? & OFlags::ACCMODE))
        };
        streams.iter().map(describe).collect::<Result<_>>().map(Self)
    }

    pub fn allow(&self, node: &Node, flags: OFlags) -> bool {
        let wanted = flags & OFlags::ACCMODE;
        let covers =
            |mode| mode == OFlags::RDWR || mode == wanted && changes(mode) == changes(flags);
        self.0.iter().any(|&(stream, mode)| stream == identity(&node.stat) && covers(mode))
    }
}
