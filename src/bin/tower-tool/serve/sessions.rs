//! The browsers in which somebody has logged in.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use axum_extra::extract::cookie::{Cookie, SameSite};
use tower_tool_database::{Fault, Param, Sql, sql};

use super::{App, Error, secret};

const COOKIE: &str = "tower_tool_session";

/// A user, as the login named them.
#[derive(Debug)]
pub struct Identity {
    pub id: String,
    pub groups: Vec<String>,
}

/// Over TLS, the prefix keeps a neighbouring host from setting a cookie of this name.
pub fn cookie_name(app: &App, name: &str) -> String {
    format!("{}{name}", if app.has_tls() { "__Host-" } else { "" })
}

/// A cookie that no script reads. `Lax` lets a link in a chat open a question.
pub fn cookie(app: &App, name: &str, value: String, lifetime: Duration) -> Cookie<'static> {
    Cookie::build((cookie_name(app, name), value))
        .path("/")
        .http_only(true)
        .secure(app.has_tls())
        .same_site(SameSite::Lax)
        .max_age(lifetime.try_into().unwrap_or_default())
        .build()
}

/// The digest of the request's session cookie. Of several, the first has the longest path, and the
/// others are from other ports.
pub fn digest_in(headers: &HeaderMap, app: &App) -> Option<String> {
    let name = cookie_name(app, COOKIE);
    let lines = headers.get_all(header::COOKIE).iter();
    let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
    let ours = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    Some(secret::digest(ours?.value()))
}

/// Gives the cookie of a new session.
pub async fn begin(app: &App, identity: &Identity) -> Result<Cookie<'static>, Error> {
    const INSERT: Sql =
        sql!("INSERT INTO tower_tool_team_sessions VALUES ($1, $2, $3, $4, " now " + $5)");
    const DELETE_OLD: Sql = sql!("DELETE FROM tower_tool_team_sessions WHERE expires_at <= " now);

    let (value, lifetime) = (secret::random(), app.settings.session_lifetime);
    let (digest, realm) = (secret::digest(&value), app.login.realm());
    let groups = serde_json::to_string(&identity.groups).map_err(Error::internal)?;
    let [digest, realm, id, groups] = [&*digest, realm, &identity.id, &groups].map(Param::Text);
    app.database.execute(INSERT, &[digest, realm, id, groups, Param::millis(lifetime)]).await?;
    app.database.clean_up(DELETE_OLD, &[]).await;
    Ok(cookie(app, COOKIE, value, lifetime))
}

pub async fn find(app: &App, digest: &str) -> Result<Option<Identity>, Error> {
    const SELECT: Sql = sql!(
        "SELECT user_id, user_groups FROM tower_tool_team_sessions "
        "WHERE hash = $1 AND realm = $2 AND expires_at > " now
    );
    let work = async {
        let params = [Param::Text(digest), Param::Text(app.login.realm())];
        let mut rows = app
            .database
            .connection_to_read()
            .await?
            .fetch::<(String, String)>(SELECT, &params)
            .await?;
        let Some((id, groups)) = rows.pop() else { return Ok(None) };
        let groups = serde_json::from_str(&groups).map_err(|_| Fault::Corrupt)?;
        Ok(Some(Identity { id, groups }))
    };
    Ok(app.database.run_without_checkpoint(work).await?)
}

/// Gives the cookie that makes the browser forget the session too.
pub async fn end(app: &App, digest: &str) -> Result<Cookie<'static>, Error> {
    const DELETE: Sql = sql!("DELETE FROM tower_tool_team_sessions WHERE hash = $1");
    app.database.execute(DELETE, &[Param::Text(digest)]).await?;
    Ok(cookie(app, COOKIE, String::new(), Duration::ZERO))
}

/// Logs a user out of every browser.
pub async fn end_all_of(app: &App, user: &str) -> Result<(), Error> {
    const DELETE: Sql = sql!("DELETE FROM tower_tool_team_sessions WHERE user_id = $1");
    Ok(app.database.execute(DELETE, &[Param::Text(user)]).await?)
}
