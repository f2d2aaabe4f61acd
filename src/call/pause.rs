//! The time that a call spends waiting for a person, which no time limit around it counts.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{CallState, CancelScope, ToolCall};

/// Adds up the pauses of one cancel scope. Pauses that overlap count once.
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

impl PartialEq for PauseClock {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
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

impl Pause {
    pub(crate) fn begin(call: &ToolCall) -> Self {
        let clocks = call.state().map(CallState::pause_clocks).unwrap_or_default();
        clocks.iter().for_each(PauseClock::begin);
        Self(clocks)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.iter().for_each(PauseClock::end);
    }
}

impl CancelScope {
    /// For a time limit on this scope, whose `deadline` has passed. Waits as much longer as the call,
    /// or a child of it, waits inside the scope for a person or for its turn in a batch.
    pub(crate) fn extend_by_pauses(
        &self,
        deadline: Instant,
    ) -> impl Future<Output = ()> + Send + use<> {
        let clock = self.call().state().expect("a scope has a state").pause_clock();
        async move {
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
