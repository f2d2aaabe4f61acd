//! The store as the place of a journal.

mod pages;
mod rows;
mod writer;

use std::time::Duration;

pub(super) use self::pages::{Pages, Query};
pub(super) use self::rows::{Arrivals, text};
pub(super) use self::writer::Writer;
use super::writer::Sink;
use super::{Journal, JournalReader, Link};
use crate::store::Store;
use crate::store::journal::{DEFAULT_RETENTION, Table};

impl Journal {
    /// The journal in `store`, which all processes with that store and scope share. This touches
    /// nothing. The first line starts a thread, which commits lines in groups on a connection of
    /// its own.
    ///
    /// ```
    /// use tower_tool::journal::{Journal, JournalReader};
    /// use tower_tool::{Runtime, ToolCall, store::Store, testing::MockTool};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// let store = Store::sqlite(folder.path().join("state.db"));
    /// let runtime = Runtime::builder().journal(Journal::in_store(&store));
    /// let runtime = runtime.fallback(MockTool::new()).start().await?;
    ///
    /// runtime.execute(ToolCall::from_json("ping", "{}")).await?;
    /// assert_eq!(JournalReader::from_store(&store).calls().count(), 1);
    /// # runtime.shutdown().await;
    /// # Ok(()) }
    /// ```
    ///
    /// If the reply to a commit is lost, no line is written twice, but a call that was refused for
    /// it may have its `audit.call`. Readers and subscribers see only their store's scope, and no
    /// expired line.
    pub fn in_store(store: &Store) -> Self {
        Self::of(Sink::Store(Writer::new(Table::of(store), DEFAULT_RETENTION)))
    }

    /// Sets how long the store keeps the lines that this journal writes. 90 days by default. It has
    /// no effect on a file, which [rotates](Self::rotate) instead.
    #[must_use]
    pub fn keep_for(self, time: Duration) -> Self {
        let Sink::Store(writer) = self.sink() else { return self };
        let sink = Sink::Store(Writer::new(writer.table.clone(), time));
        self.with_sink(sink)
    }
}

impl JournalReader {
    /// Reads what the journal in `store` holds when the reading begins, for the store's scope. A
    /// [filter](Self::filter)'s time, session and attributes are looked up in an index.
    ///
    /// Reading blocks, as it does for a file, so async code should use `spawn_blocking`.
    pub fn from_store(store: &Store) -> Self {
        Self::of_table(Table::of(store), false)
    }

    /// As [`from_store`](Self::from_store), and then waits for more, also through an outage.
    pub fn follow_store(store: &Store) -> Self {
        Self::of_table(Table::of(store), true)
    }
}

/// The head that the store keeps of each chain, and whether all of that chain's lines must be there.
pub(super) fn kept_heads(table: &Table) -> std::io::Result<Vec<(Link, bool)>> {
    let table = table.for_another_thread();
    let read = move || {
        executor()?.block_on(async {
            let heads = table.heads().await;
            table.store.close().await;
            heads.map_err(std::io::Error::other)
        })
    };
    let reading = std::thread::Builder::new().spawn(read)?;
    reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// An executor for a thread that talks to the store. The host's may be stopped, paused or blocked
/// by the very wait for this thread.
fn executor() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
