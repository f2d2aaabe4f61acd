//! Working in the sandbox's namespaces. No thread can enter a user namespace, so a short-lived
//! process does it, which shares our memory and our open files.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::Pid;
use rustix::thread::move_into_link_name_space;

use super::covers::Covers;
use crate::supervise::sys::checked;

/// The namespaces of a process in the sandbox.
pub(super) struct Namespaces {
    owner: File,
    mounts: File,
    network: Option<File>,
}

impl Namespaces {
    pub(super) fn of(process: Pid, with_network: bool) -> io::Result<Self> {
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", process.as_raw_pid()));
        let (mounts, network) = (open("mnt")?, with_network.then(|| open("net")).transpose()?);
        Ok(Self { owner: owner(&mounts)?, mounts, network })
    }

    /// Runs `work` in them, with all capabilities there. It must not allocate or take a lock.
    pub(super) fn visit<T>(&self, mut work: impl FnMut() -> T) -> Result<T, Errno> {
        let mut outcome = Err(Errno::CANCELED);
        in_process(&mut || {
            let mut all = [&self.owner, &self.mounts].into_iter().chain(&self.network);
            let entered = all.try_for_each(|it| move_into_link_name_space(it.as_fd(), None));
            outcome = entered.map(|()| work());
        })?;
        outcome
    }
}

/// Mounts the covers around the waiting `shell`, and listens on `addresses` in its network.
pub(super) fn furnish(
    shell: Pid,
    covers: &Covers,
    addresses: &[SocketAddr],
) -> Result<Vec<TcpListener>, String> {
    let mut listeners = Vec::with_capacity(addresses.len());
    let work = || -> Result<(), (&CStr, Errno)> {
        for address in addresses {
            listeners.push(listen(address).map_err(|error| (c"a loopback port", error))?.into());
        }
        covers.mount()
    };
    Namespaces::of(shell, !addresses.is_empty())
        .and_then(|namespaces| Ok(namespaces.visit(work)?))
        .map_err(|error| format!("its namespaces cannot be entered: {error}"))?
        .map_err(|(what, error)| format!("{} cannot be set up: {error}", what.to_string_lossy()))?;
    Ok(listeners)
}

fn listen(address: &SocketAddr) -> rustix::io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    rustix::net::bind(&socket, address)?;
    rustix::net::listen(&socket, 1024)?;
    Ok(socket)
}

/// The user namespace with power over `namespace`. The shell itself may be in one beneath that.
fn owner(namespace: &File) -> io::Result<File> {
    // SAFETY: This request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        let owner = checked(libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS))?;
        Ok(File::from_raw_fd(owner as _))
    }
}

/// Runs `work` in a new process, and waits for it. `work` must not allocate or take a lock, since
/// that process could be killed while it holds one.
fn in_process(mut work: &mut dyn FnMut()) -> Result<(), Errno> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: This is the reference that `in_process` passed, and that waits until we are done.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }

    let mut stack = Box::<[u128]>::new_uninit_slice(16 * 1024);
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES;
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: As in `posix_spawn`, `CLONE_VFORK` stops this thread until the process has ended, so
    // the process has `stack`, `work` and the thread's locals to itself. Signals are blocked, so
    // none of the host's handlers runs in it. Each set of signals is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let process = checked(libc::clone(enter, top, flags, (&raw mut work).cast()));
        let result =
            process.map(|process| _ = libc::waitpid(process as _, null_mut(), libc::__WALL));
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        result
    }
}
