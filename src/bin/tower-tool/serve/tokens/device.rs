//! A machine gets its token when a person confirms its code, in the manner of RFC 8628.
//!
//! No link carries the code. Anybody can start this, and could otherwise have a colleague confirm
//! their machine with one click.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use maud::{Markup, html};
use serde::Deserialize;
use tower_tool_database::{Param, Sql, sql};

use super::code::UserCode;
use super::table::{self, NewToken};
use crate::serve::{App, Error, Person, Text, page, secret};
use crate::team::device::{Codes, DENIED, EXPIRED, Grant, Holder, PENDING, Poll, Start};
use crate::team::token;

const CODE_LIFETIME: Duration = Duration::from_mins(10);
const POLL_EVERY_SECONDS: u32 = 2;
/// The provider does not say when someone has left, so their access has to end by itself.
const TOKEN_DAYS: u32 = 90;
/// For each person, in the lifetime of a code.
const MAX_MISSES: i64 = 20;
const MAX_NAME_CHARS: usize = 100;
const TITLE: &str = "Connect a machine";

pub async fn start(State(app): State<App>, Json(start): Json<Start>) -> Result<Json<Codes>, Error> {
    app.limits.stranger()?;
    let machine = start.machine.trim();
    if !(1..=MAX_NAME_CHARS).contains(&machine.chars().count())
        || machine.contains(char::is_control)
    {
        return Err(Error::bad_request(format!(
            "A machine's name is one line of 1 to {MAX_NAME_CHARS} characters."
        )));
    }
    let (device_code, code) = (secret::random(), UserCode::generate().map_err(Error::internal)?);
    let insert = sql!(
        "INSERT INTO tower_tool_team_devices (hash, code_hash, machine, expires_at)
         VALUES ($1, $2, $3, " now " + $4)"
    );
    let (hash, code_hash) = (secret::digest(&device_code), code.digest());
    let [hash, code_hash, machine] = [&hash, &code_hash, machine].map(Param::Text);
    app.database.execute(insert, &[hash, code_hash, machine, Param::millis(CODE_LIFETIME)]).await?;
    let expired = sql!("DELETE FROM tower_tool_team_devices WHERE expires_at <= " now);
    app.database.clean_up(expired, &[]).await;
    Ok(Json(Codes {
        device_code,
        user_code: code.to_string(),
        verification_uri: app.link("/device"),
        expires_in: CODE_LIFETIME.as_secs() as u32,
        interval: POLL_EVERY_SECONDS,
    }))
}

pub async fn poll(State(app): State<App>, Json(poll): Json<Poll>) -> Result<Json<Grant>, Error> {
    app.limits.stranger()?;
    let hash = secret::digest(&poll.device_code);
    let select = sql!(
        "SELECT answer FROM tower_tool_team_devices WHERE hash = $1 AND expires_at > " now
    );
    let params = [Param::Text(&hash)];
    let work = async { app.database.connection_to_read().await?.fetch(select, &params).await };
    let mut rows: Vec<(Option<String>,)> = app.database.run_without_checkpoint(work).await?;
    match rows.pop() {
        None => Err(Error::bad_request(EXPIRED)),
        Some((None,)) => Err(Error::bad_request(PENDING)),
        Some((Some(answer),)) if answer == Answer::Confirm.as_str() => grant(&app, &hash).await,
        Some(_) => Err(Error::bad_request(DENIED)),
    }
}

/// Only the request that deletes the row gets a token.
async fn grant(app: &App, hash: &str) -> Result<Json<Grant>, Error> {
    let access_token = token::generate().map_err(Error::internal)?;
    let take = sql!(
        "DELETE FROM tower_tool_team_devices WHERE hash = $1 RETURNING user_id, user_groups, machine"
    );
    let work = async {
        let mut db = app.database.connection().await?;
        db.begin().await?;
        let mut rows: Vec<(String, String, String)> = db.fetch(take, &[Param::Text(hash)]).await?;
        let holder = match rows.pop() {
            Some((user, groups, machine)) => {
                let (token, days) = (&access_token, TOKEN_DAYS);
                let new = NewToken { token, user: &user, groups: &groups, machine: &machine, days };
                let expires_at = new.insert(&mut db).await?.ok_or_else(table::too_many);
                expires_at.map(|expires_at| Holder { user, machine, expires_at })
            }
            None => Err(Error::bad_request(EXPIRED)),
        };
        db.commit().await?;
        Ok(holder)
    };
    let holder = app.database.run(work).await??;
    Ok(Json(Grant { access_token, holder }))
}

pub async fn ask_for_code(State(app): State<App>, person: Person) -> Markup {
    page(&app, &person, TITLE, code_form())
}

