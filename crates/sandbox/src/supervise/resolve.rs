//! Finds the file that a path means to the caller. Nothing here grants access: the backend judges the result.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::Supervise;
use super::caller::Caller;
use super::node::{Entry, Node};

/// As many as the kernel follows.
pub(crate) const MAX_LINKS: usize = 40;

pub(crate) struct Location {
    /// Where a relative path starts.
    pub base: Option<Node>,
    pub path: Vec<u8>,
}

impl Location {
    fn base(&self) -> BorrowedFd<'_> {
        self.base.as_ref().map_or(CWD, AsFd::as_fd)
    }

    pub fn find(&self, caller: &Caller<'_, impl Supervise>, follow: bool) -> Result<Node> {
        resolve(caller, self.base(), &self.path, follow)
    }

    /// Like `find`, under `AT_` flags.
    pub fn target(self, caller: &Caller<'_, impl Supervise>, flags: i32) -> Result<Node> {
        if self.path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.base.ok_or(Errno::NOENT);
        }
        self.find(caller, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    }

    /// Resolves all but the last component.
    pub fn entry(&self, caller: &Caller<'_, impl Supervise>) -> Result<Entry> {
        let path = &self.path[..];
        let (folder, name) = match path.iter().rposition(|&byte| byte != b'/') {
            None => (path, &b"."[..]),
            Some(last) => match path[..last].iter().rposition(|&byte| byte == b'/') {
                None => (&b"."[..], path),
                Some(slash) => path.split_at(slash + 1),
            },
        };
        Ok(Entry { folder: resolve(caller, self.base(), folder, true)?, name: name.to_vec() })
    }
}

fn resolve(
    caller: &Caller<'_, impl Supervise>,
    base: BorrowedFd<'_>,
    path: &[u8],
    follow: bool,
) -> Result<Node> {
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(OFlags::NOFOLLOW, !follow);
    let (start, rest) = match caller.supervisor.root() {
        Some(root) if path.starts_with(b"/") => (root.as_fd(), [b".", path].concat()),
        _ => (base, path.to_vec()),
    };
    match fs::openat2(start, rest, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::LOOP) => walk(caller, base, path, follow),
        found => Node::new(found?),
    }
}

/// Follows links one by one, since any may lead through `/proc/self`, which the kernel would take
/// to mean the host.
fn walk(
    caller: &Caller<'_, impl Supervise>,
    base: BorrowedFd<'_>,
    path: &[u8],
    follow: bool,
) -> Result<Node> {
    let mut rest = Vec::new();
    push_components(&mut rest, path);
    let mut here: Option<Node> = None;
    let mut links = 0;
    while let Some(name) = rest.pop() {
        let folder = here.as_ref().map_or(base, AsFd::as_fd);
        let next = match caller.supervisor.root() {
            Some(root) if name == b"/" => Node::open(root, b".", OFlags::empty())?,
            _ => Node::open(folder, &name, OFlags::NOFOLLOW)?,
        };
        if next.kind() != FileType::Symlink || (rest.is_empty() && !follow) {
            here = Some(next);
            continue;
        }
        links += 1;
        if links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let in_procfs = next.is_in_procfs()?;
        if in_procfs && let Some(owner) = owner_in_procfs(&next.path()?) {
            // Such a link leads to an open file, which may have no path.
            caller.supervisor.check_process(owner).map_err(|_| Errno::ACCESS)?;
            here = Some(Node::open(folder, &name, OFlags::empty())?);
            continue;
        }
        let target = match &name[..] {
            b"self" if in_procfs => caller.own_id("NStgid:")?.into_bytes(),
            b"thread-self" if in_procfs => {
                format!("{}/task/{}", caller.own_id("NStgid:")?, caller.own_id("NSpid:")?)
                    .into_bytes()
            }
            _ => fs::readlinkat(&next, c"", Vec::new())?.into_bytes(),
        };
        push_components(&mut rest, &target);
    }
    here.ok_or(Errno::NOENT)
}

/// The process that a path under `/proc` tells of.
pub(crate) fn owner_in_procfs(path: &Path) -> Option<i32> {
    let folder = path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?;
    folder.trim_end_matches(" (deleted)").parse().ok()
}

/// The first component ends up on top.
fn push_components(stack: &mut Vec<Vec<u8>>, path: &[u8]) {
    if path.ends_with(b"/") {
        stack.push(b".".to_vec());
    }
    stack.extend(
        path.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty()).map(<[u8]>::to_vec),
    );
    if path.starts_with(b"/") {
        stack.push(b"/".to_vec());
    }
}
