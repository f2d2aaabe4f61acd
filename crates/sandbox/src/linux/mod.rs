//! What the backends of Linux share: the plan for a command, and the thread that attends it.

mod cgroups;
mod layout;
mod relay;
mod walk;

use std::any::Any;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs, io, process, thread};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use tokio::sync::oneshot;

pub(crate) use self::cgroups::Cgroups;
pub(crate) use self::layout::{Access, Layout};
pub(crate) use self::relay::Relay;
use crate::command::{OnRefusal, Starting};
use crate::{Backend, Child, Command, Env, Error, Network, Profile, bubblewrap, landlock, proxy};

/// A profile, worked out for the files as they are now.
pub(crate) struct Plan {
    pub(crate) profile: Profile,
    pub(crate) layout: Layout,
    pub(crate) cgroups: Cgroups,
}

/// A command with its defaults filled in, and only the variables that it may have.
pub(crate) struct Launch {
    pub(crate) argv: Vec<OsString>,
    pub(crate) folder: PathBuf,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) stdio: [OwnedFd; 3],
}

impl Launch {
    /// The terminal that a stream leads to. A session of its own has no controlling terminal, but a
    /// prompt for a password opens `/dev/tty`.
    pub(crate) fn terminal(&self) -> Option<PathBuf> {
        let stream = self.stdio.iter().find(|stream| stream.is_terminal())?;
        let path = fs::read_link(format!("/proc/self/fd/{}", stream.as_raw_fd())).ok()?;
        path.starts_with("/dev/pts").then_some(path)
    }
}

/// A command that a backend has started.
pub(crate) struct Started {
    /// Ends as the command does.
    pub(crate) child: process::Child,
    /// The command's process group. Killing it ends `child`.
    pub(crate) group: Pid,
    /// Where the command expects the proxy.
    pub(crate) proxy: Option<TcpListener>,
    /// Listeners in the command's own network, each standing for the host's of the same address.
    pub(crate) forwards: Vec<TcpListener>,
    /// Dropped once `child` has ended.
    pub(crate) keep: Box<dyn Any>,
}

/// A command's process group, until the command ends and the number may become another's.
#[derive(Debug)]
pub(crate) struct Group(Mutex<Option<Pid>>);

impl Group {
    pub(crate) fn signal(&self, signal: i32) {
        if let (Some(group), Some(signal)) = (*self.0.lock(), Signal::from_named_raw(signal)) {
            // This fails only where nothing is left of the group.
            let _ = kill_process_group(group, signal);
        }
    }

    pub(crate) fn kill(&self) {
        self.signal(libc::SIGKILL);
    }
}

pub(crate) fn spawn(profile: Profile, command: Command, starting: Starting) {
    // If there is no thread, `starting` is dropped, which the caller reports.
    let _ = thread::Builder::new().name("sandbox".into()).spawn(move || {
        let running = match Running::start(profile, command, None) {
            Ok(running) => running,
            Err(error) => return drop(starting.send(Err(error))),
        };
        let (ended, ending) = oneshot::channel();
        let (backend, group) = (running.backend, running.group.clone());
        // If nobody waits any more, the child is dropped here, which kills the command.
        drop(starting.send(Ok(Child { backend, group, ending, status: None })));
        if let Ok(status) = running.attend(None) {
            let _ = ended.send(status);
        }
    });
}

/// A command that has started. The thread that started it must outlive it.
struct Running {
    backend: Backend,
    group: Arc<Group>,
    started: Started,
    plan: Plan,
    on_refusal: Option<OnRefusal>,
}

