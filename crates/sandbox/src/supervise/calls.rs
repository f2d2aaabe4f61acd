//! The calls that the supervisor answers under each backend, and where each has its arguments.

use std::marker::PhantomData;

use libc::c_long;
use rustix::io::Result;

use super::caller::Caller;
use super::listener::Answer;
use super::{Supervise, attributes, names, open, privilege, signals};

pub(crate) type Handler<S> = fn(&Caller<'_, S>, [u64; 6]) -> Result<Answer>;

const CWD: u64 = libc::AT_FDCWD as u64;
const NOFOLLOW: u64 = libc::AT_SYMLINK_NOFOLLOW as u64;

const SYS_FCHMODAT2: c_long = 452;
#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
/// `libc` lacks it for some targets.
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

pub(crate) struct Calls<S>(PhantomData<S>);

#[rustfmt::skip]
impl<S: Supervise + 'static> Calls<S> {
    pub const SHARED: &'static [(c_long, Handler<S>)] = &[
        (libc::SYS_openat, |c, a| open::open(c, c.at(a[0], a[1])?, a[2], a[3])),
        (libc::SYS_mkdirat, |c, a| names::make_folder(c, c.at(a[0], a[1])?, a[2])),
        (libc::SYS_mknodat, |c, a| names::make_node(c, c.at(a[0], a[1])?, a[2])),
        (libc::SYS_symlinkat, |c, a| names::symlink(c, a[0], c.at(a[1], a[2])?)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, |c, a| open::open(c, c.at(CWD, a[0])?, a[1], a[2])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, |c, a| open::open(c, c.at(CWD, a[0])?, (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mkdir, |c, a| names::make_folder(c, c.at(CWD, a[0])?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, |c, a| names::make_node(c, c.at(CWD, a[0])?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_symlink, |c, a| names::symlink(c, a[0], c.at(CWD, a[1])?)),
        (libc::SYS_unlinkat, |c, a| names::remove(c, c.at(a[0], a[1])?, a[2])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_unlink, |c, a| names::remove(c, c.at(CWD, a[0])?, 0)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_rmdir, |c, a| names::remove(c, c.at(CWD, a[0])?, libc::AT_REMOVEDIR as u64)),

        (libc::SYS_linkat, |c, a| names::link(c, c.at(a[0], a[1])?, c.at(a[2], a[3])?, a[4])),
        (SYS_RENAMEAT, |c, a| names::rename(c, c.at(a[0], a[1])?, c.at(a[2], a[3])?, 0)),
        (libc::SYS_renameat2, |c, a| names::rename(c, c.at(a[0], a[1])?, c.at(a[2], a[3])?, a[4])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_link, |c, a| names::link(c, c.at(CWD, a[0])?, c.at(CWD, a[1])?, 0)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_rename, |c, a| names::rename(c, c.at(CWD, a[0])?, c.at(CWD, a[1])?, 0)),

        (libc::SYS_truncate, |c, a| attributes::truncate(c, c.file(CWD, a[0], 0)?, a[1])),
        (libc::SYS_fchmod, |c, a| attributes::chmod(c, c.descriptor(a[0])?, a[1])),
        (libc::SYS_fchmodat, |c, a| attributes::chmod(c, c.file(a[0], a[1], 0)?, a[2])),
        (SYS_FCHMODAT2, |c, a| attributes::chmod(c, c.file(a[0], a[1], a[3])?, a[2])),
        (libc::SYS_fchown, |c, a| attributes::chown(c, c.descriptor(a[0])?, a[1], a[2])),
        (libc::SYS_fchownat, |c, a| attributes::chown(c, c.file(a[0], a[1], a[4])?, a[2], a[3])),
        (libc::SYS_utimensat, |c, a| attributes::utimens(c, c.file_or_descriptor(a[0], a[1], a[3])?, a[2])),
        (libc::SYS_setxattr, |c, a| attributes::set_extended(c, c.file(CWD, a[0], 0)?, a)),
        (libc::SYS_lsetxattr, |c, a| attributes::set_extended(c, c.file(CWD, a[0], NOFOLLOW)?, a)),
        (libc::SYS_fsetxattr, |c, a| attributes::set_extended(c, c.descriptor(a[0])?, a)),
        (libc::SYS_removexattr, |c, a| attributes::remove_extended(c, c.file(CWD, a[0], 0)?, a[1])),
        (libc::SYS_lremovexattr, |c, a| attributes::remove_extended(c, c.file(CWD, a[0], NOFOLLOW)?, a[1])),
        (libc::SYS_fremovexattr, |c, a| attributes::remove_extended(c, c.descriptor(a[0])?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, |c, a| attributes::chmod(c, c.file(CWD, a[0], 0)?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chown, |c, a| attributes::chown(c, c.file(CWD, a[0], 0)?, a[1], a[2])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_lchown, |c, a| attributes::chown(c, c.file(CWD, a[0], NOFOLLOW)?, a[1], a[2])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utime, |c, a| attributes::utime(c, c.file(CWD, a[0], 0)?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utimes, |c, a| attributes::utimes(c, c.file(CWD, a[0], 0)?, a[1])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_futimesat, |c, a| attributes::utimes(c, c.file_or_descriptor(a[0], a[1], 0)?, a[2])),

        // The filter asks only about writing, and only for root.
        (libc::SYS_faccessat, |c, a| privilege::access(c, c.file(a[0], a[1], 0), a[2])),
        (libc::SYS_faccessat2, |c, a| privilege::access(c, c.file(a[0], a[1], a[3]), a[2])),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_access, |c, a| privilege::access(c, c.file(CWD, a[0], 0), a[1])),

        // The filter asks only about `SIGCHLD`.
        (libc::SYS_rt_sigaction, |c, a| signals::set_action(c, a[1])),
    ];
}
