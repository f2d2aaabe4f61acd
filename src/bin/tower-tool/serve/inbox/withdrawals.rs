//! Who withdrew a question or lifted its answer. The store has that only in its journal, and a
//! lifted answer keeps its state there.

use std::time::{Duration, SystemTime};

use tower_tool::store::{Approval, ApprovalState};
use tower_tool_database::Param::{self, Text};
use tower_tool_database::{Sql, sql};

use super::answer::unverified_login;
use crate::serve::{App, Error, Person};

/// Longer than the store keeps a question.
const KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 60 * 60);

const FIND: Sql =
    sql!("SELECT person, withdrawn_at FROM tower_tool_team_withdrawals WHERE question = $1");

const ADD: Sql = sql!(
    "INSERT INTO tower_tool_team_withdrawals (question, person, withdrawn_at)
     VALUES ($1, $2, " now ") ON CONFLICT DO NOTHING"
);

const CLEAN_UP: Sql =
    sql!("DELETE FROM tower_tool_team_withdrawals WHERE withdrawn_at < " now " - $1");

pub struct Withdrawal {
    pub person: String,
    pub time: SystemTime,
}

pub async fn of(app: &App, question: &Approval) -> Result<Option<Withdrawal>, Error> {
    if question.state() == ApprovalState::Pending {
        return Ok(None);
    }
    let work = async {
        let mut db = app.database.connection().await?;
        db.fetch::<(String, i64)>(FIND, &[Text(question.id())]).await
    };
    let row = app.database.run_without_checkpoint(work).await?.pop();
    Ok(row.map(|(person, millis)| Withdrawal {
        person,
        time: SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs()),
    }))
}

/// Whether the question still decides what happens to the same call.
pub fn is_possible(question: &Approval) -> bool {
    match question.state() {
        ApprovalState::Pending | ApprovalState::Approved | ApprovalState::Claimed => true,
        ApprovalState::Declined => question.expires_at() > SystemTime::now(),
        _ => false,
    }
}

pub async fn withdraw(app: &App, person: &Person, question: &Approval) -> Result<(), Error> {
    let login = unverified_login(app, person);
    app.store.approvals().withdraw_by(question.id(), &person.id, login.as_deref()).await?;
    app.database.execute(ADD, &[Text(question.id()), Text(&person.id)]).await?;
    app.database.clean_up(CLEAN_UP, &[Param::millis(KEPT_FOR)]).await;
    Ok(())
}
