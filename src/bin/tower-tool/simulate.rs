//! `tower-tool simulate`.

pub mod findings;
pub mod flow;

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use anyhow::Context;
use tower_tool::config::Config;
use tower_tool::journal::{Calls, JournalError, Outcome, RecordedCall};
use tower_tool::policy::{DecisionSource, Effect};
use tower_tool::{Patterns, Principal, Printable, ToolSpec};

use self::findings::{Finding, Findings, Missing};
use self::flow::{Known, Sessions};
use crate::flags::ConfigFlags;
use crate::journals::JournalFlags;
use crate::output::{Output, complain};
use crate::prepare::{Setting, prepare};
use crate::progress::with_progress;

/// How many calls go to the judging thread at a time, and how many bytes of input at most.
const BATCH: (usize, usize) = (128, 256 << 10);

/// List the recorded calls that a policy would decide otherwise
///
/// The exit status is 1 if there are any. A call is counted as unknown if a rule needs something
/// that its record lacks. Nothing is run.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    journals: JournalFlags,
    #[command(flatten)]
    config: ConfigFlags,
    /// Take the users to be in this group and no others; may be repeated, and '' stands for none
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// Take the users to have this attribute and no others; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = crate::flags::parse_attribute)]
    attributes: Vec<(String, String)>,
    /// Take these tools and no others to be read-only; may be repeated, and '' stands for none
    #[arg(long, value_name = "PATTERN")]
    read_only: Vec<String>,
    /// How many calls to list for each rule
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let read_only = (!args.read_only.is_empty()).then(|| args.read_only[..].into());
    let config = args.config.load_quietly()?;
    let calls =
        with_progress(args.journals.open(args.journals.place(&args.config, Some(&config))?)?)
            .calls();
    if !config.flow().is_empty() {
        complain("[flow] is tried as if each session began with its first call in these journals");
    }
    let sessions = Sessions::new(
        &config,
        Known {
            whole_sessions: !args.journals.splits_sessions(),
            groups: !args.groups.is_empty(),
            attributes: !args.attributes.is_empty(),
        },
    );
    let mut judge = Judge { args: &args, config, read_only, sessions };
    let mut findings = Findings::new(args.limit);
    // Resolving paths and parsing commands takes as long as reading does, so they run side by side.
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(2);
        let reading = scope.spawn(move || read(calls, &sender));
        batches.into_iter().flatten().for_each(|call| findings.add(judge.judge(&call), call));
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;

    let mut out = BufWriter::new(Output::lock());
    let written = if args.json {
        writeln!(
            out,
            "{}",
            Printable(&serde_json::to_string_pretty(&findings.summary())?).as_json()
        )
    } else {
        findings.summary().write(&mut out)
    };
    written.and_then(|()| out.flush()).context("cannot write to standard output")?;
    Ok(ExitCode::from(u8::from(findings.has_changes())))
}

fn read(calls: Calls, to: &mpsc::SyncSender<Vec<RecordedCall>>) -> Result<(), JournalError> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for call in calls {
        let call = call?;
        bytes += call.input_json().map_or(0, str::len);
        batch.push(call);
        if batch.len() >= BATCH.0 || bytes >= BATCH.1 {
            let _ = to.send(std::mem::replace(&mut batch, Vec::with_capacity(BATCH.0)));
            bytes = 0;
        }
    }
    let _ = to.send(batch);
    Ok(())
}

struct Judge<'a> {
    args: &'a Args,
    config: Config,
    read_only: Option<Patterns>,
    sessions: Sessions,
}

impl Judge<'_> {
    fn judge(&mut self, recorded: &RecordedCall) -> Finding {
        let principal = recorded.user().map(|user| self.principal(user));
        let call = prepare(
            recorded.to_call(),
            Setting { principal, routes: Some(&self.config), ..Setting::default() },
        );
        let by_flow = self.sessions.judge(recorded, &call);
        let Some(was) = self.recorded_effect(recorded) else { return Finding::NotJudged };
        let by_flag = || self.read_only.as_ref().map(|tools| tools.matches(call.name()));
        // The proxy does not take a server's word, so only the read of a resource is read-only.
        let is_proxied = recorded.agent() == Some("mcp");
        let by_proxy = || is_proxied.then(|| call.spec().is_some_and(ToolSpec::is_read_only));
        let as_recorded =
            recorded.is_read_only().map(|was| was && call.name() == call.original_name());
        let gaps = recorded
            .gaps()
            .with_known_groups(!self.args.groups.is_empty())
            .with_known_attributes(!self.args.attributes.is_empty())
            .with_read_only(as_recorded.or_else(by_proxy).or_else(by_flag));
        let decision = match (self.config.rules().decide_recorded(&call, &gaps), by_flow) {
            (Err(why), _) => {
                let missing = Missing::Fact(why.missing());
                return Finding::Unknown { rule: why.rule().into(), missing };
            }
            // `[flow]` can only ask.
            (Ok(decision), _) if decision.effect() != Effect::Allow => decision,
            (Ok(_), Err(missing)) => return Finding::Unknown { rule: "flow".into(), missing },
            (Ok(decision), Ok(by_flow)) => {
                by_flow.filter(|flow| flow.effect() != Effect::Allow).unwrap_or(decision)
            }
        };
        if decision.effect() == was { Finding::Same } else { Finding::Changed { was, decision } }
    }

    /// `None` if the call ended before it was judged, or something other than rules decided.
    fn recorded_effect(&self, call: &RecordedCall) -> Option<Effect> {
        let Some(decision) = call.decision() else {
            let ran =
                call.started() || matches!(call.outcome(), Outcome::Succeeded | Outcome::Unknown);
            return (ran && !call.is_replay()).then_some(Effect::Allow);
        };
        let is_other_check = match decision.source() {
            DecisionSource::Rule | DecisionSource::Default | DecisionSource::Flow => false,
            // Only a file's policy has a hash, and its rules are never this source.
            DecisionSource::Policy => call.policy().is_some() && decision.effect() == Effect::Deny,
            _ => true,
        };
        // Turning enforcement on stops calls that ran, although the rules say what they said.
        let ran_anyway = !decision.is_enforced() && self.config.rules().is_enforced();
        (!is_other_check).then_some(if ran_anyway { Effect::Allow } else { decision.effect() })
    }

    fn principal(&self, user: &str) -> Principal {
        let groups = self.args.groups.iter().filter(|group| !group.is_empty());
        let principal = groups.fold(Principal::new(user), Principal::with_group);
        self.args
            .attributes
            .iter()
            .fold(principal, |principal, (name, value)| principal.with_attribute(name, value))
    }
}