impl Running {
    /// `current` is the caller's folder, if the caller is another process.
    fn start(profile: Profile, command: Command, current: Option<PathBuf>) -> Result<Self, Error> {
        let Command { argv, folder, env, stdio, on_refusal } = command;
        if argv.is_empty() || argv.iter().any(|word| word.as_bytes().contains(&0)) {
            return Err(Error("the command is empty, or holds a zero byte".into()));
        }
        let folder = folder.map(|folder| {
            let real = folder.canonicalize();
            real.map_err(|error| Error(format!("{} must exist: {error}", folder.display())))
        });
        let folder = folder.transpose()?;
        let layout = Layout::new(&profile, folder.as_deref()).map_err(Error)?;
        // A folder that is hidden itself can be entered, as `/tmp` can. It is empty.
        if let Some(folder) = &folder
            && layout.access(folder) == Access::Hidden
            && !layout.paths.contains_key(folder)
        {
            return Err(Error(format!("the working folder {} is hidden", folder.display())));
        }
        let folder = folder.unwrap_or_else(|| {
            let usual = current.or_else(|| env::current_dir().ok()).into_iter();
            let mut usual = usual.chain(env::home_dir().and_then(|home| home.canonicalize().ok()));
            usual.find(|folder| layout.access(folder) != Access::Hidden).unwrap_or("/".into())
        });
        let stdio = or_inherited(stdio)
            .map_err(|error| Error(format!("the standard streams cannot be passed on: {error}")))?;
        let launch = Launch { argv, folder, env: choose_env(&profile, env)?, stdio };
        let plan = Plan { cgroups: Cgroups::new(profile.limits).map_err(Error)?, layout, profile };
        let (backend, started) = first_that_starts(&plan, &launch)?;
        let group = Arc::new(Group(Mutex::new(Some(started.group))));
        Ok(Self { backend, group, started, plan, on_refusal })
    }

    /// Serves the proxy until the command ends, and cleans up. The command is killed as soon as
    /// `cancel` is readable.
    fn attend(mut self, cancel: Option<OwnedFd>) -> io::Result<process::ExitStatus> {
        let served = self.serve(cancel);
        self.group.kill();
        self.group.0.lock().take();
        let status = self.started.child.wait();
        drop(self.started.keep);
        served.and(status)
    }

    fn serve(&mut self, cancel: Option<OwnedFd>) -> io::Result<()> {
        let exit = pidfd_open(Pid::from_child(&self.started.child), PidfdFlags::empty())?;
        let await_end = move || {
            let ends = [&exit].into_iter().chain(&cancel);
            let mut ends: Vec<_> = ends.map(|end| PollFd::new(end, PollFlags::IN)).collect();
            Ok(retry_on_intr(|| poll(&mut ends, None)).map(drop)?)
        };
        let Network::Hosts(hosts) = &self.plan.profile.network else { return await_end() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            if let Some(listener) = self.started.proxy.take() {
                proxy::serve(listener, hosts.clone(), self.on_refusal.clone())?;
            }
            self.started.forwards.drain(..).try_for_each(proxy::forward)?;
            tokio::task::spawn_blocking(await_end).await?
        });
        // A name that is slow to resolve must not hold up the command's end.
        runtime.shutdown_background();
        served
    }
}

fn first_that_starts(plan: &Plan, launch: &Launch) -> Result<(Backend, Started), Error> {
    let mut causes = Vec::new();
    for backend in [Backend::Bubblewrap, Backend::Landlock] {
        let started = match backend {
            _ if plan.profile.backend.is_some_and(|only| only != backend) => continue,
            Backend::Bubblewrap => bubblewrap::start(plan, launch),
            Backend::Landlock => landlock::start(plan, launch),
        };
        match started {
            Ok(started) => return Ok((backend, started)),
            Err(cause) => causes.push(format!("{backend} does not work: {cause}")),
        }
    }
    Err(Error(causes.join(". And ")))
}

fn or_inherited([input, output, error]: [Option<OwnedFd>; 3]) -> io::Result<[OwnedFd; 3]> {
    let streams = [
        input.map_or_else(|| io::stdin().as_fd().try_clone_to_owned(), Ok)?,
        output.map_or_else(|| io::stdout().as_fd().try_clone_to_owned(), Ok)?,
        error.map_or_else(|| io::stderr().as_fd().try_clone_to_owned(), Ok)?,
    ];
    for stream in &streams {
        // It would lead to the host's files, past every mount.
        if FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode).is_dir() {
            return Err(io::Error::other("one of them is a folder"));
        }
    }
    Ok(streams)
}

fn choose_env(
    profile: &Profile,
    offered: Option<Vec<(OsString, OsString)>>,
) -> Result<Vec<(OsString, OsString)>, Error> {
    let mut chosen = offered.unwrap_or_else(|| env::vars_os().collect());
    if let Env::Only(names) = &profile.env {
        chosen.retain(|(name, _)| names.contains(name));
    }
    let is_valid = |(name, value): &&(OsString, OsString)| {
        let (name, value) = (name.as_bytes(), value.as_bytes());
        !name.is_empty() && !name.contains(&b'=') && !name.contains(&0) && !value.contains(&0)
    };
    match chosen.iter().find(|variable| !is_valid(variable)) {
        Some((name, _)) => Err(Error(format!("the variable {name:?} cannot be passed on"))),
        None => Ok(chosen),
    }
}
