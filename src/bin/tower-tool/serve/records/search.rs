//! Finding the newest calls that match. A search that stops early says where, and can go on from there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tower_tool_database::{Database, Fault};

use super::index::{Candidate, Candidates};
use super::query::{MAX_CALLS, Query};
use super::{blocking, id, table};
use crate::report::row::Row;

/// How many bytes of calls an answer has at most.
const MAX_BYTES: usize = 4 << 20;
/// How many candidates one search turns down, as for two common words that are never side by side.
/// One inside words turns down nearly all, and has only the limit of time.
const MAX_TURNED_DOWN: usize = 5000;
const MAX_TIME: Duration = Duration::from_secs(3);

#[derive(Default, Serialize)]
pub struct Found {
    /// The newest first.
    pub calls: Vec<Row>,
    /// If earlier calls were not searched: the `before` that goes on with them, and its time.
    earlier: Option<String>,
    searched_back_to: Option<u64>,
    #[serde(skip)]
    bytes: usize,
    #[serde(skip)]
    turned_down: usize,
}

impl Found {
    fn is_full(&self, limit: usize) -> bool {
        self.calls.len() >= limit || self.bytes >= MAX_BYTES || self.turned_down >= MAX_TURNED_DOWN
    }

    fn stop_before(&mut self, id: i64) {
        (self.earlier, self.searched_back_to) = (Some(id.to_string()), Some(id::micros_of(id)));
    }

    /// Adds the rows that match, until it is full.
    fn add(&mut self, rows: Vec<(i64, String)>, query: &Query) -> Result<(), Fault> {
        for (id, json) in rows {
            if self.is_full(query.limit) {
                self.stop_before(id + 1);
                break;
            }
            let call: Row = serde_json::from_str(&json)?;
            if query.matches(&call) {
                self.bytes += json.len();
                self.calls.push(Row { key: Some(id.to_string()), ..call });
            } else if !query.is_inside_words {
                self.turned_down += 1;
            }
        }
        Ok(())
    }
}

/// As many of the candidates as may be in memory at once, and at least one.
fn first_of(candidates: &[Candidate]) -> &[Candidate] {
    let mut bytes = 0;
    let too_many = candidates.iter().position(|candidate| {
        bytes += candidate.bytes;
        bytes > MAX_BYTES
    });
    &candidates[..too_many.map_or(candidates.len(), |at| at.max(1))]
}

/// Call it inside `database`'s time limit. It gives its connection back between statements.
pub async fn run(database: &Database, query: Query) -> Result<Found, Fault> {
    let (needs, query, began) = (query.needs(), Arc::new(query), Instant::now());
    let (mut found, limit) = (Found::default(), query.limit);
    // Each search takes one step at least, so that going on always gets further.
    let mut may_stop = false;
    for period in &query.periods {
        let mut candidates = Candidates::new(&needs, period.clone());
        while !candidates.rest.is_empty() {
            if found.is_full(limit) || (may_stop && began.elapsed() > MAX_TIME) {
                found.stop_before(candidates.rest.end);
                return Ok(found);
            }
            may_stop = true;
            let likely_misses = if query.is_inside_words { MAX_CALLS } else { found.turned_down };
            // One more than is needed shows whether there are earlier ones.
            let wanted = (limit - found.calls.len() + likely_misses).min(MAX_CALLS) + 1;
            let batch = candidates.next(&mut *database.connection_to_read().await?, wanted).await?;
            let taken = first_of(&batch);
            if let Some(left) = batch.get(taken.len()) {
                candidates.rest.end = left.id + 1;
            } else if batch.is_empty() {
                continue;
            }
            let ids: Vec<_> = taken.iter().map(|candidate| candidate.id).collect();
            let rows = table::read(&mut *database.connection_to_read().await?, &ids).await?;
            let query = query.clone();
            found = blocking(move || found.add(rows, &query).map(|()| found)).await??;
            if found.earlier.is_some() {
                return Ok(found);
            }
        }
    }
    Ok(found)
}
