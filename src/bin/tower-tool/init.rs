//! `tower-tool init`.

mod import;
pub mod prefix;
mod register;
mod splice;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tower_tool::config::Config;

use self::import::Import;
use self::register::Registration;
use crate::agents::{Agent, agent_parser};
use crate::files;
use crate::flags::load_config;
use crate::output::Output;

pub const POLICY: &str = "tower-tool.toml";
const STARTER: &str = include_str!("init/starter.toml");
/// The folder of the journal, which stays out of version control.
const RECORDS: &str = ".tower-tool";

/// Write a starter tower-tool.toml in this folder, and register the hook with coding agents
///
/// An existing policy is never overwritten, and all else in the agents' settings stays as it is.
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
        // A hook with a broken policy would block every call.
        load_config(POLICY, ".")?;
    } else {
        Config::from_toml(&text, ".")?;
    }
    let registrations = args.agent.iter().map(|agent| Registration::prepare(*agent));
    let registrations: Vec<_> = registrations.collect::<Result<_, _>>()?;

    let mut out = Output::lock();
    if exists {
        writeln!(out, "Kept {POLICY} as it is.")?;
    } else {
        files::create(Path::new(POLICY), &text)?;
        writeln!(out, "Wrote {POLICY}.")?;
    }
    if let Some(import) = import {
        write!(out, "{import}")?;
    }
    if registrations.is_empty() {
        writeln!(out, "To put it in force, run this again with --agent claude, codex or gemini.")?;
    } else {
        keep_records_private().with_context(|| format!("cannot set up {RECORDS}"))?;
        for registration in registrations {
            registration.save()?;
            writeln!(out, "{registration}")?;
        }
    }
    writeln!(
        out,
        "A hook does not run the tool, so it cannot enforce [timeout], [retry], [truncate], \
         [tools], `concurrency` in [[limits]] or `on_failure` in [[routes]], and it refuses a call \
         that a route sends to another tool."
    )?;
    Ok(ExitCode::SUCCESS)
}

fn keep_records_private() -> anyhow::Result<()> {
    fs::create_dir_all(RECORDS)?;
    let ignore = Path::new(RECORDS).join(".gitignore");
    if ignore.exists() { Ok(()) } else { files::replace(&ignore, "*\n!.gitignore\n") }
}
