//! Limits on memory and processes. Only a control group counts all of a command's processes
//! together, and only it holds for root.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::process::Pid;

use crate::Limits;

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "tower-tool-";
const MEND: &str = "Run as root with a writable /sys/fs/cgroup, or in a group that is delegated \
                    to you, as `systemd-run --user --scope` gives, or drop the limit";

/// The control groups of one command. Dropping them removes them.
#[derive(Debug, Default)]
pub(crate) struct Cgroups {
    /// Each is locked for as long as it is in use.
    folders: Vec<(PathBuf, File)>,
    members: Vec<File>,
    process_rlimit: Option<u32>,
}

impl Cgroups {
    pub(super) fn new(limits: Limits) -> Result<Self, String> {
        if limits.memory == Some(0) || limits.processes == Some(0) {
            return Err("no command can run within a limit of 0".into());
        }
        let mut groups = Self::default();
        if let Some(bytes) = limits.memory {
            let limited = groups.create("memory").and_then(|group| limit_memory(&group, bytes));
            limited.map_err(|error| format!("memory cannot be limited: {error}. {MEND}"))?;
        }
        if let Some(count) = limits.processes {
            match groups.create("pids").and_then(|group| set(&group, "pids.max", count.into())) {
                Ok(()) => {}
                Err(_) if !rustix::process::getuid().is_root() => {
                    groups.process_rlimit = Some(count)
                }
                Err(error) => return Err(format!("processes cannot be limited: {error}. {MEND}")),
            }
        }
        Ok(groups)
    }

    /// A process joins by writing `0` to each of these.
    pub(crate) fn files(&self) -> &[File] {
        &self.members
    }

    pub(crate) fn admit(&self, process: Pid) -> io::Result<()> {
        let number = process.as_raw_nonzero().to_string();
        self.files().iter().try_for_each(|mut file| file.write_all(number.as_bytes()))
    }

    /// The limit on processes, if there is no group for it and the backend must keep it by itself.
    pub(crate) fn process_rlimit(&self) -> Option<u32> {
        self.process_rlimit
    }

    fn create(&mut self, controller: &str) -> io::Result<PathBuf> {
        let parent = parent(controller)?;
        if let Some((group, _)) = self.folders.iter().find(|it| it.0.parent() == Some(&parent)) {
            return Ok(group.clone());
        }
        // This lock keeps others from taking the new group for abandoned before it has its own.
        let turn = File::open(&parent)?;
        flock(&turn, FlockOperation::LockExclusive)?;
        let created = (|| {
            remove_abandoned(&parent);
            let group = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&parent)?.keep();
            let lock = File::open(&group)?;
            flock(&lock, FlockOperation::LockExclusive)?;
            self.folders.push((group.clone(), lock));
            self.members.push(File::options().write(true).open(group.join("cgroup.procs"))?);
            Ok(group)
        })();
        flock(&turn, FlockOperation::Unlock)?;
        created
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        for (group, _) in &self.folders {
            // Killed processes take a moment to leave.
            for _ in 0..100 {
                match fs::remove_dir(group) {
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                    _ => break,
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}

/// The group in which to make one with this controller.
fn parent(controller: &str) -> io::Result<PathBuf> {
    let own = fs::read_to_string("/proc/self/cgroup")?;
    let find = |controller: &str| {
        own.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let is_wanted = controllers.split(',').any(|name| name == controller);
            is_wanted.then(|| Path::new(MOUNT).join(controllers).join(path))
        })
    };
    if let Some(version_1) = find(controller) {
        return Ok(version_1);
    }
    // In version 2 only the top group can have both processes and controlled groups, so the new
    // one usually goes beside ours.
    let passes_on = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        enabled.split_whitespace().any(|name| name == controller)
    };
    let found =
        find("").and_then(|own| own.ancestors().take(2).find(passes_on).map(Path::to_owned));
    found.ok_or_else(|| io::Error::other(format!("no control group offers `{controller}`")))
}

/// Removes the groups of hosts that were killed.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(lock) = File::open(entry.path())
            && flock(&lock, FlockOperation::NonBlockingLockExclusive).is_ok()
        {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

fn limit_memory(group: &Path, bytes: u64) -> io::Result<()> {
    let (memory, swap, swap_bytes) = match group.join("memory.max").exists() {
        true => ("memory.max", "memory.swap.max", 0),
        false => ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes),
    };
    set(group, memory, bytes)?;
    // A kernel may not count swap, which matters only if there is any.
    set(group, swap, swap_bytes)
        .or_else(|error| if rustix::system::sysinfo().totalswap == 0 { Ok(()) } else { Err(error) })
}

fn set(group: &Path, name: &str, value: u64) -> io::Result<()> {
    File::options().write(true).open(group.join(name))?.write_all(value.to_string().as_bytes())
}
