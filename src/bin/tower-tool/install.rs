//! `tower-tool install`.

pub mod mcp;
mod plan;
mod receipts;
mod revert;
mod stored;
pub mod uninstall;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tower_tool::Printable;
use tower_tool::config::{Level, Levels, state_folder};

pub use self::plan::Plan;
use crate::agents::{ALL, Agent, agent_parser};
use crate::files;
use crate::init::STARTER;
use crate::output::{Output, complain, print};
use crate::settings::on_path;

/// Register the hook with your coding agents for every folder, and write a starter policy
///
/// An existing policy is never overwritten, and all else in the agents' settings stays as it is.
/// `tower-tool uninstall` undoes it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this agent; may be repeated [default: those that are found, or all with --managed]
    #[arg(long, value_parser = agent_parser(), value_delimiter = ',')]
    agent: Vec<Agent>,
    /// In place of the hook, put each server of this MCP client's file behind the proxy; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    mcp: Vec<PathBuf>,
    /// Start those servers in this folder, under its policy [default: where the client starts them,
    /// or the home folder under Claude Desktop]
    #[arg(long, value_name = "DIR", requires = "mcp")]
    cwd: Option<PathBuf>,
    /// For every user of this machine, in the agents' settings for administrators; needs root
    #[arg(long)]
    managed: bool,
    /// Write nothing, and print each file as it would be, after a line with its path
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let level = level(args.managed);
    if !args.mcp.is_empty() {
        return cover_servers(&args, level);
    }
    let mut agents = args.agent;
    if agents.is_empty() {
        // Root does not see the users' agents, and they may install another tomorrow.
        let is_wanted = |agent: &Agent| match level {
            Level::Machine => agent.hook_file(level, "".as_ref()).is_some(),
            _ => is_found(*agent),
        };
        agents = ALL.iter().copied().filter(is_wanted).collect();
    }
    ensure!(
        !agents.is_empty(),
        "found no coding agent, so nothing was changed. Name one with --agent"
    );

    // Everything is read and checked before anything is written.
    let policy = Policy::of(level, "the hook would block every call, so nothing was changed")?;
    let plan = Plan::new(level, &agents).context("nothing was changed")?;
    if args.dry_run {
        policy.print_with(plan.files())?;
        let program = plan.program().path();
        let what = if plan.program().is_copy() { "a copy of this program" } else { "this program" };
        complain(&format!("nothing was written. These files need {what} at {program}"));
        return Ok(ExitCode::SUCCESS);
    }
    let said = policy.save_with(|| plan.save())?;
    print(&format!(
        "{said}Start the agents anew. `tower-tool doctor` says whether the hook is on.\n"
    ))
}

fn cover_servers(args: &Args, level: Level) -> anyhow::Result<ExitCode> {
    let policy = Policy::of(level, "the proxy would not start, so nothing was changed")?;
    let plan =
        mcp::Plan::new(level, &args.mcp, args.cwd.as_deref()).context("nothing was changed")?;
    if args.dry_run {
        policy.print_with(plan.files())?;
        plan.description().lines().chain(["nothing was written"]).for_each(complain);
        return Ok(ExitCode::SUCCESS);
    }
    print(&policy.save_with(|| plan.save())?)
}

/// The policy of a level, which is the starter if there is none yet.
struct Policy {
    level: Level,
    path: PathBuf,
    exists: bool,
}

impl Policy {
    /// `otherwise` says what a fault in the policy would lead to.
    fn of(level: Level, otherwise: &'static str) -> anyhow::Result<Self> {
        let levels = Levels::of("/");
        let path = levels.file(level).context("there is no home folder")?;
        levels.load().context(otherwise)?;
        Ok(Self { level, exists: fs::symlink_metadata(&path).is_ok(), path })
    }

    fn print_with<'a>(
        &self,
        files: impl Iterator<Item = (&'a Path, &'a str)>,
    ) -> anyhow::Result<()> {
        let mut out = Output::lock();
        let mut print = |path: &Path, text: &str| {
            let text = text.strip_suffix('\n').unwrap_or(text);
            writeln!(out, "==> {} <==\n{text}", Printable(&path.to_string_lossy()))
        };
        print(
            &self.path,
            &if self.exists { fs::read_to_string(&self.path)? } else { STARTER.into() },
        )?;
        for (path, text) in files {
            print(path, text)?;
        }
        Ok(())
    }

    /// Gives a line about the policy, and then what `save` says.
    fn save_with(&self, save: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<String> {
        let shown = Printable(&self.path.to_string_lossy()).to_string();
        needing_rights(self.level, || {
            if self.exists {
                return Ok(format!("Kept {shown} as it is.\n{}", save()?));
            }
            files::create_folder_of(&self.path)?;
            files::create(&self.path, STARTER)?;
            Ok(format!("Wrote {shown}.\n{}", save()?))
        })
    }
}

pub fn is_found(agent: Agent) -> bool {
    agent.home().is_some_and(|home| home.is_dir()) || on_path(agent.command()).next().is_some()
}

fn level(is_managed: bool) -> Level {
    if is_managed { Level::Machine } else { Level::User }
}

/// Holds the receipts, and any copy of this program.
fn own_folder(level: Level) -> anyhow::Result<PathBuf> {
    let levels = Levels::of("/");
    let folder = match level {
        Level::Machine => levels.file(level).and_then(|file| Some(file.parent()?.to_owned())),
        _ => state_folder(),
    };
    folder.context("there is no home folder")
}

/// Runs `work` on the files of `level`.
fn needing_rights<T>(level: Level, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    if level != Level::Machine {
        return work();
    }
    // Every user must read these files, and Gemini CLI skips any that a group can write.
    #[cfg(unix)]
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    work().map_err(|error| match error.root_cause().downcast_ref::<std::io::Error>() {
        Some(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
            error.context("--managed needs root")
        }
        _ => error,
    })
}
