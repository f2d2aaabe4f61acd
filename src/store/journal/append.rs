//! Adding a batch of lines to the end of their chain.

use std::time::Duration;

use super::batch::{Batch, json};
use super::{Label, Table};
use crate::event::link::{Hash, Link};
use crate::store::StoreError;
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Connection, Fault, Sql, sql};

/// Takes the count of lines, the scope, the retention time, the lines, and the `write_ids` and
/// `entries` of a [`Batch`].
///
/// SQLite gets sealed lines, and the last one's link as `$7`. PostgreSQL seals them itself, as
/// [`Link::seal_next`] does, so that no round trip is made under the head's lock. It gives a row
/// unless the chain has yet to begin. It locks the head before the chain, as all writers must.
const APPEND: Sql = Sql {
    sqlite: sql!(
        "INSERT INTO tower_tool_journal_chains AS c VALUES ($2, $3, $7, " now " + $3, " now " + $3)
         ON CONFLICT (scope, kept_for) DO UPDATE SET link = $7,
             expires_at = max(c.expires_at, excluded.expires_at);

         INSERT INTO tower_tool_journal
         SELECT last_id + 1 + key, $2, $5 ->> ('$.\"' || key || '\"'), expires_at, value
         FROM tower_tool_journal_head, tower_tool_journal_chains, json_each($4)
         WHERE scope = $2 AND kept_for = $3;

         INSERT INTO tower_tool_journal_labels
         SELECT value ->> 'label', last_id + 1 + (value ->> 'first'), value ->> 'minute',
             value ->> 'offsets', value ->> 'bytes', expires_at
         FROM tower_tool_journal_head, tower_tool_journal_chains, json_each($6)
         WHERE scope = $2 AND kept_for = $3;

         INSERT INTO tower_tool_journal_minutes AS m
         SELECT $2, value ->> 'minute', last_id + 1 + (value ->> 'first'),
             last_id + 1 + (value ->> 'last'), $3, expires_at
         FROM tower_tool_journal_head, tower_tool_journal_chains, json_each($6)
         WHERE scope = $2 AND kept_for = $3 AND value ->> 'label' = $2
         ON CONFLICT (scope, minute) DO UPDATE SET last_id = excluded.last_id,
             kept_for = max(m.kept_for, $3), expires_at = max(m.expires_at, excluded.expires_at);

         UPDATE tower_tool_journal_head SET last_id = last_id + $1"
    )
    .sqlite,
    postgres: sql!(
        "WITH RECURSIVE head AS (
             UPDATE tower_tool_journal_head SET last_id = last_id + $1 WHERE id = 1
                 AND EXISTS (SELECT FROM tower_tool_journal_chains WHERE scope = $2 AND kept_for = $3)
             RETURNING last_id - $1 + 1 AS start
         ), chain AS (
             SELECT (SELECT start FROM head) AS start, link,
                 greatest(expires_at, " now " + $3) AS expires_at
             FROM tower_tool_journal_chains
             WHERE scope = $2 AND kept_for = $3 AND (SELECT start FROM head) > 0 FOR UPDATE
         ), sealed (n, chain, number, opening, hash) AS (
             SELECT 0, left(link, 17), split_part(link, ':', 2)::bigint, '', right(link, 32) FROM chain
             UNION ALL
             SELECT n + 1, chain, number + 1, next,
                 encode(substr(sha256(convert_to(next, 'UTF8')), 1, 16), 'hex')
             FROM (
                 SELECT n, chain, number,
                     ($4::jsonb ->> n) || (chain || (number + 1)::text || ':' || hash || ':') AS next
                 FROM sealed WHERE n < $1 OFFSET 0
             ) AS opened
         ), moved AS (
             UPDATE tower_tool_journal_chains SET expires_at = (SELECT expires_at FROM chain),
                 link = (SELECT concat(chain, number, right(opening, 34), hash) FROM sealed WHERE n = $1)
             WHERE scope = $2 AND kept_for = $3 AND EXISTS (SELECT FROM chain)
         ), entries AS (
             SELECT * FROM chain, json_to_recordset($6::json)
                 AS e(label BIGINT, minute BIGINT, first BIGINT, last BIGINT, offsets TEXT, bytes BIGINT)
         ), lines AS (
             INSERT INTO tower_tool_journal
             SELECT start + n - 1, $2, ($5::jsonb ->> (n - 1)::text)::bigint, expires_at,
                 concat(opening, hash, '\"}')
             FROM chain, sealed WHERE n > 0
         ), labels AS (
             INSERT INTO tower_tool_journal_labels
             SELECT label, start + first, minute, offsets, bytes, expires_at FROM entries
         ), minutes AS (
             INSERT INTO tower_tool_journal_minutes AS m
             SELECT $2, minute, start + first, start + last, $3, expires_at FROM entries WHERE label = $2
             ON CONFLICT (scope, minute) DO UPDATE SET last_id = excluded.last_id,
                 kept_for = greatest(m.kept_for, $3),
                 expires_at = greatest(m.expires_at, excluded.expires_at)
         )
         SELECT start FROM chain"
    )
    .postgres,
};

