//! A support backend for several tenants, whose large refunds need a manager.
//!
//! ```sh
//! cargo run --all-features --example backend -- --users examples/backend/users.json --state state
//! ```
//!
//! | Route | Does |
//! |---|---|
//! | `POST /tools/{name}` | runs a tool with the body as its input, as an agent's loop would |
//! | `GET /approvals` | lists the tenant's open questions, for a manager |
//! | `POST /approvals/{id}` | takes a manager's answer |
//! | `GET /events` | streams the tenant's events as JSON lines |
//! | `GET /metrics`, on port 3001 | gives the operator counts and durations for Prometheus |
//!
//! A refund over the caller's limit waits for a manager. You can kill and restart the service
//! between any two of these steps:
//!
//! ```sh
//! send() { curl "localhost:3000/$2" -H "Authorization: Bearer $1-token" --json "$3"; }
//! send acme-agent tools/refund '{"order": "A-1", "cents": 9000}'   # pending, with an approval_id
//! send acme-manager approvals/APPROVAL_ID '{"answer": "once"}'
//! send acme-agent tools/refund '{"order": "A-1", "cents": 9000}'   # runs
//! ```
//!
//! `setup.rs` has the whole set-up of the library. `directory.rs` and `tools.rs` stand in for your
//! user database and your payment service.

mod directory;
mod prometheus;
mod routes;
mod setup;
mod tools;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use clap::Parser;
use tokio::net::TcpListener;
use tower::BoxError;

use crate::directory::Directory;
use crate::setup::Backend;

/// A support backend for several tenants, whose large refunds need a manager.
#[derive(Parser)]
struct Args {
    /// The users and their rights, as JSON. A change to a user counts at once.
    #[arg(long)]
    users: PathBuf,
    /// The folder for the approvals, the budgets and the refunds.
    #[arg(long)]
    state: PathBuf,
    /// The port for the tenants. With 0, the system picks one.
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The port for Prometheus.
    #[arg(long, default_value_t = 3001)]
    metrics_port: u16,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let args = Args::parse();
    // The recorder must be in place before the runtime starts.
    let metrics = prometheus::install()?;
    let backend = Backend::start(Directory::new(args.users), &args.state).await?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?;
    let for_metrics = TcpListener::bind((Ipv4Addr::LOCALHOST, args.metrics_port)).await?;
    println!("api: http://{}", listener.local_addr()?);
    println!("metrics: http://{}/metrics", for_metrics.local_addr()?);
    tokio::spawn(axum::serve(for_metrics, metrics).into_future());

    let runtime = backend.runtime.clone();
    // The runtime ends first. That ends the event streams, which the server would wait for.
    let stopped = async move {
        let _ = tokio::signal::ctrl_c().await;
        runtime.shutdown().await;
    };
    axum::serve(listener, routes::router(backend)).with_graceful_shutdown(stopped).await?;
    Ok(())
}
