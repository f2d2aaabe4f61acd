//! The backend for where there are no user namespaces.
//!
//! Landlock grants rights to whole folders, so it cannot hide one file in a writable project. Here
//! it grants the command nothing but running programs. Each call that opens or changes a file, or
//! reaches for a socket or another process, goes to a [supervisor](crate::supervise), which judges
//! it by the layout.
//!
//! ```text
//! host
//! └─ supervisor    a thread; Landlock lets it write only in the writable folders
//!    └─ reaper     a process; kills what is left when the command or the host ends
//!       └─ command also under its own Landlock rules and the filter
//! ```
//!
//! Landlock lets a process trace, or read the memory of, only those at its level or below.

mod calls;
mod extended;
mod filter;
mod listeners;
mod loopback;
mod opening;
mod processes;
mod reaper;
mod rulesets;
mod sockets;
mod spawn;
mod supervisor;
mod temporary;
mod view;

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

use self::loopback::Loopback;
use self::processes::Processes;
use self::sockets::Sockets;
use self::spawn::{Spawned, Spawner};
use self::supervisor::Supervisor;
use self::temporary::Temporary;
use self::view::View;
use crate::linux::{Launch, Plan, Started};
use crate::supervise::listener::Listener;
use crate::supervise::streams::Streams;
use crate::supervise::turns::Turns;
use crate::supervise::{Joined, Supervise, privilege, sys};
use crate::{Network, proxy};

pub(crate) fn start(plan: &Plan, launch: &Launch) -> Result<Started, String> {
    check_system()?;
    try_start(plan, launch).map_err(|error| error.to_string())
}

/// Finds what would otherwise show only once the command runs.
fn check_system() -> Result<(), String> {
    let host = getpid().as_raw_pid();
    if fs::read_link("/proc/self").ok() != Some(host.to_string().into()) {
        return Err("/proc does not show this process. Mount it anew".into());
    }
    if !Path::new(OsStr::from_bytes(reaper::CHILDREN.to_bytes())).exists() {
        return Err("the kernel was built without CONFIG_PROC_CHILDREN".into());
    }
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        return Err("Yama keeps us from reading the paths that a command opens. Set the sysctl \
                    `kernel.yama.ptrace_scope` to 1"
            .into());
    }
    let byte = [0_u8];
    let allowed = sys::read_memory(host, byte.as_ptr() as u64, &mut [0]).and(sys::may_trace(host));
    allowed.map_err(|error| {
        format!("{error}. Allow `process_vm_readv` and `get_robust_list` in the seccomp profile")
    })
}

fn try_start(plan: &Plan, launch: &Launch) -> io::Result<Started> {
    let temporary = Temporary::new().map_err(|error| {
        let folder = std::env::temp_dir();
        io::Error::other(format!("{}: {error}. Set TMPDIR to a writable folder", folder.display()))
    })?;
    let mut variables = vec![("TMPDIR".into(), temporary.folders.files().into())];
    let (mut proxy, mut listed) = (None, Vec::new());
    if let Network::Hosts(hosts) = &plan.profile.network {
        let address = proxy.insert(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?).local_addr()?;
        variables.extend(proxy::variables(hosts, address.port()));
        listed = hosts.loopback();
        listed.push(address);
    }
    let is_private = !matches!(plan.profile.network, Network::All);
    let setup = Setup {
        ruleset: rulesets::for_supervisor(&plan.layout, &temporary.folders, &launch.stdio)?,
        spawner: Spawner::new(plan, launch, variables, &temporary.folders)?,
        view: View::new(plan.layout.clone(), temporary.folders.clone())?,
        sockets: Sockets::new(is_private.then(|| Loopback::new(listed))),
        streams: Streams::new(&launch.stdio)?,
        terminal: launch.terminal(),
        process_limit: plan.cgroups.process_rlimit(),
    };
    let (report, reported) = mpsc::channel();
    let thread =
        thread::Builder::new().name("supervisor".into()).spawn(move || match setup.begin() {
            Ok((spawned, supervisor, reaper)) => {
                // The descriptor in `spawned` is the host's, and must be closed by another thread.
                report.send(Ok(spawned)).map_err(std::mem::forget).ok();
                // When this thread ends, for whatever reason, the reaper kills the command.
                let _ = supervisor.serve(&reaper);
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
    // The folder is removed once the supervisor can make nothing more in it.
    let keep = Box::new((Joined::from(thread), temporary));
    let Spawned { reaper, command, .. } = reported.recv().map_err(io::Error::other)??;
    Ok(Started { child: reaper, group: command, proxy, forwards: Vec::new(), keep })
}

/// What the supervisor's thread starts from.
struct Setup {
    ruleset: OwnedFd,
    spawner: Spawner,
    view: View,
    sockets: Sockets,
    streams: Streams,
    terminal: Option<PathBuf>,
    process_limit: Option<u32>,
}

impl Setup {
    /// Restricts this thread for good, and starts the command from it. Also returns the reaper's pidfd.
    fn begin(self) -> io::Result<(Spawned, Supervisor, OwnedFd)> {
        let Self { ruleset, spawner, view, sockets, streams, terminal, process_limit } = self;
        rustix::thread::set_no_new_privs(true)?;
        privilege::keep_only_reserve()?;
        sys::restrict_self(ruleset.as_fd())?;
        drop(ruleset);

        let spawned = spawner.spawn()?;
        let reaper = Pid::from_child(&spawned.reaper);
        // SAFETY: the only older descriptor that this thread still owns is in `spawned`. It is sent
        // to the host, or forgotten.
        let listener = unsafe { sys::leave_descriptor_table(spawned.listener.as_fd()) };
        let opened = listener.map_err(io::Error::from).and_then(|listener| {
            Ok((listener, pidfd_open(reaper, PidfdFlags::empty())?, Turns::new(&view.layout)?))
        });
        match opened {
            Ok((listener, pidfd, turns)) => {
                let listener = Arc::new(Listener::new(listener));
                let processes = Processes::new(reaper, process_limit.map(|limit| limit as usize));
                Ok((
                    spawned,
                    Supervisor { listener, view, sockets, processes, turns, streams, terminal },
                    pidfd,
                ))
            }
            Err(error) => {
                std::mem::forget(spawned);
                Err(error)
            }
        }
    }
}
