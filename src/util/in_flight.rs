//! Keeping track of work that has begun and not yet ended.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use slab::Slab;

use super::sync::{Mutex, MutexGuard};
use super::wakers::Wakers;

/// How far the owner of the work is from its own end. It only moves forwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Open,
    /// It waits for the work in flight, and admits only what that work starts.
    Draining,
    /// It has cancelled the work in flight, and admits nothing.
    Cancelling,
    /// It runs its own clean-up, and admits only what that starts.
    CleaningUp,
    Closed,
}

impl Phase {
    #[inline]
    pub(crate) fn admits(self, is_follow_up: impl FnOnce() -> bool) -> bool {
        match self {
            Self::Open => true,
            Self::Draining | Self::CleaningUp => is_follow_up(),
            Self::Cancelling | Self::Closed => false,
        }
    }
}

/// The work in flight, with the phase under the same lock. So a change of phase either finds a
/// piece of work in the list, or is seen by it as it enters.
pub(crate) struct InFlight<T, Local = ()>(Mutex<Entries<T, Local>>);

pub(crate) struct Entries<T, Local> {
    phase: Phase,
    items: Slab<T>,
    /// The tasks that wait for the number of items to change.
    watchers: Vec<Waker>,
    /// Whatever else the owner needs each time that it takes the lock.
    pub(crate) local: Local,
}

impl<T, Local: Default> Default for InFlight<T, Local> {
    fn default() -> Self {
        let (phase, items, watchers, local) = Default::default();
        Self(Mutex::new(Entries { phase, items, watchers, local }))
    }
}

impl<T, Local> Entries<T, Local> {
    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    /// The key that the next [`enter`](Self::enter) gives.
    pub(crate) fn next_key(&self) -> u32 {
        self.items.vacant_key() as u32
    }

    #[inline]
    pub(crate) fn enter(&mut self, item: T, wakers: &mut Wakers) -> u32 {
        self.notify(wakers);
        self.items.insert(item) as u32
    }

    fn notify(&mut self, wakers: &mut Wakers) {
        if !self.watchers.is_empty() {
            wakers.add(self.watchers.drain(..));
        }
    }
}

impl<T, Local> InFlight<T, Local> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Entries<T, Local>> {
        self.0.lock()
    }

    #[inline]
    pub(crate) fn leave(&self, key: u32) -> T {
        let mut wakers = Wakers::default();
        let mut entries = self.lock();
        entries.notify(&mut wakers);
        entries.items.remove(key as usize)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lock().items.is_empty()
    }

    /// Moves on to `phase` and gives what is in flight, unless it has got that far already.
    pub(crate) fn advance(&self, phase: Phase) -> Option<Vec<T>>
    where
        T: Clone,
    {
        let mut entries = self.lock();
        (entries.phase < phase).then(|| {
            entries.phase = phase;
            entries.items.iter().map(|(_, item)| item.clone()).collect()
        })
    }

    /// Ends when nothing is in flight.
    pub(crate) async fn idle(&self) {
        self.wait_until(|count| count == 0).await;
    }

    /// Ends when the number of items in flight satisfies `condition`.
    pub(crate) async fn wait_until(&self, condition: impl Fn(usize) -> bool) {
        poll_fn(|cx| {
            let mut entries = self.lock();
            if condition(entries.items.len()) {
                return Poll::Ready(());
            }
            if !entries.watchers.iter().any(|watcher| watcher.will_wake(cx.waker())) {
                entries.watchers.push(cx.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }
}
