//! A runtime's calls in flight, in several lists so that threads do not write to the same memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::snapshot::Snapshot;
use crate::call::{EnteredCall, ErrorKind, ToolError};
use crate::event::Events;
use crate::util::in_flight::{InFlight, Phase};
use crate::util::padded::CachePadded;

/// A model check tries every order of every lock, so it gets two lanes.
const LANES: usize = if cfg!(all(test, loom)) { 2 } else { 16 };

/// The calls that entered on some of the threads, and the snapshot for the next one.
pub(super) type Lane = InFlight<EnteredCall, Option<Arc<Snapshot>>>;

/// The part of a runtime that its calls keep alive.
pub(super) struct Lanes {
    pub(super) events: Events,
    lanes: [CachePadded<Lane>; LANES],
}

/// The index of this thread's lane.
#[inline]
pub(super) fn current() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static LANE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % LANES);
    LANE.with(|lane| *lane)
}

impl Lanes {
    pub(super) fn new(events: Events) -> Self {
        Self { events, lanes: Default::default() }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &Lane {
        &self.lanes[index]
    }

    /// Makes the next call of each lane take a new snapshot.
    pub(super) fn forget_snapshots(&self) {
        for lane in &self.lanes {
            let _old = lane.lock().local.take();
        }
    }

    /// Moves all lanes on to `phase`, and gives the calls in flight.
    pub(super) fn advance(&self, phase: Phase) -> Vec<EnteredCall> {
        self.lanes.iter().filter_map(|lane| lane.advance(phase)).flatten().collect()
    }

    /// Ends when no call is in flight.
    pub(super) async fn idle(&self) {
        while let Some(busy) = self.lanes.iter().find(|lane| !lane.is_empty()) {
            busy.idle().await;
        }
    }
}

/// Cancels the calls, whose tools then have their grace.
pub(super) fn cancel(calls: impl IntoIterator<Item = EnteredCall>) {
    for call in calls {
        call.state().cancel();
    }
}

/// Ends the calls that did not end by themselves, such as those that nobody polls.
pub(super) fn abort(calls: impl IntoIterator<Item = EnteredCall>) {
    const WHY: &str = "The call was cancelled, and did not stop in time.";
    calls
        .into_iter()
        .for_each(|call| call.state().abort(ToolError::new(ErrorKind::Cancelled, WHY)));
}

/// Ends the subscriptions when the last handle of a runtime and its last call are gone.
pub(super) struct KeepOpen(pub(super) Events);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}
