//! Telling a chat of new questions.
//!
//! What is still to be sent is the waiting questions that no message has told of. So a call
//! writes nothing for the webhook, a replica that dies loses nothing, and a question that was
//! answered while the chat was away is not announced.

mod message;
mod turn;

use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::sleep;
use tower_tool::store::Approval;
use url::Url;

use self::turn::Turn;
use super::App;
use super::error::log;

/// How often a replica looks for what another has left, or a program has parked in the store.
const LOOK_EVERY: Duration = Duration::from_secs(10);

const ASK_FOR_TURN_EVERY: Duration = Duration::from_secs(1);

/// Only the newest are looked at, so a flood costs no more than this.
const MAX_QUESTIONS: u32 = 100;

static NEWS: Notify = Notify::const_new();

#[derive(Serialize)]
struct Message {
    text: String,
}

/// Says that a question may be new.
pub fn announce() {
    NEWS.notify_one();
}

/// Sends messages until the server stops. One that is on its way is finished, or it would be sent twice.
pub async fn run(app: App, url: Url) {
    loop {
        let wait = send_what_is_new(&app, &url).await.unwrap_or_else(|error| {
            log(format_args!("the webhook was not called: {error:#}"));
            None
        });
        tokio::select! {
            biased;
            () = app.stopping.cancelled() => return,
            () = NEWS.notified(), if wait.is_none() => {}
            () = sleep(wait.unwrap_or(LOOK_EVERY)) => {}
        }
    }
}

/// Gives the time after which to try again, if something may be left to send.
async fn send_what_is_new(app: &App, url: &Url) -> anyhow::Result<Option<Duration>> {
    let Some(turn) = Turn::take(&app.database).await? else { return Ok(Some(ASK_FOR_TURN_EVERY)) };
    let waiting = app.store.approvals().limit(MAX_QUESTIONS).latest_pending().await?;
    let new = turn.unannounced(waiting).await?;
    if new.is_empty() {
        return Ok(turn.pass().await.map(|()| None)?);
    }
    match post(app, url, &new).await {
        Ok(()) => {
            metrics::counter!("tower_tool_team_webhook_messages_total", "outcome" => "sent")
                .increment(1);
            Ok(turn.sent(&new).await.map(|()| None)?)
        }
        Err(error) => {
            metrics::counter!("tower_tool_team_webhook_messages_total", "outcome" => "failed")
                .increment(1);
            let wait = turn.failed().await?;
            log(format_args!("the webhook failed, and is tried again in {wait:?}: {error:#}"));
            Ok(Some(wait))
        }
    }
}

async fn post(app: &App, url: &Url, new: &[Approval]) -> anyhow::Result<()> {
    let message = Message { text: message::text(app, new) };
    let request = app.http.post(url.clone()).timeout(turn::SEND_WITHIN).json(&message);
    // Whoever has the address can write to the chat, so it stays out of the log.
    let response =
        request.send().await.map_err(reqwest::Error::without_url).context("no answer")?;
    anyhow::ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(())
}
