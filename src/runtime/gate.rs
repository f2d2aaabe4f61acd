//! Letting calls in and counting them out, with no memory that all threads write to.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;

use crate::call::{Phase, ToolCall};
use crate::event::Events;

/// Threads are spread over this many copies of what each call writes to.
pub(super) const LANES: usize = 16;

pub(super) fn lane() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES);
    LANE.with(|lane| *lane)
}

/// The part of a runtime that its calls keep alive.
pub(super) struct Gate {
    pub(super) events: Events,
    phase: AtomicU8,
    in_flight: [CachePadded<AtomicUsize>; LANES],
    waiting: [CachePadded<Mutex<Slab<ToolCall>>>; LANES],
    call_ended: Notify,
}

impl Gate {
    pub(super) fn new(events: Events) -> Self {
        Self {
            events,
            waiting: Default::default(),
            phase: AtomicU8::new(Phase::Open as u8),
            in_flight: Default::default(),
            call_ended: Notify::new(),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        [Phase::Open, Phase::Closing, Phase::Closed][usize::from(self.phase.load(SeqCst))]
    }

    /// Counts first, so that a shutdown either sees the call or is seen by it.
    pub(super) fn enter(&self, lane: usize) -> Phase {
        self.in_flight[lane].fetch_add(1, SeqCst);
        self.phase()
    }

    /// Lists a call for [`abort`](Self::abort), and gives its place.
    pub(super) fn wait(&self, lane: usize, call: ToolCall) -> usize {
        self.waiting[lane].lock().insert(call)
    }

    pub(super) fn leave(&self, lane: usize, place: Option<usize>) {
        let _listed = place.map(|place| self.waiting[lane].lock().remove(place));
        self.in_flight[lane].fetch_sub(1, SeqCst);
        if self.phase() != Phase::Open {
            self.call_ended.notify_waiters();
        }
    }

    /// Says whether the runtime was open until now.
    pub(super) fn begin_closing(&self) -> bool {
        self.phase.fetch_max(Phase::Closing as u8, SeqCst) == Phase::Open as u8
    }

    pub(super) fn abort(&self) {
        self.phase.store(Phase::Closed as u8, SeqCst);
        for lane in &self.waiting {
            let calls: Vec<_> = lane.lock().iter().map(|(_, call)| call.clone()).collect();
            calls.iter().for_each(ToolCall::cancel_scope);
        }
    }

    /// Ends when no call is in flight. Only for a runtime that is closing.
    pub(super) async fn idle(&self) {
        loop {
            let ended = self.call_ended.notified();
            if self.in_flight.iter().all(|calls| calls.load(SeqCst) == 0) {
                return;
            }
            ended.await;
        }
    }
}

/// Ends the subscriptions when the last handle of a runtime and its last call are gone.
pub(super) struct KeepOpen(pub(super) Events);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}
