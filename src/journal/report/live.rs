use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Report, Tally};
use crate::Registration;
use crate::event::{Events, Topic};
use crate::journal::reader::Damage;
use crate::journal::writer::{LINGER, QUEUED_EVENTS};

/// Counts events as they happen, for a [`Report`] without a file. Dropping it stops the counting.
///
/// Its memory grows by a few dozen bytes for each call.
///
/// ```
/// use tower_tool::journal::LiveReport;
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let runtime = Runtime::builder().tool(Tool::new("ping", MockTool::new())).start().await?;
/// let live = LiveReport::new(runtime.events());
///
/// runtime.execute(ToolCall::from_json("ping", "{}")).await?;
/// let report = live.report().await;
/// assert_eq!(report.calls(), 1);
/// println!("{report}");
/// # Ok(()) }
/// ```
#[must_use = "dropping it stops the counting"]
pub struct LiveReport {
    events: Events,
    tally: Arc<Mutex<Tally>>,
    registration: Registration,
}

impl LiveReport {
    /// Counts `events` from now on: a runtime's, or [one session's](crate::Session::events).
    pub fn new(events: &Events) -> Self {
        let tally = Arc::new(Mutex::new(Tally::new(true)));
        let counting = tally.clone();
        let everything = Topic::new("*").max_events(QUEUED_EVENTS);
        let registration = events.on_batch(everything, LINGER, move |batch| {
            // By way of the journal's line, so that the two kinds of report cannot disagree.
            for text in batch.iter().flat_map(serde_json::to_vec) {
                if let Ok(line) = serde_json::from_slice(&text) {
                    // Only a host's own JSON under a known name can be incomplete.
                    let _ = counting.lock().add(&line, drop);
                }
            }
            Ok(())
        });
        Self { events: events.clone(), tally, registration }
    }

    /// The report on all that is published so far. It first waits up to five seconds for the
    /// observers to catch up, and it works after a shutdown too.
    pub async fn report(&self) -> Report {
        self.events.flush(Duration::from_secs(5)).await;
        let tally = self.tally.lock().clone();
        tally.finish(Damage::default(), drop)
    }
}

impl Drop for LiveReport {
    fn drop(&mut self) {
        self.registration.dispose();
    }
}

impl fmt::Debug for LiveReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveReport").field("events", &self.events).finish_non_exhaustive()
    }
}
