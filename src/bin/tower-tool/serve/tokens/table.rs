//! The table of tokens. A token belongs to its user, or to its maker if it is one for CI.

use std::time::Duration;

use axum::http::StatusCode;
use jiff::Timestamp;
use tower_tool_database::Param::{Int, Text};
use tower_tool_database::{Connection, Fault, Param, sql};

use super::laptop::{Laptop, maker_of, person_behind};
use crate::serve::sessions::Identity;
use crate::serve::{App, Error, Person, secret};

const MAX_PER_PERSON: i64 = 500;
/// A busy token is not written for each request.
const NOTE_USE_EVERY: Duration = Duration::from_secs(60);

/// A token as its page lists it.
pub struct Listed {
    pub id: String,
    pub machine: String,
    pub is_for_ci: bool,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub used_at: Option<Timestamp>,
}

pub struct NewToken<'a> {
    pub token: &'a str,
    pub user: &'a str,
    /// From [`groups_of`].
    pub groups: &'a str,
    pub machine: &'a str,
    pub days: u32,
}

impl NewToken<'_> {
    /// Gives the time at which it expires, or `None` if its person has too many.
    pub async fn insert(&self, db: &mut Connection) -> Result<Option<Timestamp>, Fault> {
        db.execute(sql!("DELETE FROM tower_tool_team_tokens WHERE expires_at <= " now), &[])
            .await?;
        let insert = sql!(
            "INSERT INTO tower_tool_team_tokens
                 (id, hash, user_id, maker, machine, created_at, expires_at, user_groups)
             SELECT $1, $2, $3, NULLIF($4, ''), $5, " now ", " now " + $6, $9
             WHERE (SELECT count(*) FROM tower_tool_team_tokens
                    WHERE COALESCE(maker, user_id) = $7) < $8
             RETURNING expires_at"
        );
        let (id, hash) = (secret::random(), secret::digest(self.token));
        let params = [
            Text(&id[..16]),
            Text(&hash),
            Text(self.user),
            Text(maker_of(self.user).unwrap_or_default()),
            Text(self.machine),
            Param::millis(Duration::from_hours(24) * self.days),
            Text(person_behind(self.user)),
            Int(MAX_PER_PERSON),
            Text(self.groups),
        ];
        Ok(db.number(insert, &params).await?.map(time))
    }
}

pub fn groups_of(person: &Person) -> String {
    serde_json::to_string(&person.groups).expect("a list of texts is JSON")
}

pub fn too_many() -> Error {
    let message = format!("You have {MAX_PER_PERSON} tokens. Revoke one on the page Tokens first.");
    Error::new(StatusCode::CONFLICT, message)
}

/// `None` also if the server's file no longer lets the token's person in.
pub async fn find(app: &App, hash: &str) -> Result<Option<Laptop>, Error> {
    let select = sql!(
        "SELECT id, user_id, user_groups, machine, expires_at, " now " - COALESCE(used_at, 0)
         FROM tower_tool_team_tokens WHERE hash = $1 AND expires_at > " now
    );
    let work =
        async { app.database.connection_to_read().await?.fetch(select, &[Text(hash)]).await };
    let mut rows: Vec<(String, String, String, String, i64, i64)> =
        app.database.run_without_checkpoint(work).await?;
    let Some((token_id, user, groups, machine, expires_at, unused_for)) = rows.pop() else {
        return Ok(None);
    };
    let groups = serde_json::from_str(&groups).map_err(Error::internal)?;
    if !app.settings.rights.admit(&Identity { id: person_behind(&user).into(), groups }) {
        return Ok(None);
    }
    if unused_for > NOTE_USE_EVERY.as_millis() as i64 {
        let note = sql!("UPDATE tower_tool_team_tokens SET used_at = " now " WHERE id = $1");
        let params = [Text(&token_id)];
        let work =
            async { app.database.connection_without_sync().await?.execute(note, &params).await };
        app.database.run_without_checkpoint(work).await?;
    }
    Ok(Some(Laptop { token_id, user, machine, expires_at: time(expires_at), _room: None }))
}

/// The newest come first.
pub async fn of_person(app: &App, person: &str) -> Result<Vec<Listed>, Error> {
    let select = sql!(
        "SELECT id, machine, maker, created_at, expires_at, used_at FROM tower_tool_team_tokens
         WHERE COALESCE(maker, user_id) = $1 AND expires_at > " now " ORDER BY created_at DESC, id"
    );
    let work =
        async { app.database.connection_to_read().await?.fetch(select, &[Text(person)]).await };
    type Columns = (String, String, Option<String>, i64, i64, Option<i64>);
    let rows: Vec<Columns> = app.database.run_without_checkpoint(work).await?;
    let rows =
        rows.into_iter().map(|(id, machine, maker, created_at, expires_at, used_at)| Listed {
            id,
            machine,
            is_for_ci: maker.is_some(),
            created_at: time(created_at),
            expires_at: time(expires_at),
            used_at: used_at.map(time),
        });
    Ok(rows.collect())
}

/// Each person who has tokens, with their number and the latest use.
pub async fn people(app: &App) -> Result<Vec<(String, i64, Option<Timestamp>)>, Error> {
    let select = sql!(
        "SELECT COALESCE(maker, user_id), count(*), max(used_at) FROM tower_tool_team_tokens
         WHERE expires_at > " now " GROUP BY 1 ORDER BY 1"
    );
    let work = async { app.database.connection_to_read().await?.fetch(select, &[]).await };
    let rows: Vec<(String, i64, Option<i64>)> = app.database.run_without_checkpoint(work).await?;
    Ok(rows
        .into_iter()
        .map(|(person, count, used_at)| (person, count, used_at.map(time)))
        .collect())
}

/// False if `person` has no such token.
pub async fn revoke(app: &App, id: &str, person: &str) -> Result<bool, Error> {
    let delete = sql!(
        "DELETE FROM tower_tool_team_tokens WHERE id = $1 AND COALESCE(maker, user_id) = $2
         RETURNING created_at"
    );
    let params = [Text(id), Text(person)];
    let work = async { app.database.connection().await?.number(delete, &params).await };
    Ok(app.database.run(work).await?.is_some())
}

pub async fn revoke_all(app: &App, person: &str) -> Result<(), Error> {
    // In this order, a machine that takes its token meanwhile is caught by one of the two.
    let confirmed = sql!("DELETE FROM tower_tool_team_devices WHERE user_id = $1");
    app.database.execute(confirmed, &[Text(person)]).await?;
    let tokens = sql!("DELETE FROM tower_tool_team_tokens WHERE COALESCE(maker, user_id) = $1");
    Ok(app.database.execute(tokens, &[Text(person)]).await?)
}

fn time(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}
