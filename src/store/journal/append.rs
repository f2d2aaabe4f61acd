//! Adding a batch of lines to the end of their chain.

use std::time::Duration;

use super::batch::{Batch, json};
use super::{Label, Table};
use crate::event::link::{Hash, Link};
use crate::store::StoreError;
use crate::store::database::Param::{self, Int, Text};
use crate::store::database::{Connection, Fault, Sql, sql};

/// Takes the count of lines, the scope, the retention time, the lines, the `write_ids` and `entries`
/// of a [`Batch`], and a link.
///
/// SQLite gets sealed lines as JSON, and the last one's link. PostgreSQL seals them itself, in a
/// function of the schema, and gets the link with which a new chain would begin.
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
    postgres: "SELECT tower_tool_journal_append(
                   $2, $3, $7, string_to_array($4, chr(30)), $5::jsonb, $6::jsonb)",
};

/// Stands between the lines for PostgreSQL. No JSON text has it.
const RECORD_SEPARATOR: &str = "\x1e";

const LAST_LINK: Sql =
    sql!("SELECT link FROM tower_tool_journal_chains WHERE scope = $1 AND kept_for = $2");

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
    let new_chain = Link::before_first(Hash::default());
    let (lines, link) = if db.is_sqlite() {
        let last = db.fetch::<(String,)>(LAST_LINK, &[scope, keep_for]).await?.pop();
        let last = last.map_or(Ok(new_chain), |(link,)| link.parse());
        let (lines, last) = seal(unsealed, last.map_err(|_| Fault::Corrupt)?);
        (json(&lines), last.to_string())
    } else {
        (unsealed.join(RECORD_SEPARATOR), new_chain.to_string())
    };
    db.execute(APPEND, &[count, scope, keep_for, Text(&lines), write_ids, entries, Text(&link)])
        .await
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
