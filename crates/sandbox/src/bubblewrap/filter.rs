//! Which system calls go to the supervisor, and which fail. The namespaces see to the rest.

use libc::{ENOSYS, EPERM, c_long, sock_filter};

use super::sockets::SOCKETS;
use super::supervisor::Supervisor;
use crate::supervise::bpf::Action::{Allow, Ask, Fail};
use crate::supervise::bpf::{Case, Program};
use crate::supervise::calls::Calls;

/// `file_setattr`. A later call might make a name or a connection.
const NEWEST_CALL: u32 = 469;
const SOCKET_TYPE: u32 = 0xf;

/// Programs take these for missing from the kernel, and most have another way.
const ABSENT: &[c_long] = &[
    // The filter cannot see its flags, which lie in memory.
    libc::SYS_clone3,
    // They connect and create with no call that the filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // The session's keys are shared with the host.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // It can stall the supervisor while that reads memory.
    libc::SYS_userfaultfd,
];

/// Bubblewrap itself runs under this filter too. All that it asks for proceeds.
pub(super) fn program(reserves_names: bool) -> Vec<sock_filter> {
    let mut program = Program::new(NEWEST_CALL);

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

    // A listener of the command's own would be asked in place of ours, once ours is gone.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    program.rule(libc::SYS_seccomp, &[Case::with_flag(1, listener, Fail(EPERM))], Allow);

    // The supervisor could not reach the descriptors of a process that is not dumpable.
    let undumpable = libc::PR_SET_DUMPABLE as u32;
    program.rule(libc::SYS_prctl, &[Case::equal(0, undumpable, Ask)], Allow);

    if reserves_names {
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
        program.rule(libc::SYS_truncate, &[], Ask);
        // Its flags lie in memory. It has no handler, so it appears not to exist.
        program.rule(libc::SYS_openat2, &[], Ask);
        Calls::<Supervisor>::CHANGING.iter().for_each(|&(call, _)| program.rule(call, &[], Ask));
    }
    // Even with no reserved name, a socket of the host must not be moved into the place of an own one.
    for &(call, _) in Calls::MOVING.iter().chain(SOCKETS) {
        program.rule(call, &[], Ask);
    }
    ABSENT.iter().for_each(|&call| program.rule(call, &[], Fail(ENOSYS)));
    program.finish()
}
