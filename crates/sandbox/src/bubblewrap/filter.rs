//! Which system calls go to the supervisor, and which fail. The namespaces see to the rest.

use libc::{EPERM, sock_filter};

use super::sockets::SOCKETS;
use crate::supervise::bpf::Action::{Allow, Ask, Fail};
use crate::supervise::bpf::Case;
use crate::supervise::calls::Calls;
use crate::supervise::filter::shared;

const SOCKET_TYPE: u32 = 0xf;

/// Bubblewrap itself runs under this filter too. All that it asks for proceeds.
pub(super) fn program() -> Vec<sock_filter> {
    let mut program = shared();

    // These fail once the command runs.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        program.rule(call, &[Case::with_flag(0, libc::CLONE_NEWUSER as u32, Ask)], Allow);
    }

    let kind = |kind: i32| Case::masked(1, SOCKET_TYPE, kind as u32, Allow);
    let unix = [kind(libc::SOCK_STREAM), kind(libc::SOCK_SEQPACKET)];
    program.rule(libc::SYS_socketpair, &unix, Ask);
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
        .map(|it| Case::equal(0, it as u32, Allow));
    program.rule(libc::SYS_socket, &families, Ask);

    // These type into the user's terminal.
    let forging = [libc::TIOCSTI, libc::TIOCLINUX].map(|it| Case::equal(1, it as u32, Fail(EPERM)));
    program.rule(libc::SYS_ioctl, &forging, Allow);

    // The supervisor could not reach the descriptors of a process that is not dumpable.
    let undumpable = libc::PR_SET_DUMPABLE as u32;
    program.rule(libc::SYS_prctl, &[Case::equal(0, undumpable, Ask)], Allow);

    // The mounts see to reading.
    let harmless = |flags| {
        let changes = libc::O_CREAT | libc::O_TRUNC | libc::O_ACCMODE;
        [
            Case::with_flag(flags, libc::O_PATH as u32, Allow),
            Case::masked(flags, changes as u32, 0, Allow),
        ]
    };
    program.rule(libc::SYS_openat, &harmless(2), Ask);
    #[cfg(target_arch = "x86_64")]
    program.rule(libc::SYS_open, &harmless(1), Ask);
    // Its flags lie in memory. It has no handler, so to the command it appears not to exist.
    program.rule(libc::SYS_openat2, &[], Ask);

    for &(call, _) in Calls::SHARED.iter().chain(SOCKETS) {
        program.rule(call, &[], Ask);
    }
    program.finish()
}