fn code_form() -> Markup {
    html! {
        form .card method="post" action="/device" {
            label {
                "The code that " code { "tower-tool login --team" } " shows in your terminal"
                input name="code" required autofocus autocomplete="off" autocapitalize="characters"
                    spellcheck="false" placeholder="XXXX-XXXX";
            }
            .actions { button .primary { "Continue" } }
        }
    }
}

#[derive(Deserialize)]
pub struct Typed {
    code: String,
}

pub async fn show_machine(
    State(app): State<App>,
    person: Person,
    Form(typed): Form<Typed>,
) -> Result<Response, Error> {
    let select = sql!(
        "SELECT machine FROM tower_tool_team_devices
         WHERE code_hash = $1 AND answer IS NULL AND expires_at > " now
    );
    let Some((code, machine)) = try_code(&app, &person, &typed.code, select, &[]).await? else {
        return Ok(wrong_code(&app, &person));
    };
    let content = html! {
        form .card method="post" action="/device/confirm" {
            dl .facts {
                dt { "Machine" } dd { (Text(&machine)) }
                dt { "Code" } dd { code { (code) } }
                dt { "Acts as" } dd { (Text(&person.id)) }
            }
            p {
                "Its agents will ask questions and add records under your name, for " (TOKEN_DAYS)
                " days. Decline if the code is not from your own terminal."
            }
            input type="hidden" name="code" value=(code);
            .actions {
                button .primary name="answer" value="confirm" { "Confirm" }
                button .danger name="answer" value="decline" { "Decline" }
            }
        }
    };
    Ok(page(&app, &person, TITLE, content).into_response())
}

#[derive(Deserialize)]
pub struct Answered {
    code: String,
    answer: Answer,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Confirm,
    Decline,
}

impl Answer {
    fn as_str(self) -> &'static str {
        match self {
            Self::Confirm => "confirm",
            Self::Decline => "decline",
        }
    }
}

pub async fn answer(
    State(app): State<App>,
    person: Person,
    Form(Answered { code, answer }): Form<Answered>,
) -> Result<Response, Error> {
    let update = sql!(
        "UPDATE tower_tool_team_devices SET user_id = $2, user_groups = $3, answer = $4
         WHERE code_hash = $1 AND answer IS NULL AND expires_at > " now " RETURNING machine"
    );
    let groups = table::groups_of(&person);
    let more = [&person.id, &groups, answer.as_str()].map(Param::Text);
    let Some((_, machine)) = try_code(&app, &person, &code, update, &more).await? else {
        return Ok(wrong_code(&app, &person));
    };
    let content = html! {
        @match answer {
            Answer::Confirm => p .notice.good role="status" {
                (Text(&machine)) " is confirmed. Go back to its terminal."
            },
            Answer::Decline => p .notice role="status" { (Text(&machine)) " gets no token." },
        }
    };
    Ok(page(&app, &person, TITLE, content).into_response())
}

/// Runs a statement that takes a code's hash and `more`, and gives the machine's name.
///
/// Each try counts as a miss until it has proved right, so that many at once cannot pass the limit.
async fn try_code(
    app: &App,
    person: &Person,
    typed: &str,
    statement: Sql,
    more: &[Param<'_>],
) -> Result<Option<(UserCode, String)>, Error> {
    let Some(code) = UserCode::parse(typed) else { return Ok(None) };
    let forget = sql!("DELETE FROM tower_tool_team_guesses WHERE expires_at <= " now);
    let count = sql!(
        "INSERT INTO tower_tool_team_guesses VALUES ($1, 1, " now " + $2)
         ON CONFLICT (user_id) DO UPDATE SET misses = tower_tool_team_guesses.misses + 1
         WHERE tower_tool_team_guesses.misses < $3 RETURNING misses"
    );
    let uncount = sql!("UPDATE tower_tool_team_guesses SET misses = misses - 1 WHERE user_id = $1");
    let (user, hash) = (Param::Text(&person.id), code.digest());
    let work = async {
        let mut db = app.database.connection().await?;
        db.execute(forget, &[]).await?;
        let limits = [user, Param::millis(CODE_LIFETIME), Param::Int(MAX_MISSES)];
        if db.number(count, &limits).await?.is_none() {
            let message = "Too many wrong codes. Try again in ten minutes.";
            return Ok(Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message)));
        }
        let params = [&[Param::Text(&hash)], more].concat();
        let found = db.fetch::<(String,)>(statement, &params).await?.pop();
        if found.is_some() {
            db.execute(uncount, &[user]).await?;
        }
        Ok(Ok(found))
    };
    Ok(app.database.run(work).await??.map(|(machine,)| (code, machine)))
}

fn wrong_code(app: &App, person: &Person) -> Response {
    let content = html! {
        p .notice.bad role="alert" { "That code is wrong, has expired or has been used." }
        (code_form())
    };
    (StatusCode::BAD_REQUEST, page(app, person, TITLE, content)).into_response()
}
