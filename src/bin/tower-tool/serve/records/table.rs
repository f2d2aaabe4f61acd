//! Writing and reading the rows of calls, a batch in each statement.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use tower_tool_database::Param::{Int, Text};
use tower_tool_database::{Connection, Database, Fault, Sql};

use super::assemble::{Assembled, NewRow, Open};
use super::{id, terms};

/// How many bytes of earlier lines one upload reads. A call past that gets a row of its own for its
/// new lines, as in `log` when too many are open.
const MAX_EARLIER_BYTES: i64 = 16 << 20;
/// How many old rows are deleted at a time.
const OLD_ROWS: i64 = 4000;

/// A list is one parameter in JSON, so that each statement is fixed text.
fn json(list: &impl Serialize) -> Result<String, Fault> {
    Ok(serde_json::to_string(list)?)
}

/// Takes the open calls with these keys out of their table.
pub async fn take_open(
    db: &mut Connection,
    user: &str,
    keys: Vec<&str>,
) -> Result<HashMap<String, Open>, Fault> {
    const TAKE: Sql = Sql {
        sqlite: "DELETE FROM tower_tool_team_open_calls WHERE user_id = $1 AND call_key IN (
                     SELECT call_key FROM (
                         SELECT call_key, sum(octet_length(state)) OVER (ORDER BY call_key) AS bytes
                         FROM tower_tool_team_open_calls
                         WHERE user_id = $1 AND call_key IN (SELECT value FROM json_each($2)))
                     WHERE bytes <= $3)
                 RETURNING call_key, state",
        // `OFFSET 0` makes each key one look into the index, whatever the statistics say.
        postgres: "DELETE FROM tower_tool_team_open_calls WHERE ctid = ANY (ARRAY (
                       SELECT place FROM (
                           SELECT place, sum(size) OVER (ORDER BY wanted) AS bytes
                           FROM json_array_elements_text($2::json) AS wanted, LATERAL (
                               SELECT ctid AS place, octet_length(state) AS size FROM tower_tool_team_open_calls
                               WHERE user_id = $1 AND call_key = wanted OFFSET 0) AS found) AS summed
                       WHERE bytes <= $3))
                   RETURNING call_key, state",
    };
    let keys = json(&keys)?;
    let rows: Vec<(String, String)> =
        db.fetch(TAKE, &[Text(user), Text(&keys), Int(MAX_EARLIER_BYTES)]).await?;
    rows.into_iter().map(|(key, state)| Ok((key, serde_json::from_str(&state)?))).collect()
}

pub async fn write(db: &mut Connection, user: &str, assembled: Assembled) -> Result<(), Fault> {
    const DELETE: Sql = Sql {
        sqlite: "DELETE FROM tower_tool_team_calls WHERE id IN (SELECT value FROM json_each($1))",
        postgres: "DELETE FROM tower_tool_team_calls WHERE id = ANY (translate($1, '[]', '{}')::bigint[])",
    };
    const KEEP_OPEN: Sql = Sql {
        sqlite: "INSERT OR REPLACE INTO tower_tool_team_open_calls (user_id, call_key, first_id, state)
                 SELECT $1, value ->> 'key', value ->> 'first_id', value ->> 'state' FROM json_each($2)",
        postgres: "INSERT INTO tower_tool_team_open_calls (user_id, call_key, first_id, state)
                   SELECT $1, * FROM json_to_recordset($2::json) AS new (key text, first_id bigint, state text)
                   ON CONFLICT (user_id, call_key) DO UPDATE SET first_id = excluded.first_id, state = excluded.state",
    };
    #[derive(Serialize)]
    struct Kept {
        key: String,
        first_id: i64,
        state: String,
    }

    let Assembled { replaced, mut rows, open } = assembled;
    if !replaced.is_empty() {
        db.execute(DELETE, &[Text(&json(&replaced)?)]).await?;
    }
    insert(db, &mut rows).await?;
    let mut kept = Vec::new();
    for (key, its_rows, mut open) in open {
        open.ids = rows[its_rows].iter().map(|row| row.id).collect();
        kept.push(Kept { key, first_id: open.ids[0], state: json(&open)? });
    }
    if !kept.is_empty() {
        db.execute(KEEP_OPEN, &[Text(user), Text(&json(&kept)?)]).await?;
    }
    Ok(())
}

