//! Assembles a seccomp filter. `seccompiler` cannot, as it has no action that asks a supervisor.

use std::mem::offset_of;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use libc::{c_long, seccomp_data, sock_filter};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Allow,
    /// Waits for the supervisor's answer.
    Ask,
    /// Returns this error number, or success for 0, without making the call.
    Fail(i32),
}

/// Applies where the lower 32 bits of an argument, under a mask, have a value.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    argument: usize,
    mask: u32,
    value: u32,
    action: Action,
}

impl Case {
    pub fn masked(argument: usize, mask: u32, value: u32, action: Action) -> Self {
        Self { argument, mask, value, action }
    }

    pub fn equal(argument: usize, value: u32, action: Action) -> Self {
        Self::masked(argument, u32::MAX, value, action)
    }

    pub fn with_flag(argument: usize, flag: u32, action: Action) -> Self {
        Self::masked(argument, flag, flag, action)
    }
}

pub(crate) struct Program(Vec<sock_filter>);

impl Program {
    /// Ends a process that uses another architecture's calls, whose numbers mean other things.
    /// Calls after `newest`, those of x32 among them, appear not to exist.
    pub fn new(newest: u32) -> Self {
        Self(vec![
            load(offset_of!(seccomp_data, arch)),
            skip_unless(BPF_JEQ, AUDIT_ARCH, 1),
            statement(BPF_JMP, 1),
            statement(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
            load(offset_of!(seccomp_data, nr)),
            skip_unless(BPF_JGT, newest, 1),
            answer(Action::Fail(libc::ENOSYS)),
        ])
    }

    /// The first rule for a call decides, and in it the first case that applies.
    pub fn rule(&mut self, call: c_long, cases: &[Case], otherwise: Action) {
        let mut body = Vec::new();
        for case in cases {
            body.extend([
                load(offset_of!(seccomp_data, args) + 8 * case.argument),
                statement(BPF_ALU | BPF_AND, case.mask),
                skip_unless(BPF_JEQ, case.value, 1),
                answer(case.action),
            ]);
        }
        body.push(answer(otherwise));
        let length = body.len().try_into().expect("a rule has few cases");
        self.0.push(skip_unless(BPF_JEQ, call as u32, length));
        self.0.extend(body);
    }

    /// Allows the calls that have no rule.
    pub fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(answer(Action::Allow));
        self.0
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn skip_unless(comparison: u32, k: u32, instructions: u8) -> sock_filter {
    sock_filter { jf: instructions, ..statement(BPF_JMP | comparison, k) }
}

fn answer(action: Action) -> sock_filter {
    let value = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Ask => libc::SECCOMP_RET_USER_NOTIF,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
    };
    statement(BPF_RET, value)
}
