//! A machine's row: one branch of one user's outbox.

use std::time::Duration;

use tower_tool::journal::Link;
use tower_tool_database::{Connection, Fault, Param, Sql, sql};

use super::upload::Labels;
use crate::serve::tokens::Laptop;
use crate::serve::{App, secret};
use crate::team::upload::wire::JournalHeads;

/// A person's machine keeps its heads for this much longer than its lines, since it may come back.
const ABSENCE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct Machine {
    pub id: String,
    pub head: Link,
    pub journals: Vec<JournalHeads>,
}

impl Machine {
    /// It has no row until it is saved.
    pub fn new(head: Link) -> Self {
        Self { id: secret::digest(&secret::random())[..24].into(), head, journals: Vec::new() }
    }

    /// `query` gives `id`, `head` and `journals`.
    pub async fn find(
        db: &mut Connection,
        query: Sql,
        params: &[Param<'_>],
    ) -> Result<Option<Self>, Fault> {
        let row = db.fetch::<(String, String, String)>(query, params).await?.pop();
        let Some((id, head, journals)) = row else { return Ok(None) };
        let head = head.parse().map_err(|_| Fault::Corrupt)?;
        Ok(Some(Self { id, head, journals: serde_json::from_str(&journals)? }))
    }

    /// A label that is empty leaves the earlier one.
    pub async fn save(
        &self,
        db: &mut Connection,
        laptop: &Laptop,
        labels: Option<&Labels>,
    ) -> Result<(), Fault> {
        let save = sql!("INSERT INTO tower_tool_team_machines AS kept
                (id, user_id, chain, head, head_number, token_id, name, host, version, policy, journals, last_contact)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, " now ")
            ON CONFLICT (id) DO UPDATE SET head = excluded.head, head_number = excluded.head_number,
                token_id = excluded.token_id, name = excluded.name,
                host = coalesce(nullif(excluded.host, ''), kept.host),
                version = coalesce(nullif(excluded.version, ''), kept.version),
                policy = coalesce(nullif(excluded.policy, ''), kept.policy),
                journals = excluded.journals, last_contact = excluded.last_contact");
        let none = Labels::default();
        let Labels { host, version, policy } = labels.unwrap_or(&none);
        let (chain, head) = (self.head.chain(), self.head.to_string());
        let journals = serde_json::to_string(&self.journals)?;
        let params = [
            Param::Text(&self.id),
            Param::Text(&laptop.user),
            Param::Text(&chain),
            Param::Text(&head),
            Param::Int(self.head.number().cast_signed()),
            Param::Text(&laptop.token_id),
            Param::Text(&laptop.machine),
            Param::Text(host),
            Param::Text(version),
            Param::Text(policy),
            Param::Text(&journals),
        ];
        db.execute(save, &params).await
    }
}

/// The age has no index, so this looks at a few rows from a random place on.
pub async fn delete_some_old(app: &App) {
    let delete = sql!("DELETE FROM tower_tool_team_machines
        WHERE id IN (SELECT id FROM tower_tool_team_machines WHERE id >= $1 ORDER BY id LIMIT 500)
        AND last_contact < " now " - $2 - CASE WHEN user_id LIKE 'ci:%' THEN CAST(0 AS BIGINT) ELSE $3 END");
    let start = format!("{:03x}", fastrand::u16(..0x1000));
    let params =
        [Param::Text(&start), Param::millis(app.settings.keep_for), Param::millis(ABSENCE)];
    app.database.clean_up(delete, &params).await;
}
