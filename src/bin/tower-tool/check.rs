//! `tower-tool check`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::Value;
use tower_tool::config::Config;
use tower_tool::policy::Policy;
use tower_tool::testing::MockTool;
use tower_tool::{Tool, ToolCall};

/// Explain what the rules say about a call, without running anything
///
/// The first word printed is allow, ask or deny. The exit status is 0 for all three.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The folder from which patterns and relative paths count
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Judge the tool as one that is declared read-only
    #[arg(long)]
    read_only: bool,
    /// The tool's name
    tool: String,
    /// Its arguments, such as '{"path": ".env"}'
    #[arg(value_name = "INPUT_JSON")]
    input: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = Config::load(&args.config, &args.root)?;
    let input: Value = serde_json::from_str(&args.input).context("the input is not valid JSON")?;
    ensure!(input.is_object(), r#"the input must be a JSON object, such as {{"command": "ls"}}"#);
    let mut call = ToolCall::new(&args.tool, input);
    ensure!(call.input().is_object(), "the input is nested too deeply");
    if let Some(stand_in) = config.stand_in(&args.tool) {
        call.redirect("routed", stand_in);
    }
    if args.read_only {
        let tool = Tool::new(call.name(), MockTool::new()).read_only();
        call = call.with_spec(tool.spec().clone());
    }
    let decision = config.rules().decide(&call);

    let mut out = std::io::stdout().lock();
    writeln!(out, "{}", decision.effect())?;
    writeln!(out, "rule: {}", plain(decision.rule().unwrap_or_default()))?;
    if !decision.reason().is_empty() {
        writeln!(out, "reason: {}", plain(decision.reason()))?;
    }
    if call.name() != args.tool {
        writeln!(out, "routed to: {}", plain(call.name()))?;
    }
    if decision.needs_person() {
        writeln!(out, "Only a person may approve this call.")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() })
        .collect()
}
