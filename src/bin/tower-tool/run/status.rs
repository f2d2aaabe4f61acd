//! Standing in for a command: passing signals on to it, and ending as it did.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::signal::*;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::{emulate_default_handler, raise};
use tokio::sync::mpsc;

const PASSED_ON: [c_int; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
/// How long the last output may take to be written, after a signal that came too late for the command.
const GRACE: Duration = Duration::from_secs(1);
/// The `si_code` with which Linux sends a terminal's signals.
const SI_KERNEL: c_int = 0x80;

pub struct Signals(SignalsInfo<WithRawSiginfo>);

impl Signals {
    /// Call it before the command starts, so that no signal is lost in between.
    pub fn listen() -> io::Result<Self> {
        // A signal that is ignored, as under `nohup`, stays so for the command only if we leave it.
        let ignored = ignored_signals().unwrap_or(0);
        let heard = PASSED_ON.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
        // While SIGCHLD is ignored, the system throws the command's status away.
        SignalsInfo::new(heard.chain([SIGCHLD])).map(Self)
    }

    /// For a command in a session of its own, which gets no signal of the terminal's by itself. Drop
    /// the receiver when the command has ended.
    pub fn into_channel(mut self) -> io::Result<mpsc::UnboundedReceiver<c_int>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        thread::Builder::new().spawn(move || {
            for signal in self.0.forever().map(|info| info.si_signo) {
                if signal != SIGCHLD && sender.send(signal).is_err() {
                    obey_late(signal);
                }
            }
        })?;
        Ok(receiver)
    }

    /// Leaves the ended command to be collected, so that its id cannot go to another process.
    pub fn pass_on_until_ended(mut self, command: &Child) -> io::Result<()> {
        let (command, ended) = (Pid::from_child(command), Arc::new(AtomicBool::new(false)));
        let has_ended = ended.clone();
        thread::Builder::new().spawn(move || {
            for info in self.0.forever().filter(|info| info.si_signo != SIGCHLD) {
                // A terminal signals its whole foreground group, so the command has these already.
                let is_from_terminal = info.si_code == SI_KERNEL
                    && matches!(info.si_signo, SIGINT | SIGQUIT | SIGWINCH);
                if has_ended.load(Ordering::Relaxed) {
                    obey_late(info.si_signo);
                } else if !is_from_terminal
                    && let Some(signal) = Signal::from_named_raw(info.si_signo)
                {
                    let _ = process::kill_process(command, signal);
                }
            }
        })?;
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        retry_on_intr(|| process::waitid(WaitId::Pid(command), options))?;
        ended.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn obey_late(signal: c_int) {
    thread::sleep(GRACE);
    let _ = emulate_default_handler(signal);
}

/// A bit for each signal that this process ignores. Only Linux tells.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// Dies of the signal that killed the command, or gives the command's exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of ours would replace the command's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // The first process of a container cannot die of its own signal.
    if !process::getpid().is_init() {
        let _ = emulate_default_handler(signal);
        // That knows only the common signals. The others still have their default action.
        let _ = raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