/// Never replaces a row. One whose id is taken gets another.
async fn insert(db: &mut Connection, rows: &mut [NewRow]) -> Result<(), Fault> {
    const INSERT: Sql = Sql {
        sqlite: "INSERT INTO tower_tool_team_calls (id, terms, call)
                 SELECT value ->> 'id', value ->> 'terms', value ->> 'call' FROM json_each($1) WHERE true
                 ON CONFLICT DO NOTHING RETURNING id",
        postgres: "INSERT INTO tower_tool_team_calls (id, terms, call)
                   SELECT id, terms::int[], call FROM json_to_recordset($1::json) AS new (id bigint, terms text, call text)
                   ON CONFLICT DO NOTHING RETURNING id",
    };
    #[derive(Serialize)]
    struct Columns<'a> {
        id: i64,
        terms: String,
        call: &'a str,
    }
    fn columns(row: &NewRow) -> Columns<'_> {
        let terms = terms::joined(row.terms.iter().copied().chain(terms::of_id(row.id)), ",");
        Columns { id: row.id, terms: format!("{{{terms}}}"), call: &row.json }
    }

    let (mut waiting, mut failed_tries) = (Vec::from_iter(rows), 0);
    while !waiting.is_empty() {
        // SQLite's index takes rising ids much faster.
        waiting.sort_by_key(|row| row.id);
        let batch = json(&waiting.iter().map(|row| columns(row)).collect::<Vec<_>>())?;
        let inserted: Vec<(i64,)> = db.fetch(INSERT, &[Text(&batch)]).await?;
        let mut inserted: HashSet<_> = inserted.into_iter().collect();
        // Of two with one id, the first went in.
        waiting.retain(|row| !inserted.remove(&(row.id,)));
        failed_tries += 1;
        waiting.iter_mut().for_each(|row| row.id = id::near(row.id, failed_tries));
    }
    Ok(())
}

/// The calls with these ids, the newest first.
pub async fn read(db: &mut Connection, ids: &[i64]) -> Result<Vec<(i64, String)>, Fault> {
    const READ: Sql = Sql {
        sqlite: "SELECT id, call FROM tower_tool_team_calls
                 WHERE id IN (SELECT value FROM json_each($1)) ORDER BY id DESC",
        postgres: "SELECT id, call FROM tower_tool_team_calls
                   WHERE id = ANY (translate($1, '[]', '{}')::bigint[]) ORDER BY id DESC",
    };
    db.fetch(READ, &[Text(&json(&ids)?)]).await
}

/// Deletes a batch of the calls before an id. It waits for no other replica that does the same.
pub async fn delete_before(database: &Database, id: i64) {
    const CALLS: Sql = Sql {
        sqlite: "DELETE FROM tower_tool_team_calls WHERE id IN (
                     SELECT id FROM tower_tool_team_calls WHERE id < $1 ORDER BY id LIMIT $2)",
        postgres: "DELETE FROM tower_tool_team_calls WHERE id = ANY (ARRAY (
                       SELECT id FROM tower_tool_team_calls WHERE id < $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED))",
    };
    const OPEN_CALLS: Sql = Sql {
        sqlite: "DELETE FROM tower_tool_team_open_calls WHERE rowid IN (
                     SELECT rowid FROM tower_tool_team_open_calls WHERE first_id < $1 LIMIT $2)",
        postgres: "DELETE FROM tower_tool_team_open_calls WHERE ctid = ANY (ARRAY (
                       SELECT ctid FROM tower_tool_team_open_calls WHERE first_id < $1
                       ORDER BY first_id LIMIT $2 FOR UPDATE SKIP LOCKED))",
    };
    for statement in [OPEN_CALLS, CALLS] {
        database.clean_up(statement, &[Int(id), Int(OLD_ROWS)]).await;
    }
}
