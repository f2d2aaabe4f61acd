//! `tower-tool serve`: a team's inbox and record.

mod app;
mod asset;
mod connections;
mod error;
mod inbox;
mod ingest;
mod layers;
mod limits;
mod login;
mod machines;
mod operator;
mod page;
mod person;
mod questions;
mod records;
mod schema;
mod secret;
mod sessions;
mod settings;
mod tokens;
mod webhook;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;
use tokio::time::timeout;

use self::app::App;
use self::error::Error;
use self::page::{Text, bare_page, page};
use self::person::{Person, Reader};
use self::settings::Settings;
use crate::output::print;
use crate::signals::signals_but_hangup;

/// How long requests and tasks may go on after the signal to end.
const GRACE: Duration = Duration::from_secs(10);

/// Run a server on which people answer questions and read the record in a browser
///
/// With no file it shows what your own agents have parked, and prints a link that logs you in once.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address and port. Any address but loopback needs [oidc] in the server's file
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8477", value_parser = parse_address)]
    listen: SocketAddr,
    /// The server's file, which names a team's database, its login and who may do what
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok().and_then(Iterator::min);
    found.ok_or("expected an address and a port, as in 127.0.0.1:8477")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = Settings::load(args.config.as_deref())?;
    settings.check_listening_on(args.listen)?;
    let tokio = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    tokio.block_on(serve(args.listen, settings))?;
    tokio.shutdown_background();
    Ok(ExitCode::SUCCESS)
}

async fn serve(address: SocketAddr, settings: Settings) -> anyhow::Result<()> {
    let asked_to_end = signals_but_hangup()?;
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    let app = App::connect(settings, address).await?;
    let router = layers::around(routes()?, &app)?;

    print(&format!("Listening on http://{address}\nThe database is {}", app.store))?;
    print(&app.login.welcome(&app).await)?;
    if let Some(url) = &app.settings.webhook {
        app.tasks.spawn(webhook::run(app.clone(), url.clone()));
    }
    tokio::select! {
        () = connections::accept(listener, router, &app) => {}
        () = asked_to_end => {}
    }

    app.stopping.cancel();
    app.tasks.close();
    let _ = timeout(GRACE, app.tasks.wait()).await;
    app.records.close().await;
    app.store.close().await;
    app.database.close().await;
    Ok(())
}

fn routes() -> anyhow::Result<Router<App>> {
    Ok(Router::new()
        .route("/assets/page.css", asset::style(page::STYLE))
        .merge(operator::routes()?)
        .merge(login::routes())
        .merge(tokens::routes())
        .merge(questions::routes())
        .merge(inbox::routes())
        .merge(ingest::routes())
        .merge(machines::routes())
        .merge(records::routes())
        .fallback(async || Error::not_found()))
}
