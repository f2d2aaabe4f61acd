//! Whether one agent's hook is on in a folder, and why not.

use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use tower_tool::config::{Config, Level};

use super::Findings;
use super::trial::{self, Outcome};
use crate::agents::{Agent, Finding, FoundHook, Obstacle, SettingsFile, Survey};
use crate::install::is_found;
use crate::settings::{Document, registrations};

/// What is known before any agent is looked at.
pub struct Basis<'a> {
    pub folder: &'a Path,
    pub config: Option<&'a Config>,
    /// The policy loads and the journal works, so a hook that blocks has a fault of its own.
    pub is_sound: bool,
}

/// Of several hooks, the one with the greatest state decides what becomes of a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Off,
    Unknown,
    On,
    /// No call runs.
    Blocking,
}

#[derive(Serialize)]
pub struct AgentHealth {
    #[serde(serialize_with = "command")]
    pub agent: Agent,
    pub hook: State,
    /// The settings in which a hook has passed its trial.
    pub files: Vec<String>,
    #[serde(serialize_with = "rfc_3339")]
    pub last_heard: Option<SystemTime>,
    pub caveat: Option<&'static str>,
    /// Whether it confines its commands by itself, where that is known.
    pub own_sandbox: Option<bool>,
}

impl AgentHealth {
    pub fn heard_at(self, last_heard: Option<SystemTime>) -> Self {
        Self { last_heard, ..self }
    }
}

/// A hook with whatever keeps the agent from running it.
type Candidate<'a> = (FoundHook<'a>, Option<Obstacle>);

/// `None` if there is no sign of the agent.
pub async fn examine(
    agent: Agent,
    basis: &Basis<'_>,
    findings: &mut Findings,
) -> Option<AgentHealth> {
    let (survey, faults) = survey(agent, basis.folder);
    let mut candidates = Vec::new();
    for file in &survey.files {
        for registration in registrations(&file.document) {
            let hook = FoundHook { file, registration };
            let obstacle = misshapen(agent, &hook)
                .or_else(|| agent.obstacle(&hook, &survey))
                .or_else(|| narrowed(&hook));
            candidates.push((hook, obstacle));
        }
    }
    let is_set_up = |(hook, _): &Candidate<'_>| {
        hook.level() == Level::Project && hook.registration.flag("--agent") == Some(agent.command())
    };
    if !is_found(agent) && !candidates.iter().any(is_set_up) {
        return None;
    }

    let mut found = Vec::new();
    let (mut state, files) = before_calls(&candidates, &survey, basis, &mut found).await;
    if state == State::On {
        found.extend(other_events(&candidates, &survey));
    } else if found.is_empty() && faults.is_empty() {
        found.push(not_registered(&survey));
    }
    // The agent may be able to read what we cannot, and that may turn hooks off.
    if state == State::On && faults.iter().any(|fault| !fault.is_certain) {
        state = State::Unknown;
    }
    for finding in faults.into_iter().map(|fault| fault.finding).chain(found) {
        findings.add(agent.command(), finding);
    }
    Some(AgentHealth {
        agent,
        hook: state,
        files,
        last_heard: None,
        caveat: agent.caveat(),
        own_sandbox: agent.has_sandbox_on(&survey),
    })
}

/// The files that the agent takes, and what is wrong with those that hold no settings for it.
fn survey(agent: Agent, folder: &Path) -> (Survey, Vec<Obstacle>) {
    let listed = agent.files_for(folder);
    let (mut files, mut faults, mut seen) = (Vec::new(), Vec::new(), Vec::<&PathBuf>::new());
    for (level, path) in &listed {
        // In the home folder, the user's settings also look like a project's.
        let is_users = *level == Level::Project && listed.contains(&(Level::User, path.clone()));
        if is_users || seen.contains(&path) || !matches!(path.try_exists(), Ok(true)) {
            continue;
        }
        seen.push(path);
        let document = match Document::read(path) {
            Ok(document) => document,
            Err(fault) => {
                faults.push(Obstacle::possible(format!("{fault:#}"), "correct that file"));
                continue;
            }
        };
        let json = document.text().filter(|text| !document.is_toml() && !text.trim().is_empty());
        match json.and_then(|json| agent.objection(json)) {
            None => files.push(SettingsFile { level: *level, document }),
            Some(_) if registrations(&document).is_empty() => {}
            Some(objection) => faults.push(Obstacle::certain(
                format!("It skips {}, which has {objection}.", path.display()),
                "make that file plain JSON",
            )),
        }
    }
    (Survey { agent, folder: folder.into(), files }, faults)
}

/// An agent that has its hooks in groups silently skips an entry of any other form.
fn misshapen(agent: Agent, hook: &FoundHook<'_>) -> Option<Obstacle> {
    let entry = hook.entry();
    let has_bad_limit =
        entry.get("timeout").is_some_and(|limit| limit.as_f64().is_none_or(|limit| limit <= 0.0));
    let lack = if !agent.groups_hooks() {
        return None;
    } else if !matches!(hook.registration.keys()[..], [.., "hooks", _]) {
        "a group with `matcher` and `hooks` around it"
    } else if entry["type"] != "command" || !entry["command"].is_string() {
        "the `type` \"command\", and its line under `command`"
    } else if has_bad_limit {
        "a number above 0 as its `timeout`"
    } else {
        return None;
    };
    let (file, event) = (hook.file.name(), &hook.registration.event);
    let problem = format!("It skips the hook for `{event}` in {file}, which has the wrong form.");
    Some(Obstacle::certain(problem, format!("give it {lack}")))
}

