//! A machine's lines as one file, for `tower-tool verify` and `tower-tool log`.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use tower_tool_database::{Param, sql};

use crate::serve::{App, Error, Reader};

/// Gzip files that are joined are one, so each batch goes out as it is stored.
pub async fn journal(
    State(app): State<App>,
    _: Reader,
    Path(id): Path<String>,
) -> Result<impl IntoResponse, Error> {
    if !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(Error::not_found());
    }
    let (first, last_number) = part(&app, &id, 0).await?.ok_or_else(Error::not_found)?;
    let headers = [
        (CONTENT_TYPE, "application/gzip".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"journal-{id}.jsonl.gz\"")),
    ];
    // An error breaks the connection, so that half of a file cannot pass for all of it.
    let rest = stream::try_unfold(last_number, move |after| {
        let (app, id) = (app.clone(), id.clone());
        async move { part(&app, &id, after).await }
    });
    Ok((headers, Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
}

/// About a megabyte of what follows line `after`, with the number of its last line.
async fn part(
    app: &App,
    id: &str,
    after: i64,
) -> Result<Option<(Vec<u8>, i64)>, tower_tool_database::Error> {
    let query = sql!("SELECT lines, last_number FROM tower_tool_team_batches
        WHERE machine_id = $1 AND last_number IN (
            SELECT last_number FROM (
                SELECT last_number, sum(size) OVER (ORDER BY last_number) - size AS start FROM (
                    SELECT last_number, length(lines) AS size FROM tower_tool_team_batches
                    WHERE machine_id = $1 AND last_number > $2 AND received_at >= " now " - $3
                    ORDER BY last_number LIMIT 500) AS sizes) AS starts
            WHERE start < 1000000)
        ORDER BY last_number");
    let params = [Param::Text(id), Param::Int(after), Param::millis(app.settings.keep_for)];
    let work = async { app.database.connection().await?.fetch(query, &params).await };
    let batches: Vec<(Vec<u8>, i64)> = app.database.run_without_checkpoint(work).await?;
    let last_number = batches.last().map(|(_, number)| *number);
    Ok(last_number.map(|last| (batches.into_iter().flat_map(|(gzip, _)| gzip).collect(), last)))
}
