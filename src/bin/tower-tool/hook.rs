//! `tower-tool hook`.

mod after;
mod answer;
mod before;
mod notice;
mod once;
mod record;
mod session;
mod steps;
mod tickets;
pub mod trial;

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tower_tool::config::{Config, Level};
use tower_tool::store::{ParkingApprover, StoreError};
use tower_tool::{Tool, ToolError};

use self::answer::Exchange;
use self::record::Recorder;
pub use self::record::digest;
use self::session::Session;
use crate::agents::{ALL, Agent, Event, HookEvent, Reply, SessionEvent, agent_parser};
use crate::flags::{ConfigFlags, PrincipalFlags, parse_level};
use crate::output::complain;
use crate::passes;
use crate::prepare::{Setting, prepare};
use crate::signals::signals;

/// How long after the time limit a hook that is stuck in a system call is ended.
const GRACE: Duration = Duration::from_secs(1);

/// How long before the agent would stop waiting a hook gives up.
const MARGIN: Duration = Duration::from_secs(5);

/// Judge a coding agent's tool call, as the agent's hook
///
/// Reads the agent's event on standard input and answers in its protocol. A denial, or a fault
/// before a call, has the exit status 2. A fault after a call withholds its result. The events for
/// a session's start and its prompts serve the journal and `[flow]`, and are never blocked.
/// `tower-tool install` and `tower-tool init --agent` register this command.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The agent whose settings name this hook; `claude` also takes Copilot's and Cursor's events
    #[arg(long, value_parser = agent_parser())]
    agent: Agent,
    /// `agent` has been replaced by another one, which sent the event to that one's hook.
    #[arg(skip)]
    is_borrowed: bool,
    /// Use this configuration file alone [default: the machine's, the user's and the project's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder from which the project's file is found, or the patterns of --config count
    /// [default: Claude Code's project, or the working folder]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Append the call to this file, unless [journal] chooses the store
    /// [default without --config: the journal in your state folder]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Where it is registered: machine, user or project. It leaves an event to a higher one that runs
    #[arg(long, value_parser = parse_level)]
    level: Option<Level>,
    #[command(flatten)]
    principal: PrincipalFlags,
    /// Nobody is at the agent, so park or refuse a question even where it could ask
    #[arg(long)]
    unattended: bool,
    /// Give up after this long; keep it below the agent's own limit for hooks
    /// [default: 55, or 25 under Copilot CLI]
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u32>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let exchange = Exchange::new(args.agent);
    let reply = panic::catch_unwind(AssertUnwindSafe(|| reply(&args, &exchange)));
    exchange.end(reply.unwrap_or_else(|_| Err(anyhow!("the hook crashed"))))
}

/// `None` for an event that is about no tool.
fn reply(args: &Args, exchange: &Exchange) -> anyhow::Result<Option<Reply>> {
    let too_slow = |limit: Duration| anyhow!("the hook did not finish within {limit:?}");
    // An agent that tires of waiting for its hook goes on without it.
    let (watched, given) = (exchange.clone(), args.clone());
    thread::Builder::new().spawn(move || {
        // Only the event says whose limit holds.
        let shortest =
            ALL.iter().map(|&agent| given.sent_by(agent).limit()).min().unwrap_or_default();
        thread::sleep(shortest + GRACE);
        let limit = given.sent_by(watched.sender()).limit();
        thread::sleep(limit - shortest);
        watched.end(Err(too_slow(limit)))
    })?;
    let start = tokio::time::Instant::now();

    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let reply = tokio.block_on(async {
        const STOPPED: &str = "the hook was told to end";
        let mut stop = pin!(signals()?);
        survive_other_signals()?;
        // First, since an agent that cannot finish writing may take the hook for crashed.
        let input = exchange.clone();
        let mut reading = tokio::task::spawn_blocking(move || input.read_event());
        let event = tokio::select! {
            event = &mut reading => event??,
            () = &mut stop => {
                // The right answer depends on which event it is.
                let _ = tokio::time::timeout(GRACE, reading).await;
                bail!(STOPPED)
            }
        };
        let args = &args.sent_by(exchange.sender());
        let work = async {
            if args.config.is_none() && !matches!(event, Event::Other) {
                args.agent.check_variables()?;
            }
            if let Some(reply) = trial::answer(args, &event) {
                return reply.map(Some);
            }
            if once::is_left_to_another(args, &event).await {
                return Ok(Some(Reply::default()));
            }
            match &event {
                // The agent's own settings may not be in force if another's hook gets this far.
                Event::Tool(event) if event.translation().is_judged_later && !args.is_borrowed => {
                    Ok(None)
                }
                Event::Tool(event) => judge(args, event).await.map(Some),
                Event::Session(event) => hear(args, event).await.map(|()| None),
                Event::Other => Ok(None),
            }
        };
        // Dropping the work kills any script that still runs.
        tokio::select! {
            reply = work => reply,
            () = tokio::time::sleep_until(start + args.limit()) => Err(too_slow(args.limit())),
            () = stop => bail!(STOPPED),
        }
    });
    tokio.shutdown_background();
    reply
}

