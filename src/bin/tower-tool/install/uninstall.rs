//! `tower-tool uninstall`.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use tower_tool::Printable;
use tower_tool::config::Level;

use super::receipts::Receipts;
use super::revert::revert;
use crate::agents::{ALL, Agent, agent_parser};
use crate::output::{Output, print};
use crate::settings::{Document, PROGRAM, Program};

/// Take out of the agents' settings what `tower-tool install` put in
///
/// The policy and the journal stay, and so does what `tower-tool init` registered in a project.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this agent; may be repeated
    #[arg(long, value_parser = agent_parser(), value_delimiter = ',')]
    agent: Vec<Agent>,
    /// In place of the hook, take the proxy out of this MCP client's file; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    mcp: Vec<PathBuf>,
    /// From the agents' settings for administrators; needs root
    #[arg(long)]
    managed: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let level = super::level(args.managed);
    if !args.mcp.is_empty() {
        return print(&super::needing_rights(level, || super::mcp::uninstall(level, &args.mcp))?);
    }
    let is_named = |agent: &&Agent| {
        args.agent.is_empty() || args.agent.iter().any(|named| named.command() == agent.command())
    };
    let agents: Vec<_> = ALL.iter().filter(is_named).copied().collect();
    super::needing_rights(level, || uninstall(level, &agents))?;
    Ok(ExitCode::SUCCESS)
}

fn uninstall(level: Level, agents: &[Agent]) -> anyhow::Result<()> {
    // Everything is read and checked before anything is written.
    let mut receipts = Receipts::read(level)?;
    let with_proxy = super::mcp::installed_files(level)?;
    let (mut changed, mut folders) = (Vec::new(), BTreeSet::new());
    for &agent in agents {
        for file in files(agent, level, &receipts) {
            let receipt = receipts.take(&file);
            let mut settings = match Document::read(&file) {
                Err(_) if receipt.is_none() && !mentions_us(&file) => continue,
                settings => settings.context("nothing was changed")?,
            };
            revert(agent, level, &mut settings, receipt.as_ref()).context("nothing was changed")?;
            folders.extend(receipt.into_iter().flat_map(|receipt| receipt.folders));
            changed.extend(settings.is_changed().then_some((agent, settings)));
        }
    }

    let mut out = Output::lock();
    for (agent, settings) in &changed {
        settings.save()?;
        let path = settings.path().to_string_lossy();
        match settings.text() {
            Some(_) => writeln!(out, "Restored {} for {agent}.", Printable(&path))?,
            None => writeln!(out, "Removed {}, which was made for {agent}.", Printable(&path))?,
        }
    }
    receipts.save()?;

    let copy = Program::copy_path(&super::own_folder(level)?);
    let with_hook = ALL.iter().flat_map(|&agent| files(agent, level, &receipts));
    let mut remaining = with_hook.chain(with_proxy);
    if copy.exists() && !remaining.any(|file| mentions_us(&file)) {
        fs::remove_file(&copy).with_context(|| format!("cannot remove {}", copy.display()))?;
        folders.extend(copy.parent().map(Into::into));
    }
    for folder in folders.iter().rev() {
        // It stays if anything else has been put there.
        let _ = fs::remove_dir(folder);
    }
    if changed.is_empty() {
        writeln!(out, "The hook was not installed for the {level}.")?;
    } else {
        writeln!(out, "The policy and the journal stay. Start the agents anew.")?;
    }
    Ok(())
}

fn files(agent: Agent, level: Level, receipts: &Receipts) -> BTreeSet<PathBuf> {
    receipts.files(agent).chain(agent.hook_file(level, "".as_ref())).collect()
}

fn mentions_us(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, PROGRAM.as_bytes()).is_some())
}
