//! Which of the MCP servers that are set up for a folder have neither the proxy nor a hook.

use std::fs;
use std::path::Path;

use serde::Serialize;
use tower_tool::config::Level;

use super::Findings;
use super::hooks::{AgentHealth, State};
use crate::agents::Finding;
use crate::clients::{self, Client, Server, ServerFile};
use crate::install::mcp::installed_files;
use crate::login::wanted_login;

pub const ABOUT: &str = "servers";

#[derive(Serialize)]
pub struct ServerHealth {
    pub name: String,
    client: String,
    file: String,
    pub proxy: bool,
    /// Its client's hook sees each call.
    pub hook: bool,
}

pub fn examine(
    folder: &Path,
    agents: &[AgentHealth],
    findings: &mut Findings,
) -> Vec<ServerHealth> {
    let mut paths = clients::files_for(folder);
    let known: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let installed = installed_files(Level::User).unwrap_or_else(|fault| {
        findings.add(ABOUT, Finding::new(format!("{fault:#}"), "correct that file"));
        Vec::new()
    });
    paths.extend(installed.into_iter().filter(|path| path.exists() && !known.contains(path)));

    let mut all = Vec::new();
    for path in paths {
        let shown = path.to_string_lossy();
        let file = match ServerFile::read(&path) {
            Ok(file) => file,
            Err(fault) => {
                if fs::read_to_string(&path).is_ok_and(|text| text.contains("ervers")) {
                    findings.add(ABOUT, Finding::new(format!("{fault:#}"), "correct that file"));
                }
                continue;
            }
        };
        let is_here = |project: Option<&Path>| project.is_none_or(|own| folder.starts_with(own));
        let Some(hook) = has_hook(&file, agents).filter(|_| is_here(file.project())) else {
            continue;
        };
        let mut servers = file.servers();
        servers.retain(|server| server.is_enabled() && is_here(server.project()));

        let mut report = |is_at_fault: &dyn Fn(&Server) -> bool, problem: &str| {
            let names: Vec<_> =
                servers.iter().filter(|server| is_at_fault(server)).map(Server::name).collect();
            if !names.is_empty() {
                let file = shlex::try_quote(&shown).unwrap_or_default();
                let problem = format!("{problem} in {shown}: {}.", names.join(", "));
                findings
                    .add(ABOUT, Finding::new(problem, format!("tower-tool install --mcp {file}")));
            }
        };
        report(
            &|server| !hook && !server.is_behind_proxy(),
            "Neither the proxy nor a hook covers these",
        );
        report(
            &|server| server.is_behind_proxy() && server.has_lost_its_program(),
            "The proxy's program is gone, so these cannot start",
        );
        for server in servers.iter().filter(|server| server.is_behind_proxy()) {
            if let Some(how) = server.flag("--url").and_then(wanted_login) {
                let problem = format!("{} in {shown} has asked for a login.", server.name());
                findings.add(ABOUT, Finding::new(problem, how));
            }
            if let Some(program) = server.missing_program(folder) {
                let name = server.name();
                let problem = format!("{name} in {shown} cannot start: {program} is not there.");
                findings.add(ABOUT, Finding::new(problem, "install it, or correct that entry"));
            }
        }
        all.extend(servers.iter().map(|server| ServerHealth {
            name: server.name().into(),
            client: file.client.to_string(),
            file: shown.to_string(),
            proxy: server.is_behind_proxy(),
            hook,
        }));
    }
    all
}

/// Whether each agent here that reads `file` has the hook. `None` if no client here reads it.
fn has_hook(file: &ServerFile, agents: &[AgentHealth]) -> Option<bool> {
    let Some(agent) = file.client.agent() else {
        let is_unused =
            file.client == Client::VsCode && file.project().is_some() && !clients::has_vs_code();
        return (!is_unused).then_some(false);
    };
    let also = Client::Copilot.agent().filter(|_| file.document.path().ends_with(".mcp.json"));
    let reads_it = |health: &&AgentHealth| {
        also.into_iter().chain([agent]).any(|reader| reader.command() == health.agent.command())
    };
    agents.iter().filter(reads_it).map(|health| health.hook >= State::On).min()
}
