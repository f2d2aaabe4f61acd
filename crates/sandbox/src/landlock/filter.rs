//! Which system calls the command makes itself, which it asks the supervisor for, and which fail.

use libc::{ENOSYS, ENOTTY, EOPNOTSUPP, EPERM, c_long, sock_filter};

use super::calls;
use crate::supervise::bpf::Action::{Allow, Ask, Fail};
use crate::supervise::bpf::Case;
use crate::supervise::filter::shared;

/// Programs take these for missing from the kernel, and most have another way.
const ABSENT: &[c_long] = &[
    // They open files in ways that the filter cannot judge.
    libc::SYS_openat2,
    libc::SYS_open_by_handle_at,
    libc::SYS_fanotify_init,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_uselib,
    // The descriptor could be swapped after the supervisor had looked at it.
    libc::SYS_pidfd_send_signal,
    // They name objects that are shared with the host.
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    // They look into the kernel, or enter a namespace.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    libc::SYS_setns,
];

const NAMESPACES: i32 = libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;

const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const FS_IOC_FIEMAP: u32 = 0xc020_660b;

pub(super) fn program(counts_processes: bool) -> Vec<sock_filter> {
    let mut program = shared();

    // A descriptor from `O_PATH` gives no access.
    let only_a_path = |flags| [Case::with_flag(flags, libc::O_PATH as u32, Allow)];
    program.rule(libc::SYS_openat, &only_a_path(2), Ask);
    #[cfg(target_arch = "x86_64")]
    program.rule(libc::SYS_open, &only_a_path(1), Ask);

    program.rule(libc::SYS_ioctl, &ioctls(), Fail(ENOTTY));

    // The owner of a descriptor gets signals from it.
    let owners =
        [Case::equal(1, libc::F_SETOWN as u32, Ask), Case::equal(1, F_SETOWN_EX, Fail(EPERM))];
    program.rule(libc::SYS_fcntl, &owners, Allow);

    // Fast Open connects without `connect`.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        program.rule(
            call,
            &[Case::with_flag(flags, libc::MSG_FASTOPEN as u32, Fail(EOPNOTSUPP))],
            Allow,
        );
    }

    let no_namespace = |action| [Case::masked(0, NAMESPACES as u32, 0, action)];
    let fork = if counts_processes { Ask } else { Allow };
    program.rule(libc::SYS_unshare, &no_namespace(Allow), Fail(EPERM));
    program.rule(libc::SYS_clone, &no_namespace(fork), Fail(EPERM));
    #[cfg(target_arch = "x86_64")]
    for call in [libc::SYS_fork, libc::SYS_vfork] {
        program.rule(call, &[], fork);
    }

    // The supervisor could not read the paths of a process that is not dumpable.
    program.rule(libc::SYS_prctl, &[Case::equal(0, libc::PR_SET_DUMPABLE as u32, Fail(0))], Allow);

    for &call in calls::ON_A_PROCESS {
        program.rule(call, &[Case::equal(0, 0, Allow)], Ask);
    }
    for &(call, _) in calls::HANDLERS.iter().copied().flatten() {
        program.rule(call, &[], Ask);
    }
    for &call in ABSENT {
        program.rule(call, &[], Fail(ENOSYS));
    }
    program.finish()
}

/// File systems have many requests that change a file through a descriptor that is only open for
/// reading, so this lists what is allowed.
fn ioctls() -> [Case; 12] {
    let request = |request: u32, action| Case::equal(1, request, action);
    let family = |family: u8| Case::masked(1, 0xff00, u32::from(family) << 8, Allow);
    [
        // These type into the user's terminal, or take it over.
        request(libc::TIOCSTI as u32, Fail(EPERM)),
        request(libc::TIOCLINUX as u32, Fail(EPERM)),
        request(libc::TIOCCONS as u32, Fail(EPERM)),
        request(libc::TIOCSETD as u32, Fail(EPERM)),
        request(FIOSETOWN, Fail(EPERM)),
        request(SIOCSPGRP, Fail(EPERM)),
        // Terminals, and sockets.
        family(b'T'),
        family(0x89),
        request(libc::FICLONE as u32, Allow),
        request(libc::FICLONERANGE as u32, Allow),
        request(libc::FS_IOC_GETFLAGS as u32, Allow),
        request(FS_IOC_FIEMAP, Allow),
    ]
}
