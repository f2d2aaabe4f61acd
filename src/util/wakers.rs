use std::task::Waker;

use super::unwind;

/// Wakers that are woken when this is dropped.
///
/// Waking runs an executor's code, which may come back for a lock that we hold. So declare this
/// before taking the lock, and it is dropped after the lock is released.
#[derive(Default)]
#[expect(
    clippy::box_collection,
    reason = "nearly all are empty, and then this is one null pointer"
)]
pub(crate) struct Wakers(Option<Box<Vec<Waker>>>);

impl Wakers {
    #[inline]
    pub(crate) fn add(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        wakers.into_iter().for_each(|waker| self.0.get_or_insert_default().push(waker));
    }

    #[cold]
    fn wake(&mut self) {
        for waker in self.0.take().into_iter().flat_map(|wakers| *wakers) {
            // A fault in an observer's executor must not reach the call that woke it.
            let _ = unwind::catch(|| waker.wake());
        }
    }
}

impl Drop for Wakers {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.wake();
        }
    }
}
