//! Starts the command under its Landlock rules and its filter.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;

use libc::sock_filter;
use rustix::io::Result;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, getpid};

use super::temporary::Folders;
use super::{filter, reaper, rulesets};
use crate::linux::{Launch, Plan};
use crate::supervise::{privilege, sys};

pub(super) struct Spawner {
    argv: Vec<OsString>,
    folder: PathBuf,
    env: Vec<(OsString, OsString)>,
    stdio: Vec<OwnedFd>,
    confinement: Arc<Confinement>,
    /// The other end of the confinement's `channel`.
    channel: UnixDatagram,
}

pub(super) struct Spawned {
    pub reaper: Child,
    pub command: Pid,
    pub listener: OwnedFd,
}

/// All that the new process needs, made ahead because it cannot allocate.
struct Confinement {
    host: Pid,
    cgroups: Vec<File>,
    ruleset: OwnedFd,
    filter: Vec<sock_filter>,
    channel: UnixDatagram,
}

impl Spawner {
    pub fn new(
        plan: &Plan,
        launch: &Launch,
        variables: Vec<(OsString, OsString)>,
        temporary: &Folders,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixDatagram::pair()?;
        let confinement = Confinement {
            host: getpid(),
            cgroups: plan.cgroups.files().iter().map(File::try_clone).collect::<io::Result<_>>()?,
            ruleset: rulesets::for_command(&plan.layout, temporary)?,
            filter: filter::program(plan.cgroups.process_rlimit().is_some()),
            channel: theirs,
        };
        Ok(Self {
            argv: launch.argv.clone(),
            folder: launch.folder.clone(),
            env: launch.env.iter().cloned().chain(variables).collect(),
            stdio: launch.stdio.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?,
            confinement: Arc::new(confinement),
            channel: ours,
        })
    }

    pub fn spawn(self) -> io::Result<Spawned> {
        let reaper = match self.start(&self.argv) {
            Ok(reaper) => reaper,
            // The process was confined, so it is the program that failed. A shell says so for us.
            Err(error) if self.receive().is_ok() => {
                let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                let line = format!(r#"printf '%s: %s\n' "$0" "$1" >&2; exit {code}"#);
                let program = self.argv[0].clone();
                self.start(&[
                    "/bin/sh".into(),
                    "-c".into(),
                    line.into(),
                    program,
                    error.to_string().into(),
                ])?
            }
            Err(error) => return Err(self.explain(&error)),
        };
        let (command, listener) = self.receive()?;
        Ok(Spawned { reaper, command, listener })
    }

    fn start(&self, argv: &[OsString]) -> io::Result<Child> {
        let mut command = Command::new(&argv[0]);
        command
            .args(&argv[1..])
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter().cloned());
        command.stdin(self.stdio[0].try_clone()?);
        command.stdout(self.stdio[1].try_clone()?).stderr(self.stdio[2].try_clone()?);
        let confinement = Arc::clone(&self.confinement);
        // SAFETY: the closure runs between `fork` and `exec`, and makes only system calls.
        unsafe { command.pre_exec(move || Ok(confinement.enter()?)) };
        command.spawn()
    }

    /// What `Confinement::enter` has sent.
    fn receive(&self) -> io::Result<(Pid, OwnedFd)> {
        let mut id = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extras = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        recvmsg(&self.channel, &mut [IoSliceMut::new(&mut id)], &mut extras, flags)?;
        let listener = extras.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let received = Pid::from_raw(i32::from_ne_bytes(id)).zip(listener);
        received.ok_or_else(|| io::Error::other("this process has too many open files"))
    }

    fn explain(&self, error: &io::Error) -> io::Error {
        io::Error::other(match error.raw_os_error() {
            Some(libc::EBUSY) => "another program already supervises this one's system calls, and \
                                  the kernel allows only one. Use bubblewrap"
                .to_owned(),
            Some(libc::EINVAL | libc::ENOSYS) => {
                format!("{error}. It needs Linux 5.19 with seccomp")
            }
            _ => format!("the command cannot be started in {}: {error}", self.folder.display()),
        })
    }
}

impl Confinement {
    /// Returns in the process that becomes the command.
    ///
    /// # Safety
    ///
    /// This must be a fresh fork of the supervisor's thread, with nothing left to do but `exec`.
    unsafe fn enter(&self) -> Result<()> {
        privilege::drop_all()?;
        // SAFETY: the caller's promise is the one that `fork` needs, and no descriptor is closed
        // before the `exec`.
        unsafe {
            reaper::fork(self.host)?;
            sys::close_range(3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)?;
        }
        for cgroup in &self.cgroups {
            rustix::io::write(cgroup, b"0")?;
        }
        sys::restrict_self(self.ruleset.as_fd())?;
        let listener = sys::install_filter(&self.filter)?;

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut extras, descriptors) = (SendAncillaryBuffer::new(&mut space), [listener.as_fd()]);
        extras.push(SendAncillaryMessage::ScmRights(&descriptors));
        let id = getpid().as_raw_pid().to_ne_bytes();
        sendmsg(&self.channel, &[IoSlice::new(&id)], &mut extras, SendFlags::empty()).map(drop)
    }
}
