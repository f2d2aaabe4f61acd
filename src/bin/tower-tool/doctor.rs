//! `tower-tool doctor`.

mod hooks;
mod policy;
mod records;
mod sandbox;
mod screen;
mod servers;
mod team;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;
use tower_tool::Printable;
use tower_tool::config::{Config, Levels};
use tower_tool::redact::Redactor;

use self::hooks::AgentHealth;
use self::policy::PolicyFile;
use self::records::Place;
use self::sandbox::SandboxHealth;
use self::servers::ServerHealth;
use self::team::TeamHealth;
use crate::agents::{ALL, Finding};
use crate::output::print;

/// Say whether each coding agent is guarded in this folder, and how to mend what is not
///
/// It reads the agents' settings and the policy, writes to the journal, connects to the store and
/// the team, and tries two harmless calls through each registered hook. The exit status is 1 if something is off.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder in which an agent would be started
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Health {
    ok: bool,
    version: &'static str,
    folder: String,
    policy: Vec<PolicyFile>,
    /// Neither this nor the store is known while the policy has a fault.
    journal: Option<Place>,
    store: Option<Place>,
    team: Option<TeamHealth>,
    sandbox: Option<SandboxHealth>,
    agents: Vec<AgentHealth>,
    servers: Vec<ServerHealth>,
    findings: Vec<Located>,
}

#[derive(Serialize)]
struct Located {
    /// `policy`, `journal`, `store`, `team`, `sandbox`, `proxy`, `servers` or an agent's command.
    about: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Default)]
struct Findings(Vec<Located>);

impl Findings {
    fn add(&mut self, about: &'static str, finding: Finding) {
        if !self.0.iter().any(|known| known.about == about && known.finding == finding) {
            self.0.push(Located { about, finding });
        }
    }

    /// They quote parsers and other programs, which may quote a password.
    fn redacted(mut self, redactor: &Redactor) -> Vec<Located> {
        for Located { finding, .. } in &mut self.0 {
            finding.problem = redactor.redact(&finding.problem).into();
        }
        self.0
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let folder = args.root.canonicalize();
    let folder = folder.with_context(|| format!("cannot look at {}", args.root.display()))?;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let health = tokio.block_on(examine(folder));
    print(&if args.json {
        Printable(&serde_json::to_string_pretty(&health)?).as_json().into_owned()
    } else {
        health.to_string()
    })?;
    Ok(if health.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(folder: PathBuf) -> Health {
    let (levels, mut findings) = (Levels::of(&folder), Findings::default());
    let (policy, config) = policy::examine(&levels, &folder, &mut findings);
    let (mut journal, mut store, mut team, mut sandbox) = (None, None, None, None);
    if let Some(config) = &config {
        sandbox = Some(sandbox::examine(config, &folder, &mut findings).await);
        store = records::store(config, &mut findings).await;
        team = team::examine(config, &mut findings).await;
        journal = Some(records::journal(config, &levels, store.as_ref(), &mut findings).await);
    }
    let is_sound = journal.as_ref().is_some_and(|journal| journal.works);
    let last_heard = records::last_heard(config.as_ref(), &levels, is_sound);

    let mut agents = Vec::new();
    for &agent in ALL {
        let basis = hooks::Basis { folder: &folder, config: config.as_ref(), is_sound };
        let health = hooks::examine(agent, &basis, &mut findings).await;
        let last_heard = last_heard.get(agent.command()).copied();
        agents.extend(health.map(|health| health.heard_at(last_heard)));
    }
    sandbox.iter().for_each(|ours| ours.check_beside(&agents, &mut findings));
    let servers = servers::examine(&folder, &agents, &mut findings);
    let findings = findings.redacted(&config.as_ref().map_or_else(Redactor::new, Config::redactor));
    Health {
        ok: findings.is_empty(),
        version: env!("CARGO_PKG_VERSION"),
        folder: folder.to_string_lossy().into(),
        policy,
        journal,
        store,
        team,
        sandbox,
        agents,
        servers,
        findings,
    }
}
