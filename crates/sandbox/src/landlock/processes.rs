//! Keeps the command to its own processes, and counts them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs;

use rustix::io::{Errno, Result};
use rustix::process::{Pid, getpgid};

use super::supervisor::Caller;
use crate::supervise::listener::Answer;
use crate::supervise::node::{Identity, identity};
use crate::supervise::sys;

pub(super) struct Processes {
    reaper: i32,
    /// On threads, where no cgroup counts them.
    limit: Option<usize>,
    /// There are no more threads than this, which spares most forks a count.
    at_most: Cell<usize>,
    /// Threads that were allowed to fork, and whose child may not show yet.
    forking: RefCell<HashSet<i32>>,
}

impl Processes {
    pub fn new(reaper: Pid, limit: Option<usize>) -> Self {
        Self {
            reaper: reaper.as_raw_pid(),
            limit,
            at_most: Cell::new(1),
            forking: RefCell::default(),
        }
    }

    /// Fails unless the thread or process is the command's. Landlock lets the supervisor trace only
    /// those, the reaper, and the threads of its own process.
    pub fn check(&self, id: i32) -> Result<()> {
        sys::may_trace(id)?;
        let is_host = rustix::fs::stat(format!("/proc/self/task/{id}")).err() != Some(Errno::NOENT);
        if id <= 0 || id == self.reaper || is_host { Err(Errno::PERM) } else { Ok(()) }
    }

    pub fn heard_from(&self, thread: i32) {
        self.forking.borrow_mut().remove(&thread);
    }

    /// Each of the command's processes, with its threads.
    fn all(&self) -> HashMap<i32, Vec<i32>> {
        let mut all = HashMap::new();
        let mut pending = vec![self.reaper];
        while let Some(process) = pending.pop() {
            let threads: &mut Vec<_> = all.entry(process).or_default();
            for thread in entries(format!("/proc/{process}/task")) {
                threads.extend(thread.file_name().to_str().and_then(|id| id.parse::<i32>().ok()));
                let children =
                    fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                pending.extend(children.split_whitespace().filter_map(|id| id.parse::<i32>().ok()));
            }
        }
        all.remove(&self.reaper);
        all
    }

    fn threads(&self) -> HashSet<i32> {
        self.all().into_values().flatten().collect()
    }

    /// All that the command has open.
    pub fn open_files(&self) -> HashSet<Identity> {
        let files =
            self.all().into_keys().flat_map(|process| entries(format!("/proc/{process}/fd")));
        files.filter_map(|file| Some(identity(&rustix::fs::stat(file.path()).ok()?))).collect()
    }

    /// The command has a session of its own, so a group with one of its processes has no others.
    fn has_group(&self, group: i32) -> bool {
        let is_member =
            |id| getpgid(Pid::from_raw(id)).is_ok_and(|found| found.as_raw_pid() == group);
        self.check(group).is_ok() || self.threads().into_iter().any(is_member)
    }
}

/// A process that has ended has none.
fn entries(folder: String) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub(super) fn act_on(caller: &Caller<'_>, id: u64) -> Result<Answer> {
    match id as i32 {
        0 => Ok(Answer::Proceed),
        id => caller.supervisor.processes.check(id).map(|()| Answer::Proceed),
    }
}

/// `target` is as `kill` takes it.
pub(super) fn signal(caller: &Caller<'_>, target: u64) -> Result<Answer> {
    match target as i32 {
        0.. => act_on(caller, target),
        -1 => Err(Errno::PERM),
        group if caller.supervisor.processes.has_group(group.saturating_neg()) => {
            Ok(Answer::Proceed)
        }
        _ => Err(Errno::SRCH),
    }
}

pub(super) fn prioritize(caller: &Caller<'_>, is_one_process: bool, id: u64) -> Result<Answer> {
    if is_one_process { act_on(caller, id) } else { Err(Errno::PERM) }
}

pub(super) fn fork(caller: &Caller<'_>) -> Result<Answer> {
    let processes = &caller.supervisor.processes;
    let Some(limit) = processes.limit else { return Ok(Answer::Proceed) };
    let mut forking = processes.forking.borrow_mut();
    if processes.at_most.get() >= limit {
        forking.retain(|&thread| may_be_forking(thread));
        processes.at_most.set(processes.threads().len() + forking.len());
    }
    if processes.at_most.get() >= limit {
        return Err(Errno::AGAIN);
    }
    processes.at_most.update(|count| count + 1);
    forking.insert(caller.thread);
    Ok(Answer::Proceed)
}

/// A thread that is gone, or sleeps until a signal comes, has finished its fork.
fn may_be_forking(thread: i32) -> bool {
    let stat = fs::read(format!("/proc/{thread}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    matches!(after_name.get(1), Some(b'R' | b'D'))
}
