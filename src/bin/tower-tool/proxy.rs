//! `tower-tool proxy`.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use tower_tool::Runtime;
use tower_tool::journal::Journal;
use tower_tool::mcp::proxy;

use crate::flags::ConfigFlags;

/// Stand between an MCP client and a stdio server, and put every tool call through the configured stack
///
/// Put this in front of the server's command in the client's configuration.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    /// Append every event to this file
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// The server's program and its arguments
    #[arg(last = true, required = true, value_name = "SERVER_COMMAND")]
    server: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // One thread, so that no message waits for another to wake up.
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ending = tokio.block_on(serve(args));
    // A read from a terminal cannot be interrupted.
    tokio.shutdown_background();
    ending
}

async fn serve(args: Args) -> anyhow::Result<ExitCode> {
    let stop = signals()?;
    let config = args.config.load()?;
    let journal = args.journal.map(Journal::open).transpose()?;
    let mut server = Command::new(&args.server[0]);
    server.args(&args.server[1..]);

    let config = config.approver(proxy::Elicitation);
    let stacks = proxy::Stacks {
        calls: config.builder(),
        late_results: Runtime::builder().redactor(config.redactor()).layer(config.output_layer()),
    };
    let status =
        proxy::run(stacks, move |tools| config.warnings(tools), journal, server, stop).await?;
    Ok(status.map_or(ExitCode::SUCCESS, |status| {
        status
            .code()
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from)
    }))
}

/// Listens from now on, so that no signal can come between the server's start and the first poll.
#[cfg(unix)]
fn signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut term = signal(SignalKind::terminate())?;
    let mut int = signal(SignalKind::interrupt())?;
    let mut hup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = int.recv() => {}
            _ = hup.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signals() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
