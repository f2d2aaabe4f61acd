//! Waiting for another process to change something.
//!
//! A notification only shortens the wait. SQLite has none, and PostgreSQL's are lost with the
//! connection or in a pooler, so a wait also ends after a while and the caller looks for itself.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Address, Connection, Database, Fault, Param, Sql, postgres};

const SQLITE_POLL: Duration = Duration::from_millis(200);
const POSTGRES_POLL: Duration = Duration::from_secs(1);

/// The one connection on which a store listens to PostgreSQL, from its first wait until it is closed.
#[derive(Default)]
pub(crate) struct Listener(Mutex<Option<(Sender<String>, AbortOnDropHandle<()>)>>);

impl Listener {
    fn subscribe(&self, address: &postgres::Address, patience: Duration) -> Receiver<String> {
        let mut running = self.0.lock();
        // The task ends only with its tokio runtime, which a store may outlive.
        if let Some((sender, _)) = running.as_ref().filter(|(_, task)| !task.is_finished()) {
            return sender.subscribe();
        }
        let (sender, receiver) = broadcast::channel(256);
        let task = tokio::spawn(listen(address.clone(), patience, sender.clone()));
        *running = Some((sender, AbortOnDropHandle::new(task)));
        receiver
    }

    pub(crate) fn stop(&self) {
        self.0.lock().take();
    }
}

async fn listen(address: postgres::Address, patience: Duration, subjects: Sender<String>) {
    loop {
        if let Err(error) = postgres::Connection::listen(&address, patience, &subjects).await {
            tracing::debug!(%error, "the store does not hear notifications");
        }
        sleep(POSTGRES_POLL).await;
    }
}

/// The notifications since it was made. So make it first, then look, and then wait.
#[derive(Debug)]
pub struct Changes {
    subjects: Option<Receiver<String>>,
    poll: Duration,
}

impl Changes {
    /// Ends when `subject` may have changed, or anything if it is `None`.
    pub async fn wait(&mut self, subject: Option<&str>) {
        let notified = async {
            while let Some(subjects) = &mut self.subjects {
                match subjects.recv().await {
                    Ok(other) if !other.is_empty() && subject.is_some_and(|own| own != other) => {}
                    Err(broadcast::error::RecvError::Closed) => self.subjects = None,
                    // The caller's next look also covers all that are queued behind this one.
                    Ok(_) | Err(broadcast::error::RecvError::Lagged(_)) => {
                        *subjects = subjects.resubscribe();
                        return;
                    }
                }
            }
            std::future::pending().await
        };
        let _ = timeout(self.poll, notified).await;
    }
}

impl Database {
    /// Begins to listen for what [`Connection::notify`] says in any process.
    pub fn changes(&self) -> Changes {
        match &self.address {
            Address::Sqlite(_) => Changes { subjects: None, poll: SQLITE_POLL },
            Address::Postgres(address) => Changes {
                subjects: Some(self.listener.subscribe(address, self.time_limit)),
                poll: POSTGRES_POLL,
            },
        }
    }
}

impl Connection {
    /// Wakes those who wait for `subject`, once the transaction commits.
    pub async fn notify(&mut self, subject: &str) -> Result<(), Fault> {
        const NOTIFY: Sql =
            Sql { sqlite: "SELECT $1", postgres: "SELECT pg_notify('tower_tool', $1)" };
        self.execute(NOTIFY, &[Param::Text(subject)]).await
    }
}
