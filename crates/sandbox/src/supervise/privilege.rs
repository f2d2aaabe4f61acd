//! Lets root change another user's files in the writable folders, as in a container with a mounted
//! checkout.
//!
//! The command has no capabilities. The supervisor keeps two in reserve, and uses them only for a
//! change that it has allowed. It never looks up a path with them, so they open no folder elsewhere.

use rustix::fs::{self, Access, AtFlags, CWD};
use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::Supervise;
use super::caller::Caller;
use super::listener::Answer;
use super::node::Node;

/// Those that this thread may use to pass over a file's mode and its owner.
fn reserve() -> Result<CapabilitySet> {
    Ok(capabilities(None)?.permitted & (CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER))
}

fn set(permitted: CapabilitySet, effective: CapabilitySet) -> Result<()> {
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective, permitted, inheritable })
}

pub(crate) fn is_held() -> bool {
    reserve().is_ok_and(|reserve| !reserve.is_empty())
}

/// Leaves this thread no capability in effect, and for good none but the reserve.
pub(crate) fn keep_only_reserve() -> Result<()> {
    set(reserve()?, CapabilitySet::empty())
}

/// Of this thread, for good. It does not allocate, so it may follow a fork.
pub(crate) fn drop_all() -> Result<()> {
    set(CapabilitySet::empty(), CapabilitySet::empty())
}

/// Makes a change that has been allowed. If the kernel refuses it, tries again with the reserve.
pub(super) fn overriding<T>(change: impl Fn() -> Result<T>) -> Result<T> {
    match change() {
        Err(Errno::ACCESS | Errno::PERM) if is_held() => {
            let reserve = reserve()?;
            set(reserve, reserve)?;
            let result = change();
            // The panic ends the supervisor, which must not go on with them.
            set(reserve, CapabilitySet::empty()).expect("a capability can always be lowered");
            result
        }
        result => result,
    }
}

/// Answers an `access` that asks about writing, which npm and pip do before they try.
pub(super) fn access(
    caller: &Caller<'_, impl Supervise>,
    node: Result<Node>,
    mode: u64,
) -> Result<Answer> {
    let mode = Access::from_bits_retain(mode as _);
    let may_write = |node: Node| {
        Supervise::check_change(caller, &node)?;
        overriding(|| fs::accessat(CWD, node.handle(), mode, AtFlags::EACCESS))
    };
    // The call changes nothing, so the kernel may have the last word.
    Ok(node.and_then(may_write).map_or(Answer::Proceed, |()| Answer::Done))
}
