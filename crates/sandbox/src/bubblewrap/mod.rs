//! The backend that gives a command namespaces of its own.
//!
//! Bubblewrap makes the namespaces and starts a shell in them, which reports back and waits. That
//! tells a failure of set-up from one of the command, with no trial run. While the shell waits, the
//! restricted paths are covered and the proxy's port is opened. Then it becomes the command.

mod arguments;
mod covers;
mod visit;

use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Resource, Rlimit};

use self::covers::Covers;
use crate::linux::{Launch, Plan, Started};
use crate::{Network, Profile, proxy};

/// The command's `$TMPDIR`. It is in memory, and goes with the namespace however the command ends.
const TEMP: &str = "/dev/shm";
/// Above the ports that the kernel hands out, and none that a server is known to use.
const PROXY_PORT: u16 = 61_080;

const INSTALL: &str = "Install bubblewrap, for example with `apt-get install bubblewrap`";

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
    let (mut child, control) = spawn(command, launch)
        .map_err(|error| format!("{}: {error}. {INSTALL}", program.display()))?;
    match finish(plan, &covers, &addresses, control) {
        Ok((group, mut forwards)) => {
            Ok(Started { child, group, proxy: forwards.pop(), forwards, keep: Box::new(()) })
        }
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

/// Bubblewrap's standard error is the socket that is returned. The command's waits as number 3.
fn spawn(mut command: Command, launch: &Launch) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    rustix::net::sockopt::set_socket_passcred(&ours, true)?;
    let [input, output, errors] = &launch.stdio;
    let errors = rustix::io::fcntl_dupfd_cloexec(errors, 4)?;
    command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(OwnedFd::from(theirs));
    let prepare = move || {
        // A signal from the terminal must not end bubblewrap before the command can handle it.
        rustix::process::setsid()?;
        // SAFETY: These calls take no pointers, and close nothing that is used before the `exec`.
        // A file that the host left open must not be inherited.
        let failed = unsafe {
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) < 0
                || libc::dup2(errors.as_raw_fd(), 3) < 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: `prepare` makes system calls only, so it is sound between `fork` and `exec`.
    unsafe { command.pre_exec(prepare) };
    Ok((command.spawn()?, ours))
}

/// Completes the sandbox and lets the command start. Returns its group, and a listener for each address.
fn finish(
    plan: &Plan,
    covers: &Covers,
    addresses: &[SocketAddr],
    mut control: UnixStream,
) -> Result<(Pid, Vec<TcpListener>), String> {
    let shell = await_shell(&control)?;
    let listeners = visit::visit(shell, covers, addresses)?;
    let mut release = || -> io::Result<Pid> {
        plan.cgroups.admit(shell)?;
        if let Some(count) = plan.cgroups.process_rlimit() {
            // The count is kept for each user namespace, and bubblewrap has one process in ours.
            let most = Some(u64::from(count) + 1);
            let limit = Rlimit { current: most, maximum: most };
            rustix::process::prlimit(Some(shell), Resource::Nproc, limit)?;
        }
        let group = rustix::process::getpgid(Some(shell))?;
        control.write_all(b"\n")?;
        Ok(group)
    };
    Ok((release().map_err(|error| format!("the command cannot be started: {error}"))?, listeners))
}

/// The shell sends a zero byte, to which the kernel adds its process id. All else is a complaint.
fn await_shell(control: &UnixStream) -> Result<Pid, String> {
    let (mut complaint, mut buffer) = (Vec::new(), [0; 1024]);
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut extras = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(control, &mut [IoSliceMut::new(&mut buffer)], &mut extras, RecvFlags::empty())
        });
        match (&buffer[..received.map_or(0, |message| message.bytes)], extras.drain().next()) {
            ([], _) => return Err(explain(String::from_utf8_lossy(&complaint).trim())),
            ([.., 0], Some(RecvAncillaryMessage::ScmCredentials(sender))) => return Ok(sender.pid),
            (text, _) => complaint.extend_from_slice(text),
        }
    }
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
