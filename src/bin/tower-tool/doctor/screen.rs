//! What `doctor` prints for a person.

use std::fmt::{self, Formatter};

use tower_tool::Printable;

use super::hooks::{AgentHealth, State};
use super::policy::PolicyFile;
use super::records::Place;
use super::servers::ServerHealth;
use super::{Health, Located};
use crate::agents;
use crate::journals::clock;

impl fmt::Display for Health {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.policy.is_empty() {
            row(f, "Policy", "none")?;
        }
        for (index, file) in self.policy.iter().enumerate() {
            row(f, if index == 0 { "Policy" } else { "" }, &policy(file))?;
        }
        for (label, place) in [("Journal", &self.journal), ("Store", &self.store)] {
            if let Some(Place { place, works }) = place {
                row(f, label, &format!("{place} {}", if *works { "works" } else { "fails" }))?;
            }
        }
        if let Some(team) = &self.team {
            row(f, "Team", &team.to_string())?;
        }
        if let Some(sandbox) = &self.sandbox {
            row(f, "Sandbox", &sandbox.to_string())?;
        }
        if self.agents.is_empty() {
            row(f, "Agents", "none was found")?;
        }
        for health in &self.agents {
            let own_sandbox = match health.own_sandbox {
                Some(true) => "; its own sandbox is on",
                Some(false) => "; its own sandbox is off",
                None => "",
            };
            row(f, health.agent.product(), &(hook(health) + own_sandbox))?;
            if let Some(caveat) = health.caveat.filter(|_| health.hook == State::On) {
                row(f, "", &format!("({caveat})"))?;
            }
        }
        if !self.servers.is_empty() {
            row(f, "MCP servers", &servers(&self.servers))?;
        }
        for Located { about, finding } in &self.findings {
            let label =
                agents::find(about).map_or(format!("The {about}"), |agent| agent.to_string());
            writeln!(f, "\n{label}: {}", Printable(&finding.problem))?;
            writeln!(f, "  To mend it: {}", Printable(&finding.mend))?;
        }
        if self.ok { writeln!(f, "\nAll is well.") } else { Ok(()) }
    }
}

fn row(f: &mut Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    writeln!(f, "{label:13}{}", Printable(text))
}

fn policy(file: &PolicyFile) -> String {
    let mut notes = vec![file.level.clone()];
    match file.trusted {
        None => notes.push("not loaded".into()),
        Some(false) => notes.push("not trusted, so it only denies and asks".into()),
        Some(true) if file.level == "project" => notes.push("trusted".into()),
        Some(true) => {}
    }
    if !file.left_out.is_empty() {
        notes.push(format!("without {}", file.left_out.join(" and ")));
    }
    format!("{} ({})", file.files.join(", "), notes.join(", "))
}

fn servers(all: &[ServerHealth]) -> String {
    let proxied = all.iter().filter(|server| server.proxy).count();
    let hooked = all.iter().filter(|server| server.hook && !server.proxy).count();
    let counts = [
        (proxied, "behind the proxy"),
        (hooked, "under a hook alone"),
        (all.len() - proxied - hooked, "NOT COVERED"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(counts.map(|(count, how)| format!("{count} {how}"))).join(", ")
}

fn hook(health: &AgentHealth) -> String {
    let state = match health.hook {
        State::On => "on",
        State::Off => "OFF",
        State::Unknown => "MAY BE OFF",
        State::Blocking => "BLOCKS EVERY CALL",
    };
    match health.last_heard {
        Some(time) => format!("{state}, last heard from at {} UTC", clock(time)),
        None => format!("{state}, not heard from lately"),
    }
}