/// These would end the process with no answer. A handler stays once it is set.
fn survive_other_signals() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        /// A write past the limit on a file's size raises this, and then fails as on a full disk.
        const FILE_TOO_LARGE: SignalKind = SignalKind::from_raw(25);
        let users = [SignalKind::user_defined1(), SignalKind::user_defined2()];
        for kind in
            [SignalKind::quit(), SignalKind::alarm(), FILE_TOO_LARGE].into_iter().chain(users)
        {
            drop(signal(kind)?);
        }
    }
    Ok(())
}

async fn hear(args: &Args, event: &SessionEvent) -> anyhow::Result<()> {
    let flags = args.config_flags(event.folder.as_deref());
    let mut config = flags.load_quietly()?;
    if !config.flow().is_empty() {
        config = config.keep_state_in_store()?;
    }
    // This serves the commands that the user types, which have no event.
    let told = args.tell_prefix(&config, &event.session_id);
    let heard = match args.session(&config, &event.session_id) {
        Some(session) => {
            let noted = passes::note_session(&config, &event.session_id, &args.principal);
            session.hear(event, &flags.root).await.and(noted)
        }
        None => Ok(()),
    };
    let recorded = record::start(args, &config, event, &flags.root).await;
    if let Some(store) = config.store() {
        store.close().await;
    }
    heard.and(recorded).and(told)
}

async fn judge(args: &Args, event: &HookEvent) -> anyhow::Result<Reply> {
    let config = args.config_flags(event.session_folder());
    let parent_tool = event.parent_command().map(|_| ["bash", "Bash"].as_slice());
    let config = config.load()?.for_hook(event.call(), parent_tool).keep_state_in_store()?;
    let (principal, read_only) = (Some(args.principal.or_login()), event.is_read_only());
    let call =
        prepare(event.call().clone(), Setting { principal, read_only, ..Setting::default() });
    if event.is_review() {
        return Ok(before::review(&config, event, &call));
    }
    if let (None, "bash", Some(session)) = (event.result(), call.name(), call.session_id()) {
        args.tell_prefix(&config, session.as_str())?;
    }
    let recorder = Recorder::open(args.journal.as_deref(), args.agent, &config)
        .map(|recorder| recorder.for_subagent(event.subagent_name()));
    let reply = match event.result() {
        None => before::admit(args, &config, event, call, recorder?).await,
        Some(result) => after::complete(args, &config, event, call, result, recorder).await,
    };
    if let Some(store) = config.store() {
        store.close().await;
    }
    reply
}

/// The model reads the answer, so the store's own words go to the agent's log of its hooks.
fn log_store_fault(error: &ToolError) {
    if let Some(cause) = error.cause().and_then(|cause| cause.downcast_ref::<StoreError>()) {
        complain(&cause.to_string());
    }
}

/// The agent runs it.
fn tool_of(event: &HookEvent) -> Tool {
    let tool = Tool::external(event.call().name());
    if event.is_read_only() { tool.read_only() } else { tool }
}

impl Args {
    /// The same for an event that `sender` has sent.
    fn sent_by(&self, sender: Agent) -> Self {
        Self {
            agent: sender,
            is_borrowed: sender.command() != self.agent.command(),
            ..self.clone()
        }
    }

    /// A limit that was chosen for another agent may be too long for this one.
    fn limit(&self) -> Duration {
        let safe = self.agent.patience() - MARGIN;
        let given = self.time_limit.map_or(safe, |seconds| Duration::from_secs(seconds.into()));
        if self.is_borrowed { given.min(safe) } else { given }
    }

    fn parking(&self, config: &Config) -> Option<ParkingApprover> {
        crate::team::approver::parking(config, self.agent.command(), Some(self.limit()))
    }

    fn session(&self, config: &Config, id: &str) -> Option<Session> {
        Session::of(config, self.agent, id, self.principal.or_login())
    }

    /// There is no shell prefix here that could refuse to run a command unconfined.
    #[cfg(not(unix))]
    fn tell_prefix(&self, config: &Config, _session: &str) -> anyhow::Result<()> {
        anyhow::ensure!(
            config.sandbox().is_none(),
            "the policy has [sandbox], and only Linux has a sandbox. The user can remove that section"
        );
        Ok(())
    }

    /// Fails only if a command would then run with less than `config` asks for.
    #[cfg(unix)]
    fn tell_prefix(&self, config: &Config, session: &str) -> anyhow::Result<()> {
        if self.agent.has_shell_prefix() {
            use crate::run::{hooks::HookFlags, prefix::IS_IN_USE};
            let Self { config: file, root, journal, principal, .. } = self.clone();
            if let Err(why) =
                (HookFlags { config: file, root, journal, principal }).leave_for(session)
                && (std::env::var_os(IS_IN_USE).is_some() || config.sandbox().is_some())
            {
                return Err(why.context("the shell prefix cannot be told the hook's flags"));
            }
        }
        Ok(())
    }

    /// `reported` is the session's folder, if the event names it.
    fn config_flags(&self, reported: Option<&Path>) -> ConfigFlags {
        let reported = reported.filter(|folder| self.config.is_none() && folder.is_dir());
        // Claude Code starts a hook wherever the model last changed to, which must not move the rules.
        let root = self.root.clone().or_else(|| self.agent.project_folder());
        let root = root.unwrap_or_else(|| reported.unwrap_or(".".as_ref()).into());
        ConfigFlags { config: self.config.clone(), root }
    }
}
