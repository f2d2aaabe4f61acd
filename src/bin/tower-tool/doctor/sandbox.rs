//! Whether commands are confined, and by what.

use std::fmt;
use std::path::Path;

use anyhow::ensure;
use serde::Serialize;
use tower_tool::ToolCall;
use tower_tool::config::Config;
use tower_tool::layer::SandboxLayer;
use tower_tool_sandbox::Command;

use super::Findings;
use super::hooks::AgentHealth;
use crate::agents::{Claude, Finding, Protocol};
use crate::settings::Document;
use crate::settings::prefix::{self, PREFIX};

#[derive(Serialize)]
pub struct SandboxHealth {
    /// Whether the policy has `[sandbox]`.
    on: bool,
    servers: bool,
    /// The one that has run a command, under the policy's profile or else under the default one.
    backend: Option<String>,
    /// Why none could.
    fault: Option<String>,
}

pub async fn examine(config: &Config, folder: &Path, findings: &mut Findings) -> SandboxHealth {
    let layer = config.sandbox();
    let on = layer.is_some();
    let (backend, fault) = match try_out(layer.unwrap_or_default(), folder).await {
        Ok(backend) => (Some(backend), None),
        Err(fault) => (None, Some(format!("{fault:#}"))),
    };
    if let Some(fault) = fault.as_ref().filter(|_| on) {
        let problem = format!("It cannot be set up, so every command is refused: {fault}");
        findings.add("sandbox", Finding::new(problem, "do as that says, or remove `[sandbox]`"));
    }
    if on && let Some(loophole) = claudes_prefix(folder).and_then(|own| prefix::loophole(&own)) {
        let problem = format!("{} So its commands are refused.", loophole.problem);
        findings.add("sandbox", Finding::new(problem, loophole.mend));
    }
    SandboxHealth { on, servers: config.host_settings().confine_servers, backend, fault }
}

/// Ours, if the project's settings name it. `install` always writes a whole path.
fn claudes_prefix(folder: &Path) -> Option<String> {
    let set_in = |file| prefix::variable(Document::read(&folder.join(file)).ok()?.value(), PREFIX);
    let first = [Claude::LOCAL_SETTINGS, Claude::SETTINGS].into_iter().find_map(set_in);
    first.filter(|name| prefix::is_this_program(name))
}

async fn try_out(layer: SandboxLayer, folder: &Path) -> anyhow::Result<String> {
    let mut command = Command::new(["/bin/sh", "-c", ":"]);
    command.folder = Some(folder.into());
    let mut child = layer.profile(&ToolCall::from_json("bash", "{}"))?.spawn(command).await?;
    let status = child.wait().await?;
    ensure!(status.success(), "an empty command failed in it ({status})");
    Ok(child.backend().to_string())
}

impl SandboxHealth {
    /// Claude Code starts our prefix inside its own sandbox, where no backend can run.
    pub fn check_beside(&self, agents: &[AgentHealth], findings: &mut Findings) {
        let is_nested = |health: &AgentHealth| {
            health.agent.command() == Claude.command() && health.own_sandbox == Some(true)
        };
        if self.on && agents.iter().any(is_nested) {
            let problem =
                "It cannot start inside Claude Code's own, so commands are refused there.";
            let mend =
                "turn off `sandbox.enabled` in Claude Code's settings, or remove `[sandbox]`";
            findings.add("sandbox", Finding::new(problem, mend));
        }
    }
}

impl fmt::Display for SandboxHealth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = if self.servers { ", for servers too" } else { "" };
        match (self.on, &self.backend) {
            (true, Some(backend)) => write!(f, "on, with {backend}{servers}"),
            (true, None) => write!(f, "REFUSES EVERY COMMAND"),
            (false, Some(backend)) => write!(f, "off; [sandbox] would use {backend}"),
            (false, None) => {
                write!(f, "off, and none can run: {}", self.fault.as_deref().unwrap_or_default())
            }
        }
    }
}
