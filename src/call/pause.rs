//! The time that a call spends waiting for a person, which no time limit around it counts.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{CancelScope, ToolCall};

/// Adds up the pauses of one cancellation scope. Pauses that overlap count once.
#[derive(Clone, Default)]
pub(super) struct PauseClock(watch::Sender<Pauses>);

#[derive(Default)]
struct Pauses {
    open: usize,
    /// When `open` last rose from zero.
    since: Option<Instant>,
    /// The length of the pauses that are over.
    total: Duration,
}

impl PauseClock {
    fn begin(&self) {
        self.0.send_modify(|pauses| {
            pauses.open += 1;
            pauses.since.get_or_insert_with(Instant::now);
        });
    }

    fn end(&self) {
        self.0.send_modify(|pauses| {
            pauses.open -= 1;
            if let Some(since) = pauses.since.take_if(|_| pauses.open == 0) {
                pauses.total += since.elapsed();
            }
        });
    }

    /// Waits until no pause is open, and gives the length of them all.
    async fn total(&self) -> Duration {
        let mut receiver = self.0.subscribe();
        let pauses = receiver.wait_for(|pauses| pauses.open == 0).await;
        pauses.expect("this is a sender, so the channel is open").total
    }
}

/// Stops the time limits around a call until it is dropped.
#[must_use]
pub(crate) struct Pause(Vec<PauseClock>);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.iter().for_each(PauseClock::end);
    }
}

impl ToolCall {
    pub(crate) fn pause(&self) -> Pause {
        let clocks = self.pause_clocks();
        clocks.iter().for_each(PauseClock::begin);
        Pause(clocks)
    }

    /// The clocks of all scopes around this clone, also those of its parent and of a stack around
    /// its runtime. A run that is over has none.
    pub(super) fn pause_clocks(&self) -> Vec<PauseClock> {
        let Some(mut clocks) = self.record().and_then(|record| record.pause_clocks(self.scope))
        else {
            return Vec::new();
        };
        if let Some(extra) = self.extra() {
            clocks.extend_from_slice(&extra.outer_clocks);
        }
        clocks
    }

    /// Makes this call's pauses stop `clocks` too.
    pub(super) fn add_outer_clocks(&mut self, clocks: Vec<PauseClock>) {
        let outer = &mut self.extra_mut().outer_clocks;
        for clock in clocks {
            if !outer.iter().any(|known| known.0.same_channel(&clock.0)) {
                outer.push(clock);
            }
        }
    }
}

impl CancelScope {
    /// A timer for a time limit on this scope. It moves `deadline` back by the time that the call, or
    /// a child of it, waits inside the scope for a person or for its turn in a batch.
    pub fn sleep_until(&self, deadline: Instant) -> impl Future<Output = ()> + Send + use<> {
        let call = self.call().clone();
        async move {
            sleep_until(deadline).await;
            let clock = call.record_or_blank().pause_clock(call.scope);
            let mut added = Duration::ZERO;
            loop {
                let paused = clock.total().await;
                if paused == added {
                    return;
                }
                added = paused;
                sleep_until(deadline + added).await;
            }
        }
    }
}
