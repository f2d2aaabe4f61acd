//! Unix sockets. The command reaches only those that it has bound itself.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::node::{Entry, Node, identity};
use super::privilege::overriding;
use super::{Supervise, names, sys};

const FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
const MAX_PATH: usize = 107;

#[derive(Default)]
pub(crate) struct UnixSockets {
    /// They are held open, so that no other file gets their numbers.
    files: RefCell<Vec<Node>>,
    /// Abstract names are hashed with this key, which gives the command names of its own.
    key: RandomState,
}

impl UnixSockets {
    pub fn owns(&self, file: &Node) -> bool {
        self.files.borrow().iter().any(|own| identity(&own.stat) == identity(&file.stat))
    }

    pub fn bind(
        &self,
        caller: &Caller<'_, impl Supervise>,
        socket: BorrowedFd<'_>,
        address: &[u8],
    ) -> Result<()> {
        let path = match address.strip_prefix(&FAMILY).ok_or(Errno::INVAL)? {
            // The caller leaves the name to us.
            [] => {
                return sys::bind(
                    socket,
                    &self.abstract_address(&fs::fstat(socket)?.st_ino.to_ne_bytes()),
                );
            }
            name @ [0, ..] => return sys::bind(socket, &self.abstract_address(name)),
            path => until_zero(path),
        };
        let location = caller.locate(libc::AT_FDCWD as u64, path)?;
        let in_use = |errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno };
        let _turn = caller.turn()?;
        let (entry, _) = names::vacant(caller, &location, false).map_err(in_use)?;
        // The file gets the socket's mode.
        fs::fchmod(socket, Mode::from_raw_mode(0o777) - caller.umask()?)?;
        // Programs ask a socket for its path and pass that on, so it is the real one if that fits.
        // During our turn no command can put a link in its way.
        let path = entry.path()?;
        let path = Some(path.as_os_str().as_bytes()).filter(|path| path.len() <= MAX_PATH);
        match caller.supervisor.bind_file(socket, &entry, path) {
            Err(Errno::ACCESS) => overriding(|| bind_in_folder(socket, &entry))?,
            bound => bound?,
        }
        let file = entry.node()?;
        let mut files = self.files.borrow_mut();
        files.retain(|file| fs::fstat(file).is_ok_and(|stat| stat.st_nlink > 0));
        files.push(file);
        Ok(())
    }

    /// The address to connect to in place of the caller's, and the file that must stay open for it.
    pub fn destination(
        &self,
        caller: &Caller<'_, impl Supervise>,
        address: &[u8],
    ) -> Result<(Vec<u8>, Option<Node>)> {
        let path = match address.strip_prefix(&FAMILY).ok_or(Errno::INVAL)? {
            name @ [0, ..] => return Ok((self.abstract_address(name), None)),
            path => until_zero(path),
        };
        let file = caller.locate(libc::AT_FDCWD as u64, path)?.find(caller, true)?;
        if file.kind() != FileType::Socket || !self.owns(&file) {
            return Err(Errno::CONNREFUSED);
        }
        Ok((address_of(file.handle().as_bytes()), Some(file)))
    }

    fn abstract_address(&self, name: &[u8]) -> Vec<u8> {
        let prefix = format!("\0tower-tool-{:016x}-", self.key.hash_one(()));
        // The command has this name from `getsockname`.
        if name.starts_with(prefix.as_bytes()) {
            return [&FAMILY[..], name].concat();
        }
        [&FAMILY[..], format!("{prefix}{:016x}", self.key.hash_one(name)).as_bytes()].concat()
    }
}

/// Binds a socket by way of its folder's handle, so it does not learn its real path.
pub(crate) fn bind_in_folder(socket: BorrowedFd<'_>, entry: &Entry) -> Result<()> {
    // The name alone may be too long to follow the handle.
    let Entry { folder, name } = entry;
    let short = format!(".socket-{}", fs::fstat(socket)?.st_ino);
    let path = format!("{}/{short}", folder.handle());
    sys::bind(socket, &address_of(path.as_bytes()))?;
    fs::renameat_with(folder, &short, folder, &name[..], RenameFlags::NOREPLACE)
        .inspect_err(|_| _ = fs::unlink(path))
}

/// The address of the socket at `path`.
pub(crate) fn address_of(path: &[u8]) -> Vec<u8> {
    [&FAMILY[..], path].concat()
}

fn until_zero(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().take_while(|&byte| byte != 0).collect()
}
