//! Everybody's calls: the table that uploads fill, its search, and the page.
//!
//! A call is one row, which holds it as the page gets it. The table has two indexes. The row's id
//! begins with the call's time, and an inverted index leads from [`terms`] to ids. The database only
//! proposes candidates, and [`query`] has the last word on each, so both databases give the same answers.

mod answers;
mod assemble;
mod facets;
mod id;
mod index;
mod page;
mod query;
mod search;
mod table;
mod terms;
mod texts;

use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::{Query as Parameters, State};
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower_tool_database::{Connection, Database, Fault};

pub use self::answers::Answers;
use self::assemble::Upload;
use self::facets::Facet;
use self::query::Query;
use self::search::Found;
use super::{App, Error, Reader};
use crate::report::row::micros_since_1970;

/// How many searches a replica runs at a time, and how long another waits for its turn.
const SEARCHES: usize = 2;
const WAIT_FOR_TURN: Duration = Duration::from_secs(10);
/// A search gives what it has long before this, unless one statement is slow.
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// What a replica keeps for the table of calls.
pub struct Records {
    /// A pool for searches alone, so that no upload and no answer waits for one.
    searches: Database,
    turns: Semaphore,
}

impl Records {
    pub fn new(database: &Database) -> Self {
        Self {
            searches: Database::new(database.address.clone(), &super::schema::SCHEMA, TIME_LIMIT),
            turns: Semaphore::new(SEARCHES),
        }
    }

    pub async fn close(&self) {
        self.searches.close().await;
    }
}

pub fn routes() -> Router<App> {
    page::routes().route("/records/calls", get(calls))
}

/// The id of the oldest call that is still kept.
fn oldest_kept(app: &App) -> i64 {
    let now = micros_since_1970(SystemTime::now());
    let keep_for = u64::try_from(app.settings.keep_for.as_micros()).unwrap_or(u64::MAX);
    id::first_at(now.saturating_sub(keep_for))
}

async fn calls(
    State(app): State<App>,
    _: Reader,
    Parameters(parameters): Parameters<Vec<(String, String)>>,
) -> Result<axum::Json<Found>, Error> {
    let query = Query::parse(parameters, oldest_kept(&app)).map_err(Error::bad_request)?;
    let Records { searches, turns, .. } = &app.records;
    let Ok(Ok(_turn)) = timeout(WAIT_FOR_TURN, turns.acquire()).await else {
        let message = "Too many searches are running. Try again in a moment.";
        return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message));
    };
    let found = searches.run_without_checkpoint(search::run(searches, query));
    Ok(axum::Json(found.await?))
}

/// Brings the calls of `user` up to date with new lines of a journal. The caller's transaction must
/// keep that user's other uploads out. No line makes it fail.
pub async fn add(
    app: &App,
    db: &mut Connection,
    user: &str,
    lines: &[&str],
    answers: Answers,
) -> Result<(), Fault> {
    let oldest_kept = oldest_kept(app);
    let upload = Upload::of(user, lines, answers);
    if !upload.is_empty() {
        let earlier = table::take_open(db, user, upload.keys()).await?;
        let assembled = blocking(move || upload.assemble(earlier, oldest_kept)).await?;
        table::write(db, user, assembled).await?;
    }
    Ok(())
}

pub async fn delete_some_old(app: &App) {
    table::delete_before(&app.database, oldest_kept(app)).await;
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?)
}

/// A call in a few words, which are recorded text.
pub struct Recent {
    pub time: SystemTime,
    pub tool: String,
    pub summary: String,
    pub outcome: String,
}

/// The last calls of a user's session before a time, the oldest first.
pub async fn recent(
    app: &App,
    user: &str,
    session: &str,
    before: SystemTime,
    limit: usize,
) -> Result<Vec<Recent>, tower_tool_database::Error> {
    let ids = oldest_kept(app)..id::first_at(micros_since_1970(before));
    let query = Query::latest(limit, ids).with(Facet::User, user).with(Facet::Session, session);
    // Not in the pool of searches, since a person waits for this to answer a question.
    let search = search::run(&app.database, query);
    let found = app.database.run_without_checkpoint(search).await?;
    let recent = found.calls.into_iter().rev().map(|call| Recent {
        time: SystemTime::UNIX_EPOCH + Duration::from_micros(call.start),
        tool: call.tool,
        summary: call.summary,
        outcome: call.outcome,
    });
    Ok(recent.collect())
}
