//! The calls that the supervisor answers, and where each has its arguments.

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};

use super::supervisor::Supervisor;
use super::{extended, processes, sockets};
use crate::supervise::calls::Calls;
use crate::supervise::sockets::pair;

type Handler = crate::supervise::calls::Handler<Supervisor>;

const CWD: u64 = AT_FDCWD as u64;
const NOFOLLOW: u64 = AT_SYMLINK_NOFOLLOW as u64;

pub(super) const HANDLERS: &[&[(c_long, Handler)]] = &[Calls::SHARED, EXTENDED, OTHERS];

/// Their first argument is a process, or 0 for the caller.
pub(super) const ON_A_PROCESS: &[c_long] = &[
    libc::SYS_prlimit64,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
    libc::SYS_tgkill,
    libc::SYS_tkill,
];

pub(super) fn handler(call: c_long) -> Option<Handler> {
    if ON_A_PROCESS.contains(&call) {
        return Some(|c, a| processes::act_on(c, a[0]));
    }
    let mut handlers = HANDLERS.iter().copied().flatten();
    handlers.find(|(number, _)| *number == call).map(|(_, handler)| *handler)
}

#[rustfmt::skip]
const EXTENDED: &[(c_long, Handler)] = &[
    (libc::SYS_getxattr, |c, a| extended::get(c, c.file(CWD, a[0], 0)?, a[1], a[2], a[3])),
    (libc::SYS_lgetxattr, |c, a| extended::get(c, c.file(CWD, a[0], NOFOLLOW)?, a[1], a[2], a[3])),
    (libc::SYS_listxattr, |c, a| extended::list(c, c.file(CWD, a[0], 0)?, a[1], a[2])),
    (libc::SYS_llistxattr, |c, a| extended::list(c, c.file(CWD, a[0], NOFOLLOW)?, a[1], a[2])),
];

const IOPRIO_WHO_PROCESS: u64 = 1;

#[rustfmt::skip]
const OTHERS: &[(c_long, Handler)] = &[
    (libc::SYS_socket, |c, a| sockets::socket(c, a[0], a[1], a[2])),
    (libc::SYS_socketpair, |c, a| pair(c, a[0], a[1], a[3])),
    (libc::SYS_bind, |c, a| sockets::bind(c, a[0], a[1], a[2])),
    (libc::SYS_listen, |c, a| sockets::listen(c, a[0], a[1])),
    (libc::SYS_connect, |c, a| sockets::connect(c, a[0], a[1], a[2])),
    (libc::SYS_kill, |c, a| processes::signal(c, a[0])),
    // The filter asks only about `F_SETOWN`.
    (libc::SYS_fcntl, |c, a| processes::signal(c, a[2])),
    (libc::SYS_setpriority, |c, a| processes::prioritize(c, a[0] == libc::PRIO_PROCESS as u64, a[1])),
    (libc::SYS_ioprio_set, |c, a| processes::prioritize(c, a[0] == IOPRIO_WHO_PROCESS, a[1])),
    (libc::SYS_clone, |c, _| processes::fork(c)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_fork, |c, _| processes::fork(c)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_vfork, |c, _| processes::fork(c)),
];
