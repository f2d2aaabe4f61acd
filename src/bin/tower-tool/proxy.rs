//! `tower-tool proxy`.

mod ask;
mod catalog;
mod changes;
mod confined;
mod exchange;
mod from_client;
mod from_server;
mod heap;
mod layout;
mod listing;
mod pins;
mod redact;
mod relay;
mod reply;
mod request;
mod resources;
mod restart;
mod roots;
mod server;
mod session;
mod skills;
mod tasks;
mod upstream;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use tower::BoxError;
use tower_tool::ToolResult;
use tower_tool::config::Config;
use tower_tool::policy::{Answer, ApprovalRequest, Approver};
use tower_tool::store::ParkingApprover;

use self::ask::{Elicitation, rounded_numbers};
pub use self::pins::{PinFile, Pins};
use self::relay::{Reloads, Settings};
pub use self::resources::{READ as READ_RESOURCE, call as read_of_resource};
use self::restart::OpenFlag;
pub use self::server::ServerFlags;
use crate::flags::{ConfigFlags, PrincipalFlags};
use crate::passes::{Passes, UnlessAnswered};
use crate::signals::signals;
use crate::team::approver::{Inbox, parking};

/// Stand between an MCP client and a server, and put every tool call through the configured stack
///
/// Put this in front of the server's command in the client's configuration.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    /// Append every event to this file, unless [journal] chooses the store
    /// [default without --config: the journal in your state folder]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Reload the rules and the pins when their files change
    #[arg(long)]
    watch: bool,
    /// Change to this folder first, for a client that starts its servers in no useful one
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    principal: PrincipalFlags,
    #[command(flatten)]
    server: ServerFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(folder) = &args.cwd {
        std::env::set_current_dir(folder)
            .with_context(|| format!("cannot change to {}", folder.display()))?;
    }
    // One thread, so that no message waits for another to wake up.
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ending = tokio.block_on(serve(args));
    tokio.block_on(crate::login::finish_refresh());
    // A read from a terminal cannot be interrupted.
    tokio.shutdown_background();
    ending
}

async fn serve(args: Args) -> anyhow::Result<ExitCode> {
    let stop = signals()?;
    let config = args.config.load_or_warn()?.keep_limits_in_store()?;
    let confined =
        args.server.confine(&config, args.principal.or_login(), args.journal.as_deref())?;
    let (server, name) =
        (args.server.endpoint(&config, confined.as_ref())?, args.server.name.clone());
    let pins = pins(&config, name.as_deref())?;
    let journal = crate::team::upload::open_journal(&config, args.journal.as_deref())?;
    crate::sandbox::note_journal(args.journal.as_deref());
    let journal = journal.map(|journal| journal.with_agent("mcp"));
    let config = match parking(&config, "mcp", None) {
        None => config.approver(UnlessAnswered(Elicitation)),
        Some(mut parking) => {
            // A team's server and a level's store serve many projects. A client may name any folder
            // as its own, so ours counts.
            if config.host_settings().team.is_some() || args.config.config.is_none() {
                let root = &args.config.root;
                let root = root.canonicalize().unwrap_or_else(|_| root.clone());
                parking = parking.bound_to(&root.to_string_lossy());
            }
            let parking =
                args.server.identity().fold(parking, |parking, word| parking.bound_to(&word));
            config.approver(UnlessAnswered(AskOrPark(parking)))
        }
    };
    let (has_flow, mut open) = (!config.flow().is_empty(), None);
    if has_flow {
        let server =
            Vec::from_iter(args.server.name.clone().into_iter().chain(args.server.identity()));
        open = OpenFlag::for_new_session(&config, &server.join(" ")).await;
    }
    let reloads = args.watch.then(|| watch::reloads(config.clone(), name.clone()));
    let (calls, reloads) = (config.builder(), reloads.unwrap_or_else(|| stream::empty().boxed()));
    let calls = confined.iter().cloned().fold(calls, |calls, confined| calls.plugin(confined));
    let settings = Settings {
        principal: args.principal.or_login(),
        passes: Passes::of_client(&config),
        name,
        output_layer: config.output_layer(),
        policy: Arc::new(config.policy()),
        inbox: Inbox::of(&config, &args.config),
        hide_denied: config.host_settings().hide_denied_tools,
        pins,
        is_watching: args.watch,
        has_flow,
        open,
        warnings: Box::new(move |tools| config.warnings(tools)),
    };
    relay::run(calls, settings, reloads, journal, server, stop).await
}

/// The pins of `server`, if the configuration wants tools pinned.
fn pins(config: &Config, server: Option<&str>) -> anyhow::Result<Option<Pins>> {
    let Some(file) = config.host_settings().pin_file else { return Ok(None) };
    let pins = PinFile::read(file)?.take(server).with_context(|| {
        let file = file.display();
        format!("{file} has no pins for this server; run `tower-tool pin` with the same --name")
    });
    pins.map(Some)
}

/// Asks through the client where it can, and otherwise parks the question.
struct AskOrPark(ParkingApprover);

impl AskOrPark {
    fn parking(&self, request: &ApprovalRequest) -> Option<ParkingApprover> {
        let exact = || self.0.clone().bound_to(&rounded_numbers(request.call()));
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
