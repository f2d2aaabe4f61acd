//! The backend that gives a command namespaces of its own.
//!
//! Bubblewrap makes the namespaces and starts a shell in them, which reports back and waits. That
//! tells a failure of set-up from one of the command, with no trial run. While the shell waits, the
//! restricted paths are covered and the proxy's port is opened. Then it becomes the command.
//!
//! Mounts cannot close a socket or reserve a name, so a supervisor connects and changes files for the
//! command.

mod arguments;
mod covers;
mod filter;
mod sockets;
mod spawn;
mod supervisor;
mod visit;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Resource, Rlimit};

use self::covers::Covers;
use self::spawn::Control;
use crate::linux::{Launch, Plan, Started};
use crate::supervise::Joined;
use crate::{Network, Profile, proxy};

/// The command's `$TMPDIR`. It is in memory, and goes with the namespace however the command ends.
const TEMP: &str = "/dev/shm";
/// Above the ports that the kernel hands out, and none that a server is known to use.
const PROXY_PORT: u16 = 61_080;

const INSTALL: &str = "Install bubblewrap, for example with `apt-get install bubblewrap`. \
    It needs Linux 5.12 with user namespaces";

pub(crate) fn start(plan: &Plan, launch: &Launch) -> Result<Started, String> {
    let program = program(&plan.profile)?;
    let mut env = launch.env.clone();
    env.push(("TMPDIR".into(), TEMP.into()));
    let mut addresses = Vec::new();
    if let Network::Hosts(hosts) = &plan.profile.network {
        addresses = hosts.loopback();
        let mut port = PROXY_PORT;
        while addresses.iter().any(|taken| taken.port() == port) {
            port += 1;
        }
        addresses.push(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        env.extend(proxy::variables(hosts, port));
    }
    let (mounts, covers) = covers::divide(&plan.layout)?;
    let command = arguments::command(&program, plan, &mounts, launch, &env);
    let (mut child, control) =
        spawn::spawn(command, launch, filter::program()).map_err(|error| {
            if error.raw_os_error() == Some(libc::EBUSY) {
                return "another program already supervises this one's system calls, and the kernel \
                    allows only one. Run outside that program"
                .to_owned();
            }
            format!("{}: {error}. {INSTALL}", program.display())
        })?;
    // It ends with the shell, so on a failure it must not be dropped before that is killed.
    let mut supervisor = None;
    match finish(plan, launch, &covers, &addresses, control, &mut supervisor) {
        Ok((group, mut forwards)) => Ok(Started {
            child,
            group,
            proxy: forwards.pop(),
            forwards,
            keep: Box::new(supervisor),
        }),
        Err(cause) => {
            let _ = child.kill().and_then(|()| child.wait());
            Err(cause)
        }
    }
}

/// A `bwrap` that a command could have put there would run the next command unconfined.
fn program(profile: &Profile) -> Result<PathBuf, String> {
    let can_be_planted = |file: &Path| {
        // A link in a writable folder could be pointed at any program.
        let mut way = file.ancestors().filter_map(|above| above.canonicalize().ok());
        way.any(|real| profile.writable.iter().any(|folder| real.starts_with(folder)))
    };
    let is_trusted = |file: &Path| file.is_absolute() && !can_be_planted(file);
    if let Some(file) = &profile.bubblewrap {
        let refusal = || format!("{} is relative, or a command could replace it", file.display());
        return is_trusted(file).then(|| file.clone()).ok_or_else(refusal);
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search)
        .map(|folder| folder.join("bwrap"))
        .find(|file| file.is_file() && is_trusted(file))
        .ok_or_else(|| format!("there is no `bwrap` outside the writable folders. {INSTALL}"))
}

/// Completes the sandbox and lets the command start. Returns its group, and a listener for each address.
fn finish(
    plan: &Plan,
    launch: &Launch,
    covers: &Covers,
    addresses: &[SocketAddr],
    control: Control,
    supervisor: &mut Option<Joined>,
) -> Result<(Pid, Vec<TcpListener>), String> {
    let shell = control.await_shell().map_err(|complaint| explain(&complaint))?;
    let unsupervised = |error| format!("the command cannot be supervised: {error}");
    let (thread, ready) =
        supervisor::start(&control.listener, shell, plan, launch).map_err(unsupervised)?;
    *supervisor = Some(thread);
    let listeners = visit::furnish(shell, covers, addresses);
    ready().map_err(unsupervised)?;
    let listeners = listeners?;
    let release = || -> io::Result<Pid> {
        plan.cgroups.admit(shell)?;
        if let Some(count) = plan.cgroups.process_rlimit() {
            // The count is kept for each user namespace, and bubblewrap has one process in ours.
            let most = Some(u64::from(count) + 1);
            let limit = Rlimit { current: most, maximum: most };
            rustix::process::prlimit(Some(shell), Resource::Nproc, limit)?;
        }
        let group = rustix::process::getpgid(Some(shell))?;
        control.release()?;
        Ok(group)
    };
    Ok((release().map_err(|error| format!("the command cannot be started: {error}"))?, listeners))
}

/// Adds the mend to what bubblewrap said.
fn explain(complaint: &str) -> String {
    let setting = |name: &str| std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok();
    let is_barred = ["namespace", "uid map", "RTM_NEW", "mount proc", "make / slave", "pivot_root"]
        .iter()
        .any(|sign| complaint.contains(sign));
    if complaint.is_empty() {
        format!("it ended without a word. {INSTALL}")
    } else if !is_barred {
        complaint.to_owned()
    } else if setting("kernel/apparmor_restrict_unprivileged_userns").as_deref() == Some("1\n") {
        format!(
            "{complaint}. AppArmor keeps it from using user namespaces, as on Ubuntu 24.04. Give \
             bwrap an AppArmor profile with the rule `userns,`, or run `sysctl -w \
             kernel.apparmor_restrict_unprivileged_userns=0`"
        )
    } else {
        format!(
            "{complaint}. It needs user namespaces. Start a container with `--security-opt \
             seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
             systempaths=unconfined`, and elsewhere raise the sysctl `user.max_user_namespaces`"
        )
    }
}
