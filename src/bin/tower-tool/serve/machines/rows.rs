//! Reading one page of machines, with their findings.

use tower_tool_database::{Error, Param, sql};

use super::Choice;
use crate::serve::App;
use crate::team::upload::wire::JournalHeads;

pub const PAGE: usize = 50;
/// Of one machine. The first ones are shown, so that later ones cannot push them out of sight.
const MAX_FINDINGS: i64 = 20;

pub struct Machine {
    pub id: String,
    pub user: String,
    pub name: String,
    pub host: String,
    pub version: String,
    pub policy: String,
    pub head: String,
    pub journals: Vec<JournalHeads>,
    pub last_contact: i64,
    pub findings: Vec<Finding>,
    pub more_findings: i64,
}

pub struct Finding {
    pub kind: String,
    pub message: String,
    pub found_at: i64,
}

/// The most recently heard first. If there is another page, its first machine comes too.
pub async fn page(app: &App, choice: &Choice) -> Result<Vec<Machine>, Error> {
    let machines = sql!(
        "SELECT id, user_id, name, host, version, policy, head, journals, last_contact,
            (SELECT count(*) FROM tower_tool_team_findings WHERE machine_id = id)
        FROM tower_tool_team_machines WHERE id IN (
            SELECT id FROM tower_tool_team_machines
            WHERE lower(user_id || ' ' || name || ' ' || host) LIKE lower($1) ESCAPE '!'
            AND ($2 = CAST(0 AS BIGINT) OR id IN (SELECT machine_id FROM tower_tool_team_findings))
            ORDER BY last_contact DESC, id LIMIT $3 OFFSET $4)
        ORDER BY last_contact DESC, id"
    );
    let findings = sql!(
        "SELECT kind, message, found_at FROM tower_tool_team_findings
        WHERE machine_id = $1 ORDER BY found_at LIMIT $2"
    );
    let words = choice.search.trim().replace('\0', "");
    let pattern = format!("%{}%", words.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
    let params = [
        Param::Text(&pattern),
        Param::Int(choice.findings.into()),
        Param::Int(PAGE as i64 + 1),
        Param::Int(PAGE as i64 * i64::from(choice.page)),
    ];
    let work = async {
        let mut db = app.database.connection().await?;
        let mut page = Vec::new();
        for row in db.fetch::<(_, _, _, _, _, _, _, String, _, i64)>(machines, &params).await? {
            let (id, user, name, host, version, policy, head, journals, last_contact, count) = row;
            let mut machine = Machine {
                id,
                user,
                name,
                host,
                version,
                policy,
                head,
                journals: serde_json::from_str(&journals)?,
                last_contact,
                findings: Vec::new(),
                more_findings: count - MAX_FINDINGS,
            };
            if count > 0 {
                let params = [Param::Text(&machine.id), Param::Int(MAX_FINDINGS)];
                let finding = |(kind, message, found_at)| Finding { kind, message, found_at };
                let found = db.fetch(findings, &params).await?;
                machine.findings = found.into_iter().map(finding).collect();
            }
            page.push(machine);
        }
        Ok(page)
    };
    app.database.run_without_checkpoint(work).await
}
