//! `tower-tool init`.

mod import;
mod register;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tower_tool::Printable;
use tower_tool::config::{Config, Level, LevelFile, Levels, state_folder};

use self::import::Import;
use self::register::ProjectSettings;
use crate::agents::{Agent, agent_parser};
use crate::files;
use crate::install::Plan;
use crate::output::Output;
use crate::settings::{Document, Program, registrations};

pub const POLICY: &str = "tower-tool.toml";
pub const STARTER: &str = include_str!("init/starter.toml");
/// The folder for a store or a journal of the project's own, which stays out of version control.
const RECORDS: &str = ".tower-tool";

/// Write a starter tower-tool.toml in this folder, and register the hook with coding agents
///
/// An existing policy is never overwritten, and all else in the agents' settings stays as it is.
/// An agent that would not read the project's settings in a subfolder gets the hook for the user too.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Register the hook in this agent's settings for the project; may be repeated
    #[arg(long, value_parser = agent_parser(), value_delimiter = ',')]
    agent: Vec<Agent>,
    /// Also translate the `permissions` of this Claude Code settings file
    #[arg(long, value_name = "SETTINGS_JSON")]
    from: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Everything is read and checked before anything is written.
    let import = args.from.as_deref().map(Import::read).transpose()?;
    let text = format!("{STARTER}{}", import.as_ref().map(Import::to_toml).unwrap_or_default());
    let exists = fs::symlink_metadata(POLICY).is_ok();
    if exists {
        ensure!(
            import.is_none() || fs::read_to_string(POLICY).is_ok_and(|old| old == text),
            "{POLICY} exists, so nothing was translated or changed. Move it away, or run this in \
             an empty folder and copy the rules over"
        );
    } else {
        Config::from_toml(&text, ".")?;
    }
    // A hook with a broken policy would block every call.
    let levels = Levels::of(".");
    let own = levels.load()?.levels().pop().filter(|_| exists);
    let keeps_config =
        own.as_ref().is_some_and(|file| !file.is_trusted && !file.needs_trust.is_empty());
    let program = Program::for_project(state_folder().as_deref())?;
    let prepare = |agent: &Agent| ProjectSettings::prepare(*agent, program.path(), keeps_config);
    let settings = args.agent.iter().map(prepare).collect::<Result<Vec<_>, _>>();
    let settings = settings.context("nothing was changed")?;
    let for_user: Vec<_> =
        args.agent.iter().copied().filter(|agent| needs_user_level(*agent)).collect();
    let for_user = (!for_user.is_empty()).then(|| Plan::new(Level::User, &for_user));
    let for_user = for_user.transpose().context("nothing was changed")?;

    let mut out = Output::lock();
    if exists {
        writeln!(out, "Kept {POLICY} as it is.")?;
    } else {
        files::create(Path::new(POLICY), &text)?;
        writeln!(out, "Wrote {POLICY}.")?;
        // The user's own settings may have given it allow rules.
        if import.is_some() {
            levels.trust()?;
        }
    }
    if let Some(notice) = own.as_ref().and_then(LevelFile::notice) {
        writeln!(out, "{}", Printable(&notice))?;
    }
    if let Some(import) = import {
        write!(out, "{import}")?;
    }
    if settings.is_empty() {
        writeln!(out, "To put it in force, run `tower-tool install`, or this again with --agent.")?;
    } else {
        keep_records_private().with_context(|| format!("cannot set up {RECORDS}"))?;
        program.save()?;
        for settings in settings {
            settings.save()?;
            writeln!(out, "{settings}")?;
        }
    }
    if let Some(plan) = for_user {
        let why = "In a subfolder only your own settings count, so these hold in every folder until \
                   `tower-tool uninstall`:";
        write!(out, "{why}\n{}", plan.save()?)?;
    }
    writeln!(
        out,
        "A hook does not run the tool, so it cannot enforce [timeout], [retry], [truncate], \
         [tools], `concurrency` in [[limits]] or `on_failure` in [[routes]], and it refuses a call \
         that a route sends to another tool."
    )?;
    Ok(ExitCode::SUCCESS)
}

/// Whether a session that begins in a subfolder would have no hook.
fn needs_user_level(agent: Agent) -> bool {
    let project = Path::new("");
    let is_installed = |level| {
        let settings = agent.hook_file(level, project).and_then(|file| Document::read(&file).ok());
        settings.iter().flat_map(registrations).any(|own| own.level() == Some(level))
    };
    !(agent.holds_in_subfolders(project)
        || is_installed(Level::User)
        || is_installed(Level::Machine))
}

fn keep_records_private() -> anyhow::Result<()> {
    fs::create_dir_all(RECORDS)?;
    let ignore = Path::new(RECORDS).join(".gitignore");
    if ignore.exists() { Ok(()) } else { files::replace(&ignore, "*\n!.gitignore\n") }
}
