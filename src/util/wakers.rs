use std::task::Waker;

use super::unwind;

/// Wakers that are woken when this is dropped.
///
/// Waking runs an executor's code, which may come back for a lock that we hold. So declare this
/// before taking the lock, and it is dropped after the lock is released.
#[derive(Default)]
pub(crate) struct Wakers(Option<WakeOnDrop>);

#[derive(Default)]
struct WakeOnDrop(Vec<Waker>);

impl Wakers {
    #[inline]
    pub(crate) fn add(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        for waker in wakers {
            self.0.get_or_insert_default().0.push(waker);
        }
    }
}

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        for waker in self.0.drain(..) {
            // A fault in an observer's executor must not reach the call that woke it.
            let _ = unwind::catch(|| waker.wake());
        }
    }
}
