//! Changes a file's mode, owner, times, length and extended attributes for the command. Landlock
//! has no say in these, and a read-only mount covers neither a stream nor a file that is new.

use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::Supervise;
use super::caller::Caller;
use super::listener::Answer;
use super::node::Node;
use super::privilege::overriding;

/// The kernel's limit on the value of an extended attribute.
pub(crate) const XATTR_SIZE_MAX: u64 = 65536;

fn change(
    caller: &Caller<'_, impl Supervise>,
    node: &Node,
    act: impl Fn(String) -> Result<()>,
) -> Result<Answer> {
    Supervise::check_change(caller, node)?;
    overriding(|| act(node.handle())).map(|()| Answer::Done)
}

pub(super) fn chmod(caller: &Caller<'_, impl Supervise>, node: Node, mode: u64) -> Result<Answer> {
    change(caller, &node, |file| fs::chmod(file, Mode::from_raw_mode(mode as u32)))
}

pub(super) fn chown(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    user: u64,
    group: u64,
) -> Result<Answer> {
    let given = |id: u64| Some(id as u32).filter(|&id| id != u32::MAX);
    change(caller, &node, |file| {
        fs::chown(file, given(user).map(Uid::from_raw), given(group).map(Gid::from_raw))
    })
}

pub(super) fn truncate(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    length: u64,
) -> Result<Answer> {
    change(caller, &node, |file| match node.kind() {
        FileType::RegularFile => {
            fs::ftruncate(fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, length)
        }
        FileType::Directory => Err(Errno::ISDIR),
        _ => Err(Errno::INVAL),
    })
}

pub(super) fn set_extended(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    arguments: [u64; 6],
) -> Result<Answer> {
    let [_, name, value, length, flags, _] = arguments;
    if length > XATTR_SIZE_MAX {
        return Err(Errno::TOOBIG);
    }
    let (name, value) = (caller.string(name)?, caller.bytes(value, length as usize)?);
    change(caller, &node, |file| {
        fs::setxattr(file, &name[..], &value, XattrFlags::from_bits_retain(flags as u32))
    })
}

pub(super) fn remove_extended(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    name: u64,
) -> Result<Answer> {
    let name = caller.string(name)?;
    change(caller, &node, |file| fs::removexattr(file, &name[..]))
}

pub(super) fn utimens(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    times: u64,
) -> Result<Answer> {
    set_times(caller, &node, times, |nanoseconds: [i64; 4]| nanoseconds)
}

#[cfg(target_arch = "x86_64")]
pub(super) fn utimes(
    caller: &Caller<'_, impl Supervise>,
    node: Node,
    times: u64,
) -> Result<Answer> {
    set_times(caller, &node, times, |[accessed, micros, modified, more_micros]: [i64; 4]| {
        [accessed, micros.saturating_mul(1000), modified, more_micros.saturating_mul(1000)]
    })
}

#[cfg(target_arch = "x86_64")]
pub(super) fn utime(caller: &Caller<'_, impl Supervise>, node: Node, times: u64) -> Result<Answer> {
    set_times(caller, &node, times, |[accessed, modified]: [i64; 2]| [accessed, 0, modified, 0])
}

/// `convert` gives seconds and nanoseconds of the access, and then of the change.
fn set_times<const N: usize>(
    caller: &Caller<'_, impl Supervise>,
    node: &Node,
    address: u64,
    convert: fn([i64; N]) -> [i64; 4],
) -> Result<Answer> {
    // Scripts `touch` a log file that is set to `/dev/null`.
    if address == 0 && node.kind() == FileType::CharacterDevice {
        return Ok(Answer::Done);
    }
    let times = if address == 0 {
        [0, fs::UTIME_NOW, 0, fs::UTIME_NOW]
    } else {
        let bytes = caller.bytes(address, 8 * N)?;
        convert(std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index])))
    };
    let times = Timestamps {
        last_access: Timespec { tv_sec: times[0], tv_nsec: times[1] },
        last_modification: Timespec { tv_sec: times[2], tv_nsec: times[3] },
    };
    change(caller, node, |file| fs::utimensat(CWD, file, &times, AtFlags::empty()))
}
