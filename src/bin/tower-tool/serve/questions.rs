//! The questions of laptops. One route parks a question, claims its answer and takes its call's end.

use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use tower_tool::Principal;
use tower_tool::store::ParkingReply;

use super::tokens::Laptop;
use super::{App, Error};
use crate::team::approver::{Envelope, PATH};

/// Room for an input that is kept whole, even if JSON escapes each of its bytes.
const BODY_BYTES: usize = 2 << 20;
const AGENT_BYTES: usize = 64;

/// For one person, with all of their laptops and CI tokens.
const MAX_PENDING: u32 = 100;
const LONGEST_LIFETIME: Duration = Duration::from_secs(72 * 60 * 60);

pub fn routes() -> Router<App> {
    Router::new().route(PATH, post(park).layer(DefaultBodyLimit::max(BODY_BYTES)))
}

async fn park(
    State(app): State<App>,
    laptop: Laptop,
    headers: HeaderMap,
    Json(Envelope { agent, request }): Json<Envelope>,
) -> Result<Json<ParkingReply>, Error> {
    if agent.len() > AGENT_BYTES {
        return Err(Error::bad_request("The agent's name is longer than 64 bytes."));
    }
    // The database lacks the token, so a reader of it cannot test guesses at a secret against a hash.
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let approver = app.store.approver().bound_to(token.unwrap_or_default());
    let approver = approver.max_pending(MAX_PENDING).expire_after(LONGEST_LIFETIME);
    let asker = asker(&laptop, agent);
    let (is_question, is_waiting) = (request.is_question(), !request.wait().is_zero());
    let reply = tokio::select! {
        reply = approver.serve(&asker, request) => reply?,
        // The laptop goes on waiting at another replica.
        () = app.stopping.cancelled(), if is_waiting => {
            return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "The server is stopping."));
        }
    };
    if is_question {
        super::webhook::announce();
    }
    Ok(Json(reply))
}

/// A CI token asks as its maker, who could otherwise ask through it and then answer.
fn asker(laptop: &Laptop, agent: String) -> Principal {
    let asker = Principal::new(laptop.maker().unwrap_or(&laptop.user))
        .with_attribute("token", &laptop.token_id)
        .with_attribute("machine", &laptop.machine)
        .with_attribute("agent", agent);
    match laptop.maker() {
        Some(_) => asker.with_attribute("ci", &laptop.user),
        None => asker,
    }
}
