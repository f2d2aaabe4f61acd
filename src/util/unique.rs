use std::sync::atomic::{AtomicU64, Ordering};

/// A number above zero that this process never gives out again.
pub(crate) fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A number that other processes will not pick too.
pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}