fn narrowed(hook: &FoundHook<'_>) -> Option<Obstacle> {
    let (file, event) = (hook.file.name(), &hook.registration.event);
    let problem = format!("In {file}, a matcher keeps some of `{event}` from the hook.");
    (!hook.registration.matches_all)
        .then(|| Obstacle::certain(problem, "set that matcher to \"*\""))
}

fn of_event<'a>(
    candidates: &'a [Candidate<'a>],
    event: &'a str,
) -> impl Iterator<Item = &'a Candidate<'a>> + Clone {
    candidates.iter().filter(move |(hook, _)| hook.registration.event == event)
}

/// Tries the hooks for the event before a call. While one is on, the others may be off.
async fn before_calls(
    candidates: &[Candidate<'_>],
    survey: &Survey,
    basis: &Basis<'_>,
    findings: &mut Vec<Finding>,
) -> (State, Vec<String>) {
    let (mut state, mut files) = (State::Off, Vec::new());
    let (mut unless_on, mut other_policies) = (Vec::new(), Vec::new());
    for (hook, obstacle) in of_event(candidates, survey.agent.tool_events()[0]) {
        if let Some(Obstacle { finding, is_certain }) = obstacle {
            state = state.max(if *is_certain { State::Off } else { State::Unknown });
            unless_on.push(finding.clone());
            continue;
        }
        let (file, install) = (hook.file.name(), survey.install(hook.level()));
        let replace = format!("remove that hook, and run: {install}");
        // `install` renews only what it has written.
        let reinstall = if hook.registration.level().is_some() { install } else { replace.clone() };
        let own = match trial::run(hook, survey).await {
            Outcome::Foreign => {
                let problem = format!("{file} has a command of its own, which was not tried.");
                unless_on.push(Finding::new(problem, survey.install(Level::User)));
                State::Unknown
            }
            Outcome::Outdated => {
                let problem = format!("The hook in {file} is an older release, and was not tried.");
                findings.push(Finding::new(problem, reinstall));
                State::Unknown
            }
            Outcome::Blocks(_) if !basis.is_sound => {
                let problem = "Every call is blocked, for the fault above.";
                findings.push(Finding::new(problem, "mend that first"));
                State::Blocking
            }
            Outcome::Blocks(why) => {
                let problem = format!("The hook in {file} blocks every call: {why}");
                findings.push(Finding::new(problem, reinstall));
                State::Blocking
            }
            Outcome::Fails(why) => {
                let problem = format!("A denial of the hook in {file} does not arrive: {why}");
                findings.push(Finding::new(problem, replace));
                State::Off
            }
            Outcome::Works { policy, is_noisy } => {
                if is_noisy {
                    findings.push(Finding::new(
                        "The shell prints text before the hook's answer, so rewrites are lost.",
                        "have its start-up file, such as ~/.zshenv, print nothing",
                    ));
                }
                if basis.config.is_some_and(|config| config.policy_hash() != policy) {
                    other_policies.push(other_policy(hook, survey));
                }
                files.push(file.to_string());
                State::On
            }
        };
        state = state.max(own);
    }
    // What the levels deny would run, unless one hook judges by them.
    if state == State::On && other_policies.len() == files.len() {
        state = State::Unknown;
        findings.append(&mut other_policies);
    }
    if state < State::On {
        findings.append(&mut unless_on);
    }
    (state, files)
}

fn other_policy(hook: &FoundHook<'_>, survey: &Survey) -> Finding {
    let problem = format!("The hook in {} judges by other files than these", hook.file.name());
    match ["--config", "--root"].into_iter().find(|flag| hook.registration.flag(flag).is_some()) {
        Some(flag) => {
            Finding::new(format!("{problem}: it has {flag}."), survey.install(Level::User))
        }
        None => Finding::new(
            format!("{problem}, since it has other variables."),
            "set HOME, XDG_CONFIG_HOME and XDG_STATE_HOME alike for the agent and your shell",
        ),
    }
}

fn other_events(candidates: &[Candidate<'_>], survey: &Survey) -> Vec<Finding> {
    let (mut findings, mut missing) = (Vec::new(), Vec::new());
    for event in survey.agent.events() {
        let obstacles: Option<Vec<_>> =
            of_event(candidates, event).map(|(_, obstacle)| obstacle.as_ref()).collect();
        match obstacles.as_deref() {
            None => {}
            Some([]) => missing.push(event),
            Some([first, ..]) => findings.push(first.finding.clone()),
        }
    }
    if let (false, Some((hook, _))) =
        (missing.is_empty(), candidates.iter().find(|(_, obstacle)| obstacle.is_none()))
    {
        let problem = format!("The hook does not get these events: {}.", missing.join(", "));
        findings.push(Finding::new(problem, survey.install(hook.level())));
    }
    findings
}

fn not_registered(survey: &Survey) -> Finding {
    let (agent, mut problem) = (survey.agent, "The hook is not registered".to_owned());
    if let Some(file) = agent.hook_file(Level::User, &survey.folder) {
        problem += &format!(" for {} in {}", agent.tool_events()[0], file.display());
    }
    if let Some(name) = agent.home_variable().filter(|name| env::var_os(name).is_some()) {
        problem += &format!(", where {name} has moved the settings");
    }
    Finding::new(problem + ".", survey.install(Level::User))
}

fn command<S: Serializer>(agent: &Agent, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(agent.command())
}

fn rfc_3339<S: Serializer>(time: &Option<SystemTime>, to: S) -> Result<S::Ok, S::Error> {
    let time = time.and_then(|time| Timestamp::try_from(time).ok());
    time.map(|time| format!("{time:.6}")).serialize(to)
}
