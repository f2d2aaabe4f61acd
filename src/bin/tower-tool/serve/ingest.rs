//! Taking the lines that laptops upload, each exactly once.

mod findings;
mod heads;
mod machine;
mod placement;
mod turns;
mod upload;

use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use tower_tool_database::{Connection, Fault, Param, Sql, sql};

use self::findings::{Finding, Kind};
use self::placement::Placement;
use self::turns::Turn;
use self::upload::Upload;
use super::records::{self, Answers};
use super::tokens::Laptop;
use super::{App, Error};
use crate::team::upload::wire::{self, Edit, Options, Receipt};

static CLEANED_AT: Mutex<Option<Instant>> = Mutex::new(None);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(1);

/// One user's uploads take turns, at all replicas. In SQLite the transaction sees to that.
const LOCK_USER: Sql = Sql {
    sqlite: "SELECT $1",
    postgres: "SELECT pg_advisory_xact_lock(hashtext('tower_tool_team_machines'), hashtext($1))",
};

pub fn routes() -> Router<App> {
    Router::new()
        .route(wire::RECORDS, post(receive).layer(DefaultBodyLimit::max(wire::MAX_BYTES)))
        .route(wire::EDITS, post(note_edit))
}

async fn receive(
    State(app): State<App>,
    laptop: Laptop,
    Query(options): Query<Options>,
    body: Bytes,
) -> Result<Json<Receipt>, Error> {
    let turn = Turn::wait(&laptop.user, body.len()).await?;
    // The turn goes along, since that work goes on if the request is dropped.
    let unpack = move || Upload::unpack(body).map(|upload| (upload, turn));
    let (upload, _turn) = tokio::task::spawn_blocking(unpack).await.map_err(Error::internal)??;
    let lines = upload.lines();
    let answers = Answers::of(&app, &laptop.user, &lines).await?;

    let work = async {
        let mut db = app.database.connection().await?;
        db.begin().await?;
        db.execute(LOCK_USER, &[Param::Text(&laptop.user)]).await?;
        let (receipt, new) = store(&mut db, &laptop, &upload, options.force).await?;
        if !new.is_empty() {
            records::add(&app, &mut db, &laptop.user, &lines[new.clone()], answers).await?;
        }
        db.commit().await?;
        Ok((receipt, new.len()))
    };
    let (receipt, added) = app.database.run(work).await?;
    metrics::counter!("tower_tool_team_lines_total").increment(added as u64);
    clean_up(&app);
    Ok(Json(receipt))
}

/// Also gives the places in the upload of the lines that it has added.
async fn store(
    db: &mut Connection,
    laptop: &Laptop,
    upload: &Upload,
    force: bool,
) -> Result<(Receipt, std::ops::Range<usize>), Fault> {
    let user = laptop.user.clone();
    let Placement { mut machine, known, gap, mut findings } =
        match placement::of(db, laptop, &upload.links, force).await? {
            Ok(placement) => placement,
            Err(behind) => return Ok((Receipt::Behind { user, head: behind.head }, 0..0)),
        };
    let new = known..upload.links.len();
    if !new.is_empty() {
        let links = &upload.links[known..];
        let (first, last) = (links[0], links[links.len() - 1]);
        let hashes = String::from_iter(links.iter().map(placement::short_hash));
        let gzip = upload.gzip_from(known)?;
        let params = [
            Param::Text(&machine.id),
            Param::Int(first.number().cast_signed()),
            Param::Int(last.number().cast_signed()),
            Param::Text(&hashes),
            Param::Bytes(&gzip),
        ];
        let add = sql!("INSERT INTO tower_tool_team_batches VALUES ($1, $2, $3, " now ", $4, $5)");
        db.execute(add, &params).await?;
        machine.head = last;
        for (_, original) in upload.originals.iter().filter(|(line, _)| *line >= known) {
            findings.extend(heads::advance(&mut machine.journals, original));
        }
    }
    machine.save(db, laptop, Some(&upload.labels).filter(|_| !new.is_empty())).await?;
    for finding in findings.iter().take(findings::MAX_AT_ONCE) {
        finding.add(db, &laptop.user, &machine.id).await?;
    }
    Ok((Receipt::Stored { user, machine_id: machine.id, gap, journals: machine.journals }, new))
}

async fn note_edit(
    State(app): State<App>,
    laptop: Laptop,
    Json(edit): Json<Edit>,
) -> Result<StatusCode, Error> {
    let kind = match &*edit.cause {
        "cut_off" => Kind::Cut,
        "chain_missing" => Kind::Removed,
        _ => Kind::Rewritten,
    };
    let finding = Finding { kind, subject: edit.journal, message: edit.message };
    let work = async {
        let mut db = app.database.connection().await?;
        finding.add(&mut db, &laptop.user, &clipped(&edit.machine_id, 64)).await
    };
    app.database.run(work).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// No upload waits for it.
fn clean_up(app: &App) {
    let mut cleaned_at = CLEANED_AT.lock();
    if cleaned_at.is_some_and(|time| time.elapsed() < CLEAN_UP_EVERY) {
        return;
    }
    *cleaned_at = Some(Instant::now());
    let owned = app.clone();
    app.tasks.spawn(async move {
        let batches = sql!("DELETE FROM tower_tool_team_batches WHERE (machine_id, last_number) IN (
            SELECT machine_id, last_number FROM tower_tool_team_batches
            WHERE received_at < " now " - $1 ORDER BY received_at LIMIT 2000)");
        let findings = sql!("DELETE FROM tower_tool_team_findings WHERE found_at < " now " - $1");
        for statement in [batches, findings] {
            owned.database.clean_up(statement, &[Param::millis(owned.settings.keep_for)]).await;
        }
        records::delete_some_old(&owned).await;
        machine::delete_some_old(&owned).await;
    });
}

/// A laptop's text as a column takes it.
fn clipped(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].replace('\0', "\u{fffd}")
}
