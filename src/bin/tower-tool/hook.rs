//! `tower-tool hook`.

mod after;
mod before;
mod record;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, panic, thread};

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tower_tool::agents::{Agent, HookEvent, Reply};

use self::record::Recorder;
use crate::flags::{ConfigFlags, PrincipalFlags};
use crate::signals::signals;

/// The exit status on which every agent blocks the call. On any other failure it goes on.
const BLOCK: i32 = 2;

/// How long after the time limit a hook that is stuck in a system call is ended.
const GRACE: Duration = Duration::from_secs(1);

/// Judge a coding agent's tool call, as the agent's hook
///
/// Reads the agent's event on standard input and answers in its protocol. On any fault the exit
/// status is 2, which blocks the call. `tower-tool init --agent` registers this command.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent that sends the event
    #[arg(long, value_parser = agent_parser())]
    agent: Agent,
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The folder from which patterns count [default: Claude Code's project, or the working folder]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Append the call to this file
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    principal: PrincipalFlags,
    /// Nobody is at the agent, so park or refuse a question even where it could ask
    #[arg(long)]
    unattended: bool,
    /// Block the call after this long; keep it below the agent's own limit for hooks
    #[arg(long, value_name = "SECONDS", default_value_t = 55)]
    time_limit: u32,
}

pub fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(Agent::ALL.iter().map(|agent| agent.command())).try_map(|name| {
        Agent::ALL.iter().copied().find(|agent| agent.command() == name).ok_or("no such agent")
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let answered = panic::catch_unwind(|| answer(&args));
    let answered = answered.unwrap_or_else(|_| Err(anyhow!("the hook crashed")));
    answered.context("the call is blocked").map(|()| ExitCode::SUCCESS)
}

fn answer(args: &Args) -> anyhow::Result<()> {
    let limit = Duration::from_secs(args.time_limit.into());
    let too_slow = move || anyhow!("the hook did not finish within {limit:?}");
    // An agent that tires of waiting for its hook runs the call.
    thread::Builder::new().spawn(move || {
        thread::sleep(limit + GRACE);
        let _ = writeln!(io::stderr(), "tower-tool: the call is blocked: {}", too_slow());
        process::exit(BLOCK);
    })?;
    let deadline = tokio::time::Instant::now() + limit;

    // First, since an agent that cannot finish writing may take the hook for crashed.
    let Some(event) = HookEvent::read(args.agent, io::stdin().lock())? else { return Ok(()) };
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reply = tokio.block_on(async {
        let stop = signals()?;
        // Dropping the work kills any script that still runs.
        tokio::select! {
            reply = judge(args, &event) => reply,
            () = tokio::time::sleep_until(deadline) => Err(too_slow()),
            () = stop => Err(anyhow!("the hook was told to end")),
        }
    });
    tokio.shutdown_background();
    writeln!(io::stdout(), "{}", reply?).context("cannot write the answer")
}

async fn judge(args: &Args, event: &HookEvent) -> anyhow::Result<Reply> {
    let config = ConfigFlags { config: args.config.clone(), root: args.root() };
    let config = config.load()?.with_aliases_of(event.call()).keep_state_in_store()?;
    let recorder = Recorder::open(args.journal.as_deref(), args.agent, &config)?;
    let call = event.call().clone().with_principal(args.principal.or_login());
    let reply = match event.result() {
        None => before::judge(args, &config, event, call, recorder).await,
        Some(result) => after::review(&config, event, call, result, recorder).await,
    };
    if let Some(store) = config.store() {
        store.close().await;
    }
    reply
}

impl Args {
    /// Claude Code starts a hook wherever the model last changed to, which must not move the rules.
    fn root(&self) -> PathBuf {
        let project = || env::var_os("CLAUDE_PROJECT_DIR").filter(|_| self.agent == Agent::Claude);
        self.root.clone().or_else(|| project().map(Into::into)).unwrap_or_else(|| ".".into())
    }
}
