//! A small agent with all four plugins, in a temporary git repository. It prints each event.
//!
//! `cargo run --example agent` plays a bundled script. For a real model, add
//! `-- --base-url URL --model NAME`, and put the server's key, if any, into `AGENT_API_KEY`.
//! With `--features shell` the model also gets a sandboxed shell.

mod agent;
#[path = "../quickstart/files.rs"]
mod files;
mod handlers;
mod model;
mod project;

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tower::BoxError;
use tower_tool::Runtime;
use tower_tool::event::payload::{AgentCancelled, AgentFailed, AgentStarted, CloseReason};
use tower_tool::journal::Journal;
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::plugins::{AutoCommit, CallLogger, ProtectedFiles, SafetyInstructions};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::redact::Redactor;

use crate::agent::Agent;
use crate::model::Model;

const RULE: &str = "Never change .env.";
const TASK: &str = "Write greet.sh, which greets a name, and say in README.md how to run it.";

/// Runs a small agent in a temporary git repository, and prints each event.
#[derive(Parser)]
struct Args {
    /// An OpenAI-compatible server's URL, without /chat/completions. Its key is read from AGENT_API_KEY.
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<reqwest::Url>,
    /// The model to ask for.
    #[arg(long, value_name = "NAME", requires = "base_url")]
    model: Option<String>,
    /// A task other than the bundled one.
    #[arg(long, value_name = "TEXT", requires = "base_url")]
    task: Option<String>,
    /// Appends the events to this file, for `tower-tool report`.
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Keeps the repository and the call log.
    #[arg(long)]
    keep: bool,
}

async fn start(
    project: &Path,
    log: File,
    redactor: Redactor,
    journal: Option<Journal>,
) -> Result<Runtime, BoxError> {
    let inside = Rules::builder(Effect::Deny).root(project).rule(Rule::allow().paths(["/**"]));
    // The sandbox holds the shell to the same limits.
    let inside = inside.rule(Rule::allow().tools("bash")).build()?;
    let protected = ProtectedFiles::new(project, [".env", ".git"])?;
    let builder = Runtime::builder()
        .redactor(redactor)
        .journal(journal)
        .layer(PermissionLayer::new(inside))
        .layer(TimeoutLayer::new(Duration::from_secs(10)))
        .tools(files::tools())
        .plugin(CallLogger::new(log))
        .plugin(protected.clone())
        .plugin(SafetyInstructions::new().keep(RULE))
        .plugin(AutoCommit::new(project).leave_out(protected));
    #[cfg(all(unix, feature = "sandbox", feature = "shell"))]
    let builder = {
        let sandbox = tower_tool::layer::SandboxLayer::new().writable(project);
        let sandbox = sandbox.protect(project.join(".git")).hide(project.join(".env"));
        builder.tool(tower_tool::Shell::new(project).into_tool("bash").layer(sandbox))
    };
    // Unlike `println!`, this does not panic under `| head`.
    builder.events().on("*", |event| _ = writeln!(io::stdout(), "{event}"));
    let runtime = builder.start().await?;
    handlers::register(&runtime);
    Ok(runtime)
}

async fn work(runtime: &Runtime, model: Model, task: &str) -> Result<CloseReason, BoxError> {
    let agent = Agent { session: runtime.session().await?, model };
    let events = agent.session.events();
    events.publish(AgentStarted::new(task));
    let rules = format!("You work on the files of a small project, with relative paths. {RULE}");
    let reason = tokio::select! {
        // Listens for Ctrl-C before the work begins.
        biased;
        _ = tokio::signal::ctrl_c() => {
            events.publish(AgentCancelled::new());
            CloseReason::Cancelled
        }
        outcome = agent.run(&rules, task) => match outcome {
            Ok(finished) => {
                events.publish(finished);
                CloseReason::Finished
            }
            Err(error) => {
                events.publish(AgentFailed::new(error.to_string()));
                CloseReason::Failed
            }
        },
    };
    // However it ended, this runs the shutdown hooks, and so commits.
    agent.session.close(reason).await;
    Ok(reason)
}

async fn run(args: Args) -> Result<(), BoxError> {
    let redactor = Redactor::new();
    let model = match args.base_url.zip(args.model) {
        Some((url, name)) => {
            let key = env::var("AGENT_API_KEY").ok().filter(|key| !key.is_empty());
            Model::server(url, name, key.inspect(|key| redactor.add_secret(key)))?
        }
        None => {
            eprintln!("Playing a bundled script. For a real model, give --base-url and --model.");
            Model::script()?
        }
    };
    let journal = args.journal.map(Journal::open).transpose()?;
    let folder = tempfile::Builder::new().prefix("agent-").disable_cleanup(args.keep).tempdir()?;
    let project = folder.path().join("project");
    project::create(&project)?;
    env::set_current_dir(&project)?;

    let runtime =
        start(&project, File::create(folder.path().join("calls.log"))?, redactor, journal).await?;
    let ending = work(&runtime, model, args.task.as_deref().unwrap_or(TASK)).await;
    runtime.shutdown().await;

    eprint!(
        "\nThe repository's commits:\n{}",
        project::git(&project, &["log", "--oneline", "--stat"])?
    );
    if args.keep {
        eprintln!("Kept in {}", folder.path().display());
    }
    match ending? {
        CloseReason::Finished => Ok(()),
        CloseReason::Cancelled => Err("the agent was interrupted".into()),
        _ => Err("the agent failed: the `agent.failed` event says why".into()),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