const LAST_LINK: Sql =
    sql!("SELECT link FROM tower_tool_journal_chains WHERE scope = $1 AND kept_for = $2");

/// For PostgreSQL, whose statement can lock only a row that is there.
const BEGIN_CHAIN: Sql = sql!(
    "WITH head AS (UPDATE tower_tool_journal_head SET last_id = last_id WHERE id = 1 RETURNING id)
     INSERT INTO tower_tool_journal_chains SELECT $1, $2, $3, " now " + $2, " now " + $2 FROM head
     ON CONFLICT DO NOTHING"
);

/// Leaves a minute for the reading that follows, in which lines may expire.
const HEADS: Sql = sql!(
    "SELECT link, whole_until - " now " - 60000 FROM tower_tool_journal_chains
     WHERE scope = $1 AND expires_at > " now " + 60000"
);

/// With SQLite, a transaction must be open.
pub(super) async fn insert(
    db: &mut Connection,
    batch: &Batch,
    keep_for: Duration,
) -> Result<(), Fault> {
    let Batch { count, scope, unsealed, write_ids, entries } = batch;
    if unsealed.is_empty() {
        return Ok(());
    }
    let (count, scope, keep_for) = (Int(*count), Int(*scope), Param::millis(keep_for));
    let (write_ids, entries) = (Text(write_ids), Text(entries));
    let new_chain = || Link::before_first(Hash::default());
    if db.is_sqlite() {
        let last = db.fetch::<(String,)>(LAST_LINK, &[scope, keep_for]).await?.pop();
        let last = last.map_or_else(|| Ok(new_chain()), |(link,)| link.parse());
        let (lines, last) = seal(unsealed, last.map_err(|_| Fault::Corrupt)?);
        let (lines, last) = (json(&lines), last.to_string());
        let params = [count, scope, keep_for, Text(&lines), write_ids, entries, Text(&last)];
        return db.execute(APPEND, &params).await;
    }
    let lines = json(unsealed);
    let params = [count, scope, keep_for, Text(&lines), write_ids, entries];
    while db.number(APPEND, &params).await?.is_none() {
        db.execute(BEGIN_CHAIN, &[scope, keep_for, Text(&new_chain().to_string())]).await?;
    }
    Ok(())
}

fn seal(unsealed: &[String], mut last: Link) -> (Vec<String>, Link) {
    let lines = unsealed.iter().map(|opening| {
        let mut line = Vec::with_capacity(opening.len() + 112);
        line.extend_from_slice(opening.as_bytes());
        last = last.seal_next(&mut line, 0);
        String::from_utf8(line).expect("a link is ASCII")
    });
    (lines.collect(), last)
}

impl Table {
    /// The last link of each of the scope's chains, and whether none of its lines has expired.
    pub(crate) async fn heads(&self) -> Result<Vec<(Link, bool)>, StoreError> {
        let (database, params) = (&self.store.database, [Int(Label::All.hash_in(self.scope()))]);
        let work = async {
            let rows = database.connection().await?.fetch::<(String, i64)>(HEADS, &params).await?;
            let head = |(link, left): (String, i64)| Some((link.parse().ok()?, left > 0));
            rows.into_iter().map(head).collect::<Option<Vec<(Link, bool)>>>().ok_or(Fault::Corrupt)
        };
        let mut heads = database.run(work).await?;
        heads.retain(|(link, _)| link.number > 0);
        Ok(heads)
    }
}
