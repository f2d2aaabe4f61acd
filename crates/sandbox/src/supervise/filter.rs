//! The rules that keep a command from passing the supervisor by, under each backend.

use libc::{ENOSYS, EPERM, c_long};

use super::bpf::Action::{Allow, Ask, Fail};
use super::bpf::{Case, Program};
use super::privilege;

/// `mseal`. Later calls include new ways to change a file's attributes.
const NEWEST_CALL: u32 = 462;

/// Programs take these for missing from the kernel, and most have another way.
const ABSENT: &[c_long] = &[
    // The filter cannot see its flags, which lie in memory.
    libc::SYS_clone3,
    // They do anything at all, with no call that the filter sees.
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

/// The start of a backend's filter.
pub(crate) fn shared() -> Program {
    let mut program = Program::new(NEWEST_CALL);

    // A listener of the command's own would be asked in place of ours, once ours is gone.
    let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    program.rule(libc::SYS_seccomp, &[Case::with_flag(1, listener, Fail(EPERM))], Allow);

    let of_children = [Case::equal(1, 0, Allow), Case::equal(0, libc::SIGCHLD as u32, Ask)];
    program.rule(libc::SYS_rt_sigaction, &of_children, Allow);

    // The supervisor may be able to write where the command's own rights say no.
    let action = if privilege::is_held() { Ask } else { Allow };
    let for_writing = |mode| [Case::with_flag(mode, libc::W_OK as u32, action)];
    program.rule(libc::SYS_faccessat, &for_writing(2), Allow);
    program.rule(libc::SYS_faccessat2, &for_writing(2), Allow);
    #[cfg(target_arch = "x86_64")]
    program.rule(libc::SYS_access, &for_writing(1), Allow);

    ABSENT.iter().for_each(|&call| program.rule(call, &[], Fail(ENOSYS)));
    program
}
