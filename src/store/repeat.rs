//! The repeat guard's history in the database.

use std::time::Duration;

use tower::BoxError;

use super::Store;
use super::database::Param::{self, Text};
use super::database::{Fault, Sql, sql};
use crate::ToolCall;
use crate::layer::{RepeatHistory, RepeatStore};

/// A session that was idle for this long is in no loop.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// Locks the session's row and gives its history, which is empty text if it is new or expired.
const LOAD: Sql = sql!(
    "INSERT INTO tower_tool_repeats AS r VALUES ($1, '', " now " + $2)
     ON CONFLICT (session) DO UPDATE SET
         history = CASE WHEN r.expires_at > " now " THEN r.history ELSE '' END,
         expires_at = excluded.expires_at
     RETURNING history"
);

const SAVE: Sql = sql!("UPDATE tower_tool_repeats SET history = $2 WHERE session = $1");

/// The outer test spares a session that another process has just used.
const CLEAN_UP: Sql = sql!(
    "DELETE FROM tower_tool_repeats WHERE expires_at <= " now " AND session IN (
         SELECT session FROM tower_tool_repeats WHERE expires_at <= " now "
         ORDER BY expires_at LIMIT 100
     )"
);

impl RepeatStore for Store {
    async fn update(
        &self,
        call: &ToolCall,
        mut change: impl FnMut(&mut RepeatHistory) + Send,
    ) -> Result<(), BoxError> {
        let session = call.session_id().map(ToString::to_string);
        let digest = self.digest("repeat").optional(session.as_deref());
        let key = digest.principal(call.principal()).finish();
        let work = async {
            let mut db = self.database.connection_without_sync().await?;
            db.begin().await?;
            let rows = db.fetch(LOAD, &[Text(&key), Param::millis(KEPT_FOR)]).await?;
            let (text,): (String,) = rows.into_iter().next().ok_or(Fault::Corrupt)?;
            // A history that another release wrote in its own form is as good as none.
            let mut history = serde_json::from_str(&text).unwrap_or_default();
            change(&mut history);
            db.execute(SAVE, &[Text(&key), Text(&serde_json::to_string(&history)?)]).await?;
            db.commit().await?;
            Ok(text.is_empty())
        };
        // Losing a history only delays the end of a loop, so the call does not wait for the disk.
        if self.database.run_without_checkpoint(work).await? {
            self.database.clean_up(CLEAN_UP, &[]).await;
        }
        Ok(())
    }
}
