//! Starting a command for a shell that stands in for it. A line of text cannot carry a seccomp
//! filter, a Landlock domain or a listening socket, and a library has no program of its own to name.
//!
//! The shell writes its process id to the named pipe `start`, and reads its exit code from `status`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tempfile::TempDir;

use super::Running;
use crate::{Command, Error, Profile};

/// The redirections are in a subshell, so the shell's own streams stay in place to be taken. `status`
/// is opened first, and so ends if this process dies.
const SCRIPT: &str = r#"code=$({ echo $$ >"$1/start" && read -r code && echo "$code"; } <"$1/status"); exit "${code:-125}""#;

/// The exit code of a command that never ran, as `env` and `timeout` have it.
const NEVER_RAN: i32 = 125;

#[derive(Debug)]
pub(crate) struct Relay {
    pub(crate) words: Vec<String>,
    failure: Arc<Mutex<Option<Error>>>,
    /// Closing it ends the server.
    _alive: io::PipeWriter,
    _folder: TempDir,
}

impl Relay {
    pub(crate) fn new(profile: Profile, command: Command) -> Result<Self, Error> {
        Self::start(profile, command)
            .map_err(|error| Error(format!("the command cannot be relayed: {error}")))
    }

    fn start(profile: Profile, command: Command) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("sandbox-").permissions(private).tempdir()?;
        let head = ["/bin/sh", "-c", SCRIPT, "sandbox"].map(OsStr::new).into_iter();
        let words =
            head.chain([folder.path().as_os_str()]).chain(command.argv.iter().map(|it| &**it));
        let words =
            words.map(|word| word.to_str().filter(|it| !it.contains('\0')).map(str::to_owned));
        let words: Vec<_> = words
            .collect::<Option<_>>()
            .ok_or_else(|| io::Error::other("it is not UTF-8, or holds a zero byte"))?;
        let (dropped, alive) = io::pipe()?;
        let failure = Arc::default();
        let server = Server {
            start: named_pipe(&folder.path().join("start"))?,
            status: named_pipe(&folder.path().join("status"))?,
            command_line: words.iter().flat_map(|word| word.bytes().chain([0])).collect(),
            failure: Arc::clone(&failure),
            dropped,
            profile,
            command,
        };
        thread::Builder::new().name("sandbox".into()).spawn(move || server.serve())?;
        Ok(Self { words, failure, _alive: alive, _folder: folder })
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.failure.lock().take()
    }
}

/// Opens both ends, so that neither this nor the shell's opening waits.
fn named_pipe(path: &Path) -> io::Result<File> {
    rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

struct Server {
    profile: Profile,
    command: Command,
    /// What `/proc` shows of a shell that runs the words.
    command_line: Vec<u8>,
    start: File,
    status: File,
    dropped: io::PipeReader,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Server {
    fn serve(self) -> io::Result<()> {
        loop {
            let mut events = [&self.start as &dyn std::os::fd::AsFd, &self.dropped]
                .map(|file| PollFd::from_borrowed_fd(file.as_fd(), PollFlags::IN));
            retry_on_intr(|| poll(&mut events, None))?;
            let numbers = drain(&self.start);
            if numbers.is_empty() && !events[1].revents().is_empty() {
                return Ok(());
            }
            for pid in numbers
                .lines()
                .filter_map(|line| Pid::from_raw(line.parse::<u32>().ok()?.try_into().ok()?))
            {
                // A shell that has been killed needs no answer.
                let Ok(shell) = Shell::open(pid) else { continue };
                // A shell that was killed earlier may have left its answer unread.
                drain(&self.status);
                let code = self.run(&shell).unwrap_or_else(|error| {
                    *self.failure.lock() = Some(error);
                    NEVER_RAN
                });
                (&self.status).write_all(format!("{code}\n").as_bytes())?;
                // The answer must be read before the next shell could take it.
                let mut exit = [PollFd::new(&shell.handle, PollFlags::IN)];
                retry_on_intr(|| poll(&mut exit, Some(&Timespec { tv_sec: 10, tv_nsec: 0 })))?;
            }
        }
    }

    fn run(&self, shell: &Shell) -> Result<i32, Error> {
        let unreadable = |error| Error(format!("the tool's shell cannot be inspected: {error}"));
        // Whoever else can write to the pipe must not get at the streams of just any process.
        if fs::read(shell.folder.join("cmdline")).map_err(unreadable)? != self.command_line {
            return Err(Error("the tool ran the command in another process namespace".into()));
        }
        let [input, output, errors] = [0, 1, 2].map(|number| shell.stream(number));
        let errors = errors.map_err(unreadable)?;
        let mut report = File::from(errors.try_clone().map_err(unreadable)?);
        let command = Command {
            argv: self.command.argv.clone(),
            folder: self.command.folder.clone(),
            env: Some(
                self.command.env.clone().map_or_else(|| shell.env(), Ok).map_err(unreadable)?,
            ),
            stdio: [input.map_err(unreadable)?, output.map_err(unreadable)?, errors].map(Some),
            on_refusal: self.command.on_refusal.clone(),
        };
        let exit = shell.handle.try_clone().map_err(unreadable)?;
        let current = shell.folder.join("cwd").canonicalize().ok();
        let running =
            Running::start(self.profile.clone(), command, current).inspect_err(|error| {
                let _ =
                    writeln!(report, "The command was not run, for lack of a sandbox: {error}.");
            })?;
        drop(report);
        let status = running.attend(Some(exit)).ok();
        let code = status.and_then(|it| it.code().or(it.signal().map(|signal| 128 + signal)));
        Ok(code.unwrap_or(128 + libc::SIGKILL))
    }
}

fn drain(mut pipe: &File) -> String {
    let mut bytes = Vec::new();
    // The pipe has no end, so this stops with `WouldBlock`.
    let _ = pipe.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The process that stands in for the command.
struct Shell {
    handle: OwnedFd,
    /// Its folder in `/proc`.
    folder: PathBuf,
}

impl Shell {
    fn open(pid: Pid) -> io::Result<Self> {
        let folder = format!("/proc/{}", pid.as_raw_nonzero()).into();
        Ok(Self { handle: pidfd_open(pid, PidfdFlags::empty())?, folder })
    }

    fn stream(&self, number: i32) -> io::Result<OwnedFd> {
        let access = if number == 0 { OFlags::RDONLY } else { OFlags::WRONLY | OFlags::APPEND };
        let open = |path: &Path| -> io::Result<OwnedFd> {
            // A pipe whose other end is closed would otherwise never open.
            let flags = access | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
            let file = rustix::fs::open(path, flags, Mode::empty())?;
            rustix::fs::fcntl_setfl(&file, access)?;
            Ok(file)
        };
        match pidfd_getfd(&self.handle, number, PidfdGetfdFlags::empty()) {
            Err(Errno::BADF) => open(Path::new("/dev/null")),
            // Containers forbid the call. All but a socket can be opened anew.
            Err(_) => open(&self.folder.join(format!("fd/{number}"))),
            Ok(stream) => Ok(stream),
        }
    }

    fn env(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let block = fs::read(self.folder.join("environ"))?;
        let variables = block.split(|byte| *byte == 0).filter_map(|entry| {
            let at = entry.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
            Some((
                OsStr::from_bytes(&entry[..at]).into(),
                OsStr::from_bytes(&entry[at + 1..]).into(),
            ))
        });
        Ok(variables.collect())
    }
}
