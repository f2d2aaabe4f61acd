use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number above zero that this process never gives out again.
pub(crate) fn unique() -> u64 {
    // Threads take numbers in blocks, so that they seldom touch the shared counter.
    const BLOCK: u64 = 1024;
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

    let mut last = LAST.get();
    if last.is_multiple_of(BLOCK) {
        last = NEXT_BLOCK.fetch_add(BLOCK, Ordering::Relaxed);
    }
    LAST.set(last + 1);
    last + 1
}
