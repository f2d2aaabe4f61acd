//! `tower-tool check`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::Value;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Explanation, Finding};
use tower_tool::{Printable, ToolCall};

use crate::agents::{Agent, HookEvent, agent_parser};
use crate::files::parse_json;
use crate::flags::{ConfigFlags, PrincipalFlags};
use crate::output::Output;
use crate::prepare::{Setting, prepare};

/// Explain what the rules say about a call, without running anything
///
/// The first word printed is allow, ask or deny. The exit status is 0 for all three.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    principal: PrincipalFlags,
    /// Read TOOL as this agent's own name for it, such as Bash, as its hook does
    #[arg(long, value_parser = agent_parser())]
    agent: Option<Agent>,
    /// The MCP server that the call goes to
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Judge the tool as one that is declared read-only
    #[arg(long)]
    read_only: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The tool's name
    tool: String,
    /// Its arguments, such as '{"path": ".env"}', or - to read them from standard input
    #[arg(value_name = "INPUT_JSON")]
    input: String,
}

/// What is printed about a call.
#[derive(Serialize)]
pub struct Answer<'a> {
    decision: Effect,
    rule: &'a str,
    reason: &'a str,
    needs_person: bool,
    needs_another_person: bool,
    would_have: Option<Effect>,
    routed_to: Option<&'a str>,
    findings: &'a [Finding],
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    let text = match &*args.input {
        "-" => io::read_to_string(io::stdin()).context("cannot read standard input")?,
        _ => args.input,
    };
    let input: Value = parse_json(&text).context("the input is not valid JSON")?;
    ensure!(input.is_object(), r#"the input must be a JSON object, such as {{"command": "ls"}}"#);
    let event = args.agent.map(|agent| HookEvent::before(agent, &args.tool, &input)).transpose()?;
    let (call, read_only) = match event {
        Some(event) => (event.call().clone(), event.is_read_only()),
        None => (ToolCall::new(&args.tool, input), false),
    };
    call.check_input()?;
    let (principal, server) = (args.principal.principal(), args.server.as_deref());
    let read_only = read_only || args.read_only;
    let call = prepare(call, Setting { principal, server, read_only, routes: Some(&config) });
    let explanation = config.rules().explain(&call);
    let answer = Answer::new(&call, &explanation);

    let mut out = Output::lock();
    if args.json {
        writeln!(out, "{}", Printable(&serde_json::to_string(&answer)?).as_json())?;
    } else {
        writeln!(out, "{}", answer.decision)?;
        answer.write_details(&mut out, "")?;
    }
    Ok(ExitCode::SUCCESS)
}

impl<'a> Answer<'a> {
    pub fn new(call: &'a ToolCall, explanation: &'a Explanation) -> Self {
        let decision = explanation.decision();
        Self {
            decision: decision.effect(),
            rule: decision.rule().unwrap_or_default(),
            reason: decision.reason(),
            needs_person: decision.needs_person(),
            needs_another_person: decision.needs_another_person(),
            would_have: decision.would_have(),
            routed_to: Some(call.name()).filter(|name| *name != call.original_name()),
            findings: explanation.findings(),
        }
    }

    pub fn write_details(&self, out: &mut impl Write, indent: &str) -> io::Result<()> {
        let mut line = |text: String| writeln!(out, "{indent}{}", Printable(&text));
        if let Some(effect) = self.would_have {
            line(format!("if enforced: {effect}"))?;
        }
        line(format!("rule: {}", self.rule))?;
        if !self.reason.is_empty() {
            line(format!("reason: {}", self.reason))?;
        }
        if let Some(tool) = self.routed_to {
            line(format!("routed to: {tool}"))?;
        }
        if self.needs_another_person {
            line("Only a person other than the caller may approve this call.".into())?;
        } else if self.needs_person {
            line("Only a person may approve this call.".into())?;
        }
        self.findings.iter().try_for_each(|found| {
            let access: Vec<_> = found.access().iter().map(ToString::to_string).collect();
            let access =
                if access.is_empty() { String::new() } else { format!(" ({})", access.join(", ")) };
            line(format!(
                "{} `{}`{access}: {}, by {}",
                found.kind(),
                found.text(),
                found.effect(),
                found.rule()
            ))
        })
    }
}
