//! What shows that a machine's record is not whole.

use tower_tool_database::{Connection, Fault, Param, sql};

use super::clipped;
use crate::serve::secret;

/// Of one upload.
pub const MAX_AT_ONCE: usize = 10;
const MAX_MESSAGE_BYTES: usize = 2000;

#[derive(Clone, Copy)]
pub enum Kind {
    Gap,
    Fork,
    Rewritten,
    Cut,
    Removed,
}

pub struct Finding {
    pub kind: Kind,
    /// Only the first finding of a kind about this is kept.
    pub subject: String,
    pub message: String,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::Fork => "fork",
            Self::Rewritten => "rewritten",
            Self::Cut => "cut",
            Self::Removed => "removed",
        }
    }
}

impl Finding {
    /// Does nothing unless the machine is `user`'s.
    pub async fn add(&self, db: &mut Connection, user: &str, machine: &str) -> Result<(), Fault> {
        let kind = self.kind.name();
        let subject = secret::digest(&format!("{kind} {}", self.subject));
        let message = clipped(&self.message, MAX_MESSAGE_BYTES);
        let add = sql!("INSERT INTO tower_tool_team_findings
            SELECT id, $3, $4, $5, " now " FROM tower_tool_team_machines WHERE id = $1 AND user_id = $2
            ON CONFLICT DO NOTHING RETURNING found_at");
        let params = [machine, user, &subject, kind, &message].map(Param::Text);
        if db.number(add, &params).await?.is_some() {
            metrics::counter!("tower_tool_team_findings_total", "kind" => kind).increment(1);
        }
        Ok(())
    }
}
