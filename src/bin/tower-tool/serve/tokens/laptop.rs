//! The machine behind a request's bearer token.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

use super::table;
use crate::serve::{App, Error, secret};
use crate::team::device::Holder;
use crate::team::token;

/// The user of a CI token is `ci:NAME:MAKER`. So it is no person's, and no two makers share one.
pub const CI_PREFIX: &str = "ci:";

/// A laptop or a CI machine. It is looked up for each request, so a revocation holds at once.
#[derive(Debug)]
pub struct Laptop {
    pub token_id: String,
    pub user: String,
    /// The name that a person has confirmed or given. Several machines may have the same.
    pub machine: String,
    pub expires_at: Timestamp,
    /// The request's body counts against the token for as long as its handler has this.
    pub(super) _room: Option<OwnedSemaphorePermit>,
}

impl Laptop {
    /// The person who made the token, if it is one for CI.
    pub fn maker(&self) -> Option<&str> {
        maker_of(&self.user)
    }
}

/// The maker of a CI token's user, and any other user itself.
pub fn person_behind(user: &str) -> &str {
    maker_of(user).unwrap_or(user)
}

pub(super) fn maker_of(user: &str) -> Option<&str> {
    Some(user.strip_prefix(CI_PREFIX)?.split_once(':')?.1)
}

impl FromRequestParts<App> for Laptop {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Error> {
        let Some(hash) = bearer(parts).map(secret::digest) else {
            return Err(Error::unauthorized("This needs a token from `tower-tool login --team`."));
        };
        let laptop = app.limits.authenticate(parts, &hash, table::find(app, &hash)).await?;
        let laptop =
            laptop.ok_or_else(|| Error::unauthorized("The token has expired or was revoked."))?;
        Ok(Self { _room: Some(app.limits.room(parts, &hash)?), ..laptop })
    }
}

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && token::is_well_formed(token)).then_some(token)
}

pub(super) async fn describe(laptop: Laptop) -> Json<Holder> {
    let Laptop { user, machine, expires_at, .. } = laptop;
    Json(Holder { user, machine, expires_at })
}

pub(super) async fn revoke(State(app): State<App>, laptop: Laptop) -> Result<StatusCode, Error> {
    table::revoke(&app, &laptop.token_id, person_behind(&laptop.user)).await?;
    Ok(StatusCode::NO_CONTENT)
}
