//! Getting this machine's records to the team's server, and `tower-tool upload`.
//!
//! Whoever records a call under `[team]` copies its lines into that team's outbox, and makes sure that
//! a sender runs. The server takes each line once, so sending one again is always safe.

mod background;
mod check;
mod keeping;
mod outbox;
mod progress;
mod sender;
pub mod wire;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use reqwest::Method;
use tower_tool::config::Config;
use tower_tool::journal::Journal;

use self::background::Waker;
use self::outbox::Outbox;
use self::progress::Progress;
use self::sender::{Sender, may_pass, pause_after};
use super::Client;
use super::device::{Holder, OWN_TOKEN};
use super::login::file::LoginFile;
use crate::flags::ConfigFlags;
use crate::output::{complain, print};

/// Send this machine's records to the team's server now
///
/// They are sent in the background anyway. Run this as the last step on a machine that is about to
/// vanish, as in CI. The exit status is 0 only if the server has all of them.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    /// How long to keep trying while the server is away
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    retry_for: u32,
    /// Be the background sender for the server at this address
    #[arg(long, value_name = "URL", hide = true)]
    background: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(url) = &args.background {
        return background::run(url);
    }
    let client = Client::of(&args.config.load_quietly()?);
    let client = client.context("no `[team]` is in force here, so there is nowhere to send to")?;
    let own = Outbox::of(&client)?;
    if !own.file(0).exists() && !own.file(1).exists() && own.others().is_empty() {
        return print(&format!(
            "No call has been recorded for {} under this account.",
            client.url()
        ));
    }
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let patience = Duration::from_secs(args.retry_for.into());
    match tokio.block_on(send_now(&client, &own, patience)) {
        Ok(0) => print(&format!("{} has all of this machine's records.", client.url())),
        Ok(lost) => {
            complain(&format!(
                "{lost} lines never reached the server, since the outbox was full or damaged; it has all others"
            ));
            Ok(ExitCode::FAILURE)
        }
        Err(error) => {
            complain(&format!("records are still waiting on this machine: {error:#}"));
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Gives the number of lines that were lost since the last such run.
async fn send_now(client: &Client, own: &Outbox, patience: Duration) -> anyhow::Result<u64> {
    let began = Instant::now();
    let mut outboxes = retry(began, patience, async || left_behind(client, own).await).await?;
    outboxes.extend(own.exists().then(|| own.clone()));
    let mut lost = 0;
    for outbox in outboxes {
        let mut sender = Sender::new(client.clone(), outbox);
        let attempt = async || {
            sender.confirm_all().await?;
            sender.check_journals().await
        };
        retry(began, patience, attempt).await?;
        lost += sender.take_lost_lines();
    }
    own.delete_old_others();
    Ok(lost)
}

/// The other outboxes whose waiting lines go with this token, as after it was renewed, or in a job
/// that keeps it from its agent.
async fn left_behind(client: &Client, own: &Outbox) -> anyhow::Result<Vec<Outbox>> {
    let mut others = own.others();
    others.retain(|other| other.has_lines_after(Progress::read(other).sent));
    if others.is_empty() {
        return Ok(others);
    }
    let Holder { user, .. } = client.send(client.request(Method::GET, OWN_TOKEN)?).await?;
    let has_login = matches!(LoginFile::of(client.url())?.read(), Ok(Some(_)));
    others.retain(|other| match (other.owner(), Progress::read(other)) {
        (Some(owner), _) => owner == user,
        _ if other.is_of_login() => !has_login,
        (_, Progress { user: Some(theirs), .. }) => theirs == user,
        (_, Progress { is_token_bad, .. }) => is_token_bad && !own.is_of_login(),
    });
    Ok(others)
}

async fn retry<T>(
    began: Instant,
    patience: Duration,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    loop {
        match attempt().await {
            Err(error) if may_pass(&error) && began.elapsed() < patience => {
                let left = patience.saturating_sub(began.elapsed());
                tokio::time::sleep(pause_after(&error, began.elapsed()).min(left)).await;
            }
            result => return result,
        }
    }
}

/// As `Config::open_journal`. Under `[team]`, what is written to it also goes to the server.
pub fn open_journal(config: &Config, path: Option<&Path>) -> anyhow::Result<Option<Journal>> {
    let journal = config.open_journal(path)?;
    let Some(client) = Client::of(config) else { return Ok(journal) };
    let outbox = Outbox::of(&client)?;
    outbox.create_folder()?;
    let (file, waker) = (outbox.file(0), Waker::new(client, outbox));
    Ok(journal.map(|journal| journal.with_outbox(file, move || waker.wake())).transpose()?)
}

/// Tries once to send what is waiting, before the login that it waits for ends.
pub async fn send_last(client: &Client) {
    if let Ok(outbox) = Outbox::of(client) {
        let _ = Sender::new(client.clone(), outbox).send_new().await;
    }
}

/// Keeps what waits for another user from going with the login of `user`. Call it while no other
/// user is logged in, so that no sender finds one user's lines with the other's token.
pub fn hand_to(client: &Client, user: &str) -> anyhow::Result<()> {
    Outbox::of_login(client)?.hand_to(user)
}

/// Has what is waiting for the client's server sent in the background, as after a login.
pub fn wake(client: &Client) {
    if let Some(outbox) = Outbox::of(client).ok().filter(|outbox| outbox.file(0).exists()) {
        Waker::new(client.clone(), outbox).wake();
    }
}

/// Why records wait for the client's server, if the last try to send them has failed.
pub fn last_failure(client: &Client) -> Option<String> {
    Progress::read(&Outbox::of(client).ok()?).failure
}

/// How much is yet to be sent to the client's server.
pub fn waiting_bytes(client: &Client) -> anyhow::Result<u64> {
    let outbox = Outbox::of(client)?;
    Ok(outbox.bytes_after(Progress::read(&outbox).sent)?)
}
