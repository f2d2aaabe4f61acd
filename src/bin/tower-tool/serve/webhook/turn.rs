//! Which replica may send, and when.

use std::time::{Duration, SystemTime};

use tower_tool::store::Approval;
use tower_tool_database::Param::{self, Int, Text};
use tower_tool_database::{Database, Error, Fault, Sql, sql};

use crate::serve::secret::digest;

/// How long the chat may take to answer.
pub const SEND_WITHIN: Duration = Duration::from_secs(10);

/// After this, the turn of a replica that has died goes to another.
const LEASE: Duration = Duration::from_secs(30);

/// Slack takes one message a second.
const SHORTEST_PAUSE_MS: i64 = 1000;

/// After a burst of ten messages, one goes out every half minute.
const MESSAGE_COSTS_MS: i64 = 30_000;
const BURST: i64 = 10;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);

const TAKE: Sql = sql!(
    "UPDATE tower_tool_team_webhook SET due_at = " now " + $1 WHERE due_at <= " now "
     RETURNING due_at, spent_until, failures, " now
);

/// It changes nothing if the lease has run out and another replica has the turn.
const END: Sql = sql!(
    "UPDATE tower_tool_team_webhook SET due_at = " now " + $2, spent_until = $3, failures = $4
     WHERE due_at = $1"
);

const IS_ANNOUNCED: Sql =
    sql!("SELECT expires_at FROM tower_tool_team_announced WHERE question = $1");

const ANNOUNCED: Sql = sql!(
    "INSERT INTO tower_tool_team_announced (question, expires_at) VALUES ($1, $2)
     ON CONFLICT DO NOTHING"
);

const CLEAN_UP: Sql = sql!("DELETE FROM tower_tool_team_announced WHERE expires_at < " now);

/// The sole right to send a message. Times are in milliseconds, by the database's clock.
pub struct Turn<'a> {
    database: &'a Database,
    lease_until: i64,
    spent_until: i64,
    failures: i64,
    began: i64,
}

impl<'a> Turn<'a> {
    /// `None` while another replica has it, or no message is due.
    pub async fn take(database: &'a Database) -> Result<Option<Self>, Error> {
        let work = async {
            let mut db = database.connection_without_sync().await?;
            db.fetch::<(i64, i64, i64, i64)>(TAKE, &[Param::millis(LEASE)]).await
        };
        let row = database.run_without_checkpoint(work).await?.pop();
        Ok(row.map(|(lease_until, spent_until, failures, began)| Self {
            database,
            lease_until,
            spent_until,
            failures,
            began,
        }))
    }

    pub async fn unannounced(&self, questions: Vec<Approval>) -> Result<Vec<Approval>, Error> {
        let work = async {
            let (mut db, mut new) = (self.database.connection_without_sync().await?, Vec::new());
            for question in questions {
                if db.number(IS_ANNOUNCED, &[Text(&key(&question))]).await?.is_none() {
                    new.push(question);
                }
            }
            Ok::<_, Fault>(new)
        };
        self.database.run_without_checkpoint(work).await
    }

    /// Ends a turn in which there was nothing to send. It pauses too, since a call that is sent
    /// again and again wakes the sender each time.
    pub async fn pass(self) -> Result<(), Error> {
        self.end(SHORTEST_PAUSE_MS, self.spent_until, 0).await
    }

    pub async fn sent(self, questions: &[Approval]) -> Result<(), Error> {
        let work = async {
            let mut db = self.database.connection().await?;
            db.begin().await?;
            for question in questions {
                let expiry = question.expires_at().duration_since(SystemTime::UNIX_EPOCH);
                db.execute(
                    ANNOUNCED,
                    &[Text(&key(question)), Param::millis(expiry.unwrap_or_default())],
                )
                .await?;
            }
            db.execute(CLEAN_UP, &[]).await?;
            db.commit().await
        };
        self.database.run(work).await?;
        let spent_until = self.spent_until.max(self.began) + MESSAGE_COSTS_MS;
        let pause = spent_until - self.began - (BURST - 1) * MESSAGE_COSTS_MS;
        self.end(pause.max(SHORTEST_PAUSE_MS), spent_until, 0).await
    }

    /// Gives the time until the next try, which doubles with each failure.
    pub async fn failed(self) -> Result<Duration, Error> {
        let wait = Duration::from_secs(1 << self.failures.clamp(0, 16)).min(LONGEST_BACK_OFF);
        self.end(wait.as_millis() as i64, self.spent_until, self.failures + 1).await?;
        Ok(wait)
    }

    async fn end(&self, pause: i64, spent_until: i64, failures: i64) -> Result<(), Error> {
        let params = [Int(self.lease_until), Int(pause), Int(spent_until), Int(failures)];
        let work =
            async { self.database.connection_without_sync().await?.execute(END, &params).await };
        self.database.run_without_checkpoint(work).await
    }
}

/// After an edit that could not run, a question waits again under its id, with a note in its reason.
fn key(question: &Approval) -> String {
    format!("{} {}", question.id(), digest(question.reason()))
}
