//! `tower-tool proxy`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use tower::BoxError;
use tower_tool::journal::Journal;
use tower_tool::mcp::proxy::{self, Elicitation};
use tower_tool::policy::{Answer, ApprovalRequest, Approver};
use tower_tool::store::ParkingApprover;
use tower_tool::{Runtime, ToolResult};

use crate::flags::{ConfigFlags, PrincipalFlags};
use crate::signals::signals;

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
    /// The name by which rules and approvals know the server
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    principal: PrincipalFlags,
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

    let config = match config.parking_approver() {
        None => config.approver(Elicitation),
        Some(parking) if args.name.is_some() => config.approver(AskOrPark(parking)),
        // Without a name, only its command tells this server from others with the same tools.
        Some(parking) => {
            let words = args.server.iter().map(|word| word.to_string_lossy());
            config.approver(AskOrPark(words.fold(parking, |it, word| it.bound_to(&word))))
        }
    };
    let parties = proxy::Parties { principal: args.principal.or_login(), server: args.name };
    let stacks = proxy::Stacks {
        calls: config.builder(),
        late_results: Runtime::builder().redactor(config.redactor()).layer(config.output_layer()),
    };
    let warnings = move |tools: &[_]| config.warnings(tools);
    let status = proxy::run(stacks, parties, warnings, journal, server, stop).await?;
    Ok(status.map_or(ExitCode::SUCCESS, |status| {
        status
            .code()
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from)
    }))
}

/// Asks through the client where it can, and otherwise parks the question in the store.
struct AskOrPark(ParkingApprover);

impl AskOrPark {
    fn parking(&self, request: &ApprovalRequest) -> Option<ParkingApprover> {
        let exact = || self.0.clone().bound_to(&proxy::rounded_numbers(request.call()));
        (!Elicitation.can_ask(request)).then(exact)
    }
}

impl Approver for AskOrPark {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        match self.parking(&request) {
            Some(parking) => parking.ask(request).await,
            None => Elicitation.ask(request).await,
        }
    }

    async fn call_ended(&self, request: &ApprovalRequest, result: &ToolResult) {
        if let Some(parking) = self.parking(request) {
            parking.call_ended(request, result).await;
        }
    }
}
