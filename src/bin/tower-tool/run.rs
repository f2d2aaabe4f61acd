//! `tower-tool run`.
//!
//! This process stands in for the command: it takes its signals and ends as it does. The output
//! goes through relays, which are processes of their own because a background job may go on
//! printing after the command has ended.

mod confined;
pub mod hooks;
mod policies;
pub mod prefix;
mod project;
mod relay;
mod status;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, ExitCode};

use anyhow::Context;
use rustix::fs::fstat;
use tower_tool::config::LevelFile;

use self::confined::AgentNeeds;
use self::policies::{Policy, PolicyFlags};
use self::relay::Relay;
use self::status::Signals;
use crate::output::complain;

/// Run a command with the secrets removed from its output, and confined if the policy has [sandbox]
///
/// Both outputs are streamed. Signals are passed on, and this program ends as the command does.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
    /// Be a relay for another process of this program
    #[arg(long, hide = true, conflicts_with = "command")]
    relay: bool,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "relay", value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// A command, and what to do beside running it.
struct Job {
    command: Command,
    agent: AgentNeeds,
    /// Hears what is left out of a level's file.
    tell: fn(&str),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.relay {
        return relay::serve(args.policy.load()?.config.redactor());
    }
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let job = Job { command, agent: AgentNeeds::default(), tell: complain };
    redacted(job, &[args.policy])
}

fn redacted(mut job: Job, flags: &[PolicyFlags]) -> anyhow::Result<ExitCode> {
    let (mut relays, outputs, policies) = prepare(flags).context("the command was not run")?;
    for Policy { config, .. } in &policies {
        let notices = config.levels();
        notices.iter().filter_map(LevelFile::notice).for_each(|notice| (job.tell)(&notice));
        for variable in config.host_settings().store_variables {
            job.command.env_remove(variable);
        }
    }
    if let Some(sandbox) = policies::sandbox(&policies) {
        // The sandbox ends with this process, and with the command, so no relay has to see to that.
        relays.iter_mut().for_each(|relay| relay.follow(None));
        let status = confined::run(job, outputs, sandbox, policies::recording(&policies))?;
        return catch_up(relays).map(|()| status::end_as(status));
    }
    let (mut command, [output, errors]) = (job.command, outputs);
    let signals = Signals::listen()?;
    let mut child = match command.stdout(output).stderr(errors).spawn() {
        Ok(child) => child,
        Err(error) => {
            complain(&format!("cannot start {}: {error}", command.get_program().display()));
            // These are the statuses that a shell gives.
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    drop(command);
    let_go_of_streams()?;

    relays.iter_mut().for_each(|relay| relay.follow(Some(&child)));
    signals.pass_on_until_ended(&child)?;
    let written = catch_up(relays);
    let status = child.wait()?;
    written.map(|()| status::end_as(status))
}

/// A pipe ends only when nobody holds it, so this process keeps none that it has handed on.
fn let_go_of_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

/// Waits for all of them, and gives the first failure.
fn catch_up(relays: Vec<Relay>) -> anyhow::Result<()> {
    let endings: Vec<_> = relays.into_iter().map(Relay::catch_up).collect();
    endings.into_iter().collect()
}

/// Starts the relays. Also gives the pipes into them, for the command's output and its errors.
fn prepare(flags: &[PolicyFlags]) -> anyhow::Result<(Vec<Relay>, [PipeWriter; 2], Vec<Policy>)> {
    let (output, errors, mut relays) = (io::stdout(), io::stderr(), Vec::new());
    let pipe = lead_to(output.as_fd(), flags, &mut relays)?;
    let [first, second] = [fstat(&output)?, fstat(&errors)?].map(|file| (file.st_dev, file.st_ino));
    // One pipe for both keeps their order.
    let for_errors = if first == second {
        pipe.try_clone()?
    } else {
        lead_to(errors.as_fd(), flags, &mut relays)?
    };
    let policies = flags.iter().map(PolicyFlags::load).collect::<Result<_, _>>()?;
    // The relays must know the secrets before the command can move or change their files.
    relays.iter_mut().try_for_each(Relay::answer)?;
    Ok((relays, [pipe, for_errors], policies))
}

/// A pipe that leads to `output` through a relay for each policy. Those are added in the order in
/// which the text passes them, since each can catch up only after the one before it.
fn lead_to(
    output: BorrowedFd,
    flags: &[PolicyFlags],
    relays: &mut Vec<Relay>,
) -> anyhow::Result<PipeWriter> {
    let mut next = PipeWriter::from(output.try_clone_to_owned()?);
    for policy in flags {
        let (relay, pipe) = Relay::start(policy, next.as_fd())?;
        relays.insert(0, relay);
        next = pipe;
    }
    Ok(next)
}
