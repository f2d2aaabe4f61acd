//! Asking either database for candidates, at a cost that does not grow with the table.
//!
//! SQLite's index is read backwards from an id, and no further than needed. PostgreSQL's gives all
//! that fits before anything is sorted. So there a search goes back through windows of time that grow
//! as long as they yield little, and a window is itself a list of terms, by which the index skips the rest.

use std::ops::Range;

use tower_tool_database::Param::{Int, Text};
use tower_tool_database::{Connection, Fault, Sql, sql};

use super::terms::{self, AnyOf};

/// As many as [`WITH_TERMS`] has parameters for, beside the window.
const MAX_NEEDS: usize = 10;
/// How many calls the first window has.
const FIRST_WINDOW: i64 = 2000;

const NEWEST: Sql = sql!(
    "SELECT id, CAST(octet_length(call) AS BIGINT) FROM tower_tool_team_calls
     WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT $3"
);

/// `id + 0` keeps PostgreSQL from walking along the primary key, which for a rare word reads all.
const WITH_TERMS: Sql = Sql {
    sqlite: "SELECT id, octet_length(call) FROM tower_tool_team_calls WHERE id IN (
                 SELECT rowid FROM tower_tool_team_terms WHERE tower_tool_team_terms MATCH $4
                 AND rowid >= $1 AND rowid < $2 ORDER BY rowid DESC LIMIT $3)
             ORDER BY id DESC",
    postgres: "SELECT id, octet_length(call)::bigint FROM tower_tool_team_calls
               WHERE id + 0 >= $1 AND id + 0 < $2
               AND ($4 = '{}' OR terms && $4::int[]) AND ($5 = '{}' OR terms && $5::int[])
               AND ($6 = '{}' OR terms && $6::int[]) AND ($7 = '{}' OR terms && $7::int[])
               AND ($8 = '{}' OR terms && $8::int[]) AND ($9 = '{}' OR terms && $9::int[])
               AND ($10 = '{}' OR terms && $10::int[]) AND ($11 = '{}' OR terms && $11::int[])
               AND ($12 = '{}' OR terms && $12::int[]) AND ($13 = '{}' OR terms && $13::int[])
               AND ($14 = '{}' OR terms && $14::int[])
               ORDER BY id + 0 DESC LIMIT $3",
};

const USE_THE_INDEX: Sql = sql!(
    "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true)"
);

/// The oldest id of a range, the newest, and the one at which the first window ends.
const BOUNDS: Sql = sql!(
    "SELECT (SELECT id FROM tower_tool_team_calls WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 1),
            (SELECT id FROM tower_tool_team_calls WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT 1),
            (SELECT id FROM tower_tool_team_calls WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT 1 OFFSET $3)"
);

#[derive(Clone, Copy)]
pub struct Candidate {
    pub id: i64,
    pub bytes: usize,
}

/// The calls in a range of ids that may match, the newest first.
pub struct Candidates<'a> {
    needs: &'a [AnyOf],
    /// The ids that have not been looked at.
    pub rest: Range<i64>,
    /// How many ids the next window spans, once there has been one.
    window: Option<i64>,
}

impl<'a> Candidates<'a> {
    pub fn new(needs: &'a [AnyOf], ids: Range<i64>) -> Self {
        Self { needs: &needs[..needs.len().min(MAX_NEEDS)], rest: ids, window: None }
    }

    /// At most `limit` more. There may be none this time, although `rest` has some.
    pub async fn next(
        &mut self,
        db: &mut Connection,
        limit: usize,
    ) -> Result<Vec<Candidate>, Fault> {
        let [start, end, most] = [self.rest.start, self.rest.end, limit as i64].map(Int);
        let (rows, looked_down_to) = if self.needs.is_empty() {
            (db.fetch(NEWEST, &[start, end, most]).await?, self.rest.start)
        } else if db.is_sqlite() {
            let any_of = |any: &AnyOf| format!("({})", terms::joined(any.iter().copied(), " OR "));
            let all = self.needs.iter().map(any_of).collect::<Vec<_>>().join(" AND ");
            (db.fetch(WITH_TERMS, &[start, end, most, Text(&all)]).await?, self.rest.start)
        } else {
            self.next_window(db, limit).await?
        };
        self.rest.end = rows.get(limit - 1).map_or(looked_down_to, |(id, _)| *id);
        Ok(rows.into_iter().map(|(id, bytes)| Candidate { id, bytes: bytes as usize }).collect())
    }

    /// The candidates in the next window, and its first id.
    async fn next_window(
        &mut self,
        db: &mut Connection,
        limit: usize,
    ) -> Result<(Vec<(i64, i64)>, i64), Fault> {
        let span = match self.window {
            Some(span) => span,
            None => self.first_window(db).await?,
        };
        let window = self.rest.end.saturating_sub(span).max(self.rest.start)..self.rest.end;
        if window.is_empty() {
            return Ok((Vec::new(), window.start));
        }
        let array = |any: &AnyOf| format!("{{{}}}", terms::joined(any.iter().copied(), ","));
        let mut arrays = vec![array(&terms::covering(&window))];
        arrays.extend(self.needs.iter().map(array));
        arrays.resize(1 + MAX_NEEDS, "{}".into());
        let mut params = [window.start, window.end, limit as i64].map(Int).to_vec();
        params.extend(arrays.iter().map(|array| Text(array)));

        db.begin().await?;
        db.execute(USE_THE_INDEX, &[]).await?;
        let rows = db.fetch(WITH_TERMS, &params).await?;
        db.commit().await?;
        let growth = (limit / (rows.len() + 1)).clamp(1, 8);
        self.window = Some(span.saturating_mul(growth as i64));
        Ok((rows, window.start))
    }

    /// Narrows `rest` to the calls that there are, and gives the span of the first window.
    async fn first_window(&mut self, db: &mut Connection) -> Result<i64, Fault> {
        let params = [self.rest.start, self.rest.end, FIRST_WINDOW].map(Int);
        let bounds: Vec<(Option<i64>, Option<i64>, Option<i64>)> =
            db.fetch(BOUNDS, &params).await?;
        let [(Some(oldest), Some(newest), last_of_window)] = bounds[..] else {
            self.rest.end = self.rest.start;
            return Ok(0);
        };
        self.rest = oldest..newest + 1;
        Ok(self.rest.end - last_of_window.unwrap_or(oldest))
    }
}
